//! A category filter. `SessionBuilder::categories` gives its rules.

use std::sync::Arc;

use solco_format::categories::CategoryFilter;
use solco_format::sampling::SamplerRequest;
use solco_format::vocabulary::category;

use crate::Error;
use crate::encode::Filter;

/// A filter, with the text that it was parsed from.
#[derive(Clone)]
pub(crate) struct Categories {
    pub text: Arc<str>,
    pub wants: Filter,
}

impl Categories {
    pub fn with(self, request: SamplerRequest) -> Self {
        let wants = Arc::new(move |category: &str| match category {
            category::STACKS => request.stacks,
            category::THREAD_STATES => request.thread_states,
            category::AWAITS => request.awaits,
            category::HEAP => request.heap,
            _ => (self.wants)(category),
        });
        Self { text: self.text, wants }
    }

    pub fn parse(text: &str) -> Result<Self, Error> {
        let filter = CategoryFilter::parse(text).map_err(Error::setting)?;
        let wants = Arc::new(move |name: &str| name == category::CONTEXT || filter.matches(name));
        Ok(Self { text: text.trim().into(), wants })
    }
}
