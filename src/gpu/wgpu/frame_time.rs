//! Adds up the time for which each frame kept the GPU busy.

use std::collections::BTreeSet;

use crate::GpuQueue;
use crate::gpu::counters;
use crate::gpu::queue::Written;

#[derive(Default)]
pub(super) struct FrameTime {
    /// The frame whose stages are arriving: its number, and its first stage with the busy time of all.
    current: Option<(u64, Written)>,
    /// Frames that lack a stage. They get no sample, since it would be too low.
    partial: BTreeSet<u64>,
}

impl FrameTime {
    pub fn leave_out(&mut self, frames: impl IntoIterator<Item = u64>) {
        self.partial.extend(frames);
    }

    pub fn add(&mut self, frame: u64, stage: Written, queue: &GpuQueue) {
        self.end_before(frame, queue);
        match &mut self.current {
            Some((_, sum)) if sum.permit.generation() == stage.permit.generation() => {
                sum.busy += stage.busy;
            }
            _ => self.current = Some((frame, stage)),
        }
    }

    pub fn end_before(&mut self, frame: u64, queue: &GpuQueue) {
        if let Some((ended, sum)) = self.current.take_if(|(number, _)| *number < frame)
            && !self.partial.contains(&ended)
        {
            counters::plot_frame_time(sum.permit, queue.track(), sum.start, sum.busy);
        }
        while self.partial.first().is_some_and(|first| *first < frame) {
            self.partial.pop_first();
        }
    }
}
