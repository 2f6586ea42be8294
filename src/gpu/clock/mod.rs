//! Places a GPU's ticks on the CPU's clock, and decides which of them to believe.
//!
//! Each stage is evidence: it ran after it was issued and before it was seen complete. Evidence
//! that contradicts the current epoch, the stretch over which the counter has run steadily, may
//! be a bad reading or the start of a new epoch. It founds a rival, which takes over if more
//! evidence agrees with it, and is dropped as soon as a stage agrees with the current one.

mod counter;
mod fit;
mod slack;

pub(super) use counter::Sample;
use counter::{Counter, LIKELY_WIDTHS, Recent};
use fit::{Fit, Known};
pub(super) use fit::{Interval, Source};

use super::GpuFault;

/// Evidence that misses by less than this, and `SLEW` of the time since the last of its sort,
/// shows a change of rate and not a jump. NTP may steer the CPU's clock by 500 ppm.
const NEAR_MISS: f64 = 1e6;
const SLEW: f64 = 1e-3;
const LARGEST_NEAR_MISS: f64 = 100e6;

/// A reading stands for any moment of its tick. A browser also coarsens both clocks, the GPU's by up to 100 µs.
fn blur(period: f64) -> f64 {
    let of_cpu = crate::record::clock::step().unwrap_or_default().as_nanos() as f64;
    period + of_cpu + if cfg!(browser) { 100e3 } else { 0.0 }
}

/// A stage on the GPU's clock, and what to add for nanoseconds after `origin` on the CPU's.
#[derive(Clone, Copy, Debug)]
pub(super) struct Located {
    /// Changes whenever `start` and `origin` change their meaning.
    pub epoch: u64,
    pub origin: u64,
    pub start: f64,
    pub duration: f64,
    pub offset: Interval,
    pub guess: f64,
}

#[derive(Debug)]
struct Epoch {
    origin_ticks: u64,
    origin_nanos: u64,
    fit: Fit,
    /// How much work has agreed with it.
    witnesses: u32,
    /// How many of those were issued after the one counted before had been seen complete.
    rounds: u32,
    round_ended: u64,
    last_pair_at: Option<f64>,
}

impl Epoch {
    fn new(sample: &Sample, duration: f64, period: f64) -> Self {
        let high = ((sample.latest - sample.earliest) as f64 - duration).max(0.0);
        let offset = Interval { low: 0.0, high }.widened(blur(period) + fit::MAX_DRIFT * duration);
        Self {
            origin_ticks: sample.start,
            origin_nanos: sample.earliest,
            fit: Fit::new(Known { at: 0.0, offset }),
            witnesses: 0,
            rounds: 0,
            round_ended: 0,
            last_pair_at: None,
        }
    }

    /// What `sample` says of the offset at its start.
    fn evidence(&self, counter: Counter, sample: &Sample, duration: f64) -> Known {
        let since_origin = |nanos: u64| nanos.wrapping_sub(self.origin_nanos) as i64 as f64;
        let (earliest, latest) = (since_origin(sample.earliest), since_origin(sample.latest));
        let expected = earliest.midpoint(latest) - self.fit.offset_at(self.fit.latest_at()).low;
        let at = counter.elapsed(self.origin_ticks, sample.start, expected);
        let (low, high) = (earliest - at, latest - at - duration * (1.0 - fit::MAX_DRIFT));
        Known { at, offset: Interval { low, high: high.max(low) }.widened(blur(counter.period)) }
    }

    fn admits(&self, evidence: Known, source: Source) -> bool {
        let last_pair_at = self.last_pair_at.filter(|_| source == Source::Pair);
        let elapsed = evidence.at - last_pair_at.unwrap_or(self.fit.latest_at());
        let slack = (NEAR_MISS + SLEW * elapsed.abs()).min(LARGEST_NEAR_MISS);
        self.fit.offset_at(evidence.at).widened(slack).overlap(evidence.offset).is_some()
    }

    fn add(&mut self, evidence: Known, sample: &Sample, duration: f64, source: Source) {
        self.fit.add(evidence, duration, source);
        if source == Source::Pair {
            return self.last_pair_at = Some(evidence.at);
        }
        self.witnesses = self.witnesses.saturating_add(1);
        if sample.earliest >= self.round_ended {
            (self.rounds, self.round_ended) = (self.rounds.saturating_add(1), sample.latest);
        }
    }

    /// Whether there is better reason to believe this than `current`.
    fn outweighs(&self, current: &Self) -> bool {
        let has_pair = self.last_pair_at.is_some();
        match current.witnesses {
            0 => has_pair || self.witnesses >= 2,
            1 => self.witnesses + u32::from(has_pair) >= 2,
            _ => self.rounds >= 3 || has_pair && self.witnesses >= 1,
        }
    }
}

#[derive(Debug)]
pub(super) struct Clock {
    counter: Counter,
    current: Option<Epoch>,
    rival: Option<Epoch>,
    epochs: u64,
    /// The highest reading that work of the current epoch gave.
    highest: u64,
    recent: Recent,
}

