//! A GPU's counter: its period and width, and the readings that it cannot have given.

use super::fit::MAX_DRIFT;
use crate::gpu::GpuFault;

/// The widths that are tried for a counter that seems to have wrapped. Vulkan promises 36 bits.
pub(super) const LIKELY_WIDTHS: std::ops::RangeInclusive<u32> = 32..=48;
/// A time from here on would stretch the trace over centuries.
const END_OF_TIME: u64 = 1 << 62;

/// Two readings of the counter, and boot times between which both were taken.
#[derive(Clone, Copy, Debug)]
pub(in crate::gpu) struct Sample {
    pub start: u64,
    pub end: u64,
    pub earliest: u64,
    pub latest: u64,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Counter {
    /// Nanoseconds per tick.
    pub period: f64,
    /// `None` until it is declared, or the counter is seen to wrap.
    pub bits: Option<u32>,
}

fn mask(bits: u32) -> u64 {
    u64::MAX >> (64 - bits.clamp(1, 64))
}

impl Counter {
    /// How long `sample` lasted, in nanoseconds, if it is possible at all.
    pub fn duration(&self, sample: &Sample) -> Result<f64, GpuFault> {
        let Sample { start, end, earliest, latest } = *sample;
        if !(self.period > 0.0 && self.period.is_finite()) {
            return Err(GpuFault::BadPeriod);
        }
        // Metal gives all ones for a sample that it failed to take.
        if start == 0 || end == 0 || start == u64::MAX {
            return Err(GpuFault::Unwritten);
        }
        if latest < earliest || latest >= END_OF_TIME {
            return Err(GpuFault::BadBounds);
        }
        let own_width = (start.ilog2() + 1).max(*LIKELY_WIDTHS.start());
        let mask = mask(self.bits.unwrap_or(if end < start { own_width } else { 64 }));
        let ticks = end.wrapping_sub(start) & mask;
        // A wrap in mid-stage leaves a short way forward, and swapped readings a long one.
        if ticks > mask / 2 && end & mask < start & mask {
            return Err(GpuFault::Reversed);
        }
        let duration = ticks as f64 * self.period;
        let room = (latest - earliest) as f64 * (1.0 + MAX_DRIFT) + self.period;
        if duration > room { Err(GpuFault::TooLong) } else { Ok(duration) }
    }

    /// The nanoseconds from the reading `origin` to the reading `ticks`, with as many wraps
    /// between them as brings that closest to `expected`.
    pub fn elapsed(&self, origin: u64, ticks: u64, expected: f64) -> f64 {
        let Some(bits @ ..64) = self.bits else {
            return ticks.wrapping_sub(origin) as i64 as f64 * self.period;
        };
        let within_turn = (ticks.wrapping_sub(origin) & mask(bits)) as f64 * self.period;
        let turn = (mask(bits) + 1) as f64 * self.period;
        within_turn + ((expected - within_turn) / turn).round() * turn
    }
}

/// Remembers recent stages, since a query that was not written again repeats an old one exactly.
#[derive(Debug, Default)]
pub(super) struct Recent(Vec<(u64, u64)>);

impl Recent {
    const BITS: u32 = 9;

    fn place(sample: &Sample) -> usize {
        (sample.start.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - Self::BITS)) as usize
    }

    /// Whether its start had already been read before its work was issued.
    pub fn is_repeat(&self, sample: &Sample) -> bool {
        let entry = self.0.get(Self::place(sample));
        entry.is_some_and(|&(start, seen)| start == sample.start && seen < sample.earliest)
    }

    pub fn insert(&mut self, sample: &Sample) {
        self.0.resize(1 << Self::BITS, (0, 0));
        if let Some(entry) = self.0.get_mut(Self::place(sample)) {
            *entry = (sample.start, sample.latest);
        }
    }
}
