//! The `tracing` spans that this thread has entered, each with its slice.
//!
//! Only this thread can end a slice in its ring. Another thread that knows of an end posts it, and
//! this one collects it when it next traces. That happens when a guard is held across `.await` and
//! dropped elsewhere, and when the layer is removed.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::site::{Cut, LayerCallsite};
use crate::os::fork_safe::Lock;
use crate::record::layout::OpenScope;
use crate::record::{clock, writer};

/// Bounds what leaked guards and threads that never collect can pile up.
const MAX_ENTRIES: usize = 4096;

static POSTED: Lock<Posted> = Lock::new(Posted { ends: VecDeque::new(), latest_doubt: 0 });
/// The number of the latest post. It changes only under the lock.
static POSTED_EVER: AtomicU64 = AtomicU64::new(0);

#[derive(Default)]
struct Posted {
    /// Oldest first.
    ends: VecDeque<End>,
    /// The number of the latest post that says a layer may have missed exits.
    latest_doubt: u64,
}

struct End {
    number: u64,
    layer: u64,
    /// `None` for all of the layer's.
    span: Option<u64>,
    ticks: u64,
}

/// A `tracing` span as one layer sees it. Each subscriber gives out the same span ids.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct SpanKey {
    pub span: u64,
    pub layer: u64,
}

/// One entry of a span.
#[derive(Clone, Copy)]
pub(super) struct Slice {
    pub scope: OpenScope,
    pub start: u64,
    /// `None` if the layer keeps nothing for the span.
    pub site: Option<&'static LayerCallsite>,
}

impl Slice {
    pub const NONE: Self = Self { scope: OpenScope::NONE, start: 0, site: None };
}

struct Entry {
    key: SpanKey,
    slice: Slice,
    /// Why and when it ended, if that was not by an exit on this thread.
    cut: Option<(Cut, u64)>,
}

pub(super) struct Stack {
    entries: Vec<Entry>,
    posted_seen: u64,
    is_in_doubt: bool,
}

thread_local! {
    static STACK: RefCell<Stack> =
        const { RefCell::new(Stack { entries: Vec::new(), posted_seen: 0, is_in_doubt: false }) };
}

/// Ends the slices whose ends were posted, so that nothing more nests in them, and calls `work`.
/// Does neither at thread exit, or when an allocator that traces re-enters it.
#[inline(always)]
pub(super) fn with_stack<R>(work: impl FnOnce(&mut Stack) -> R) -> Option<R> {
    let result = STACK.try_with(
        #[inline(always)]
        |stack| {
            let mut stack = stack.try_borrow_mut().ok()?;
            stack.catch_up();
            Some(work(&mut stack))
        },
    );
    result.ok()?
}

/// The span's innermost slice on this thread.
pub(super) fn open_slice(key: SpanKey) -> Option<Slice> {
    with_stack(|stack| stack.find(key))?.filter(|slice| slice.scope.is_recorded())
}

/// Tells the thread that entered `span` that it has been exited. With no span, tells every thread
/// that the layer is gone.
#[cold]
pub(super) fn post_end(layer: u64, span: Option<u64>) {
    let mut posted = POSTED.lock();
    if posted.ends.len() == MAX_ENTRIES {
        posted.ends.pop_front();
    }
    let number = POSTED_EVER.fetch_add(1, Relaxed) + 1;
    posted.ends.push_back(End { number, layer, span, ticks: clock::ticks() });
}

/// Makes every thread check that its spans still exist.
pub(super) fn post_doubt() {
    let mut posted = POSTED.lock();
    posted.latest_doubt = POSTED_EVER.fetch_add(1, Relaxed) + 1;
}

impl Stack {
    #[inline(always)]
    pub fn push(&mut self, key: SpanKey, slice: Slice) {
        if self.entries.len() == MAX_ENTRIES {
            self.forget_one();
        }
        self.entries.push(Entry { key, slice, cut: None });
    }

    /// Takes out the span's innermost entry, and gives it to `end`, which must end its slice.
    /// Returns `None` if this thread has not entered the span.
    #[inline(always)]
    pub fn exit<R>(&mut self, key: SpanKey, end: impl FnOnce(Slice) -> R) -> Option<R> {
        let slice = match self.entries.pop_if(|entry| entry.is_open(key)) {
            Some(entry) => entry.slice,
            None => self.take_from_below(key)?,
        };
        let result = end(slice);
        self.end_cut_slices();
        Some(result)
    }

