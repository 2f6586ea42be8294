//! What `diff` keeps of one trace.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;
use solco_format::vocabulary::counter;
use solco_read::Item;

use crate::filter;
use crate::input::Input;
use crate::names::{RowName, Rows, is_call, is_no_work, nanos};

const MAX_BATCHES: usize = 64;

/// The durations of one slice's calls, as sums over equally many in a row. Noise comes in bursts, so such
/// batches vary in a way that tells more about it than single calls do.
#[derive(Default)]
pub struct Batches {
    pub count: u64,
    pub total: u64,
    /// The last may have fewer calls.
    sums: Vec<u64>,
    /// A batch has 2 to this power of calls.
    size_bits: u32,
}

impl Batches {
    pub fn add(&mut self, nanos: u64) {
        if self.count >> self.size_bits == MAX_BATCHES as u64 {
            self.sums = self.sums.chunks(2).map(|pair| pair[0].saturating_add(pair[1])).collect();
            self.size_bits += 1;
        }
        self.sums.resize((self.count >> self.size_bits) as usize + 1, 0);
        self.sums.iter_mut().last().into_iter().for_each(|sum| *sum = sum.saturating_add(nanos));
        (self.count, self.total) = (self.count + 1, self.total.saturating_add(nanos));
    }

    /// The mean duration in each batch. None is 0, so that they have logarithms.
    pub fn means(&self) -> Vec<f64> {
        let calls = |index: usize| {
            (self.count - ((index as u64) << self.size_bits)).min(1 << self.size_bits)
        };
        self.sums
            .iter()
            .enumerate()
            .map(|(index, sum)| (*sum as f64 / calls(index) as f64).max(1.0))
            .collect()
    }
}

pub struct Run {
    pub slices: BTreeMap<RowName, Batches>,
    /// The samples in which each function was the innermost.
    pub functions: BTreeMap<RowName, u64>,
    /// The time between two samples, if the trace tells it.
    pub sample_nanos: Option<f64>,
    pub warnings: Vec<String>,
}

impl Run {
    pub fn read(path: &Path, filter: &filter::Options) -> Result<Self> {
        let mut reading = Input::open(path)?.read()?;
        let filter = filter.for_trace(reading.reader.start_time())?;
        let (mut slices, mut functions, mut sample_nanos) =
            (Rows::<Batches>::default(), Rows::<u64>::default(), None);
        for item in &mut reading.reader {
            match item {
                Item::Slice(slice)
                    if is_call(&slice) && !is_no_work(&slice) && filter.has(&slice) =>
                {
                    nanos(&slice).into_iter().for_each(|nanos| slices.of(&slice).add(nanos));
                }
                Item::Stack(sample) if filter.has_sample(&sample) => {
                    *functions.row(sample.functions().next().unwrap_or("[unknown]"), "", None) += 1;
                }
                Item::Counter(rate)
                    if rate.name().starts_with(counter::SAMPLE_RATE) && rate.value >= 1.0 =>
                {
                    sample_nanos = Some(1e9 / rate.value);
                }
                _ => {}
            }
        }
        let prefix = format!("in {path:?}, ");
        let warnings =
            reading.finish(&prefix).warnings().into_iter().map(|it| prefix.clone() + &it).collect();
        let (slices, functions) =
            (slices.into_vec().into_iter().collect(), functions.into_vec().into_iter().collect());
        Ok(Self { slices, functions, sample_nanos, warnings })
    }
}
