//! Tells which W3C trace each slice is part of.
//!
//! A slice that serves a request names its trace. The first process names it only where a context leaves, which comes
//! after the begins of the slices around. So this takes a reading of its own.

use foldhash::HashMap;

use crate::{Ancestry, OwnNumber, Slice, SliceDetails, SliceKind, Visitor};

struct Tag {
    slice: Slice,
    /// `None` if contexts of several traces were sent from inside it.
    trace_id: Option<u128>,
}

/// A visitor. Slices are known by their ids, which are the same in each reading.
#[derive(Default)]
pub struct TraceIds {
    /// What it goes by.
    pub ancestry: Ancestry,
    tags: HashMap<u64, Tag>,
    /// The span id of the first context that each slice has sent.
    span_ids: HashMap<u64, u64>,
}

impl Visitor for TraceIds {
    fn slice(&mut self, slice: &Slice) {
        self.ancestry.note(slice, || slice.parent().is_some());
        let Some(trace_id) = slice.trace_id() else { return };
        let Some((sender, span_id)) = slice.sender().zip(slice.own_number(OwnNumber::Context))
        else {
            let served = slice.or_its_task();
            self.tags.insert(served.id(), Tag { slice: served.clone(), trace_id: Some(trace_id) });
            return;
        };
        self.span_ids.entry(sender.id()).or_insert(span_id);
        for around in self.ancestry.line_of(sender).filter(|it| it.kind() != SliceKind::Instant) {
            if around.own_number(OwnNumber::Caller).is_some() {
                break;
            }
            let tag = self
                .tags
                .entry(around.id())
                .or_insert(Tag { slice: around.clone(), trace_id: Some(trace_id) });
            tag.trace_id.take_if(|known| *known != trace_id);
        }
    }
}

impl TraceIds {
    /// `None` if no context has to do with the slice.
    pub fn of(&self, slice: &Slice) -> Option<u128> {
        self.ancestry.line_of(slice).find_map(|it| self.tags.get(&it.id()))?.trace_id
    }

    /// The span id by which other processes know the slice, if they do.
    pub fn span_id(&self, slice: &Slice) -> Option<u64> {
        self.span_ids.get(&slice.id()).copied()
    }

    /// The slices that name a trace, or lie around a place that does. The earliest comes first.
    pub fn slices_of(&self, trace_id: u128) -> Vec<&Slice> {
        let mut slices: Vec<_> = self
            .tags
            .values()
            .filter(|it| it.trace_id == Some(trace_id))
            .map(|it| &it.slice)
            .collect();
        slices.sort_by_key(|it| (it.start(), it.id()));
        slices
    }
}
