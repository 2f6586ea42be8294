//! Puts each process's events in the order of time, in memory that does not grow with the trace. All that other
//! producers have written counts as one process, since they share tracks across processes.
//!
//! A file is nearly in order: threads' rings take turns, and a few events are written long after their
//! time. So it is read twice, in blocks. The first reading, the [`Survey`], decodes only those few, the
//! *stragglers*, and notes the earliest other time in each block. After each block of the second reading,
//! the [`Sorter`] then knows which of the events so far nothing can precede any more.

use std::collections::VecDeque;

use foldhash::HashMap;

use super::decode::{Decoder, Event, EventSink, Timing, What};
use super::recent::Recent;

/// Below this many events the sorter gives out none, so that a small trace is in order across processes.
const FEWEST_HELD: usize = 1 << 12;
/// Unless their texts take this much.
const FEWEST_BYTES: usize = 32 << 20;
/// Beyond these, events are given out too early or too late, and a warning counts them.
const MOST_HELD: usize = 1 << 22;
const STRAGGLER_BYTES: usize = 256 << 20;
/// A straggler is earlier than the middle of the block so many before its own. What was recorded at its
/// time is never one: it is late only by what the rings hold, and the sorter can wait for that.
const PATIENCE_BLOCKS: usize = 16;
/// One in so many times is kept to find a block's middle.
const SAMPLE_STEP: u32 = 64;

/// The survey's notes on one process.
#[derive(Default)]
struct ProcessNotes {
    /// What is earlier than this is a straggler.
    threshold: u64,
    /// The middles of its latest blocks.
    middles: VecDeque<u64>,
    /// Of this block.
    earliest: Option<u64>,
    count: u32,
    samples: Vec<u64>,
}

#[derive(Default)]
pub(crate) struct Survey {
    /// The process of the latest event is kept out of the map.
    current: (u32, ProcessNotes),
    processes: HashMap<u32, ProcessNotes>,
    in_this_block: Vec<u32>,
    /// For each block, the processes in it and their earliest times.
    blocks: Vec<Vec<(u32, u64)>>,
    events_seen: u64,
    /// Each with its number among the file's events.
    stragglers: Vec<(u64, Event)>,
    straggler_bytes: usize,
    /// The track and time of each `Parent` that has a delegation among the stragglers.
    parents: Recent<(u64, u64), (), { 1 << 14 }>,
}

impl EventSink for Survey {
    #[inline(always)]
    fn wants(&mut self, pid: u32, time: u64, timing: Timing) -> bool {
        self.events_seen += 1;
        if pid != self.current.0 {
            self.switch_to(pid);
        }
        let notes = &mut self.current.1;
        if time < notes.threshold && timing != Timing::Present {
            return self.straggler_bytes < STRAGGLER_BYTES;
        }
        if notes.earliest.is_none() {
            self.in_this_block.push(pid);
        }
        notes.earliest = Some(notes.earliest.map_or(time, |earliest| earliest.min(time)));
        if timing != Timing::Other {
            notes.samples.extend(notes.count.is_multiple_of(SAMPLE_STEP).then_some(time));
            notes.count += 1;
        }
        false
    }

    fn take(&mut self, event: Event) {
        // A long job has any number of delegations at one moment. The first finds the parent for all.
        if let What::Delegation { .. } = event.what {
            if self.parents.get((event.uuid, event.time)).is_some() {
                return;
            }
            self.parents.insert((event.uuid, event.time), ());
        }
        self.straggler_bytes += event.weight();
        self.stragglers.push((self.events_seen, event));
    }
}

impl Survey {
    fn switch_to(&mut self, pid: u32) {
        let next = self.processes.remove(&pid).unwrap_or_default();
        let (earlier, notes) = std::mem::replace(&mut self.current, (pid, next));
        self.processes.insert(earlier, notes);
    }

    pub fn end_block(&mut self) {
        let mut block = Vec::new();
        for pid in std::mem::take(&mut self.in_this_block) {
            if pid != self.current.0 {
                self.switch_to(pid);
            }
            let notes = &mut self.current.1;
            block.extend(notes.earliest.take().map(|earliest| (pid, earliest)));
            let mut samples = std::mem::take(&mut notes.samples);
            let Some(middle) = samples.len().checked_sub(1).map(|last| last / 2) else { continue };
            notes.middles.push_back(*samples.select_nth_unstable(middle).1);
            notes.count = 0;
            if notes.middles.len() >= PATIENCE_BLOCKS {
                notes.threshold = notes.middles.pop_front().unwrap_or(0);
            }
        }
        self.blocks.push(block);
    }

