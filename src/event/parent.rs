//! Links work on one thread to the slice on another that it is done for.

use super::context::ambient;
use super::{Flow, task};
use crate::record::field::{Fields, Fixed, Number, number};
use crate::record::layout::{Kind, Tag, flag};
use crate::record::traces::Trace;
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
    pub(super) place: Place,
    pub(super) trace: Option<Trace>,
}

/// A moment at which a slice was its thread's innermost.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Place {
    generation: u32,
    tid: u32,
    thread: u64,
    ticks: u64,
    /// The traced task that the thread was polling, or 0.
    task: u64,
}

/// The trace that an event's parent is part of.
#[derive(Clone, Copy, Default)]
pub struct Lineage(pub(super) Option<Trace>);

/// What the option `parent` takes.
#[diagnostic::on_unimplemented(
    message = "`parent` takes a `solco::Parent` or a `solco::TraceContext`"
)]
pub trait ParentLike {
    /// Those that the event gets.
    type Fields: Fields;

    /// For an event of `permit`'s callsite. The arrow's start is a record of its own, which must come first.
    fn adopt(&self, permit: RecordPermit, name: impl Fields) -> (Self::Fields, Lineage);
}

impl ParentLike for Parent {
    type Fields = Option<Number>;

    #[inline(always)]
    fn adopt(&self, permit: RecordPermit, name: impl Fields) -> (Self::Fields, Lineage) {
        (self.place.start_arrow(permit, 0, name), Lineage(self.trace))
    }
}

impl<P: ParentLike> ParentLike for &P {
    type Fields = P::Fields;

    #[inline(always)]
    fn adopt(&self, permit: RecordPermit, name: impl Fields) -> (Self::Fields, Lineage) {
        P::adopt(self, permit, name)
    }
}

impl Parent {
    /// The innermost scope, poll or entered `tracing` span of this thread. It reads the clock, and
    /// records nothing. The handle stays valid after that slice has ended.
    #[inline]
    #[must_use]
    pub fn current() -> Self {
        let place = Place::at(clock::ticks);
        Self { place, trace: place.is_recorded().then(ambient::known_or_new) }
    }
}

impl Place {
    /// Whatever this thread is in at the time that `ticks` gives.
    #[inline(always)]
    pub fn at(ticks: impl FnOnce() -> u64) -> Self {
        match writer::identity() {
            (0, _) => Self::default(),
            (generation, (thread, tid)) => {
                Self { generation, tid, thread, ticks: ticks(), task: task::current_id() }
            }
        }
    }

    #[inline(always)]
    pub fn is_recorded(&self) -> bool {
        self.generation != 0
    }

    /// Records a slice of no length here.
    #[inline(always)]
    fn mark(&self, permit: RecordPermit, flags: u16, fields: impl Fields) -> Option<u64> {
        let caller = Fixed { tag: Tag::Caller, extra: self.tid, body: [self.thread] };
        let task = (self.task != 0).then_some(number(Tag::Task, self.task));
        writer::event(permit, Kind::Delegation, flags, || self.ticks, ((caller, task), fields))
    }

    /// Records that `traceparent` stands for this slice.
    #[cfg(feature = "record")]
    pub fn note_sent(&self, traceparent: &str) {
        use solco_format::vocabulary::{category, key};

        use crate::record::{Callsite, Metadata};

        static SITE: Callsite = Callsite::new(Metadata {
            category: category::CONTEXT,
            name: "send context",
            keys: &[key::SENT_CONTEXT],
            file: file!(),
            line: line!(),
            module: module_path!(),
        });
        if let Some(permit) = SITE.enabled().filter(|it| it.generation() == self.generation) {
            self.mark(permit, 0, crate::record::field::text(Tag::Text, traceparent));
        }
    }

    /// Starts an arrow to an event of `permit`'s callsite, and returns the field that ends it.
    #[inline]
    pub fn start_arrow(
        &self,
        permit: RecordPermit,
        flags: u16,
        name: impl Fields,
    ) -> Option<Number> {
        if self.generation != permit.generation() {
            return None;
        }
        let flow = Flow::new().id();
        self.mark(permit, flag::DELEGATE | flags, (name, number(Tag::Flow, flow)))?;
        Some(number(Tag::FlowEnd, flow))
    }
}
