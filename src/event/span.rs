//! A slice with a track uuid of its own, so that no other slice's end can close it.

use std::fmt;
use std::sync::{Mutex, PoisonError};

use super::builder::MaybeTrack;
use super::{Track, Value, task};
use crate::record::field::{Fields, Fixed, Number, number, text};
use crate::record::layout::{Group, Kind, Tag, flag};
use crate::record::scratch::StoredFields;
use crate::record::{COMPILED_IN, RecordPermit, clock, ids, writer};

/// The guard of [`trace_span!`](crate::trace_span): ends its slice when it is dropped, wherever
/// and whenever that is.
///
/// ```
/// let upload = solco::trace_span!("net", "upload", bytes = 4096);
/// let worker = std::thread::spawn(move || {
///     upload.arg("status", 200);
///     // The slice ends here, on another thread.
/// });
/// # worker.join().unwrap();
/// ```
#[must_use = "the slice ends when this is dropped; write `let _span = ..` to keep it"]
pub struct Span {
    permit: Option<RecordPermit>,
    id: u64,
    start: u64,
    /// The id of the task that it began in, or 0.
    task: u64,
    /// Written with the end, because another thread's ring may be drained in any order.
    late_arguments: Mutex<StoredFields>,
}

/// The field that says which track uuid a slice is on, and with which others it is drawn.
#[inline(always)]
pub(crate) fn track_id(id: u64, group: Group) -> Number {
    Fixed { tag: Tag::TrackId, extra: group.0, body: [id] }
}

/// The ticks now, but sure to convert to a later nanosecond than `earlier`. The viewer drops
/// an end that ties with its begin and comes first in the file.
#[inline(always)]
pub(crate) fn ticks_after(earlier: u64) -> u64 {
    later_than(earlier, clock::ticks())
}

/// The same for `ticks` that were read a moment ago.
#[inline(always)]
pub(crate) fn later_than(earlier: u64, ticks: u64) -> u64 {
    ticks.max(earlier.wrapping_add(clock::TICKS_APART))
}

impl Span {
    /// A guard that records nothing.
    #[inline(always)]
    pub const fn none() -> Self {
        Self::new(None, 0, 0, 0)
    }

    #[inline(always)]
    const fn new(permit: Option<RecordPermit>, id: u64, start: u64, task: u64) -> Self {
        Self { permit, id, start, task, late_arguments: Mutex::new(StoredFields::new()) }
    }

    #[inline(always)]
    pub(crate) fn begin(permit: RecordPermit, track: impl MaybeTrack, fields: impl Fields) -> Self {
        let mut task = 0;
        let (id, start) = Self::write_begin(permit, track, fields, &mut task);
        Self::new((id != 0).then_some(permit), id, start, task)
    }

    /// Returns the id, or 0 if the begin was lost, and the ticks.
    #[inline(never)]
    fn write_begin(
        permit: RecordPermit,
        track: impl MaybeTrack,
        fields: impl Fields,
        task_id: &mut u64,
    ) -> (u64, u64) {
        let id = ids::next();
        let start = if track.get().is_none()
            && !task::is_inside_one()
            && writer::task_of_host(permit).is_none()
        {
            let track_id = track_id(id, Group::new(permit.callsite(), Group::SHARED_LANE));
            writer::event(permit, Kind::SpanBegin, 0, clock::ticks, (track_id, fields))
        } else {
            Self::write_placed_begin(permit, id, track.get(), fields, task_id)
        };
        start.map_or((0, 0), |start| (id, start))
    }

    #[inline(never)]
    fn write_placed_begin(
        permit: RecordPermit,
        id: u64,
        track: Option<&Track>,
        fields: impl Fields,
        task_id: &mut u64,
    ) -> Option<u64> {
        task::with_current(
            permit,
            #[inline(always)]
            |task| {
                let own_group = Group::new(permit.callsite(), Group::SHARED_LANE);
                let around =
                    task.map(|it| (it.id, it.group)).or_else(|| writer::task_of_host(permit));
                let track_id = track_id(id, around.map_or(own_group, |(_, group)| group));
                let track = track.or(task.and_then(|task| task.track.as_ref())).map(Track::path);
                *task_id = around.map_or(0, |(id, _)| id);
                let task = around.map(|(id, _)| number(Tag::Task, id));
                writer::event(
                    permit,
                    Kind::SpanBegin,
                    0,
                    clock::ticks,
                    ((track_id, track), (task, fields)),
                )
            },
        )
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
            self.add_late(Some(key), value.capture());
            if key == "task_id" && self.task != 0 {
                // The user's has replaced solco's.
                self.add_late(Some("solco.task_id"), number(Tag::Unsigned, self.task));
            }
        }
    }

    /// `value` is captured already, since that may run the user's code, which must not hold the lock.
    #[inline]
    pub(crate) fn add_late(&self, key: Option<&str>, value: impl Fields) {
        if self.is_recording() {
            let mut late = self.late_arguments.lock().unwrap_or_else(PoisonError::into_inner);
            key.inspect(|key| late.remove(key));
            late.push((key.map(|key| text(Tag::Key, key)), value));
        }
    }

    /// Whether the slice's start was recorded.
    #[inline(always)]
    pub fn is_recording(&self) -> bool {
        COMPILED_IN && self.permit.is_some()
    }

    /// Ends it at a boot time.
    #[cfg(feature = "c")]
    pub(crate) fn end_at(mut self, nanos: u64) {
        if let Some(permit) = self.permit.take() {
            let late = self.late_arguments.get_mut().unwrap_or_else(PoisonError::into_inner);
            writer::end_span(permit, flag::BOOT_TIME, nanos, (track_id(self.id, Group(0)), &*late));
        }
    }

    /// Begins one at a boot time. It must be ended with `end_at`.
    #[cfg(feature = "c")]
    pub(crate) fn begin_at(permit: RecordPermit, nanos: u64, fields: impl Fields) -> Self {
        let id = ids::next();
        let fields = (track_id(id, Group::new(permit.callsite(), Group::SHARED_LANE)), fields);
        let start = writer::event(permit, Kind::SpanBegin, flag::BOOT_TIME, || nanos, fields);
        Self::new(start.map(|_| permit), id, 0, 0)
    }

    #[inline(never)]
    fn end(&mut self, permit: RecordPermit) {
        let (time, track_id) = (ticks_after(self.start), track_id(self.id, Group(0)));
        let late = self.late_arguments.get_mut().unwrap_or_else(PoisonError::into_inner);
        if late.is_empty() {
            writer::end_span(permit, flag::ALONE, time, track_id);
        } else {
            writer::end_span(permit, flag::ALONE, time, (track_id, &*late));
        }
    }
}

impl Drop for Span {
    #[inline(always)]
    fn drop(&mut self) {
        if COMPILED_IN && let Some(permit) = self.permit {
            self.end(permit);
        }
    }
}

impl fmt::Debug for Span {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Span").field("recording", &self.is_recording()).finish()
    }
}
