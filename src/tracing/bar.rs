//! A `tracing` span's bar: a slice on a track uuid of its own, or nested on its parent's.
//!
//! In the viewer an end closes whichever slice is on top, so a bar that ends first cuts those that
//! are still open in it. The records of one uuid come from several rings, so their times must never
//! tie.

use std::sync::Arc;

use super::site::{Cut, LayerCallsite};
use crate::event::span::track_id;
use crate::os;
use crate::os::fork_safe::Lock;
use crate::record::field::{Fields, number};
use crate::record::layout::{Group, Tag, flag};
use crate::record::{RecordPermit, clock, ids, writer};

/// The viewer breaks at 512 levels. A bar that would lie deeper than this starts a new track.
const MAX_NESTED: usize = 499;

/// A begin that has been written. Clones stand for the same slice.
#[derive(Clone)]
pub(super) struct Bar {
    track: Arc<BarTrack>,
    id: u64,
    task: u64,
    pub start: u64,
    /// The `tracing` span in whose bar this one is nested.
    pub nested_in: Option<u64>,
}

struct BarTrack {
    permit: RecordPermit,
    /// The id of the track uuid, and of its outermost bar.
    id: u64,
    group: Group,
    open: Lock<OpenBars>,
}

#[derive(Default)]
struct OpenBars {
    has_outermost: bool,
    /// The others, from the outside in.
    nested: Vec<NestedBar>,
    /// The time of the last begin or end.
    last_ticks: u64,
}

#[derive(Clone, Copy)]
struct NestedBar {
    id: u64,
    site: &'static LayerCallsite,
    permit: RecordPermit,
}

impl Bar {
    /// Begins a bar at `start`, which may be past. It goes into the bar of the span `parent` if
    /// that has been free since then, and otherwise on the track of `group`. `task` is the id of the
    /// traced task that it was first entered in, or 0.
    pub fn begin(
        site: &'static LayerCallsite,
        permit: RecordPermit,
        group: Group,
        parent: Option<(u64, Self)>,
        task: u64,
        start: u64,
        fields: impl Fields,
    ) -> Option<Self> {
        let id = ids::next();
        // A task that began inside the parent is nearer than the parent.
        let around = parent.as_ref().filter(|(_, bar)| task == 0 || bar.task == task);
        let owner = around.map(|(_, bar)| bar.id).or((task != 0).then_some(task));
        let write = |track_id, own_id: Option<u64>| {
            let ids =
                (own_id.map(|id| number(Tag::SliceId, id)), owner.map(|id| number(Tag::Owner, id)));
            writer::begin_span_at(permit, flag::LOCATED, start, ((track_id, ids), fields))
        };
        // The holder of the lock may be waiting for the drain.
        if let Some((span, parent)) = parent
            && let Some(mut open) = parent.track.open.lock_unless(os::is_own_thread())
            && parent.track.permit.generation() == permit.generation()
            && parent.depth(&open) == Some(open.nested.len())
            && open.nested.len() < MAX_NESTED
            && start >= open.last_ticks + clock::TICKS_APART
        {
            open.last_ticks = write(track_id(parent.track.id, parent.track.group), Some(id))?;
            open.nested.push(NestedBar { id, site, permit });
            drop(open);
            return Some(Self {
                track: Arc::clone(&parent.track),
                id,
                task,
                start,
                nested_in: Some(span),
            });
        }
        let last_ticks = write(track_id(id, group), None)?;
        let open = Lock::new(OpenBars { has_outermost: true, nested: Vec::new(), last_ticks });
        Some(Self {
            track: Arc::new(BarTrack { permit, id, group, open }),
            id,
            task,
            start,
            nested_in: None,
        })
    }

    /// How many bars lie around this one, unless it has ended.
    fn depth(&self, open: &OpenBars) -> Option<usize> {
        match self.nested_in {
            None => open.has_outermost.then_some(0),
            Some(_) => Some(open.nested.iter().rposition(|bar| bar.id == self.id)? + 1),
        }
    }

    /// Whether a bar around this one has cut it.
    pub fn was_cut(&self) -> bool {
        self.depth(&self.track.open.lock()).is_none()
    }

    /// Ends the bar at `ticks`, which may be past, or else right after the last bar in it.
    pub fn end(self, ticks: u64, fields: impl Fields + Copy) {
        let mut open = self.track.open.lock();
        let Some(depth) = self.depth(&open) else { return };
        while open.nested.len() > depth
            && let Some(inner) = open.nested.pop()
        {
            self.track.write_end(&mut open, Some(inner), ticks, inner.site.note(Cut::LeftParent));
        }
        let nested = open.nested.pop();
        open.has_outermost = nested.is_some();
        self.track.write_end(&mut open, nested, ticks, fields);
    }
}

impl BarTrack {
    /// Ends `nested`, or else the outermost bar.
    fn write_end(
        &self,
        open: &mut OpenBars,
        nested: Option<NestedBar>,
        ticks: u64,
        fields: impl Fields + Copy,
    ) {
        open.last_ticks = ticks.max(open.last_ticks + clock::TICKS_APART);
        let ids = (track_id(self.id, self.group), nested.map(|bar| number(Tag::SliceId, bar.id)));
        let permit = nested.map_or(self.permit, |bar| bar.permit);
        writer::end_span(permit, 0, open.last_ticks, (ids, fields));
    }
}
