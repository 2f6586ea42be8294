//! Merges the events of decoded blocks.

use std::cmp::Ordering;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::sync::Arc;

use foldhash::HashMap;

use crate::event::{Block, Event, SortKey};

/// Beyond this, events are given out too early or too late, and a warning counts them.
const MOST_HELD_BYTES: usize = 384 << 20;

/// What is left of one process's events in one block.
struct Run {
    /// That of its next event.
    key: SortKey,
    block: Arc<Block>,
    next: u32,
    end: u32,
    /// Its share of the block's.
    weight: usize,
}

/// The earliest is the greatest.
impl Ord for Run {
    #[inline(always)]
    fn cmp(&self, other: &Self) -> Ordering {
        other.key.cmp(&self.key)
    }
}

impl PartialOrd for Run {
    #[inline(always)]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Run {
    fn eq(&self, other: &Self) -> bool {
        self.key == other.key
    }
}

impl Eq for Run {}

/// The events of one process.
#[derive(Default)]
struct Lane {
    runs: BinaryHeap<Run>,
    /// No event that has yet to be decoded is earlier.
    bound: Option<u64>,
    /// The latest time that was given out for want of room.
    given_early: u64,
}

#[derive(Default)]
pub(crate) struct Sorter {
    /// The lane that events are being taken from is kept out of the map.
    current: (u32, Lane),
    lanes: HashMap<u32, Lane>,
    /// The others that may have events to give.
    due: Vec<u32>,
    /// Whether all processes share one lane.
    is_one_lane: bool,
    held_bytes: usize,
    is_overfull: bool,
    /// How many events have come after a later one that was given out early.
    pub out_of_order: u64,
    /// A block whose events have all been given.
    pub spent: Option<Block>,
}

impl Sorter {
    /// `bounds` has the earliest time of each process. Without them, nothing is given before the end, and all
    /// processes are then in one order.
    pub fn new(bounds: Option<HashMap<u32, u64>>, stragglers: Block) -> Self {
        let mut sorter = Self { is_one_lane: bounds.is_none(), ..Self::default() };
        sorter.set_bounds(bounds.unwrap_or_else(|| [(0, 0)].into_iter().collect()));
        sorter.add_runs(stragglers, 0);
        sorter
    }

    fn lane(&mut self, pid: u32) -> &mut Lane {
        let pid = if self.is_one_lane { 0 } else { pid };
        if pid == self.current.0 {
            return &mut self.current.1;
        }
        self.due.push(pid);
        self.lanes.entry(pid).or_default()
    }

    /// `u64::MAX` says that a process has no more events.
    pub fn set_bounds(&mut self, bounds: impl IntoIterator<Item = (u32, u64)>) {
        for (pid, time) in bounds {
            self.lane(pid).bound = Some(time).filter(|time| *time != u64::MAX);
        }
    }

    /// `block` must be sorted. After it, the earliest times of its processes are `bounds`.
    pub fn add(&mut self, block: Block, bounds: &[(u32, u64)]) {
        let weight = block.weight();
        self.add_runs(block, weight);
        if !self.is_one_lane {
            self.set_bounds(bounds.iter().copied());
        }
        if self.held_bytes > MOST_HELD_BYTES {
            self.is_overfull = true;
            self.due.extend(self.lanes.keys());
        }
    }

    fn add_runs(&mut self, block: Block, weight: usize) {
        let (block, mut next) = (Arc::new(block), 0);
        while let Some(first) = block.events.get(next) {
            let count = block.events[next..].partition_point(|it| it.pid == first.pid);
            let weight = (weight as u64 * count as u64 / block.events.len() as u64) as usize;
            let (key, block, end) = (first.sort_key(), Arc::clone(&block), (next + count) as u32);
            let lane = self.lane(first.pid);
            let given_early = lane.given_early;
            let too_late =
                block.events[next..][..count].partition_point(|it| it.time < given_early);
            lane.runs.push(Run { key, block, next: next as u32, end, weight });
            self.held_bytes += weight;
            self.out_of_order += too_late as u64;
            next += count;
        }
        self.spent = Arc::into_inner(block).or(self.spent.take());
    }

    /// Lets all events go.
    pub fn end(&mut self) {
        self.due.extend(self.lanes.keys());
        self.lanes.values_mut().chain([&mut self.current.1]).for_each(|lane| lane.bound = None);
    }

    /// Gives `take` the next event that nothing can precede any more, if there is one.
    #[inline(always)]
    pub fn next<R>(&mut self, take: impl FnOnce(&Block, &Event) -> R) -> Option<R> {
        let lane = &self.current.1;
        let is_due = |run: &Run| lane.bound.is_none_or(|bound| run.key.0 < bound);
        if !lane.runs.peek().is_some_and(is_due) && !self.find_next() {
            return None;
        }
        let mut run = self.current.1.runs.peek_mut()?;
        let result = take(&run.block, run.block.events.get(run.next as usize)?);
        run.next += 1;
        if run.next < run.end {
            run.key = run.block.events[run.next as usize].sort_key();
        } else {
            let run = PeekMut::pop(run);
            self.retire(run);
        }
        Some(result)
    }

    #[inline(never)]
    fn retire(&mut self, run: Run) {
        self.held_bytes -= run.weight;
        self.is_overfull &= self.held_bytes > MOST_HELD_BYTES / 2;
        self.spent = Arc::into_inner(run.block).or(self.spent.take());
    }

    /// Makes a lane the current one that has an event to give.
    #[inline(never)]
    fn find_next(&mut self) -> bool {
        loop {
            let lane = &mut self.current.1;
            if let Some(time) = lane.runs.peek().map(|run| run.key.0) {
                if lane.bound.is_none_or(|bound| time < bound) {
                    return true;
                } else if self.is_overfull {
                    lane.given_early = lane.given_early.max(time);
                    return true;
                }
            }
            let Some(pid) = self.due.pop() else { return false };
            if let Some(next) = self.lanes.remove(&pid) {
                let (earlier, lane) = std::mem::replace(&mut self.current, (pid, next));
                self.lanes.insert(earlier, lane);
            }
        }
    }
}
