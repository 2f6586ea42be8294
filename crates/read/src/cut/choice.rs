//! Decides which packets a cut keeps.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use foldhash::{HashMap, HashSet};

use crate::event::Track;
use crate::{
    CounterSample, Reader, Role, Slice, SliceDetails, SliceKind, StackSample, StateChange, Visitor,
};

const PAGE_WORDS: usize = 64;
const PAGE_BITS: u64 = 64 * PAGE_WORDS as u64;
/// So many links may wait for their slices to end before those are looked at again.
const FEWEST_LINKS: usize = 64;

/// What a cut is to have.
#[derive(Clone, Debug)]
pub struct Selection {
    /// A slice that lies partly in these times is kept whole.
    pub times: Range<u64>,
    /// Shorter slices are left out, and unless this is 0 so are instants.
    pub min_nanos: u64,
    /// Whether it has the values of counters, sampled stacks and the states of threads.
    pub has_points: bool,
}

impl Selection {
    /// All that lies in `times`.
    pub fn between(times: Range<u64>) -> Self {
        Self { times, min_nanos: 0, has_points: true }
    }

    /// Whether any of the slice lies in its times. The slice must have been given as an item.
    #[inline]
    pub fn touches(&self, slice: &Slice) -> bool {
        let end = slice.start().saturating_add(slice.nanos_so_far().unwrap_or(u64::MAX));
        slice.start() < self.times.end
            && (end > self.times.start || slice.start() >= self.times.start)
    }

    #[inline]
    fn has(&self, slice: &Slice) -> bool {
        self.touches(slice) && slice.nanos_so_far().unwrap_or(u64::MAX) >= self.min_nanos
    }
}

/// Narrows a selection down to some of its slices. Those bring their samples, and the values that they record.
pub trait Part {
    /// It must not depend on whether the slice has ended.
    fn has_slice(&self, slice: &Slice) -> bool;

    /// For a value that no such slice has recorded.
    fn has_value(&self, sample: &CounterSample) -> bool;
}

/// A flow goes on from one slice to the next.
struct Link {
    id: u64,
    earlier: Slice,
    later: Slice,
}

/// The packets of one trace that a selection needs.
pub struct Choice {
    pub(super) selection: Selection,
    /// A bit for each packet's number.
    pages: HashMap<u64, Box<[u64; PAGE_WORDS]>>,
    pub(super) uuids: HashSet<u64>,
    /// By a packet's number: the flows that go on from it to a packet with that number. If the cut lacks that one,
    /// they must end here, or they would draw an arrow to whatever comes after it.
    onward: HashMap<u64, Vec<(u64, u64)>>,
    pub(super) has_unfinished: bool,
    pub(super) end_offset: u64,
    /// Of slices and instants.
    pub kept: u64,
    /// Of the same.
    pub left_out: u64,
}

/// Makes a choice.
struct Chooser<'a> {
    choice: Choice,
    part: Option<&'a dyn Part>,
    /// By the uuid of a thread: how many of the part's slices it is in.
    inside: HashMap<u64, u32>,
    slices: u64,
    /// Those whose slices may not have ended, and how many they are when they are looked at next.
    links: Vec<Link>,
    next_look: usize,
    /// The values that hold as the selection starts, by uuid, and the packets with those states, by pid and tid.
    values: HashMap<u64, CounterSample>,
    states: HashMap<(u32, u64), u64>,
    /// The threads whose last state in the selection has its end.
    ended: HashSet<(u32, u64)>,
}

impl Chooser<'_> {
    #[inline]
    fn has(&self, slice: &Slice) -> bool {
        self.choice.selection.has(slice) && self.part.is_none_or(|part| part.has_slice(slice))
    }

    fn count_inside(&mut self, slice: &Slice, change: i32) {
        if slice.thread().is_some() && self.part.is_some_and(|part| part.has_slice(slice)) {
            let count = self.inside.entry(slice.0.uuid).or_default();
            *count = count.saturating_add_signed(change);
        }
    }

    fn add_link(&mut self, link: &Link) {
        let chosen = [&link.earlier, &link.later].map(|it| self.has(it));
        self.choice.add_link(link, chosen);
    }
}

impl Visitor for Chooser<'_> {
    fn begin(&mut self, slice: &Slice) {
        self.count_inside(slice, 1);
    }

    fn slice(&mut self, slice: &Slice) {
        self.slices += 1;
        self.count_inside(slice, -i32::from(slice.kind() != SliceKind::Instant));
        self.choice.add_slice(slice, self.has(slice));
    }

    fn flow(&mut self, id: u64, earlier: &Slice, later: &Slice) {
        let times = &self.choice.selection.times;
        let is_before = |it: &Slice| {
            it.duration().is_some()
                && it.start() < times.start
                && !self.choice.selection.touches(it)
        };
        if earlier.start().min(later.start()) >= times.end || is_before(earlier) && is_before(later)
        {
            return;
        }
        self.links.push(Link { id, earlier: earlier.clone(), later: later.clone() });
        if self.links.len() >= self.next_look {
            let has_ended =
                |it: &mut Link| it.earlier.duration().and(it.later.duration()).is_some();
            let ended: Vec<_> = self.links.extract_if(.., has_ended).collect();
            ended.iter().for_each(|link| self.add_link(link));
            self.next_look = FEWEST_LINKS + 2 * self.links.len();
        }
    }

    fn counter(&mut self, sample: &CounterSample) {
        let is_inside = || self.inside.get(&sample.site.writer).is_some_and(|count| *count != 0);
        if !self.choice.selection.has_points
            || self.part.is_some_and(|it| !it.has_value(sample) && !is_inside())
        {
            return;
        }
        if sample.time < self.choice.selection.times.start {
            self.values.insert(sample.uuid, sample.clone());
        } else if sample.time < self.choice.selection.times.end {
            self.choice.keep(sample.number, sample.uuid, &sample.site.track);
        }
    }

    fn stack(&mut self, sample: &StackSample) {
        let is_of_part =
            self.part.is_none_or(|part| sample.slice().is_some_and(|it| part.has_slice(it)));
        if self.choice.selection.has_points
            && self.choice.selection.times.contains(&sample.time)
            && is_of_part
        {
            self.choice.mark(sample.number);
        }
    }

    fn state(&mut self, change: &StateChange) {
        if !self.choice.selection.has_points {
            return;
        }
        let (thread, times) =
            ((change.thread.pid, change.thread.tid), &self.choice.selection.times);
        if change.time < times.start {
            self.states.insert(thread, change.number);
        } else if change.time < times.end || self.ended.insert(thread) {
            self.choice.mark(change.number);
        }
    }
}

