//! A slice of a trace that is being read.

use std::fmt;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use solco_format::vocabulary::{WAITS, category, ids_in, key};

use super::event::{Argument, KeptDetails, OwnNumber, Site, Track};
use super::{Thread, Value};

pub(crate) const UNFINISHED: u64 = u64::MAX;

/// A slice, an instant or a GPU stage. It is a cheap handle, and clones compare equal.
///
/// A slice's parent can be had before it has ended. Its duration and its late arguments appear once the
/// reader has passed its end.
///
/// ```
/// use std::time::Duration;
/// use solco::read::Reader;
///
/// fn print_slow_queries(mut reader: Reader) {
///     for query in reader.slices().filter(|it| it.name() == "query") {
///         if query.duration() > Some(Duration::from_millis(10)) {
///             let callers: Vec<_> = query.ancestors().map(|it| it.name()).collect();
///             println!("{:?} in {callers:?}", query.argument("table"));
///         }
///     }
/// }
/// ```
#[derive(Clone)]
pub struct Slice(pub(crate) Arc<Node>);

/// What sort of thing a [`Slice`] is.
///
/// ```
/// use solco::read::{Reader, SliceKind};
///
/// // The polls of a `tracing` span have the same name as its bar.
/// fn count_calls(mut reader: Reader, name: &str) -> usize {
///     reader.slices().filter(|it| it.name() == name && it.kind() != SliceKind::Poll).count()
/// }
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum SliceKind {
    /// A slice on a thread's track.
    Scope,
    /// A slice on any other track.
    Span,
    /// The bar of a task, or of a `tracing` span.
    Task,
    /// A part of a task's work on a thread. Its parent is the task, if the trace has that.
    Poll,
    /// The time from one frame mark to the next.
    Frame,
    /// A moment.
    Instant,
    /// Work on a GPU.
    GpuStage,
}

/// A part that a slice plays in solco's own markings.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// None.
    Plain,
    /// Where an arrow from a `Parent` starts.
    Delegation,
    /// The piece of a bar that was cut. The trace has the whole bar too.
    Fragment,
    /// An instant that stands for some time in which a thread was blocked. Its parent is what the thread was in.
    WaitSample,
    /// A span in which its task waited at one `.await`.
    Await,
}

pub(crate) struct Node {
    pub id: u64,
    pub begin: KeptDetails,
    /// Its track's.
    pub uuid: u64,
    /// The numbers of the packets with its begin and its end, or 0.
    pub number: u64,
    pub end_number: AtomicU64,
    pub start: u64,
    pub kind: SliceKind,
    pub is_delegation: bool,
    /// How many slices lie around it on its track, and how many ancestors it has.
    pub depth: u32,
    pub level: u32,
    pub parent: Option<Slice>,
    /// The instant at which it was delegated, or issued to a GPU.
    pub origin: Option<Slice>,
    /// What its end has.
    pub late: OnceLock<Box<KeptDetails>>,
    /// Only the reader writes these. The duration comes last, and publishes the others.
    pub duration: AtomicU64,
    /// Set at the end of the trace, if it has not ended by then.
    pub so_far: AtomicU64,
    pub in_children: AtomicU64,
    pub polls: AtomicU64,
    pub busy: AtomicU64,
}

#[inline(always)]
pub(crate) fn add(sum: &AtomicU64, more: u64) {
    sum.store(sum.load(Relaxed).saturating_add(more), Relaxed);
}

impl Node {
    /// The pool sets the rest.
    pub fn new(begin: KeptDetails) -> Self {
        let [end_number, duration, so_far, in_children, polls, busy] = Default::default();
        Self {
            id: 0,
            begin,
            uuid: 0,
            number: 0,
            end_number,
            start: 0,
            kind: SliceKind::Scope,
            is_delegation: false,
            depth: 0,
            level: 0,
            parent: None,
            origin: None,
            late: OnceLock::new(),
            duration,
            so_far,
            in_children,
            polls,
            busy,
        }
    }

    #[inline(always)]
    pub fn site(&self) -> &Site {
        &self.begin.site
    }

    #[inline(always)]
    pub fn track(&self) -> &Track {
        &self.begin.site.track
    }

    #[inline]
    pub fn finish(&self, duration: u64) {
        self.duration.store(duration.min(UNFINISHED - 1), Release);
    }

    /// The begin's, and then the end's.
    fn all_arguments(&self) -> impl DoubleEndedIterator<Item = &Argument> + Clone {
        self.begin
            .arguments()
            .iter()
            .chain(self.late.get().map_or(&[][..], |late| late.arguments()))
    }
}

impl Slice {
    /// A number that no other slice from this reader has.
    #[inline]
    pub fn id(&self) -> u64 {
        self.0.id
    }

