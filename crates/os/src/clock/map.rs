//! Converts ticks to boot time by straight lines between readings of both clocks.
//!
//! The drain adds a reading after it has seen how far each ring is filled, so the ticks that it
//! then converts lie between two readings. Nothing is predicted, no error builds up, and a tick
//! converts the same way each time for as long as the map remembers it.

use std::collections::VecDeque;

/// Over a minute of idle passes. Only a thread held up in mid-record brings older ticks.
const SEGMENTS_KEPT: usize = 4096;
/// Shorter stretches say too little about the rate to find fault with it.
const TRUSTED_NANOS: u64 = 1_000_000;
const FRACTION_BITS: u32 = 40;

/// One moment on both clocks.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Reading {
    pub ticks: u64,
    pub nanos: u64,
}

/// One straight piece of the map.
#[derive(Clone, Copy, Debug, Default)]
pub struct ClockPiece {
    start: Reading,
    ticks: u64,
    /// Nanoseconds per tick, in fixed point.
    rate: u64,
}

impl ClockPiece {
    /// The boot time of `ticks`, if this piece covers it.
    #[inline(always)]
    pub fn nanos(&self, ticks: u64) -> Option<u64> {
        let offset = ticks.wrapping_sub(self.start.ticks);
        (offset < self.ticks).then(|| self.start.nanos.wrapping_add(scale(offset, self.rate)))
    }

    /// The same for the piece's first 2^40 ticks, where it needs no shift of the wide product.
    #[inline(always)]
    pub fn early_nanos(&self, ticks: u64) -> Option<u64> {
        let offset = ticks.wrapping_sub(self.start.ticks);
        let product = u128::from(offset << (u64::BITS - FRACTION_BITS)) * u128::from(self.rate);
        (offset < self.ticks.min(1 << FRACTION_BITS))
            .then(|| self.start.nanos.wrapping_add((product >> u64::BITS) as u64))
    }
}

#[inline(always)]
fn scale(ticks: u64, rate: u64) -> u64 {
    ((u128::from(ticks) * u128::from(rate)) >> FRACTION_BITS) as u64
}

fn rate_between(from: Reading, to: Reading) -> u64 {
    let nanos = u128::from(to.nanos.saturating_sub(from.nanos)) << FRACTION_BITS;
    (nanos / u128::from(to.ticks.saturating_sub(from.ticks).max(1))) as u64
}

#[derive(Clone)]
pub struct ClockMap {
    /// Oldest first.
    pieces: VecDeque<ClockPiece>,
    /// The last reading before which the clocks did not run together.
    steady_since: Reading,
    latest: Reading,
    rate: u64,
    /// How long a stretch `rate` was measured over.
    rate_nanos: u64,
    /// Whether the clocks parted in the last stretch too.
    had_parted: bool,
}

impl ClockMap {
    pub fn new(first: Reading) -> Self {
        let (pieces, rate) = (VecDeque::new(), 1 << FRACTION_BITS);
        Self { pieces, steady_since: first, latest: first, rate, rate_nanos: 0, had_parted: false }
    }

    /// A map that goes on from what `latest` and `rate` gave in another process.
    pub fn resume(latest: Reading, rate: u64) -> Self {
        Self { rate, ..Self::new(latest) }
    }

    /// Nanoseconds per tick, times 2^40.
    pub fn rate(&self) -> u64 {
        self.rate
    }

    pub fn latest(&self) -> Reading {
        self.latest
    }

    pub fn add(&mut self, reading: Reading) {
        let last = self.latest;
        if reading.ticks == last.ticks || reading.nanos == last.nanos {
            return;
        }
        let ticks = reading.ticks.saturating_sub(last.ticks);
        let expected = scale(ticks, self.rate);
        let elapsed = reading.nanos.saturating_sub(last.nanos);
        let is_well_above = |more: u64, less: u64| {
            self.rate_nanos >= TRUSTED_NANOS && more > less.saturating_add(less / 8 + TRUSTED_NANOS)
        };
        let (mut jumped, mut ran_ahead) =
            (is_well_above(elapsed, expected), is_well_above(expected, elapsed));
        let has_parted = (jumped || ran_ahead) && ticks != 0 && elapsed != 0;
        if std::mem::replace(&mut self.had_parted, has_parted) && has_parted {
            // The machine does not sleep in every stretch, so it is the rate that is wrong.
            (jumped, ran_ahead, self.had_parted) = (false, false, false);
            (self.steady_since, self.rate_nanos) = (last, 0);
        }
        if ticks == 0 {
            self.restart_counter(reading, elapsed);
        } else if ran_ahead && elapsed != 0 {
            self.skip_sleep(reading, elapsed);
        } else if jumped || elapsed == 0 {
            // The machine slept, or its clock stepped back. Slices keep their durations.
            self.push(ClockPiece { start: last, ticks, rate: self.rate });
            let nanos = reading.nanos.max(last.nanos.saturating_add(expected));
            self.latest = Reading { nanos, ..reading };
            self.steady_since = self.latest;
        } else {
            self.push(ClockPiece { start: last, ticks, rate: rate_between(last, reading) });
            self.latest = reading;
            let steady_nanos = reading.nanos.saturating_sub(self.steady_since.nanos);
            if steady_nanos >= self.rate_nanos.min(TRUSTED_NANOS) {
                self.rate = rate_between(self.steady_since, reading);
                self.rate_nanos = steady_nanos;
            }
        }
    }

