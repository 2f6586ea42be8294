//! Durations, in memory that does not grow with their count.

/// How many leading bits of a duration tell its bucket, so a percentile is within 0.4%.
const PRECISION_BITS: u32 = 8;
const BUCKETS_PER_PAGE: usize = 1 << (PRECISION_BITS - 1);

#[derive(Clone, Default)]
pub struct Statistics {
    pub count: u64,
    pub total: u64,
    min: u64,
    max: u64,
    /// Counts by bucket, with one page for each doubling that has occurred.
    pages: Vec<Option<Box<[u64; BUCKETS_PER_PAGE]>>>,
}

/// Rises with `nanos`.
#[inline]
pub fn bucket_of(nanos: u64) -> usize {
    let shift = (u64::BITS - nanos.leading_zeros()).saturating_sub(PRECISION_BITS);
    shift as usize * BUCKETS_PER_PAGE + (nanos >> shift) as usize
}

pub fn middle_of(bucket: usize) -> u64 {
    let shift = (bucket / BUCKETS_PER_PAGE).saturating_sub(1);
    (((bucket - shift * BUCKETS_PER_PAGE) as u64) << shift) + (1 << shift) / 2
}

impl Statistics {
    #[inline]
    pub fn add(&mut self, nanos: u64) {
        self.min = if self.count == 0 { nanos } else { self.min.min(nanos) };
        self.max = self.max.max(nanos);
        self.count += 1;
        self.total = self.total.saturating_add(nanos);
        let (page, place) =
            (bucket_of(nanos) / BUCKETS_PER_PAGE, bucket_of(nanos) % BUCKETS_PER_PAGE);
        if page >= self.pages.len() {
            self.pages.resize(page + 1, None);
        }
        self.pages[page].get_or_insert_with(|| Box::new([0; BUCKETS_PER_PAGE]))[place] += 1;
    }

    /// The duration that `percent` of them do not exceed.
    pub fn percentile(&self, percent: u64) -> Option<u64> {
        self.at_rank((self.count * percent).div_ceil(100))
    }

    /// The same for a share from 0 to 1.
    pub fn fractile(&self, share: f64) -> Option<u64> {
        // Less than one call, so that 0.99 of 100 is not rounded up to 100.
        self.at_rank(((self.count as f64 * share - 1e-6).ceil() as u64).max(1))
    }

    fn at_rank(&self, rank: u64) -> Option<u64> {
        let mut seen = 0;
        let pages =
            self.pages.iter().enumerate().filter_map(|(index, page)| Some((index, page.as_ref()?)));
        let mut buckets = pages.flat_map(|(index, page)| (index * BUCKETS_PER_PAGE..).zip(**page));
        let (bucket, _) = buckets.find(|(_, count)| {
            seen += count;
            seen >= rank
        })?;
        Some(if rank == self.count {
            self.max
        } else {
            middle_of(bucket).clamp(self.min, self.max)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_duration_is_near_the_middle_of_its_bucket() {
        let near_powers =
            (0..64).flat_map(|bit| [(1 << bit) - 1, 1 << bit, (1 << bit) + (1 << bit) / 3]);
        for nanos in (0..2000).chain(near_powers).chain([u64::MAX]) {
            let middle = middle_of(bucket_of(nanos));
            assert_eq!(bucket_of(middle), bucket_of(nanos));
            assert!(middle.abs_diff(nanos) <= nanos / 250, "{nanos}");
        }
    }
}
