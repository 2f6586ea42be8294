//! One queue's stages in a row: keeps them in order while the alignment moves, and sums its
//! busy time.

use super::clock::{Located, Sample};
use super::utilisation::{Samples, Utilisation};
use crate::record::RecordPermit;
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
    /// That of the latest stage. The rest is about its session.
    permit: Option<RecordPermit>,
    /// The stage that reaches furthest.
    last: Option<Last>,
    busy_until: u64,
    busy: u64,
    stated_bound: Option<u64>,
    utilisation: Utilisation,
}

pub(super) struct Placed {
    /// In boot nanoseconds.
    pub start: u64,
    pub timing: GpuTiming,
    /// What it adds to the busy time.
    pub added: u64,
    pub utilisation: Samples,
    pub is_first_of_session: bool,
}

impl QueueOrder {
    pub fn place(&mut self, permit: RecordPermit, sample: &Sample, stage: Located) -> Placed {
        let is_first_of_session =
            self.permit.is_none_or(|it| it.generation() != permit.generation());
        if is_first_of_session {
            *self = Self::default();
        }
        self.permit = Some(permit);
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
        let timing = GpuTiming { duration: end - start, bound, busy, new_bound };
        let utilisation =
            if added == 0 { [None; 2] } else { self.utilisation.add(end - added, end) };
        Placed { start, timing, added, utilisation, is_first_of_session }
    }

    /// The last samples of its utilisation.
    pub fn finish(&mut self) -> Option<(RecordPermit, Samples)> {
        Some((self.permit?, self.utilisation.finish()))
    }
}
