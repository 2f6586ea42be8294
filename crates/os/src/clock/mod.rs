//! Ticks, the cheapest trustworthy reading of time, and their conversion to boot time.

mod counter;
mod map;

use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;

pub use map::{ClockMap, ClockPiece, Reading};

pub use crate::boot_nanos;

/// Enough ticks to be sure of a later nanosecond, on counters of up to 8 GHz or 2 GHz.
pub const TICKS_APART: u64 = if cfg!(target_arch = "x86_64") { 8 } else { 2 };

const UNDECIDED: u8 = 0;
const SYSTEM: u8 = 1;
const COUNTER: u8 = 2;

static SOURCE: AtomicU8 = AtomicU8::new(UNDECIDED);

/// Picks the source of ticks. Only the first choice counts, since guards outlive sessions.
pub fn choose(allow_counter: bool) {
    if !is_chosen() {
        adopt(allow_counter && counter::EXISTS && crate::trusts_cycle_counter());
    }
}

/// The same, where another copy of solco has picked. Returns whether both agree.
pub fn adopt(counter: bool) -> bool {
    let source = if counter && counter::EXISTS { COUNTER } else { SYSTEM };
    _ = SOURCE.compare_exchange(UNDECIDED, source, Relaxed, Relaxed);
    uses_counter() == counter
}

pub fn is_chosen() -> bool {
    SOURCE.load(Relaxed) != UNDECIDED
}

#[inline(always)]
pub fn uses_counter() -> bool {
    SOURCE.load(Relaxed) == COUNTER
}

#[inline(always)]
pub fn ticks() -> u64 {
    if uses_counter() { counter::read() } else { os_ticks() }
}

#[cold]
#[inline(never)]
fn os_ticks() -> u64 {
    boot_nanos()
}

/// Reads both clocks at as nearly one moment as a few tries allow.
pub fn read_both() -> Reading {
    if !uses_counter() {
        let nanos = boot_nanos();
        return Reading { ticks: nanos, nanos };
    }
    let mut best = (u64::MAX, Reading::default());
    for _ in 0..4 {
        let (before, nanos, after) = (counter::read(), boot_nanos(), counter::read());
        let width = after.wrapping_sub(before);
        if width <= best.0 {
            best = (width, Reading { ticks: before.wrapping_add(width / 2), nanos });
        }
    }
    best.1
}
