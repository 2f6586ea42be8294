//! Puts the work of a readback that has arrived on the timeline.

use std::ops::Range;
use std::time::Duration;

use super::device::Device;
use super::frame_time::FrameTime;
use super::pool::{Completed, Pool};
use super::query_set::Use;
use super::readback::Readback;
use crate::GpuQueue;
use crate::gpu::clock::Sample;
use crate::gpu::timeline::sample;
use crate::record::field::{Fields, Out, number, text};
use crate::record::layout::{GpuWork, Tag};
use crate::report::MissingCause;

/// Callbacks that run this close together were for work that was seen complete at once.
const SAME_SIGHTING: Duration = Duration::from_millis(1);

#[derive(Default)]
pub(super) struct Reader {
    /// What each slot gave last. It gives the same again if it was not written since.
    previous: Vec<[u64; 2]>,
    /// Work whose queries were written.
    read: Vec<(Sample, Completed)>,
    frame_time: FrameTime,
}

impl Reader {
    /// Records the stages of `readback`, and frees their slots.
    pub fn read(
        &mut self,
        readback: &mut Readback,
        device: &Device,
        pool: &Pool,
        queue: &GpuQueue,
    ) {
        if let Some(Err(error)) = device.guarded(|| readback.unload()) {
            device.fail(error);
        }
        let cause = match device.stopped() {
            Some(_) => MissingCause::DeviceStopped,
            None => MissingCause::BadTimestamps,
        };
        let mut all = std::mem::take(&mut readback.work);
        let slots: Vec<_> = all.iter().map(|work| work.slot).collect();
        let mut partial_frames = Vec::new();
        for work in all.drain(..) {
            let ticks = self.new_ticks(readback, work.slot);
            if work.is_frame_partial || ticks.is_none() && work.stage.is_some() {
                partial_frames.push(work.frame);
            }
            match ticks {
                Some(ticks) => self.read.push((sample(ticks, work.issued..work.seen), work)),
                None => work.give_up(cause),
            }
        }
        readback.work = all;
        self.frame_time.leave_out(partial_frames);
        self.place(readback, queue);
        self.end_frames(readback.frames, queue);
        pool.release(slots.into_iter());
    }

    /// All stages of the first `frames` frames have been read.
    pub fn end_frames(&mut self, frames: u64, queue: &GpuQueue) {
        self.frame_time.end_before(frames, queue);
    }

    fn new_ticks(&mut self, readback: &Readback, slot: u32) -> Option<Range<u64>> {
        let ([start, end], slot) = (readback.ticks(slot)?, slot as usize);
        self.previous.resize(self.previous.len().max(slot + 1), [0; 2]);
        let [old_start, old_end] = std::mem::replace(self.previous.get_mut(slot)?, [start, end]);
        (start != old_start && end != old_end).then_some(start..end)
    }

    /// Stages are placed as late as can be, so that a later probe still serves them. That ends where
    /// the GPU's counter may have jumped, since the timeline then forgets its earlier offset.
    fn place(&mut self, readback: &Readback, queue: &GpuQueue) {
        let mut read = std::mem::take(&mut self.read);
        let mut rest = &mut read[..];
        while !rest.is_empty() {
            let mut learned = 0;
            for sighting in rest.chunk_by(is_seen_with) {
                let samples = sighting.iter().map(|(sample, _)| sample);
                if learned != 0 && !queue.expects(samples.clone()) {
                    break;
                }
                queue.learn(samples);
                learned += sighting.len();
            }
            let (now, later) = rest.split_at_mut(learned);
            now.chunk_by_mut(is_seen_with).for_each(|it| self.write(it, readback, queue));
            rest = later;
        }
        read.clear();
        self.read = read;
    }

    fn write(
        &mut self,
        sighting: &mut [(Sample, Completed)],
        readback: &Readback,
        queue: &GpuQueue,
    ) {
        if !sighting.is_sorted_by(|(one, _), (next, _)| one.start < next.start) {
            sighting.sort_by_cached_key(|(sample, work)| (work.frame, queue.order(sample)));
        }
        for (sample, work) in sighting {
            let Some(stage) = work.stage.take() else { continue };
            let kind = match work.how {
                Use::Render | Use::RenderWithStatistics => GpuWork::Graphics,
                Use::Compute | Use::ComputeWithStatistics => GpuWork::Compute,
                _ => GpuWork::Other,
            };
            match stage.write(queue, sample, kind, Statistics(readback.statistics(work))) {
                Ok(Some(written)) => self.frame_time.add(work.frame, written, queue),
                Ok(None) => {}
                // It has been counted, and there is no caller to tell.
                Err(_) => self.frame_time.leave_out([work.frame]),
            }
        }
    }
}

/// Names and counts, as arguments.
struct Statistics<I>(I);

impl<I: Iterator<Item = (&'static str, u64)> + Clone> Statistics<I> {
    fn each(&self) -> impl Iterator<Item = impl Fields> {
        self.0.clone().map(|(name, count)| (text(Tag::Key, name), number(Tag::Unsigned, count)))
    }
}

impl<I: Iterator<Item = (&'static str, u64)> + Clone> Fields for Statistics<I> {
    fn words(&self, limit: usize) -> usize {
        self.each().map(|fields| fields.words(limit)).sum()
    }

    fn put(&self, out: &mut impl Out, limit: usize) {
        self.each().for_each(|fields| fields.put(out, limit));
    }
}

fn is_seen_with((_, one): &(Sample, Completed), (_, next): &(Sample, Completed)) -> bool {
    next.seen < one.seen + SAME_SIGHTING
}
