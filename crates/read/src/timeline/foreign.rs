//! How other producers' slices nest, by the rules of Perfetto's trace processor.
//!
//! Their ends can name the slice that they close, and their slices can come with a duration. So a slice's end can be
//! known while it is still on its stack.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::{Open, Timeline};
use crate::Slice;
use crate::decode::{Details, Event, Label, What};
use crate::omissions::Omission;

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
    pub(super) fn add_foreign(&mut self, event: Event) {
        let Event { time, uuid, pid, what, details } = event;
        self.end_known(time);
        // A slice does not include the moment at which it ends.
        while self.top(uuid).is_some_and(|top| top.end == Some(time)) {
            self.end(uuid, time, None);
        }
        match what {
            What::End => self.end_named(uuid, time, &Label::default(), details),
            What::NamedEnd { label, .. } => self.end_named(uuid, time, &label, details),
            What::Complete { label, track, duration, .. } => {
                let end = time.saturating_add(duration);
                if self.top(uuid).and_then(|top| top.end).is_some_and(|around| around < end) {
                    return self.omissions.count(Omission::Overlapping);
                }
                let what = What::Begin { label, track, writer: 0 };
                self.place(Event { time, uuid, pid, what, details }, None);
                let depth = self.stack(uuid).map_or(0, |stack| stack.open.len());
                self.know_end(uuid, depth.saturating_sub(1), end);
                self.last_time.1 = self.last_time.1.max(end);
            }
            what => self.place(Event { time, uuid, pid, what, details }, None),
        }
    }

    fn top(&self, uuid: u64) -> Option<&Open> {
        self.stack(uuid)?.open.last()
    }

    /// Ends the innermost slice that has no end yet, and that fits whatever `label` says.
    fn end_named(&mut self, uuid: u64, time: u64, label: &Label, details: Option<Box<Details>>) {
        let fits = |slice: &Slice| {
            (label.category.is_empty() || *label.category == *slice.category())
                && (label.name.is_empty() || ["", &label.name].contains(&slice.name()))
        };
        let open = self.stack(uuid).map_or(&[][..], |stack| &stack.open);
        let mut candidates = open.iter().enumerate().rev().take(MAX_SEARCH);
        match candidates.find(|(_, it)| it.end.is_none() && fits(&it.slice)) {
            None => self.omissions.count(Omission::EndWithoutBegin),
            Some((index, _)) if index + 1 == open.len() => self.end(uuid, time, details),
            Some((index, Open { slice, .. })) => {
                let slice = slice.clone();
                self.know_end(uuid, index, time);
                details.into_iter().for_each(|details| self.add_late(*details, &slice));
            }
        }
    }

    fn know_end(&mut self, uuid: u64, index: usize, time: u64) {
        let Some(open) = self.stack_mut(uuid).and_then(|it| it.open.get_mut(index)) else { return };
        open.end = Some(time);
        let known = KnownEnd { time, index: Reverse(index), uuid, slice_id: open.slice.id() };
        self.known_ends.0.push(Reverse(known));
    }

    /// Ends the slices that are known to end before `bound`, and all that is still open in them.
    pub(super) fn end_known(&mut self, bound: u64) {
        while self.known_ends.0.peek().is_some_and(|it| it.0.time < bound) {
            let Some(Reverse(known)) = self.known_ends.0.pop() else { return };
            let open = self.stack(known.uuid).map_or(&[][..], |stack| &stack.open);
            let from_it = open.get(known.index.0..).unwrap_or_default();
            if from_it.first().is_some_and(|it| it.slice.id() == known.slice_id) {
                let inner = from_it.len() - 1;
                self.omissions.add(Omission::Truncated, inner as u64);
                (0..=inner).for_each(|_| self.end(known.uuid, known.time, None));
            }
        }
    }
}
