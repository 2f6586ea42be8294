//! The spans that this thread has entered, each with its slice.
//!
//! A guard that is held across `.await` can be dropped on another thread, which cannot end a slice
//! in this thread's ring. It posts the exit, and this thread collects it when it next traces.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;
use tracing_core::span::Id;

use crate::record::field::text;
use crate::record::layout::{OpenScope, Tag};
use crate::record::{clock, writer};

/// Bounds what leaked guards and threads that never collect can pile up.
const MAX_ENTRIES: usize = 4096;

/// Span ids and the ticks of their exits, oldest first.
static POSTED: Mutex<VecDeque<(u64, u64)>> = Mutex::new(VecDeque::new());
static POSTED_EVER: AtomicU64 = AtomicU64::new(0);

struct Entry {
    span: u64,
    scope: OpenScope,
    /// When it was exited on another thread.
    exited: Option<u64>,
}

struct Stack {
    entries: Vec<Entry>,
    posted_seen: u64,
}

thread_local! {
    static STACK: RefCell<Stack> = const { RefCell::new(Stack { entries: Vec::new(), posted_seen: 0 }) };
}

/// Skips `work` at thread exit, and when an allocator that traces re-enters it.
#[inline(always)]
fn with_stack<R>(work: impl FnOnce(&mut Stack) -> R) -> Option<R> {
    let result = STACK.try_with(|stack| {
        let mut stack = stack.try_borrow_mut().ok()?;
        stack.catch_up();
        Some(work(&mut stack))
    });
    result.ok()?
}

/// Ends the slices of spans that were exited elsewhere, so that nothing more nests in them.
/// Returns false if this thread cannot keep entries any more.
#[inline]
pub(super) fn catch_up() -> bool {
    with_stack(|_| ()).is_some()
}

#[inline]
pub(super) fn push(span: &Id, scope: OpenScope) {
    with_stack(|stack| {
        if stack.entries.len() == MAX_ENTRIES {
            stack.forget_one();
        }
        stack.entries.push(Entry { span: span.into_u64(), scope, exited: None });
    });
}

/// Ends the span's slice. Returns false if the span was entered on another thread.
#[inline]
pub(super) fn exit(span: &Id) -> bool {
    let exit = |stack: &mut Stack| {
        let Some(index) = stack.position(span.into_u64()) else { return false };
        let scope = stack.entries[index].scope;
        if scope.is_recorded() {
            writer::end_scope(scope, clock::ticks());
        }
        if index + 1 == stack.entries.len() {
            stack.entries.pop();
        } else {
            stack.entries.remove(index);
        }
        stack.end_exited();
        true
    };
    with_stack(exit).unwrap_or(true)
}

/// Tells the thread that entered the span that it has been exited.
#[cold]
pub(super) fn post_exit(span: &Id) {
    let mut posted = POSTED.lock();
    if posted.len() == MAX_ENTRIES {
        posted.pop_front();
    }
    posted.push_back((span.into_u64(), clock::ticks()));
    POSTED_EVER.fetch_add(1, Relaxed);
}

/// The span's innermost slice on this thread.
pub(super) fn open_slice(span: &Id) -> Option<OpenScope> {
    let find = |stack: &mut Stack| Some(stack.entries[stack.position(span.into_u64())?].scope);
    with_stack(find)?.filter(|scope| scope.is_recorded())
}

impl Stack {
    #[inline]
    fn position(&self, span: u64) -> Option<usize> {
        self.entries.iter().rposition(|entry| entry.span == span && entry.exited.is_none())
    }

    #[inline]
    fn catch_up(&mut self) {
        if self.posted_seen != POSTED_EVER.load(Relaxed) {
            self.collect_posted();
        }
    }

    #[cold]
    fn collect_posted(&mut self) {
        // Not `lock`: a forked child may have inherited it held. The next call tries again.
        let Some(mut posted) = POSTED.try_lock() else { return };
        self.posted_seen = POSTED_EVER.load(Relaxed);
        posted.retain(|&(span, ticks)| {
            self.position(span).map(|index| self.entries[index].exited = Some(ticks)).is_none()
        });
        drop(posted);
        self.entries.retain(|entry| entry.exited.is_none() || entry.scope.is_recorded());
        self.end_exited();
    }

    /// Ends exited slices only from the top, because an end would cut the slices above it.
    #[inline]
    fn end_exited(&mut self) {
        while let Some(&Entry { scope, exited: Some(ticks), .. }) = self.entries.last() {
            self.entries.pop();
            end_elsewhere(scope, ticks);
        }
    }

    #[cold]
    fn forget_one(&mut self) {
        let unrecorded = self.entries.iter().position(|entry| !entry.scope.is_recorded());
        let entry = self.entries.remove(unrecorded.unwrap_or(0));
        writer::end_scope(entry.scope, clock::ticks());
    }
}

#[cold]
fn end_elsewhere(scope: OpenScope, ticks: u64) {
    let note = "its guard was dropped on another thread; use Instrument::instrument across .await";
    writer::scope_arguments(scope, (text(Tag::Key, "cut"), text(Tag::Text, note)));
    writer::end_scope(scope, ticks);
}

impl Drop for Stack {
    fn drop(&mut self) {
        self.catch_up();
    }
}
