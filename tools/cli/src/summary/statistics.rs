//! The figures for one name, in memory that does not grow with the count.

use std::collections::BTreeMap;

/// How many leading bits of a duration tell its bucket, so a percentile is within 0.4%.
const PRECISION_BITS: u32 = 8;

#[derive(Default)]
pub struct Statistics {
    pub count: u64,
    pub unfinished: u64,
    pub total: u64,
    /// The total without the slices nested inside.
    pub own: u64,
    min: u64,
    max: u64,
    /// Counts, by the middle of their bucket.
    buckets: BTreeMap<u64, u64>,
}

impl Statistics {
    pub fn add(&mut self, nanos: u64, in_children: u64) {
        self.min = if self.count == 0 { nanos } else { self.min.min(nanos) };
        self.max = self.max.max(nanos);
        self.count += 1;
        self.total = self.total.saturating_add(nanos);
        self.own = self.own.saturating_add(nanos.saturating_sub(in_children));
        let width = 1 << (u64::BITS - nanos.leading_zeros()).saturating_sub(PRECISION_BITS);
        *self.buckets.entry(nanos / width * width + width / 2).or_default() += 1;
    }

    /// The duration that `percent` of the slices do not exceed.
    pub fn percentile(&self, percent: u64) -> Option<u64> {
        let (rank, mut seen) = ((self.count * percent).div_ceil(100), 0);
        let (middle, _) = self.buckets.iter().find(|(_, count)| {
            seen += **count;
            seen >= rank
        })?;
        Some(if rank == self.count { self.max } else { (*middle).clamp(self.min, self.max) })
    }
}
