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

#[cfg(all(test, loom))]
mod models {
    use solco_test_atomics::{Guarded, explore, on_two_threads};

    use super::*;
    use crate::record::Metadata;

    #[test]
    fn a_lane_has_one_task_at_a_time_which_follows_the_one_before() {
        static SITE: Callsite = Callsite::new(Metadata {
            category: "",
            name: "",
            keys: &[],
            file: "",
            line: 0,
            module: "",
        });
        explore(|| {
            let uses = std::rc::Rc::new(<[Guarded; 2]>::default());
            on_two_threads(&uses, |uses| {
                let lane = take(&SITE);
                uses[usize::from(lane)].add_one();
                free(&SITE, lane);
            });
            assert_eq!(uses[0].get() + uses[1].get(), 2);
        });
    }
}
