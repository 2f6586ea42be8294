//! What went wrong during a session without ending it, for its report.

use std::sync::Arc;

use parking_lot::Mutex;

/// A fault that comes back for days must not take up ever more memory.
const MAX_PROBLEMS: usize = 16;

/// Clones share one list.
#[derive(Clone, Default)]
pub(crate) struct Problems(Arc<Mutex<Vec<String>>>);

impl Problems {
    /// Adds a sentence, unless it is there already.
    pub fn note(&self, problem: impl ToString) {
        let (problem, mut list) = (problem.to_string(), self.0.lock());
        match list.len() {
            _ if list.contains(&problem) => {}
            ..MAX_PROBLEMS => list.push(problem),
            MAX_PROBLEMS => list.push("there were more problems than these".to_owned()),
            _ => {}
        }
    }

    #[cfg(has_stacks)]
    pub fn take(&self) -> Vec<String> {
        std::mem::take(&mut self.0.lock())
    }

    pub fn list(&self) -> Vec<String> {
        self.0.lock().clone()
    }
}
