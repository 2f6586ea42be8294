//! A category filter. `SessionBuilder::categories` gives its rules.

use std::sync::Arc;

use solco_format::categories::CategoryFilter;

use crate::Error;
use crate::encode::Filter;

/// A filter, with the text that it was parsed from.
#[derive(Clone)]
pub(crate) struct Categories {
    pub text: Arc<str>,
    pub wants: Filter,
}

/// What an output wants of the sampler, whatever its categories.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct SamplerRequest {
    /// Sampled stacks.
    pub stacks: bool,
    /// When threads run, wait for a CPU and sleep.
    pub thread_states: bool,
    /// The heap profile.
    pub heap: bool,
}

impl SamplerRequest {
    pub(crate) const ALL: Self = Self { stacks: true, thread_states: true, heap: true };
    /// The categories of the sampler's records.
    pub(crate) const STACKS: &str = "solco.stacks";
    pub(crate) const THREAD_STATES: &str = "solco.thread_states";
    pub(crate) const HEAP: &str = "solco.heap";

    /// The part that is about threads, which another process can sample too.
    pub fn of_threads(self) -> Self {
        Self { heap: false, ..self }
    }

    pub(crate) fn is_any(self) -> bool {
        self != Self::default()
    }

    pub(crate) fn or(self, other: Self) -> Self {
        Self {
            stacks: self.stacks || other.stacks,
            thread_states: self.thread_states || other.thread_states,
            heap: self.heap || other.heap,
        }
    }
}

impl Categories {
    pub fn with(self, request: SamplerRequest) -> Self {
        let wants = Arc::new(move |category: &str| match category {
            SamplerRequest::STACKS => request.stacks,
            SamplerRequest::THREAD_STATES => request.thread_states,
            SamplerRequest::HEAP => request.heap,
            _ => (self.wants)(category),
        });
        Self { text: self.text, wants }
    }

    pub fn parse(text: &str) -> Result<Self, Error> {
        let filter = CategoryFilter::parse(text).map_err(Error::setting)?;
        Ok(Self { text: text.trim().into(), wants: Arc::new(move |name| filter.matches(name)) })
    }
}
