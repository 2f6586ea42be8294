//! When a thread takes its next sample.
//!
//! The bytes between samples are drawn from an exponential distribution, so every byte has the same
//! chance. Its mean grows while samples would take much of the thread's time. It is fixed before each
//! draw, so weighing a sample by its own mean keeps the estimates unbiased.

pub(crate) const USUAL_INTERVAL: u64 = 256 << 10;
/// A thread earns one sample for so much time, which is some fifty times what it costs.
const NANOS_PER_SAMPLE: u64 = 50_000;
const NANOS_PER_STACK_BYTE: u64 = 2;
/// What it can save up: enough for a sudden gibibyte.
const MAX_CREDIT: u64 = 4096 * NANOS_PER_SAMPLE;
/// A large heap is sampled more thinly, to about this many blocks each time that it doubles.
const BLOCKS_PER_HEAP: u64 = 8192;
/// The bytes of stack copies at which samples are lost. From a quarter of that on, they get rarer.
pub(super) const MAX_BACKLOG: usize = 64 << 20;
const MAX_INTERVAL: u64 = 1 << 48;

#[derive(Clone, Copy)]
pub(super) struct Pace {
    random: u64,
    interval: u64,
    credit: u64,
    last_nanos: u64,
}

impl Pace {
    pub const UNSEEDED: Self = Self::new(0, 0);

    pub const fn new(nanos: u64, tid: u64) -> Self {
        let random = nanos ^ tid << 40;
        Self { random, interval: USUAL_INTERVAL, credit: MAX_CREDIT, last_nanos: nanos }
    }

    pub fn interval(&self) -> u64 {
        self.interval
    }

    /// The bytes until the next sample, at least 1.
    pub fn draw(&mut self) -> u64 {
        // A Weyl sequence, scrambled by one wide product.
        self.random = self.random.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let product = u128::from(self.random) * u128::from(self.random ^ 0xd6e8_feb8_6659_fd93);
        let bits = (product >> 64) as u64 ^ product as u64;
        let uniform = ((bits >> 11) + 1) as f64 / (1_u64 << 53) as f64;
        (-uniform.ln() * self.interval as f64) as u64 + 1
    }

    /// Accounts for a sample at the boot time `nanos`, and chooses the next interval, of `least` or more.
    pub fn pay(&mut self, nanos: u64, stack_bytes: usize, least: u64) {
        let cost = NANOS_PER_SAMPLE + NANOS_PER_STACK_BYTE * stack_bytes as u64;
        let gap = nanos.saturating_sub(std::mem::replace(&mut self.last_nanos, nanos));
        let credit = self.credit.saturating_add(gap).min(MAX_CREDIT);
        let wanted = match credit {
            _ if credit < cost => 2 * self.interval,
            _ if credit > 4 * cost => self.interval / 2,
            _ => self.interval,
        };
        self.credit = credit.saturating_sub(cost);
        self.interval = wanted.max(least).min(MAX_INTERVAL);
    }

    /// Goes back to `least` if the thread has slowed down. Returns whether the next sample must be drawn
    /// again, which favours no byte, since the distribution has no memory.
    pub fn relax(&mut self, nanos: u64, least: u64) -> bool {
        let is_due = self.interval > least && nanos > self.last_nanos + 16 * NANOS_PER_SAMPLE;
        self.interval = if is_due { least } else { self.interval };
        is_due
    }
}

/// The shortest interval while the heap has `live_bytes`, and copies of `backlog` bytes wait for the sampler.
pub(super) fn least_interval(live_bytes: u64, backlog: usize) -> u64 {
    let doublings = (backlog.min(MAX_BACKLOG) / (MAX_BACKLOG / 16)).saturating_sub(4);
    (USUAL_INTERVAL << doublings).max(live_bytes / BLOCKS_PER_HEAP)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Allocates `bytes_per_nano` for a second, and returns the samples and their weight.
    fn run(pace: &mut Pace, bytes_per_nano: u64) -> (u64, u64) {
        let (start, mut bytes, mut samples, mut weight) = (pace.last_nanos, 0, 0, 0);
        while bytes / bytes_per_nano < 1_000_000_000 {
            let (gap, round) = (pace.draw(), 10_000_000 * bytes_per_nano);
            // The sampler's next round finds a thread that has slowed down.
            if gap > round && pace.relax(start + (bytes + round) / bytes_per_nano, USUAL_INTERVAL) {
                bytes += round;
                continue;
            }
            bytes += gap;
            (samples, weight) = (samples + 1, weight + pace.interval());
            pace.pay(start + bytes / bytes_per_nano, 0, USUAL_INTERVAL);
        }
        (samples, weight / bytes_per_nano / 1_000_000)
    }

    #[test]
    fn samples_stay_few_and_their_weights_true_at_any_speed() {
        let mut pace = Pace::new(1, 1);
        for bytes_per_nano in [1, 50, 5000, 1] {
            let (samples, thousandths) = run(&mut pace, bytes_per_nano);
            assert!(
                samples < 30_000 && (950..1050).contains(&thousandths),
                "{samples} {thousandths}"
            );
        }
        assert_eq!(pace.interval(), USUAL_INTERVAL);

        run(&mut pace, 5000);
        assert!(!pace.relax(pace.last_nanos + 1000, USUAL_INTERVAL) && pace.interval() > 64 << 20);
        assert!(pace.relax(pace.last_nanos + 10_000_000, USUAL_INTERVAL));
        assert_eq!(pace.interval(), USUAL_INTERVAL);
    }
}
