//! The lanes that tasks are drawn in. A callsite remembers which are taken, one bit for each.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::record::Callsite;
use crate::record::layout::Group;

/// Takes the lowest lane that no living task from `callsite` has.
pub(super) fn take(callsite: &Callsite) -> u8 {
    let take_lowest = |lanes: u64| lanes.checked_add(1).map(|next| lanes | next);
    let before = callsite.memory.fetch_update(Acquire, Relaxed, take_lowest);
    before.map_or(Group::SHARED_LANE, |lanes| lanes.trailing_ones() as u8)
}

pub(super) fn free(callsite: &Callsite, lane: u8) {
    if lane != Group::SHARED_LANE {
        callsite.memory.fetch_and(!(1 << lane), Release);
    }
}
