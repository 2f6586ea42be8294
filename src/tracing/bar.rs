//! A `tracing` span's bar: a slice on a track uuid of its own, or nested on its parent's.
//!
//! In the viewer an end closes whichever slice is on top, so a bar that ends first cuts those that
//! are still open in it. The records of one uuid come from several rings, so their times must never
//! tie.

use std::sync::Arc;

use super::site::{Cut, LayerCallsite};
use super::sync::Lock;
use crate::event::span::track_id;
use crate::record::field::Fields;
use crate::record::layout::{Group, Kind, flag};
use crate::record::{RecordPermit, clock, ids, writer};

/// The viewer breaks at 512 levels. A bar that would lie deeper than this starts a new track.
const MAX_NESTED: usize = 499;

/// A begin that has been written. Clones stand for the same slice.
#[derive(Clone)]
pub(super) struct Bar {
    track: Arc<BarTrack>,
    id: u64,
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
    nested: Vec<(u64, &'static LayerCallsite)>,
    /// The time of the last begin or end.
    last_ticks: u64,
}

impl Bar {
    /// Begins a bar at `start`, which may be past. It goes into the bar of the span `parent` if
    /// that has been free since then, and otherwise on the track of `group`.
    pub fn begin(
        (site, permit, group): (&'static LayerCallsite, RecordPermit, Group),
        parent: Option<(u64, Self)>,
        start: u64,
        fields: impl Fields,
    ) -> Option<Self> {
        let id = ids::next();
        let write = |track_id| {
            writer::event(permit, Kind::SpanBegin, flag::LOCATED, || start, (track_id, fields))
        };
        if let Some((span, parent)) = parent {
            let mut open = parent.track.open.lock();
            if parent.track.permit.generation() == permit.generation()
                && parent.depth(&open) == Some(open.nested.len())
                && open.nested.len() < MAX_NESTED
                && start >= open.last_ticks + clock::TICKS_APART
            {
                open.last_ticks = write(track_id(parent.track.id, parent.track.group))?;
                open.nested.push((id, site));
                drop(open);
                return Some(Self { track: parent.track, id, start, nested_in: Some(span) });
            }
        }
        let last_ticks = write(track_id(id, group))?;
        let open = Lock::new(OpenBars { has_outermost: true, nested: Vec::new(), last_ticks });
        Some(Self {
            track: Arc::new(BarTrack { permit, id, group, open }),
            id,
            start,
            nested_in: None,
        })
    }

    /// How many bars lie around this one, unless it has ended.
    fn depth(&self, open: &OpenBars) -> Option<usize> {
        match self.nested_in {
            None => open.has_outermost.then_some(0),
            Some(_) => Some(open.nested.iter().rposition(|(id, _)| *id == self.id)? + 1),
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
            && let Some((_, site)) = open.nested.pop()
        {
            self.track.write_end(&mut open, ticks, site.note(Cut::LeftParent));
        }
        open.has_outermost = open.nested.pop().is_some();
        self.track.write_end(&mut open, ticks, fields);
    }
}

impl BarTrack {
    fn write_end(&self, open: &mut OpenBars, ticks: u64, fields: impl Fields + Copy) {
        open.last_ticks = ticks.max(open.last_ticks + clock::TICKS_APART);
        writer::end_span(self.permit, 0, open.last_ticks, (track_id(self.id, self.group), fields));
    }
}
