//! What each output wants recorded. The registry's one filter is their union.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;

use super::{Categories, OutputId};
use crate::record::registry::{self, Wanted};

pub(crate) struct Interests {
    generation: u32,
    wanted: Mutex<BTreeMap<OutputId, Wanted>>,
}

impl Interests {
    pub fn new(generation: u32) -> Self {
        Self { generation, wanted: Mutex::default() }
    }

    pub fn set_categories(&self, output: OutputId, categories: &Categories) {
        let wants = Arc::clone(&categories.wants);
        self.set(output, Some(Arc::new(move |callsite| wants(callsite.category()))));
    }

    /// Holds the lock throughout, so that the later of two changes is the one that stays.
    pub fn set(&self, output: OutputId, wanted: Option<Wanted>) {
        let mut all = self.wanted.lock();
        let _before = match wanted {
            Some(wanted) => all.insert(output, wanted),
            None => all.remove(&output),
        };
        let each: Vec<_> = all.values().cloned().collect();
        let union: Wanted = Arc::new(move |callsite| each.iter().any(|wants| wants(callsite)));
        registry::set_filter(self.generation, (!all.is_empty()).then_some(union));
    }

    /// Whether any output takes events.
    pub fn any(&self) -> bool {
        !self.wanted.lock().is_empty()
    }
}
