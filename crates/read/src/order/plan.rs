//! In which order to decode a file's blocks, and what is known after each.

use foldhash::HashMap;
use smallvec::SmallVec;

use crate::decode::Place;
use crate::event::Block;

/// For each process in a block, a time.
pub(crate) type Times = SmallVec<[(u32, u64); 1]>;

pub(crate) struct PlannedBlock {
    pub start: Place,
    pub end_offset: u64,
    /// Until the plan is made, the block's earliest times. Then the earliest in any block that is decoded after it.
    pub times: Times,
}

pub(crate) struct Plan {
    /// In the order in which to decode them.
    pub blocks: Vec<PlannedBlock>,
    /// By pid: the earliest time in any of them.
    pub bounds: HashMap<u32, u64>,
    pub stragglers: Block,
    /// Their numbers, in order.
    pub skipped: Vec<u64>,
    pub start_time: u64,
    /// The latest of the blocks' earliest times.
    pub late_time: u64,
    pub event_count: u64,
}

/// A thread whose ring is far behind has its events much later in the file than the others' of that time. Each of
/// `follows` is a block's index, and that of an earlier one which must be decoded before it.
pub(super) fn sort_by_need(blocks: Vec<PlannedBlock>, follows: &[(u32, u32)]) -> Vec<PlannedBlock> {
    let earliest =
        |block: &PlannedBlock| block.times.iter().map(|it| it.1).min().unwrap_or(u64::MAX);
    let mut needs: Vec<_> = blocks.iter().map(earliest).collect();
    for &(later, earlier) in follows.iter().rev() {
        needs[earlier as usize] = needs[earlier as usize].min(needs[later as usize]);
    }
    let mut blocks: Vec<_> = needs.into_iter().zip(blocks).collect();
    blocks.sort_by_key(|(need, _)| *need);
    blocks.into_iter().map(|(_, block)| block).collect()
}

impl Plan {
    pub(super) fn new(
        mut blocks: Vec<PlannedBlock>,
        mut stragglers: Block,
        event_count: u64,
    ) -> Self {
        let late_time =
            blocks.iter().flat_map(|block| &block.times).map(|it| it.1).max().unwrap_or(0);
        let mut bounds = HashMap::default();
        for (pid, time) in blocks.iter_mut().rev().flat_map(|block| &mut block.times) {
            let bound = bounds.entry(*pid).or_insert(u64::MAX);
            *time = std::mem::replace(bound, (*bound).min(*time));
        }
        let mut skipped: Vec<_> = stragglers.events.iter().map(|event| event.number).collect();
        skipped.sort_unstable();
        skipped.dedup();
        stragglers.sort();
        let times = stragglers.events.iter().map(|event| event.time);
        let start_time = times.chain(bounds.values().copied()).min().unwrap_or(0);
        Self { blocks, bounds, stragglers, skipped, start_time, late_time, event_count }
    }
}
