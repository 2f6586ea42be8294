//! Named tracks. A record carries its track's whole path, so tracks need no registry, have no
//! limit, and work in any session.

use std::ops::Range;
use std::panic::Location;
use std::sync::Arc;

use super::span::track_id;
use super::{Name, Timestamp};
use crate::record::field::{Fields, MAX_NAME_BYTES, Out, Text, text};
use crate::record::layout::{Group, Kind, Tag, flag};
use crate::record::{COMPILED_IN, Callsite, Metadata, RecordPermit, ids, registry, writer};

/// A named row of the timeline, for spans, tasks, instants and counters.
///
/// Two `Track` values with the same name, order and parent stand for the same track. The viewer
/// stacks slices that overlap on a track, and each keeps its own start and end.
///
/// ```
/// use solco::{Timestamp, Track, trace_span};
///
/// let disk = Track::new("disk 0");
/// let reads = Track::new("reads").parent(&disk).order(1);
/// let span = trace_span!("io", "read", block = 7; track = &reads);
/// drop(span);
///
/// let (start, end) = (Timestamp::now(), Timestamp::now());
/// disk.slice_at("io", "dma", start, end);
/// ```
#[derive(Clone, Debug)]
pub struct Track(Option<Arc<[Level]>>);

#[derive(Clone, Debug)]
struct Level {
    name: Arc<str>,
    order: i32,
}

impl Track {
    /// A track directly under the process.
    #[inline]
    #[must_use]
    pub fn new(name: impl AsRef<str>) -> Self {
        Self(COMPILED_IN.then(|| [Level { name: name.as_ref().into(), order: 0 }].into()))
    }

    /// This track, under `parent`.
    #[inline]
    #[must_use]
    pub fn parent(self, parent: &Self) -> Self {
        let path = parent.levels().iter().chain(self.levels().last());
        Self(COMPILED_IN.then(|| path.cloned().collect()))
    }

    /// Sets this track's place among its parent's children. The lowest comes first, and the default
    /// is 0. It has no effect on tracks without a parent, which the viewer sorts by name.
    #[inline]
    #[must_use]
    pub fn order(mut self, order: i32) -> Self {
        if let Some(level) = self.0.as_mut().and_then(|path| Arc::make_mut(path).last_mut()) {
            level.order = order;
        }
        self
    }

    /// Records a slice whose times were measured elsewhere.
    ///
    /// The slice is made at least a nanosecond long. If it ends before it starts, or more than 146
    /// years after boot, it is left out and counted as lost.
    ///
    /// [`trace_slice!`](crate::trace_slice) does the same, and also takes arguments and flows.
    #[inline]
    #[track_caller]
    pub fn slice_at(
        &self,
        category: &'static str,
        name: impl Name,
        start: impl Into<Timestamp>,
        end: impl Into<Timestamp>,
    ) {
        let caller = Location::caller();
        let (file, line) = (caller.file(), caller.line());
        let metadata = Metadata { category, name: "", keys: &[], file, line, module: "" };
        if let Some(permit) = registry::callsite_for(metadata).and_then(Callsite::enabled) {
            write_slice(permit, start.into()..end.into(), (self.path(), name.capture()));
        }
    }

    #[inline]
    fn levels(&self) -> &[Level] {
        self.0.as_deref().unwrap_or_default()
    }

    #[inline]
    pub(crate) fn path(&self) -> impl Fields {
        Path(self.levels())
    }
}

/// Records both halves of a slice. `fields` start with its track's path, if it has one.
pub(super) fn write_slice(permit: RecordPermit, times: Range<Timestamp>, fields: impl Fields) {
    if times.end < times.start || times.end >= Timestamp::LIMIT {
        return writer::count_lost_event(permit);
    }
    let (start, end) = (times.start.as_boot_nanos(), times.end.as_boot_nanos());
    let track_id = track_id(ids::next(), Group::new(permit.callsite(), Group::SHARED_LANE));
    let fields = (track_id, fields);
    if writer::event(permit, Kind::SpanBegin, flag::BOOT_TIME, || start, fields).is_some() {
        writer::end_span(permit, flag::BOOT_TIME, end.max(start + 1), track_id);
    }
}

struct Path<'a>(&'a [Level]);

impl Path<'_> {
    fn fields(&self) -> impl Iterator<Item = Text<'_>> {
        self.0.iter().map(|it| Text { extra: it.order as u32, ..text(Tag::Track, &it.name) })
    }
}

/// Ignores the limit of a crowded record: a name cut shorter would be another track.
impl Fields for Path<'_> {
    fn words(&self, _: usize) -> usize {
        self.fields().map(|level| level.words(MAX_NAME_BYTES)).sum()
    }

    fn put(&self, out: &mut impl Out, _: usize) {
        self.fields().for_each(|level| level.put(out, MAX_NAME_BYTES));
    }
}
