//! A span's bar: a slice on a track uuid of its own, or nested on its parent's.
//!
//! A nested bar keeps its parent's alive, so the ends come in the right order. The records of one
//! uuid come from several rings, so their times must never tie.

use std::sync::Arc;

use parking_lot::Mutex;

use crate::event::span::{place, ticks_after};
use crate::record::field::Fields;
use crate::record::layout::{Group, Kind, flag};
use crate::record::scratch::Held;
use crate::record::{Ticket, clock, ids, writer};

/// Ends its slice when it is dropped.
pub(super) struct Bar {
    ticket: Ticket,
    /// The id of the track uuid.
    place: u64,
    group: Group,
    parent: Option<Arc<Bar>>,
    inside: Mutex<Inside>,
}

struct Inside {
    /// The time of the begin, or of the latest child's end.
    last_ticks: u64,
    has_child: bool,
    end_fields: Held,
}

impl Bar {
    /// Begins a bar at `start`, which may be past: in `parent` if that has been free since then,
    /// and otherwise on the track of `group`.
    pub fn begin(
        ticket: Ticket,
        group: Group,
        parent: Option<Arc<Self>>,
        start: u64,
        fields: impl Fields,
    ) -> Option<Arc<Self>> {
        let parent = parent.filter(|parent| parent.admit_child(ticket, start));
        let (id, group) = parent.as_ref().map_or((ids::next(), group), |it| (it.place, it.group));
        let fields = (place(id, group), fields);
        // A parent whose child was lost stays taken, which only sends later ones elsewhere.
        writer::event(ticket, Kind::SpanBegin, flag::LOCATED, || start, fields)?;
        let inside = Inside { last_ticks: start, has_child: false, end_fields: Held::new() };
        Some(Arc::new(Self { ticket, place: id, group, parent, inside: Mutex::new(inside) }))
    }

    fn admit_child(&self, ticket: Ticket, start: u64) -> bool {
        let mut inside = self.inside.lock();
        let is_free = !inside.has_child && start >= inside.last_ticks + clock::TICKS_APART;
        let fits = is_free && ticket.generation() == self.ticket.generation();
        inside.has_child |= fits;
        fits
    }

    pub fn add_to_end(&self, fields: impl Fields) {
        self.inside.lock().end_fields.push(fields);
    }
}

impl Drop for Bar {
    fn drop(&mut self) {
        let inside = self.inside.get_mut();
        let end = ticks_after(inside.last_ticks);
        writer::end_span(self.ticket, 0, end, (place(self.place, self.group), &inside.end_fields));
        if let Some(parent) = &self.parent {
            let mut inside = parent.inside.lock();
            (inside.last_ticks, inside.has_child) = (end, false);
        }
    }
}