impl Choice {
    /// Takes all of `reader`'s items.
    pub fn of(reader: &mut Reader, selection: Selection, part: Option<&dyn Part>) -> Self {
        let (pages, uuids, onward, links, values, states, ended, inside) = Default::default();
        let choice = Self {
            selection,
            pages,
            uuids,
            onward,
            has_unfinished: false,
            end_offset: 0,
            kept: 0,
            left_out: 0,
        };
        let mut chooser = Chooser {
            choice,
            part,
            inside,
            slices: 0,
            links,
            next_look: FEWEST_LINKS,
            values,
            states,
            ended,
        };
        reader.visit(&mut chooser);
        std::mem::take(&mut chooser.links).iter().for_each(|link| chooser.add_link(link));
        let Chooser { mut choice, slices, values, states, .. } = chooser;
        values.values().for_each(|it| choice.keep(it.number, it.uuid, &it.site.track));
        states.into_values().for_each(|number| choice.mark(number));
        Self {
            end_offset: reader.end_offset,
            left_out: slices.saturating_sub(choice.kept),
            ..choice
        }
    }

    #[inline]
    pub(super) fn has(&self, number: u64) -> bool {
        let page = self.pages.get(&(number / PAGE_BITS));
        page.is_some_and(|page| page[(number % PAGE_BITS / 64) as usize] >> (number % 64) & 1 != 0)
    }

    /// No packet from `number` up to the result is chosen.
    pub(super) fn next_from(&self, number: u64) -> u64 {
        match self.pages.get(&(number / PAGE_BITS)) {
            Some(page) => {
                let rest = page[(number % PAGE_BITS / 64) as usize] >> (number % 64);
                number + u64::from(rest.trailing_zeros()).min(64 - number % 64)
            }
            None => (number + 1).next_multiple_of(PAGE_BITS),
        }
    }

    /// Whether the flow `id` must end at this packet.
    pub(super) fn ends_flow(&self, number: u64, id: u64) -> bool {
        let onward = self.onward.get(&number).into_iter().flatten();
        onward.filter(|(flow, _)| *flow == id).any(|(_, next)| !self.has(*next))
    }

    fn mark(&mut self, number: u64) {
        let page =
            self.pages.entry(number / PAGE_BITS).or_insert_with(|| Box::new([0; PAGE_WORDS]));
        page[(number % PAGE_BITS / 64) as usize] |= 1 << (number % 64);
    }

    fn keep(&mut self, number: u64, uuid: u64, track: &Track) {
        self.mark(number);
        if self.uuids.insert(uuid) {
            self.uuids.extend(&track.ancestors);
        }
    }

    #[inline]
    fn add_slice(&mut self, slice: &Slice, is_chosen: bool) {
        if is_chosen || self.has(slice.0.number) {
            self.has_unfinished |= slice.duration().is_none();
            self.keep_slice(slice);
            self.mark(slice.0.end_number.load(Relaxed));
        }
    }

    /// Keeps what it is part of too, so that it keeps its parents. One that is open gets its end later.
    fn keep_slice(&mut self, slice: &Slice) {
        for slice in [slice].into_iter().chain(slice.ancestors()) {
            let node = &slice.0;
            if self.has(node.number) {
                return;
            }
            self.kept += 1;
            self.keep(node.number, node.uuid, node.track());
            self.mark(if slice.role() == Role::Delegation {
                node.number + 1
            } else {
                node.end_number.load(Relaxed)
            });
            slice.origin().into_iter().for_each(|origin| self.keep_slice(origin));
        }
    }

    /// An instant is kept for its arrow to or from a slice that is kept.
    fn add_link(
        &mut self,
        Link { id, earlier, later }: &Link,
        [has_earlier, has_later]: [bool; 2],
    ) {
        for (instant, has_other) in [(earlier, has_later), (later, has_earlier)] {
            if instant.kind() == SliceKind::Instant && has_other {
                self.keep_slice(instant);
            }
        }
        if (has_earlier || self.has(earlier.0.number)) && !has_later {
            for number in [earlier.0.number, earlier.0.end_number.load(Relaxed)]
                .into_iter()
                .filter(|it| *it != 0)
            {
                self.onward.entry(number).or_default().push((*id, later.0.number));
            }
        }
    }
}