    /// What sort of thing it is.
    #[inline]
    pub fn kind(&self) -> SliceKind {
        self.0.kind
    }

    /// Its name.
    #[inline]
    pub fn name(&self) -> &str {
        &self.0.site().name
    }

    /// Its category. Several are joined by commas.
    #[inline]
    pub fn category(&self) -> &str {
        &self.0.site().category
    }

    /// When it began, in nanoseconds on the trace's clock. solco's is the boot clock.
    #[inline]
    pub fn start(&self) -> u64 {
        self.0.start
    }

    /// How long it lasted, or `None` while it has not ended. An instant lasts no time.
    #[inline]
    pub fn duration(&self) -> Option<Duration> {
        let nanos = self.0.duration.load(Acquire);
        (nanos != UNFINISHED).then(|| Duration::from_nanos(nanos))
    }

    /// Its duration, less that of the slices that nest in it on its track.
    #[inline]
    pub fn self_time(&self) -> Option<Duration> {
        Some(
            self.duration()?.saturating_sub(Duration::from_nanos(self.0.in_children.load(Relaxed))),
        )
    }

    /// How often a task was polled. For a `tracing` span that is how often it was entered, which a
    /// future's span also is to be dropped.
    #[inline]
    pub fn polls(&self) -> Option<u64> {
        self.of_task(OwnNumber::Polls, &self.0.polls)
    }

    /// How long a task's polls took together.
    #[inline]
    pub fn busy_time(&self) -> Option<Duration> {
        self.of_task(OwnNumber::Busy, &self.0.busy).map(Duration::from_nanos)
    }

    /// The task's own count also has the polls that were not recorded.
    #[inline]
    fn of_task(&self, key: OwnNumber, seen: &AtomicU64) -> Option<u64> {
        (self.0.kind == SliceKind::Task).then(|| self.own_number(key).unwrap_or(seen.load(Relaxed)))
    }

    /// The slice that it is part of. That is the first of these which the trace has:
    ///
    /// 1. the slice that it names as its `Parent`, or in which a GPU stage was issued;
    /// 2. for a poll, its task;
    /// 3. the slice around it on its track;
    /// 4. for a span or a task, the slice or task in which it began.
    ///
    /// What lies directly in a poll has the task as its parent, so the way up leads from one task to the
    /// next.
    #[inline]
    pub fn parent(&self) -> Option<&Slice> {
        self.0.parent.as_ref()
    }

    /// Its parent, that one's parent, and so on.
    pub fn ancestors(&self) -> impl Iterator<Item = &Slice> {
        std::iter::successors(self.parent(), |slice| slice.parent())
    }

    /// Whether one of its ancestors has this name.
    pub fn is_inside(&self, name: &str) -> bool {
        self.ancestors().any(|slice| slice.name() == name)
    }

    /// The thread on whose track it is.
    #[inline]
    pub fn thread(&self) -> Option<&Thread> {
        self.0.track().thread.as_ref()
    }

    /// The name of its track: that of a thread, of a `Track`, of a GPU's queue, or the one
    /// that solco gave.
    pub fn track(&self) -> &str {
        self.thread().map_or(&self.0.track().name, |thread| &thread.name)
    }

    /// The id of its process, or 0 if the trace does not say.
    #[inline]
    pub fn pid(&self) -> u32 {
        self.0.track().pid
    }

    /// The argument with this key, as the program spelt it.
    pub fn argument(&self, key: &str) -> Option<&Value> {
        self.0.all_arguments().rfind(|it| &*it.key.text == key).map(|it| &it.value)
    }

    /// The keys and values of all its arguments, solco's own among them.
    pub fn arguments(&self) -> impl Iterator<Item = (&str, &Value)> {
        let all = self.0.all_arguments();
        let is_last = move |(index, it): &(usize, &Argument)| {
            all.clone().skip(index + 1).all(|later| later.key.text != it.key.text)
        };
        self.0.all_arguments().enumerate().filter(is_last).map(|(_, it)| (&*it.key.text, &it.value))
    }

    /// The id of its W3C trace, if it has a `TraceContext` as its parent, or is where one was sent from.
    #[inline]
    pub fn trace_id(&self) -> Option<u128> {
        let is_sent = self.own_number(OwnNumber::Context).is_some();
        let key = if is_sent {
            key::SENT_CONTEXT
        } else {
            self.own_number(OwnNumber::Caller).map(|_| key::CALLER)?
        };
        Some(ids_in(self.argument(key)?.as_str()?.as_bytes())?.0)
    }

    /// Itself, or for a poll its task.
    #[doc(hidden)]
    #[inline]
    pub fn or_its_task(&self) -> &Self {
        let is_its_task =
            |it: &&Self| self.kind() == SliceKind::Poll && it.kind() == SliceKind::Task;
        self.parent().filter(is_its_task).unwrap_or(self)
    }
}

