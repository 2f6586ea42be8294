//! Links work on one thread to the slice on another that it is done for.

use super::{Flow, task};
use crate::record::field::{Fields, Fixed, Number, number};
use crate::record::layout::{Kind, Tag, flag};
use crate::record::{RecordPermit, clock, writer};

/// A handle to the slice that a thread is in. Any number of scopes, spans, tasks and instants, on any
/// thread, can name it in the option `parent = ..`.
///
/// The trace shows an arrow from that slice to each of them, and `solco explain` counts their work as
/// done for it.
///
/// ```
/// use solco::{Parent, trace_event};
///
/// trace_event!("prover", "commit");
/// let parent = Parent::current();
/// std::thread::scope(|threads| {
///     for column in 0..4 {
///         threads.spawn(move || {
///             trace_event!("prover", "hash column", column; parent = parent);
///         });
///     }
/// });
/// ```
///
/// The default handle stands for no slice, and draws nothing. Neither does one from an earlier session.
#[derive(Clone, Copy, Debug, Default)]
pub struct Parent {
    generation: u32,
    tid: u32,
    thread: u64,
    /// A moment at which the slice was the thread's innermost.
    ticks: u64,
    /// The traced task that the thread was polling, or 0.
    task: u64,
}

impl Parent {
    /// The innermost scope, poll or entered `tracing` span of this thread. It reads the clock, and
    /// records nothing. The handle stays valid after that slice has ended.
    #[inline]
    #[must_use]
    pub fn current() -> Self {
        Self::at(clock::ticks)
    }

    /// Whatever this thread is in at the time that `ticks` gives.
    #[inline(always)]
    pub(crate) fn at(ticks: impl FnOnce() -> u64) -> Self {
        match writer::identity() {
            (0, _) => Self::default(),
            (generation, (thread, tid)) => {
                Self { generation, tid, thread, ticks: ticks(), task: task::current_id() }
            }
        }
    }

    /// Starts an arrow to an event of `permit`'s callsite, and returns the field that ends it.
    #[inline]
    pub(crate) fn start_arrow(
        &self,
        permit: RecordPermit,
        flags: u16,
        name: impl Fields,
    ) -> Option<Number> {
        if self.generation != permit.generation() {
            return None;
        }
        let (flow, caller) =
            (Flow::new().id(), Fixed { tag: Tag::Caller, extra: self.tid, body: [self.thread] });
        let task = (self.task != 0).then_some(number(Tag::Task, self.task));
        let fields = ((caller, task), (name, number(Tag::Flow, flow)));
        writer::event(permit, Kind::Delegation, flag::DELEGATE | flags, || self.ticks, fields)?;
        Some(number(Tag::FlowEnd, flow))
    }
}
