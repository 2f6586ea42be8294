//! What `diff` keeps of one trace.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Result, ensure};
use solco_read::{Slice, SliceDetails, StackSample, Visitor};

use super::calls::Calls;
use crate::filter::{self, Filter};
use crate::input::Input;
use crate::names::{BySite, RowName, Rows, is_call, is_no_work};

const MAX_NAMES: usize = 1_000_000;

#[derive(Default)]
pub struct Run {
    pub slices: BTreeMap<RowName, Calls>,
    /// The samples in which each function was the innermost.
    pub functions: BTreeMap<RowName, u64>,
    /// The time between two samples, if the trace tells it.
    pub sample_nanos: Option<f64>,
    /// The share of the CPU time that they stand for.
    pub sample_coverage: Option<f64>,
    pub warnings: Vec<String>,
}

struct Adding {
    filter: Filter,
    slices: Rows<Calls>,
    functions: Rows<u64>,
    is_no_work: BySite<bool>,
}

impl Visitor for Adding {
    fn slice(&mut self, slice: &Slice) {
        if is_call(slice)
            && !self.is_no_work.get_or(slice.site_id(), || is_no_work(slice))
            && self.filter.has(slice)
        {
            match (slice.nanos_so_far(), slice.duration()) {
                (Some(nanos), Some(_)) => self.slices.of(slice).add(nanos),
                (Some(nanos), None) => self.slices.of(slice).add_unfinished(nanos),
                (None, _) => {}
            }
        }
    }

    fn stack(&mut self, sample: &StackSample) {
        if self.filter.has_sample(sample) {
            *self.functions.row(sample.functions().next().unwrap_or("[unknown]"), "", None) += 1;
        }
    }
}

impl Run {
    pub fn read(path: &Path, filter: &filter::Options) -> Result<Self> {
        let mut reading = Input::open(path)?.read()?;
        let filter = filter.for_trace(reading.reader.start_time())?;
        let mut rows = Adding {
            filter,
            slices: Rows::with_room(MAX_NAMES),
            functions: Rows::with_room(MAX_NAMES),
            is_no_work: BySite::default(),
        };
        reading.reader.visit(&mut rows);
        let Adding { slices, functions, .. } = rows;
        ensure!(
            !slices.is_full(),
            "{path:?} has over a million names of slices, or 256 MiB of them: choose some with --name or --category"
        );
        let sample_nanos = reading.reader.samples_per_second().map(|rate| 1e9 / rate);
        let sample_coverage = reading.reader.sample_coverage();
        let prefix = format!("in {path:?}, ");
        let warnings =
            reading.finish(&prefix).warnings().into_iter().map(|it| prefix.clone() + &it).collect();
        let (slices, functions) =
            (slices.into_vec().into_iter().collect(), functions.into_vec().into_iter().collect());
        Ok(Self { slices, functions, sample_nanos, sample_coverage, warnings })
    }
}
