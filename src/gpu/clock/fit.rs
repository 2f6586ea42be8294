//! The offset between a GPU's clock and the CPU's, as an interval that is sure to hold it.
//!
//! Evidence narrows the interval, and time widens it by whatever drift has not been ruled out.
//! Comparing intervals that are seconds apart rules drift out. A guess rides inside the interval.
//! All times are nanoseconds; `at` is on the GPU's clock, and `cpu = at + offset`.

use std::collections::VecDeque;

use super::slack::{Load, Slack, SlackWatch};

/// The most that the clocks' rates are taken to differ. Crystals are sold within 100 ppm.
pub(super) const MAX_DRIFT: f64 = 200e-6;
/// How fast the drift itself may change, per nanosecond: 0.5 ppm a second.
const WANDER: f64 = 0.5e-6 / 1e9;
/// A range of drifts this narrow is better represented by its middle than by zero.
const KNOWN_DRIFT: f64 = 100e-6;
const HISTORY_STEP: f64 = 1e9;
const HISTORY_LENGTH: usize = 64;
/// The middle of an interval this narrow is a good guess.
const TIGHT: f64 = 600e3;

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

/// Where evidence comes from.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::gpu) enum Source {
    /// Work on the GPU, timed by the same queries as every stage.
    Work,
    /// A driver's calibration call, which may be reading another clock.
    Pair,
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
    /// The least width that `latest` has had.
    narrowest: f64,
    /// `None` until the guess has been good once.
    slack: Option<SlackWatch>,
    load: Load,
}

impl Fit {
    pub fn new(first: Known) -> Self {
        Self {
            latest: first,
            drift: Interval::ANY_DRIFT,
            guess: first.offset.middle(),
            history: [first].into(),
            narrowest: first.offset.width(),
            slack: None,
            load: Load::default(),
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
    pub fn guess_at(&self, at: f64, offset: Interval) -> f64 {
        // No bound has been seen to come closer to the truth than this.
        let margin = self.narrowest.min(offset.width()) / 2.0;
        if self.slack.is_some() {
            return offset.widened(-margin).nearest(self.carried_guess(at));
        }
        // Work starts soon after its issue on a GPU with time to spare. On one without, some
        // work ends just before the CPU looks.
        let margin = margin.min(TIGHT / 4.0);
        if self.load.is_saturated() { offset.high - margin } else { offset.low + margin }
    }

    fn carried_guess(&self, at: f64) -> f64 {
        let is_known = self.drift.width() < KNOWN_DRIFT;
        let drift = if is_known { self.drift.middle() } else { self.drift.nearest(0.0) };
        self.guess + drift * (at - self.latest.at)
    }

    /// Takes in evidence that lasted for `duration`.
    pub fn add(&mut self, evidence: Known, duration: f64, source: Source) {
        let at = evidence.at.max(self.latest.at);
        let own = self.carry(evidence, at);
        let offset = self.carry(self.latest, at).overlap(own).unwrap_or_else(|| {
            // The drift has changed faster than was allowed for. Only the guess is still of use.
            self.drift = Interval::ANY_DRIFT;
            self.history.clear();
            own
        });
        if source == Source::Work {
            self.load.add(evidence.at, evidence.at + duration);
        }
        self.narrowest = self.narrowest.min(offset.width());
        if source == Source::Pair || own.width() < TIGHT {
            if self.slack.replace(SlackWatch::default()).is_none() {
                self.guess += offset.middle() - self.carried_guess(at);
            }
        } else {
            let guess = self.carried_guess(at);
            let slack = Slack { before: guess - own.low, after: own.high - guess };
            self.guess += self.slack.as_mut().map_or(0.0, |it| it.correction(at, slack, MAX_DRIFT));
        }
        self.guess = self.guess_at(at, offset);
        self.drift = self.drift_within(at - self.latest.at);
        self.latest = Known { at, offset };
        self.remember_latest();
    }

    fn remember_latest(&mut self) {
        let known = self.latest;
        let step = |known: &Known| (known.at / HISTORY_STEP) as i64;
        match self.history.back_mut().filter(|last| step(last) == step(&known)) {
            Some(last) if known.offset.width() >= last.offset.width() => return,
            Some(last) => *last = known,
            None => {
                if self.history.len() == HISTORY_LENGTH {
                    self.history.pop_front();
                }
                self.history.push_back(known);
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
