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

/// The counter's name, or the system's clock's.
pub fn name() -> &'static str {
    if uses_counter() { counter::NAME } else { crate::CLOCK_NAME }
}

/// The size of its steps, where it is known to be coarse.
pub fn step() -> Option<std::time::Duration> {
    #[cfg(not(any(unix, windows)))]
    return crate::platform::clock_step();
    #[cfg(any(unix, windows))]
    None
}

/// Moves a reading of a coarse clock just past this thread's last one. Events with the same time would lose their
/// order in the viewer, and slices their nesting.
#[cfg(any(target_arch = "aarch64", not(any(unix, windows)), test))]
#[inline(always)]
pub(crate) fn distinct(ticks: u64) -> u64 {
    /// It leaves room for a time that is put `TICKS_APART` after a reading.
    const STEP: u64 = 2 * TICKS_APART;
    /// A clock that is further behind has stepped back.
    const MAX_LEAD: u64 = 1 << 30;
    thread_local!(static NEXT: std::cell::Cell<u64> = const { std::cell::Cell::new(0) });
    let moved = NEXT.try_with(|next| {
        let moved = if next.get().wrapping_sub(ticks) < MAX_LEAD { next.get() } else { ticks };
        next.set(moved.wrapping_add(STEP));
        moved
    });
    moved.unwrap_or(ticks)
}

/// Picks the source of ticks. Only the first choice counts, since guards outlive sessions.
pub fn choose(allow_counter: bool) {
    if !is_chosen() {
        adopt(allow_counter && counter::EXISTS && crate::trusts_cycle_counter());
    }
}

/// The same, where another copy of solco has picked. Returns whether both agree.
pub fn adopt(counter: bool) -> bool {
    let source = if counter && counter::EXISTS { COUNTER } else { SYSTEM };
    counter::prepare();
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn readings_within_one_step_of_the_clock_keep_their_order() {
        const START: u64 = 1 << 40;
        let step = 2 * TICKS_APART;
        let moved = [0, 0, 0, 1, 1000, 1000].map(|ticks| distinct(START + ticks) - START);
        assert_eq!(moved, [0, step, 2 * step, 3 * step, 1000, 1000 + step]);
        assert_eq!(distinct(5), 5);
    }
}