    /// The counter ran on while the clock stood still, as on Apple's systems in sleep. Ticks from
    /// before the sleep run on from the old reading, and ticks from after it run back from the new.
    fn skip_sleep(&mut self, reading: Reading, elapsed: u64) {
        let (last, rate, reach) = (self.latest, self.rate, self.ticks_in(elapsed));
        let ticks = reading.ticks - last.ticks;
        if let Some(asleep) = ticks.checked_sub(reach.saturating_mul(2)) {
            let start = Reading { ticks: last.ticks + reach, ..reading };
            self.push(ClockPiece { start, ticks: asleep, rate: 0 });
            self.push(ClockPiece { start: last, ticks: reach, rate });
            let start = Reading { ticks: reading.ticks - reach, ..last };
            self.push(ClockPiece { start, ticks: reach, rate });
        } else {
            // So short a sleep leaves no way to tell which side a tick is from.
            self.push(ClockPiece { start: last, ticks, rate: rate_between(last, reading) });
        }
        (self.latest, self.steady_since) = (reading, reading);
    }

    fn ticks_in(&self, nanos: u64) -> u64 {
        ((u128::from(nanos) << FRACTION_BITS) / u128::from(self.rate.max(1))) as u64
    }

    /// The counter stepped back, as some do after a suspend. Ticks from just before the step
    /// run on from the old reading, and ticks from after it run back from the new one.
    fn restart_counter(&mut self, reading: Reading, elapsed: u64) {
        let rate = self.rate.max(1);
        let reach = self.ticks_in(elapsed);
        self.push(ClockPiece { start: self.latest, ticks: reach, rate });
        let (ticks, nanos) = (reach.min(reading.ticks), reading.nanos.max(self.latest.nanos));
        let start = Reading {
            ticks: reading.ticks - ticks,
            nanos: nanos.saturating_sub(scale(ticks, rate)),
        };
        self.push(ClockPiece { start, ticks, rate });
        self.latest = Reading { nanos, ..reading };
        self.steady_since = self.latest;
    }

    fn push(&mut self, piece: ClockPiece) {
        if self.pieces.len() == SEGMENTS_KEPT {
            self.pieces.pop_front();
        }
        self.pieces.push_back(piece);
    }

    /// A piece that covers `ticks`. Outside the readings it follows the average rate.
    pub fn piece(&self, ticks: u64) -> ClockPiece {
        let newest_first = self.pieces.iter().rev();
        if let Some(found) = newest_first.into_iter().find(|it| it.nanos(ticks).is_some()) {
            return *found;
        }
        let oldest = self.pieces.front().map_or(self.latest, |piece| piece.start);
        let nanos = match ticks.checked_sub(self.latest.ticks) {
            Some(after) => self.latest.nanos.saturating_add(scale(after, self.rate)),
            None => oldest.nanos.saturating_sub(self.duration(oldest.ticks.saturating_sub(ticks))),
        };
        let reach = if ticks >= self.latest.ticks { u64::MAX - ticks } else { 0 };
        ClockPiece { start: Reading { ticks, nanos }, ticks: reach.max(1), rate: self.rate }
    }

    pub fn nanos(&self, ticks: u64) -> u64 {
        self.piece(ticks).nanos(ticks).unwrap_or_default()
    }

