//! Values that no thread records, and that the drain reads before its passes.

use std::sync::Weak;

use super::recorder::Recorder;
use super::weak_list::WeakList;

pub(crate) trait Gauge: Send + Sync {
    /// Writes samples to the common ring. It runs on the drain, so it must never wait for a lock.
    fn sample(&self, recorder: &Recorder);
}

pub(crate) static GAUGES: WeakList<dyn Gauge> = WeakList::new();

pub(crate) fn sample_all(recorder: &Recorder) {
    let gauges = GAUGES.get().unwrap_or_default();
    gauges.iter().filter_map(Weak::upgrade).for_each(|gauge| gauge.sample(recorder));
}
