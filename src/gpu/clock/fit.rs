//! The offset between a GPU's clock and the CPU's, as an interval that is sure to hold it.
//!
//! Evidence narrows the interval, and time widens it by whatever drift has not been ruled out.
//! Comparing intervals that are seconds apart rules drift out. A guess rides inside the interval.
//! All times are nanoseconds; `at` is on the GPU's clock, and `cpu = at + offset`.

use std::collections::VecDeque;

/// The most that the clocks' rates are taken to differ. Crystals are sold within 100 ppm.
pub(super) const MAX_DRIFT: f64 = 200e-6;
/// How fast the drift itself may change, per nanosecond: 0.5 ppm a second.
const WANDER: f64 = 0.5e-6 / 1e9;
/// A range of drifts this narrow is better represented by its middle than by zero.
const KNOWN_DRIFT: f64 = 100e-6;
const HISTORY_STEP: f64 = 1e9;
const HISTORY_LENGTH: usize = 64;
/// How far the guess may stray from the end of the interval that is known to be close.
const LEASH: f64 = 300e3;

#[derive(Clone, Copy, Debug)]
pub(in crate::gpu) struct Interval {
    pub low: f64,
    pub high: f64,
}

impl Interval {
    const ANY_DRIFT: Self = Self { low: -MAX_DRIFT, high: MAX_DRIFT };

    fn width(self) -> f64 {
        self.high - self.low
    }

    fn middle(self) -> f64 {
        self.low.midpoint(self.high)
    }

    pub fn widened(self, by: f64) -> Self {
        Self { low: self.low - by, high: self.high + by }
    }

    pub fn overlap(self, other: Self) -> Option<Self> {
        let both = Self { low: self.low.max(other.low), high: self.high.min(other.high) };
        (both.low <= both.high).then_some(both)
    }

    /// Unlike `f64::clamp`, it cannot panic.
    pub fn nearest(self, value: f64) -> f64 {
        value.min(self.high).max(self.low)
    }
}

/// Which end of the interval lies close to the truth, when it is wide.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[cfg_attr(not(any(feature = "wgpu-30", feature = "wgpu-31")), allow(dead_code))]
pub(in crate::gpu) enum Lean {
    #[default]
    Neither,
    /// The queue is idle at times, so some work starts as soon as it is submitted.
    Early,
    /// The queue is always busy, so some work ends just before the CPU looks.
    Late,
}

/// What is known of the offset at one moment.
#[derive(Clone, Copy, Debug)]
pub(super) struct Known {
    pub at: f64,
    pub offset: Interval,
}

#[derive(Clone, Debug)]
pub(super) struct Fit {
    latest: Known,
    /// The drift as of `latest.at`.
    drift: Interval,
    guess: f64,
    /// The narrowest that `latest` was in each step of time, oldest first.
    history: VecDeque<Known>,
    /// The least width in `history`.
    narrowest: f64,
}

impl Fit {
    pub fn new(first: Known) -> Self {
        Self {
            latest: first,
            drift: Interval::ANY_DRIFT,
            guess: first.offset.middle(),
            history: [first].into(),
            narrowest: first.offset.width(),
        }
    }

    pub fn latest_at(&self) -> f64 {
        self.latest.at
    }

    /// The drift at all times within `distance` of the latest evidence.
    fn drift_within(&self, distance: f64) -> Interval {
        let Interval { low, high } = self.drift.widened(WANDER * distance);
        Interval { low: low.max(-MAX_DRIFT), high: high.min(MAX_DRIFT) }
    }

    /// What `known` implies for the offset at `at`.
    fn carry(&self, known: Known, at: f64) -> Interval {
        let distance = (known.at - self.latest.at).abs().max((at - self.latest.at).abs());
        let (drift, elapsed) = (self.drift_within(distance), at - known.at);
        let (one, other) = (drift.low * elapsed, drift.high * elapsed);
        Interval {
            low: known.offset.low + one.min(other),
            high: known.offset.high + one.max(other),
        }
    }

    pub fn offset_at(&self, at: f64) -> Interval {
        let mut offset = self.carry(self.latest, at);
        // Work that is read back late is better served by the evidence of its own time.
        if self.latest.at - at > HISTORY_STEP / 8.0 {
            let after = self.history.partition_point(|known| known.at < at);
            for known in self.history.iter().skip(after.saturating_sub(1)).take(2) {
                offset = offset.overlap(self.carry(*known, at)).unwrap_or(offset);
            }
        }
        offset
    }

    /// The likeliest offset at `at`, given that it is in `offset`.
    pub fn guess_at(&self, at: f64, offset: Interval, lean: Lean) -> f64 {
        let drift = if self.drift.width() < KNOWN_DRIFT {
            self.drift.middle()
        } else {
            self.drift.nearest(0.0)
        };
        // No bound has been seen to come closer to the truth than this.
        let margin = self.narrowest.min(offset.width()) / 2.0;
        let near = margin.min(LEASH / 2.0);
        let Interval { low, high } = offset;
        let likely = match lean {
            Lean::Neither => offset.widened(-margin),
            Lean::Early => Interval { low: low + near, high: (high - near).min(low + LEASH) },
            Lean::Late => Interval { low: (low + near).max(high - LEASH), high: high - near },
        };
        likely.nearest(self.guess + drift * (at - self.latest.at))
    }

    /// Takes in evidence. If it does not quite fit, the drift has changed faster than was allowed
    /// for, and all that is kept is the guess.
    pub fn add(&mut self, evidence: Known, lean: Lean) {
        let at = evidence.at.max(self.latest.at);
        let Some(offset) = self.carry(self.latest, at).overlap(self.carry(evidence, at)) else {
            let guess = self.guess_at(evidence.at, evidence.offset, lean);
            *self = Self { guess, ..Self::new(evidence) };
            return;
        };
        let known = Known { at, offset };
        let drift = self.drift_within(at - self.latest.at);
        self.narrowest = self.narrowest.min(offset.width());
        self.guess = self.guess_at(at, offset, lean);
        (self.latest, self.drift) = (known, drift);

        let step = |known: &Known| (known.at / HISTORY_STEP) as i64;
        match self.history.back_mut().filter(|last| step(last) == step(&known)) {
            Some(last) if offset.width() >= last.offset.width() => return,
            Some(last) => *last = known,
            None => {
                if self.history.len() == HISTORY_LENGTH {
                    self.history.pop_front();
                }
                self.history.push_back(known);
                let widths = self.history.iter().map(|known| known.offset.width());
                self.narrowest = widths.fold(f64::INFINITY, f64::min);
            }
        }
        self.narrow_drift();
    }

    fn narrow_drift(&mut self) {
        let Known { at, offset } = self.latest;
        for old in self.history.iter().rev().filter(|old| old.at < at) {
            let elapsed = at - old.at;
            let average = Interval {
                low: (offset.low - old.offset.high) / elapsed,
                high: (offset.high - old.offset.low) / elapsed,
            };
            match self.drift.overlap(average.widened(WANDER * elapsed / 2.0)) {
                Some(drift) => self.drift = drift,
                None => return self.drift = Interval::ANY_DRIFT,
            }
        }
    }
}