    /// How many nanoseconds `ticks` ticks last.
    pub fn duration(&self, ticks: u64) -> u64 {
        scale(ticks, self.rate)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MS: u64 = 1_000_000;

    /// A counter of 4 GHz that reads 4,000 ms at boot time 100 ms.
    fn steady_until(millis: u64) -> ClockMap {
        let at = |ms| Reading { ticks: (4000 + 4 * ms) * MS, nanos: (100 + ms) * MS };
        let mut map = ClockMap::new(at(0));
        (1..=millis / 10).for_each(|step| map.add(at(step * 10)));
        map
    }

    #[test]
    fn converts_before_between_and_after_readings() {
        let map = steady_until(30);
        assert_eq!(map.nanos(3960 * MS), 90 * MS);
        assert_eq!(map.nanos(4060 * MS), 115 * MS);
        assert_eq!(map.nanos(4200 * MS), 150 * MS);
    }

    #[test]
    fn the_quick_conversion_gives_the_same_time_or_none() {
        const REACH: u64 = 1 << FRACTION_BITS;
        // Counters of 4 GHz, 2.45 GHz, 1 GHz and 24 MHz.
        for rate in [REACH / 4, REACH * 100 / 245, REACH, REACH * 1000 / 24] {
            let piece = ClockPiece { start: Reading { ticks: 9, nanos: 5 }, ticks: 1 << 50, rate };
            for ticks in [8, 9, 10, 123_456_789, REACH + 8] {
                assert_eq!(piece.early_nanos(ticks), piece.nanos(ticks));
            }
            assert_eq!(piece.early_nanos(REACH + 9), None);
        }
    }

    #[test]
    fn follows_a_changed_rate_and_keeps_old_answers() {
        let mut map = steady_until(30);
        map.add(Reading { ticks: 4160 * MS, nanos: 140 * MS + 5000 });
        assert!(map.nanos(4140 * MS).abs_diff(135 * MS + 2500) <= 1);
        assert_eq!(map.nanos(4060 * MS), 115 * MS);
    }

    #[test]
    fn a_suspend_is_a_gap_and_stretches_no_slice() {
        let mut map = steady_until(30);
        map.add(Reading { ticks: 4160 * MS, nanos: 60_000 * MS });
        map.add(Reading { ticks: 4200 * MS, nanos: 60_010 * MS });
        assert_eq!(map.nanos(4140 * MS), 135 * MS);
        assert_eq!(map.nanos(4180 * MS), 60_005 * MS);
        assert_eq!(map.duration(4 * MS), MS);
    }

    #[test]
    fn a_counter_that_runs_through_a_sleep_keeps_its_rate() {
        const ASLEEP: u64 = 4 * 600_000 * MS;
        let mut map = steady_until(30);
        map.add(Reading { ticks: ASLEEP + 4160 * MS, nanos: 140 * MS });
        map.add(Reading { ticks: ASLEEP + 4200 * MS, nanos: 150 * MS });
        assert_eq!(map.duration(4 * MS), MS);
        assert_eq!(map.nanos(4128 * MS), 132 * MS);
        assert_eq!(map.nanos(ASLEEP + 4148 * MS), 137 * MS);
        assert_eq!(map.nanos(ASLEEP + 4240 * MS), 160 * MS);
    }

    #[test]
    fn a_rate_that_was_first_measured_across_a_sleep_is_corrected() {
        for (ticks, nanos) in [(600_000, 10), (40, 600_000)] {
            let mut map = ClockMap::new(Reading::default());
            for step in 0..4 {
                map.add(Reading {
                    ticks: (ticks + 40 * step) * MS,
                    nanos: (nanos + 10 * step) * MS,
                });
            }
            assert_eq!(map.duration(4 * MS), MS);
        }
    }

    #[test]
    fn a_counter_that_restarts_places_ticks_from_both_sides() {
        let mut map = steady_until(30);
        map.add(Reading { ticks: 40 * MS, nanos: 60_000 * MS });
        assert_eq!(map.nanos(4124 * MS), 131 * MS);
        assert_eq!(map.nanos(36 * MS), 59_999 * MS);
    }

    #[test]
    fn a_clock_that_steps_back_does_not_turn_time_back() {
        let mut map = steady_until(30);
        map.add(Reading { ticks: 4160 * MS, nanos: 50 * MS });
        map.add(Reading { ticks: 4200 * MS, nanos: 60 * MS });
        assert_eq!(map.nanos(4140 * MS), 135 * MS);
        assert_eq!(map.nanos(4180 * MS), 145 * MS);
    }

    #[test]
    fn memory_is_bounded_and_forgotten_ticks_still_convert() {
        let map = steady_until(100_000);
        assert_eq!(map.pieces.len(), SEGMENTS_KEPT);
        assert_eq!(map.nanos(4060 * MS), 115 * MS);
    }
}
