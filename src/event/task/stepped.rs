//! A task that is no future, such as a C++ coroutine. Its owner says when it runs.

use super::Task;
use super::state::{Entered, Turn, current_id};
use crate::record::layout::Outcome;

pub(crate) struct SteppedTask {
    task: Task,
    id: u64,
    /// While it runs.
    turn: Option<Turn>,
}

impl SteppedTask {
    pub fn new(task: Task) -> Self {
        Self { id: task.state.as_ref().map_or(0, |state| state.id), task, turn: None }
    }

    pub fn is_running(&self) -> bool {
        self.turn.is_some()
    }

    /// Whether it is the innermost task that this thread is running.
    pub fn is_current(&self) -> bool {
        self.is_running() && current_id() == self.id
    }

    pub fn resume(&mut self) {
        if !self.is_running() {
            self.turn = Some(Entered::for_poll(&mut self.task.state, 0..0).into_turn());
        }
    }

    /// Ends the poll, and with an `outcome` the task. Unless it `is_current`, nothing happens.
    pub fn suspend(&mut self, outcome: Option<Outcome>) {
        if self.is_current()
            && let Some(turn) = self.turn.take()
        {
            Entered::end(&mut self.task.state, turn, outcome);
        }
    }

    /// Returns false if it is running, but not as this thread's innermost task.
    pub fn end(&mut self, outcome: Outcome) -> bool {
        if !self.is_running() {
            self.turn = Some(Entered::last_time(&mut self.task.state).into_turn());
        }
        self.suspend(Some(outcome));
        !self.is_running()
    }
}
