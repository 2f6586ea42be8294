//! The durations of one slice's calls in one run.

use foldhash::HashMap;

use crate::statistics::{bucket_of, middle_of};

const MAX_BATCHES: usize = 64;

/// Equally many calls in a row. Noise comes in bursts, so batches tell more about it than single calls do.
#[derive(Default)]
pub struct Batch {
    pub count: u64,
    pub total: u64,
    buckets: HashMap<u16, u64>,
}

impl Batch {
    /// How many of its calls took longer than `nanos`.
    pub fn count_above(&self, nanos: f64) -> u64 {
        let above = self.buckets.iter().filter(|(it, _)| middle_of((**it).into()) as f64 > nanos);
        above.map(|(_, count)| count).sum()
    }

    fn absorb(&mut self, other: Self) {
        self.count += other.count;
        self.total = self.total.saturating_add(other.total);
        for (bucket, count) in other.buckets {
            *self.buckets.entry(bucket).or_default() += count;
        }
    }
}

#[derive(Default)]
pub struct Calls {
    pub count: u64,
    pub total: u64,
    pub slowest: u64,
    /// How many of them never end, and the longest time so far of one of those.
    pub unfinished: u64,
    pub longest_unfinished: u64,
    /// The last may have fewer calls.
    pub batches: Vec<Batch>,
    /// A batch has 2 to this power of calls.
    size_bits: u32,
}

impl Calls {
    pub fn add(&mut self, nanos: u64) {
        if self.count >> self.size_bits == MAX_BATCHES as u64 {
            let mut halves = std::mem::take(&mut self.batches).into_iter();
            while let Some((mut first, second)) = halves.next().zip(halves.next()) {
                first.absorb(second);
                self.batches.push(first);
            }
            self.size_bits += 1;
        }
        let index = (self.count >> self.size_bits) as usize;
        if index == self.batches.len() {
            // A trace can have a million names with one call each.
            self.batches.reserve_exact(index.max(1).min(MAX_BATCHES - index));
            self.batches.push(Batch::default());
        }
        let batch = &mut self.batches[index];
        batch.count += 1;
        batch.total = batch.total.saturating_add(nanos);
        *batch.buckets.entry(bucket_of(nanos) as u16).or_default() += 1;
        self.count += 1;
        self.total = self.total.saturating_add(nanos);
        self.slowest = self.slowest.max(nanos);
    }

    /// It counts with its time so far.
    pub fn add_unfinished(&mut self, nanos: u64) {
        self.add(nanos);
        self.unfinished += 1;
        self.longest_unfinished = self.longest_unfinished.max(nanos);
    }

    pub fn mean(&self) -> f64 {
        self.total as f64 / self.count as f64
    }

    /// The duration that `percent` of the calls do not exceed.
    pub fn percentile(&self, percent: u64) -> f64 {
        let mut buckets: Vec<_> = self.batches.iter().flat_map(|it| &it.buckets).collect();
        buckets.sort_unstable();
        let (rank, mut seen) = ((self.count * percent).div_ceil(100), 0);
        let found = buckets.into_iter().find(|(_, count)| {
            seen += *count;
            seen >= rank
        });
        found.map_or(self.slowest, |(bucket, _)| middle_of((*bucket).into())) as f64
    }
}
