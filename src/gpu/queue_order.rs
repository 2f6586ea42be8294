//! One queue's stages in a row: keeps them in order while the alignment moves, and sums its
//! busy time.

use super::clock::{Located, Sample};
use crate::record::layout::GpuTiming;

#[derive(Clone, Copy, Debug)]
struct Last {
    epoch: u64,
    /// On the GPU's clock.
    start: f64,
    end: f64,
    offset: f64,
}

#[derive(Debug, Default)]
pub(super) struct QueueOrder {
    /// The session that the rest is about.
    generation: u32,
    /// The stage that reaches furthest.
    last: Option<Last>,
    busy_until: u64,
    busy: u64,
    stated_bound: Option<u64>,
}

impl QueueOrder {
    /// The stage's start in boot nanoseconds, and the rest of its times.
    pub fn place(&mut self, generation: u32, sample: &Sample, stage: Located) -> (u64, GpuTiming) {
        if self.generation != generation {
            *self = Self { generation, ..Self::default() };
        }
        let last = self.last.filter(|last| last.epoch == stage.epoch);
        let end = stage.start + stage.duration;
        // A step in the offset must not make neighbours overlap, nor a child leave its parent.
        let offset = stage.offset.nearest(match last {
            Some(last) if stage.start >= last.end => {
                stage.guess.max(last.end + last.offset - stage.start)
            }
            Some(last) if stage.start >= last.start && end <= last.end => last.offset,
            _ => stage.guess,
        });
        if last.is_none_or(|last| end > last.end) {
            self.last = Some(Last { epoch: stage.epoch, start: stage.start, end, offset });
        }

        let on_cpu = |gpu: f64| stage.origin.saturating_add_signed((gpu + offset).round() as i64);
        let start = on_cpu(stage.start).min(sample.latest).max(sample.earliest);
        let end = on_cpu(end).min(sample.latest).max(start);
        let bound = (offset - stage.offset.low).max(stage.offset.high - offset).ceil() as u64;
        let bound = bound.saturating_add(1);

        let added = end.saturating_sub(start.max(self.busy_until));
        (self.busy, self.busy_until) = (self.busy + added, self.busy_until.max(end));
        // The counter is a step above the bound, so that it needs few samples and never flatters.
        let holds = |stated: u64| (stated / 4 * 3..=stated).contains(&bound);
        let new_bound =
            (!self.stated_bound.is_some_and(holds)).then(|| bound.saturating_add(bound / 8));
        self.stated_bound = new_bound.or(self.stated_bound);
        let busy = (added != 0).then_some(self.busy);
        (start, GpuTiming { duration: end - start, bound, busy, new_bound })
    }
}
