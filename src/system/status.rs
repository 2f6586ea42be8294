//! What the application sees of the daemon, and the filter that follows from its consumers.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

use super::source_filter::{self, DataSourceFilter};
use crate::Error;
use crate::drain::{Interests, OutputId};
use crate::encode::Filter;

struct DaemonState {
    /// `None` while connected.
    problem: Option<Error>,
    /// Whether the first attempt to connect has ended, one way or the other.
    is_settled: bool,
    /// The categories that the application allows, if not all.
    limit: Option<Filter>,
    wanted: Vec<DataSourceFilter>,
}

pub(crate) struct DaemonStatus {
    interests: Arc<Interests>,
    state: Mutex<DaemonState>,
    settled: Condvar,
}

impl DaemonStatus {
    pub(super) fn new(interests: Arc<Interests>, limit: Option<Filter>, problem: Error) -> Self {
        let state =
            DaemonState { problem: Some(problem), is_settled: false, limit, wanted: Vec::new() };
        Self { interests, state: Mutex::new(state), settled: Condvar::new() }
    }

    /// Why there is no connection, if there is none.
    pub fn problem(&self) -> Option<Error> {
        self.state.lock().problem.as_ref().map(|problem| problem.and(""))
    }

    pub(super) fn set_problem(&self, problem: Option<Error>) {
        let mut state = self.state.lock();
        (state.problem, state.is_settled) = (problem, true);
        self.settled.notify_all();
    }

    pub fn wait_until_settled(&self, patience: Duration) {
        self.settled.wait_while_for(&mut self.state.lock(), |state| !state.is_settled, patience);
    }

    pub fn set_limit(&self, limit: Option<Filter>) {
        self.change_filter(|state| state.limit = limit);
    }

    pub(super) fn set_wanted(&self, wanted: Vec<DataSourceFilter>) {
        self.change_filter(|state| state.wanted = wanted);
    }

    /// Holds the lock throughout, so that the later of two changes is the one that stays.
    fn change_filter(&self, change: impl FnOnce(&mut DaemonState)) {
        let mut state = self.state.lock();
        change(&mut state);
        let wanted = || source_filter::union(&state.wanted, state.limit.clone());
        self.interests.set(OutputId::MAIN, (!state.wanted.is_empty()).then(wanted));
    }
}