    /// `decoder` is the one that has read the whole trace.
    pub fn into_sorter(mut self, decoder: &Decoder) -> Sorter {
        // From the end back, each entry becomes the earliest time after its block.
        let mut bounds = HashMap::default();
        for (pid, time) in self.blocks.iter_mut().rev().flatten() {
            let bound = bounds.entry(*pid).or_insert(u64::MAX);
            *time = std::mem::replace(bound, (*bound).min(*time));
        }
        let skipped = self.stragglers.iter().rev().map(|(number, _)| *number).collect();
        let mut stragglers = HashMap::<u32, Vec<Event>>::default();
        for (_, mut event) in self.stragglers {
            decoder.rename(&mut event);
            stragglers.entry(event.pid).or_default().push(event);
        }
        for events in stragglers.values_mut() {
            sort(events);
            events.reverse();
        }
        let earliest = stragglers.values().filter_map(|events| Some(events.last()?.time));
        let start_time = earliest.chain(bounds.values().copied()).min().unwrap_or(0);
        let blocks = self.blocks.into_iter();
        Sorter {
            start_time,
            blocks,
            bounds,
            stragglers,
            skipped,
            events_seen: 0,
            held: Vec::new(),
            next_sorting: FEWEST_HELD,
            bytes_at_sorting: 0,
            given_early: HashMap::default(),
            out_of_order: 0,
        }
    }
}

/// Ties of one rank stay in the order of the file, as in the viewer.
pub(crate) fn sort(events: &mut [Event]) {
    events.sort_by(|a, b| a.time.cmp(&b.time).then_with(|| a.tie_rank().cmp(&b.tie_rank())));
}

pub(crate) struct Sorter {
    pub start_time: u64,
    /// For each block to come, how it changes `bounds`.
    blocks: std::vec::IntoIter<Vec<(u32, u64)>>,
    /// By pid: no event that has yet to be decoded is earlier.
    bounds: HashMap<u32, u64>,
    /// By pid, latest first.
    stragglers: HashMap<u32, Vec<Event>>,
    /// Their numbers, highest first.
    skipped: Vec<u64>,
    events_seen: u64,
    held: Vec<Event>,
    /// How many it holds when it next sorts them. That grows with what stays, to keep the work linear.
    next_sorting: usize,
    /// The least that long texts have taken since it last did.
    bytes_at_sorting: usize,
    /// By pid: the latest time that was given out for want of room.
    given_early: HashMap<u32, u64>,
    /// How many events have come after a later one of those.
    pub out_of_order: u64,
}

impl EventSink for Sorter {
    #[inline(always)]
    fn wants(&mut self, _: u32, _: u64, _: Timing) -> bool {
        self.events_seen += 1;
        self.skipped.pop_if(|number| *number == self.events_seen).is_none()
    }

    #[inline(always)]
    fn take(&mut self, event: Event) {
        self.held.push(event);
    }
}

impl Sorter {
    /// Moves the events that nothing can precede any more to `ready`, in order. Long texts take `bytes` now.
    pub fn end_block(&mut self, is_last: bool, bytes: usize, ready: &mut VecDeque<Event>) {
        self.bytes_at_sorting = self.bytes_at_sorting.min(bytes);
        self.bounds.extend(self.blocks.next().into_iter().flatten());
        if is_last {
            self.bounds.clear();
        } else if self.held.len() < self.next_sorting
            && bytes < self.bytes_at_sorting + FEWEST_BYTES
        {
            return;
        }
        self.bytes_at_sorting = bytes;
        let (bounds, mut latest) = (&self.bounds, (0, self.bounds.get(&0).copied()));
        let mut is_due = |event: &Event| {
            if event.pid != latest.0 {
                latest = (event.pid, bounds.get(&event.pid).copied());
            }
            latest.1.is_none_or(|bound| event.time < bound)
        };
        self.stragglers.retain(|_, events| {
            self.held.extend(std::iter::from_fn(|| events.pop_if(|event| is_due(event))));
            !events.is_empty()
        });
        sort(&mut self.held);
        let mut surplus =
            if self.held.len() > MOST_HELD { self.held.len() - MOST_HELD / 2 } else { 0 };
        ready.extend(self.held.extract_if(.., |event| {
            let (is_due, is_surplus) = (is_due(event), surplus != 0);
            surplus -= usize::from(is_surplus);
            if is_surplus && !is_due || is_due && !self.given_early.is_empty() {
                let latest = self.given_early.entry(event.pid).or_default();
                self.out_of_order += u64::from(event.time < *latest);
                *latest = event.time.max(*latest);
            }
            is_due || is_surplus
        }));
        self.next_sorting = FEWEST_HELD + self.held.len() * 5 / 4;
    }
}