    #[cold]
    fn take_from_below(&mut self, key: SpanKey) -> Option<Slice> {
        let index = self.entries.iter().rposition(|entry| entry.is_open(key))?;
        Some(self.entries.remove(index).slice)
    }

    /// The id of the span that was entered last, or 0.
    #[inline(always)]
    pub fn innermost(&self) -> u64 {
        self.entries.last().map_or(0, |entry| entry.key.span)
    }

    /// The same for those that have a slice.
    #[inline(always)]
    pub fn innermost_recorded(&self) -> u64 {
        self.entries
            .iter()
            .rfind(|entry| entry.slice.scope.is_recorded())
            .map_or(0, |entry| entry.key.span)
    }

    pub fn has_any_but(&self, span: u64) -> bool {
        self.entries.iter().any(|entry| entry.key.span != span)
    }

    pub fn find(&self, key: SpanKey) -> Option<Slice> {
        self.entries.iter().rfind(|entry| entry.is_open(key)).map(|entry| entry.slice)
    }

    /// Whether `cut_closed` is due.
    #[inline(always)]
    pub fn is_in_doubt(&self) -> bool {
        self.is_in_doubt
    }

    /// Ends the slices of spans that closed while the layer was out of its subscriber.
    #[cold]
    pub fn cut_closed(&mut self, layer: u64, exists: &dyn Fn(u64) -> bool) {
        self.is_in_doubt = false;
        for entry in self.entries.iter_mut().filter(|entry| entry.key.layer == layer) {
            if entry.cut.is_none() && !exists(entry.key.span) {
                entry.cut = Some((Cut::ExitMissed, clock::ticks()));
            }
        }
        self.tidy();
    }

    #[inline(always)]
    fn catch_up(&mut self) {
        if self.posted_seen != POSTED_EVER.load(Relaxed) {
            self.collect_posted();
        }
    }

    #[cold]
    fn collect_posted(&mut self) {
        let mut posted = POSTED.lock();
        // An older post was not about any entry here, though a new entry may match it.
        let seen = std::mem::replace(&mut self.posted_seen, POSTED_EVER.load(Relaxed));
        self.is_in_doubt |= posted.latest_doubt > seen;
        posted.ends.retain(|end| end.number <= seen || !self.apply(end));
        drop(posted);
        self.tidy();
    }

    /// Marks the entries that `end` is about. Returns whether it was for this thread alone.
    fn apply(&mut self, end: &End) -> bool {
        let mut open =
            self.entries.iter_mut().filter(|it| it.key.layer == end.layer && it.cut.is_none());
        let Some(span) = end.span else {
            open.for_each(|entry| entry.cut = Some((Cut::LayerRemoved, end.ticks)));
            return false;
        };
        let entry = open.rfind(|entry| entry.key.span == span);
        entry.map(|entry| entry.cut = Some((Cut::GuardMoved, end.ticks))).is_some()
    }

    fn tidy(&mut self) {
        self.entries.retain(|entry| entry.cut.is_none() || entry.slice.scope.is_recorded());
        self.end_cut_slices();
    }

    /// Ends them only from the top, because an end would cut the slices above it.
    #[inline(always)]
    fn end_cut_slices(&mut self) {
        if self.entries.last().is_some_and(|entry| entry.cut.is_some()) {
            self.end_some_cut_slices();
        }
    }

    #[cold]
    fn end_some_cut_slices(&mut self) {
        while let Some(&Entry { slice, cut: Some((cut, ticks)), .. }) = self.entries.last() {
            self.entries.pop();
            writer::scope_arguments(slice.scope, slice.site.map(|site| site.note(cut)));
            writer::end_scope(slice.scope, ticks);
        }
    }

    /// The stack must not be empty.
    #[cold]
    fn forget_one(&mut self) {
        let unrecorded = self.entries.iter().position(|entry| !entry.slice.scope.is_recorded());
        let entry = self.entries.remove(unrecorded.unwrap_or(0));
        writer::end_scope(entry.slice.scope, clock::ticks());
    }
}

impl Entry {
    #[inline(always)]
    fn is_open(&self, key: SpanKey) -> bool {
        self.key == key && self.cut.is_none()
    }
}

impl Drop for Stack {
    fn drop(&mut self) {
        self.catch_up();
    }
}
