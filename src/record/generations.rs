//! The numbers that tell a process's sessions apart, whichever copy of solco runs them.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::SeqCst;

use super::layout::OpenScope;
use crate::plugin::Walk;

static COUNT: AtomicU32 = AtomicU32::new(0);

/// The generation of this copy's latest session, or 0.
pub(crate) fn latest() -> u32 {
    COUNT.load(SeqCst).checked_sub(1).map_or(0, |count| count % OpenScope::MAX_GENERATION + 1)
}

/// It counts on from those of the other copies, because a guard can outlive its session.
pub(super) fn next() -> u32 {
    let walk = Walk::begin();
    loop {
        walk.for_each(|copy| _ = COUNT.fetch_max((copy.status)().generation, SeqCst));
        let generation = COUNT.fetch_add(1, SeqCst) % OpenScope::MAX_GENERATION + 1;
        // Of two copies that take one number at once, at least one sees the other here.
        let mut takers = 0;
        walk.for_each(|copy| takers += u32::from((copy.status)().generation == generation));
        if takers <= 1 {
            return generation;
        }
    }
}
