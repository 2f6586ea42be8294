//! How other producers' slices nest, by the rules of Perfetto's trace processor.
//!
//! Their ends can name the slice that they close, and their slices can come with a duration. So a slice's end can be
//! known while it is still on its stack.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use solco_format::wire::Damage;

use super::Timeline;
use super::stacks::Open;
use crate::event::{Details, Event, Kind, Site};
use crate::omissions::Omission;
use crate::{Slice, Visitor};

/// How far down a stack to look. The viewer shows no deeper one.
const MAX_SEARCH: usize = 512;

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct KnownEnd {
    time: u64,
    /// Its slice's place on the stack. Of two that end together, the inner one ends first.
    index: Reverse<usize>,
    uuid: u64,
    slice_id: u64,
}

/// The earliest first.
#[derive(Default)]
pub(super) struct KnownEnds(BinaryHeap<Reverse<KnownEnd>>);

impl Timeline {
    #[inline(never)]
    pub(super) fn add_foreign(
        &mut self,
        event: &Event,
        site: Option<&Arc<Site>>,
        details: Details<'_>,
        out: &mut dyn Visitor,
    ) -> Result<(), Damage> {
        let Event { time, uuid, .. } = *event;
        self.end_known(time, out);
        // A slice does not include the moment at which it ends.
        while self.top(uuid).is_some_and(|top| top.end == Some(time)) {
            self.end(uuid, time, 0, out);
        }
        match (event.kind, site) {
            (Kind::End, _) => self.end_named(event, site, details, out)?,
            (Kind::Complete, Some(site)) => {
                let end = time.saturating_add(event.value);
                if self.top(uuid).and_then(|top| top.end).is_some_and(|around| around < end) {
                    self.omissions.count(Omission::Overlapping);
                    return Ok(());
                }
                self.begin(event, site, details, None, out)?;
                let depth = self.stacks.get(uuid).map_or(0, |stack| stack.open.len());
                self.know_end(uuid, depth.saturating_sub(1), end);
                self.last_time.1 = self.last_time.1.max(end);
            }
            (_, Some(site)) => self.add_with_site(event, site, details, out)?,
            (_, None) => {}
        }
        Ok(())
    }

    fn top(&self, uuid: u64) -> Option<&Open> {
        self.stacks.get(uuid)?.open.last()
    }

    /// Ends the innermost slice that has no end yet, and that fits any name and category that the end has.
    fn end_named(
        &mut self,
        event: &Event,
        site: Option<&Arc<Site>>,
        details: Details<'_>,
        out: &mut dyn Visitor,
    ) -> Result<(), Damage> {
        let Event { time, uuid, number, .. } = *event;
        let (name, category) = site.map_or(("", ""), |it| (&it.name, &it.category));
        let fits = |slice: &Slice| {
            (category.is_empty() || category == slice.category())
                && (name.is_empty() || ["", name].contains(&slice.name()))
        };
        let open = self.stacks.get(uuid).map_or(&[][..], |stack| &stack.open);
        let mut candidates = open.iter().enumerate().rev().take(MAX_SEARCH);
        let Some((index, Open { slice, .. })) =
            candidates.find(|(_, it)| it.end.is_none() && fits(&it.slice))
        else {
            self.omissions.count(Omission::EndWithoutBegin);
            return Ok(());
        };
        let (slice, is_innermost) = (slice.clone(), index + 1 == open.len());
        slice.0.end_number.store(number, Relaxed);
        site.into_iter().try_for_each(|site| self.add_late(&slice, site, details, out))?;
        drop(slice);
        if is_innermost {
            self.end(uuid, time, 0, out);
        } else {
            self.know_end(uuid, index, time);
        }
        Ok(())
    }

    fn know_end(&mut self, uuid: u64, index: usize, time: u64) {
        let Some(open) = self.stacks.get_mut(uuid).and_then(|it| it.open.get_mut(index)) else {
            return;
        };
        open.end = Some(time);
        let known = KnownEnd { time, index: Reverse(index), uuid, slice_id: open.slice.id() };
        self.known_ends.0.push(Reverse(known));
    }

    /// Ends the slices that are known to end before `bound`, and all that is still open in them.
    pub(super) fn end_known(&mut self, bound: u64, out: &mut dyn Visitor) {
        while self.known_ends.0.peek().is_some_and(|it| it.0.time < bound) {
            let Some(Reverse(known)) = self.known_ends.0.pop() else { return };
            let open = self.stacks.get(known.uuid).map_or(&[][..], |stack| &stack.open);
            let from_it = open.get(known.index.0..).unwrap_or_default();
            if from_it.first().is_some_and(|it| it.slice.id() == known.slice_id) {
                let inner = from_it.len() - 1;
                self.omissions.add(Omission::Truncated, inner as u64);
                (0..=inner).for_each(|_| self.end(known.uuid, known.time, 0, out));
            }
        }
    }
}
