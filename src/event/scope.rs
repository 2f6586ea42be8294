//! A slice on the thread's own track.

use std::fmt;
use std::marker::PhantomData;
use std::panic::{RefUnwindSafe, UnwindSafe};

use super::Value;
use crate::record::field::{Fields, text};
use crate::record::layout::{OpenScope, Tag};
use crate::record::traces::{self, Trace};
use crate::record::{COMPILED_IN, RecordPermit, clock, writer};

/// Makes a guard `!Send`, under a name that the compiler's error shows.
#[allow(non_camel_case_types)]
trait use_trace_span_to_cross_await_or_threads: Unpin + UnwindSafe + RefUnwindSafe {}

/// The guard of [`trace_scope!`](crate::trace_scope): ends its slice when it is dropped.
///
/// Scopes belong to their thread and end in the reverse order of their starts. One that is
/// still open when the scope around it ends is cut there, continues on a track of its own, and
/// is named in the [`Report`](crate::Report). A [`Span`](crate::Span) has no such rules.
///
/// ```
/// fn count_words(text: &str) -> usize {
///     let scope = solco::trace_scope!("text", "count words", bytes = text.len());
///     let words = text.split_whitespace().count();
///     scope.arg("words", words);
///     words
/// }
/// assert_eq!(count_words("one two"), 2);
/// ```
#[must_use = "the slice ends when this is dropped; `trace_event!` keeps it to the end of the scope"]
pub struct Scope {
    open: OpenScope,
    thread_bound: PhantomData<dyn use_trace_span_to_cross_await_or_threads>,
}

impl Scope {
    /// A guard that records nothing.
    #[inline(always)]
    pub const fn none() -> Self {
        Self::from_open(OpenScope::NONE)
    }

    #[inline(always)]
    pub(crate) const fn from_open(open: OpenScope) -> Self {
        Self { open, thread_bound: PhantomData }
    }

    #[inline(always)]
    pub(crate) fn begin<F: Fields>(permit: RecordPermit, fields: F) -> Self {
        // Out of line, so that a callsite is only a test and a call.
        #[inline(never)]
        fn with_fields(permit: RecordPermit, fields: impl Fields) -> OpenScope {
            writer::begin_scope(permit, 0, fields).0
        }
        #[inline(never)]
        fn bare(permit: RecordPermit) -> OpenScope {
            writer::begin_scope(permit, 0, ()).0
        }
        Self::from_open(if size_of::<F>() == 0 {
            bare(permit)
        } else {
            with_fields(permit, fields)
        })
    }

    /// Adds an argument that was learned after the start. It is written with the end, so an
    /// unfinished slice lacks it.
    ///
    /// It replaces an argument with the same key. If the slice began with a list under that key,
    /// which the viewer cannot replace, this one is shown as `KEY_later`. A list that replaces
    /// another kind of value from the start is shown as text.
    #[inline]
    pub fn arg(&self, key: &str, value: impl Value) {
        if self.is_recording() {
            self.add_late((text(Tag::Key, key), value.capture()));
        }
    }

    #[inline]
    pub(super) fn add_late(&self, fields: impl Fields) {
        writer::scope_arguments(self.open, fields);
    }

    #[inline]
    pub(super) fn join(&self, trace: Trace) {
        traces::enter(self.open, super::task::current_id(), trace);
    }

    /// Whether the slice's start was recorded.
    #[inline(always)]
    pub fn is_recording(&self) -> bool {
        COMPILED_IN && self.open.is_recorded()
    }
}

impl Drop for Scope {
    #[inline(always)]
    fn drop(&mut self) {
        #[inline(never)]
        fn end(open: OpenScope) {
            writer::end_scope(open, clock::ticks());
        }
        if self.is_recording() {
            end(self.open);
        }
    }
}

impl fmt::Debug for Scope {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Scope").field("recording", &self.is_recording()).finish()
    }
}