/// What the `solco` command needs of a slice besides.
#[doc(hidden)]
pub trait SliceDetails {
    /// How many slices lie around it on its track.
    fn depth(&self) -> u32;
    /// Its duration, or if it never ends its time until its recording does. `None` until the trace has been read,
    /// and for what follows the last frame mark of a session.
    fn nanos_so_far(&self) -> Option<u64>;
    /// The same, less the time of the slices that nest in it on its track.
    fn self_nanos_so_far(&self) -> Option<u64>;
    /// Its part in solco's own markings.
    fn role(&self) -> Role;
    /// The instant at which it was delegated, or issued to a GPU.
    fn origin(&self) -> Option<&Slice>;
    /// For one of the sampler's long sleeps or samples of waits, the tid of its thread.
    fn sleeper(&self) -> Option<u64>;
    /// The name of that thread.
    fn sleepers_name(&self) -> &str;
    /// The slice that the context stands for, if this one tells of a context that was sent.
    fn sender(&self) -> Option<&Slice>;
    /// Whether an arrow may start at its begin.
    fn starts_flow(&self) -> bool;
    /// Slices with the same one have the same name, category and track.
    fn site_id(&self) -> u64;
    /// A number that solco has added.
    fn own_number(&self, which: OwnNumber) -> Option<u64>;
    /// The arguments that the program gave it.
    fn users_arguments(&self) -> Vec<(&str, &Value)>;
    /// Stops counting it against the reader's limit on memory, for a caller who may keep any number.
    fn leave_to_caller(&self);
}

impl SliceDetails for Slice {
    #[inline]
    fn depth(&self) -> u32 {
        self.0.depth
    }

    #[inline]
    fn nanos_so_far(&self) -> Option<u64> {
        [&self.0.duration, &self.0.so_far]
            .into_iter()
            .map(|it| it.load(Acquire))
            .find(|nanos| *nanos != UNFINISHED)
    }

    #[inline]
    fn self_nanos_so_far(&self) -> Option<u64> {
        Some(self.nanos_so_far()?.saturating_sub(self.0.in_children.load(Relaxed)))
    }

    #[inline]
    fn role(&self) -> Role {
        match self.0.kind {
            SliceKind::Instant if self.0.is_delegation => Role::Delegation,
            SliceKind::Task if self.own_number(OwnNumber::Fragment).is_some() => Role::Fragment,
            SliceKind::Instant if self.sleeper().is_some() && self.0.track().group == WAITS => {
                Role::WaitSample
            }
            SliceKind::Span if self.category() == category::AWAITS => Role::Await,
            _ => Role::Plain,
        }
    }

    #[inline]
    fn origin(&self) -> Option<&Slice> {
        self.0.origin.as_ref()
    }

    #[inline]
    fn sleeper(&self) -> Option<u64> {
        self.0.track().sleeper
    }

    fn sleepers_name(&self) -> &str {
        self.0.track().name.rsplit_once(' ').unwrap_or_default().0
    }

    #[inline]
    fn sender(&self) -> Option<&Slice> {
        self.own_number(OwnNumber::Context)?;
        if self.kind() == SliceKind::Instant { self.parent() } else { Some(self) }
    }

    #[inline]
    fn starts_flow(&self) -> bool {
        self.0.begin.details().flows().any(|(_, ends)| !ends)
    }

    #[inline]
    fn own_number(&self, which: OwnNumber) -> Option<u64> {
        let late = self.0.late.get().and_then(|late| late.details().number(which));
        late.or_else(|| self.0.begin.details().number(which))
    }

    #[inline]
    fn site_id(&self) -> u64 {
        self.0.site().id
    }

    fn users_arguments(&self) -> Vec<(&str, &Value)> {
        let first = if self.own_number(OwnNumber::SpanId).is_some() { 2 } else { 0 };
        let users = self.0.all_arguments().skip(first).filter(|it| !it.key.is_own);
        users.map(|it| (&*it.key.text, &it.value)).collect()
    }

    #[inline]
    fn leave_to_caller(&self) {
        let late = self.0.late.get().map(|late| &late.charge);
        let charges = [&self.0.begin.charge, &self.0.site().charge].into_iter().chain(late);
        charges.flatten().for_each(|charge| charge.release());
    }
}

impl PartialEq for Slice {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Slice {}

impl fmt::Debug for Slice {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("Slice")
            .field("name", &self.name())
            .field("kind", &self.kind())
            .field("start", &self.start())
            .field("duration", &self.duration())
            .field("parent", &self.parent().map(Self::name))
            .field("arguments", &self.arguments().collect::<Vec<_>>())
            .finish_non_exhaustive()
    }
}
