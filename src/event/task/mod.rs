//! Traced futures.

#[cfg_attr(not(has_stacks), path = "awaits/inert.rs")]
pub(crate) mod awaits;
mod future;
mod lanes;
mod state;
#[cfg(any(feature = "c", all(feature = "tokio", tokio_unstable)))]
mod stepped;
pub(crate) mod wake_delays;
mod waker;

use std::fmt;

pub use future::Traced;
#[cfg(all(feature = "locks", feature = "record"))]
pub(crate) use state::CurrentTask;
use state::TaskState;
pub(crate) use state::current_id;
#[cfg(feature = "record")]
pub(crate) use state::current_in;
pub(super) use state::{current_trace, is_inside_one, with_current};
#[cfg(any(feature = "c", all(feature = "tokio", tokio_unstable)))]
pub(crate) use stepped::SteppedTask;

use super::Track;
use super::builder::form;
use crate::record::field::{Fields, NO_LIMIT};
use crate::record::traces::Trace;
use crate::record::{COMPILED_IN, Callsite, RecordPermit};

/// What [`trace_task!`](crate::trace_task) gives: a task that waits for its future.
///
/// ```
/// let task: solco::Task = solco::trace_task!("net", "request", id = 7);
/// let status = futures::executor::block_on(task.wrap(async { 200 }));
/// assert_eq!(status, 200);
/// ```
#[must_use = "a task records nothing until it wraps a future"]
pub struct Task {
    /// `None` without the recorder, so that the callsite's text is not linked in.
    callsite: Option<&'static Callsite>,
    /// `None` until the category is seen to be on, and lent to the thread during a poll.
    state: Option<Box<TaskState>>,
}

impl Task {
    /// A task made while its category was off.
    #[inline(always)]
    pub(super) fn unseen(callsite: &'static Callsite) -> Self {
        Self { callsite: COMPILED_IN.then_some(callsite), state: None }
    }

    pub(crate) fn new(
        callsite: &'static Callsite,
        permit: RecordPermit,
        options: form::Task,
        name: impl Fields,
        track: Option<&Track>,
        arguments: impl Fields,
    ) -> Self {
        let mut state = TaskState::new(callsite, options);
        if name.words(NO_LIMIT) != 0 {
            state.name.push(name);
        }
        state.arguments.push(arguments);
        if let Some(track) = track {
            state.track = Some(track.clone());
        }
        state.announce(permit);
        Self { callsite: Some(callsite), state: Some(state) }
    }

    pub(super) fn join(&mut self, trace: Trace) {
        self.state.iter_mut().for_each(|state| state.trace = trace);
    }

    /// Traces `future` as this task.
    #[inline]
    pub fn wrap<F: IntoFuture>(self, future: F) -> Traced<F::IntoFuture> {
        Traced::new(self, future.into_future())
    }

    /// Traces `stream` as this task. Its bar lasts until the stream ends or is dropped, and has the
    /// number of `items` that it gave.
    ///
    /// ```
    /// let rows = solco::trace_task!("db", "scan").wrap_stream(futures::stream::iter(0..3));
    /// assert_eq!(futures::executor::block_on_stream(Box::pin(rows)).sum::<i32>(), 3);
    /// ```
    #[cfg(feature = "stream")]
    #[inline]
    pub fn wrap_stream<S: futures_core::Stream>(self, stream: S) -> Traced<S> {
        Traced::new(self, stream)
    }

    /// Whether there is anything to record. A task from before its category was on gets a state
    /// here, for its polls alone: its start and arguments are not known.
    #[inline(always)]
    fn is_watched(&mut self) -> bool {
        #[cold]
        fn late(callsite: &'static Callsite) -> Box<TaskState> {
            TaskState::new(callsite, form::Task::new())
        }
        if COMPILED_IN && self.state.is_none() {
            self.state = self.callsite.filter(|callsite| callsite.enabled().is_some()).map(late);
        }
        COMPILED_IN && self.state.is_some()
    }
}

impl fmt::Debug for Task {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Task").finish_non_exhaustive()
    }
}