impl Clock {
    pub fn new(period: f64) -> Self {
        Self {
            counter: Counter { period, bits: None },
            current: None,
            rival: None,
            epochs: 0,
            highest: 0,
            recent: Recent::default(),
        }
    }

    pub fn set_counter_bits(&mut self, bits: u32) {
        self.counter.bits = Some(bits);
    }

    fn duration(&self, sample: &Sample) -> Result<f64, GpuFault> {
        let duration = self.counter.duration(sample)?;
        if self.recent.is_repeat(sample) { Err(GpuFault::Stale) } else { Ok(duration) }
    }

    /// Takes `sample` as evidence, unless it contradicts better evidence.
    pub fn learn(&mut self, sample: &Sample, source: Source) -> Result<(), GpuFault> {
        let duration = self.duration(sample)?;
        let period = self.counter.period;
        let mut current =
            self.current.take().unwrap_or_else(|| Epoch::new(sample, duration, period));
        let accepted = self.weigh(&mut current, sample, duration, source);
        self.current = Some(current);
        if source == Source::Work {
            self.recent.insert(sample);
            if accepted {
                (self.highest, self.rival) = (self.highest.max(sample.end), None);
            }
        }
        if accepted { Ok(()) } else { Err(GpuFault::Contradictory) }
    }

    fn weigh(
        &mut self,
        current: &mut Epoch,
        sample: &Sample,
        duration: f64,
        source: Source,
    ) -> bool {
        let evidence = current.evidence(self.counter, sample, duration);
        let agreed = if current.admits(evidence, source) {
            Some(evidence)
        } else {
            self.find_width(current, sample, duration, source)
        };
        if let Some(evidence) = agreed {
            current.add(evidence, sample, duration, source);
            return true;
        }
        // A counter that has advanced, but too little, stood still while the GPU slept.
        let paused = source == Source::Work
            && current.witnesses > 0
            && self.highest < sample.start
            && evidence.at > current.fit.latest_at()
            && evidence.offset.low > current.fit.offset_at(evidence.at).high;

        let evidence_for = |epoch: &Epoch| epoch.evidence(self.counter, sample, duration);
        let rival = self.rival.take().filter(|rival| rival.admits(evidence_for(rival), source));
        let mut rival = rival.unwrap_or_else(|| Epoch::new(sample, duration, self.counter.period));
        rival.add(evidence_for(&rival), sample, duration, source);
        if !paused && !rival.outweighs(current) {
            self.rival = Some(rival);
            return false;
        }
        (*current, self.epochs, self.highest) = (rival, self.epochs + 1, 0);
        true
    }

    /// Looks for a width at which the counter would have wrapped to just this reading.
    fn find_width(
        &mut self,
        current: &Epoch,
        sample: &Sample,
        duration: f64,
        source: Source,
    ) -> Option<Known> {
        if self.counter.bits.is_some() {
            return None;
        }
        let highest = self.highest.max(current.origin_ticks).max(sample.start);
        LIKELY_WIDTHS.filter(|bits| highest >> bits == 0).find_map(|bits| {
            let counter = Counter { bits: Some(bits), ..self.counter };
            let evidence = current.evidence(counter, sample, duration);
            current.admits(evidence, source).then(|| self.counter = counter)?;
            Some(evidence)
        })
    }

    /// Whether `learn` would keep the current epoch for `sample`.
    #[cfg(any(feature = "wgpu-30", feature = "wgpu-31"))]
    pub fn expects(&self, sample: &Sample) -> bool {
        let Ok(duration) = self.counter.duration(sample) else { return true };
        let admits =
            |it: &Epoch| it.admits(it.evidence(self.counter, sample, duration), Source::Work);
        self.current.as_ref().is_some_and(admits)
    }

    /// Where `sample` lies, by all that has been learned.
    pub fn locate(&self, sample: &Sample) -> Result<Located, GpuFault> {
        let duration = self.duration(sample)?;
        let epoch = self.current.as_ref().ok_or(GpuFault::Contradictory)?;
        let own = epoch.evidence(self.counter, sample, duration);
        if !epoch.admits(own, Source::Work) {
            return Err(GpuFault::Contradictory);
        }
        let offset = epoch.fit.offset_at(own.at).overlap(own.offset).unwrap_or(own.offset);
        Ok(Located {
            epoch: self.epochs,
            origin: epoch.origin_nanos,
            start: own.at,
            duration,
            offset,
            guess: epoch.fit.guess_at(own.at, offset),
        })
    }

    /// The most that a reading taken with the latest evidence would be misplaced, in nanoseconds.
    pub fn error_bound(&self) -> Option<f64> {
        let fit = &self.current.as_ref()?.fit;
        let offset = fit.offset_at(fit.latest_at());
        let guess = fit.guess_at(fit.latest_at(), offset);
        Some((guess - offset.low).max(offset.high - guess))
    }
}
