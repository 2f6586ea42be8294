//! One of a GPU's queues, and the records of its stages and counters.

use std::fmt;
use std::ops::Range;
use std::panic::Location;
use std::sync::Arc;

use super::clock::{Sample, Source};
use super::timeline::sample;
use super::{GpuApi, GpuFault, GpuTimeline, counters};
use crate::record::field::{Fields, Fixed};
use crate::record::gpu as session;
use crate::record::layout::{GpuWork, Kind, Tag, flag};
use crate::record::{Callsite, Metadata, RecordPermit, registry, writer};
use crate::report::MissingCause;
use crate::{Flow, Name, Timestamp, Track};

/// A queue of a [`GpuTimeline`]. The trace shows it as one row of stages, with counters of its
/// busy time and its utilisation.
///
/// [`trace_gpu_stage!`](crate::trace_gpu_stage) starts a stage on it. The counters only move
/// forwards, so finish stages in the order of their starts, or they leave the late ones out.
///
/// ```
/// use solco::{GpuTimeline, Session, Timestamp};
/// # let run_copy = || Timestamp::now().as_boot_nanos()..Timestamp::now().as_boot_nanos();
///
/// let session = Session::builder().writer(std::io::sink()).start()?;
/// let transfers = GpuTimeline::new("GPU 0", 1.0).queue("transfers");
///
/// let submitted = Timestamp::now();
/// let ticks = run_copy(); // Waits for the copy, and returns its two timestamps.
/// transfers.stage_at("upload", "textures", ticks, submitted..Timestamp::now())?;
///
/// assert_eq!(session.finish()?.events_written, 1);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct GpuQueue(Arc<Queue>);

struct Queue {
    timeline: GpuTimeline,
    track: Track,
    /// The index of its `QueueOrder` in the timeline.
    order: usize,
}

/// What a stage's record holds besides its times.
pub(super) struct Identity<F> {
    pub permit: RecordPermit,
    pub id: Flow,
    /// Whether an issue began an arrow with `id`.
    pub has_arrow: bool,
    pub work: GpuWork,
    /// The name and the arguments.
    pub fields: F,
}

/// A stage that has been recorded.
#[cfg_attr(not(any(feature = "wgpu-30", feature = "wgpu-31")), allow(dead_code))]
pub(super) struct Written {
    pub permit: RecordPermit,
    pub start: u64,
    /// The nanoseconds of it that no earlier stage covers.
    pub busy: u64,
}

impl GpuQueue {
    pub(super) fn new(timeline: GpuTimeline, track: Track, order: usize) -> Self {
        Self(Arc::new(Queue { timeline, track, order }))
    }

    /// Records a stage that is already over: it ran for `ticks`, somewhere in `between`. It has no
    /// arrow and no arguments.
    ///
    /// # Errors
    ///
    /// If the timestamps cannot be right. The stage is then counted as lost.
    #[track_caller]
    pub fn stage_at(
        &self,
        category: &'static str,
        name: impl Name,
        ticks: Range<u64>,
        between: Range<Timestamp>,
    ) -> Result<(), GpuFault> {
        let caller = Location::caller();
        let (file, line) = (caller.file(), caller.line());
        let metadata = Metadata { category, name: "", keys: &[], file, line, module: "" };
        let callsite = registry::find_or_make(metadata, Callsite::new_for_gpu);
        let Some(permit) = callsite.and_then(Callsite::enabled) else {
            return Ok(());
        };
        let (sample, id, fields) = (sample(ticks, between), Flow::new(), name.capture());
        self.learn([&sample]);
        let stage = Identity { permit, id, has_arrow: false, work: GpuWork::Other, fields };
        self.write(&sample, stage).map(drop)
    }

    /// Takes work as evidence. `write` gives the verdict, which later evidence may still change.
    pub(super) fn learn<'a>(&self, samples: impl IntoIterator<Item = &'a Sample>) {
        let clock = &mut self.0.timeline.lock().clock;
        for sample in samples {
            let _ = clock.learn(sample, Source::Work);
        }
    }

    /// Whether all of them agree with what has been learned.
    #[cfg(any(feature = "wgpu-30", feature = "wgpu-31"))]
    pub(super) fn expects<'a>(&self, mut samples: impl Iterator<Item = &'a Sample>) -> bool {
        let clock = &self.0.timeline.lock().clock;
        samples.all(|sample| clock.expects(sample))
    }

    /// A key that sorts stages by their starts, even across a wrap, and outer ones first.
    #[cfg(any(feature = "wgpu-30", feature = "wgpu-31"))]
    pub(super) fn order(&self, sample: &Sample) -> Option<(i64, i64)> {
        let located = self.0.timeline.lock().clock.locate(sample).ok()?;
        Some((located.start as i64, -located.duration as i64))
    }

    /// Records a stage that has been learned from, or counts it as lost.
    pub(super) fn write(
        &self,
        sample: &Sample,
        stage: Identity<impl Fields>,
    ) -> Result<Written, GpuFault> {
        let Identity { permit, id, has_arrow, work, fields } = stage;
        let mut state = self.0.timeline.lock();
        let placed = state.clock.locate(sample).and_then(|located| {
            let queue = state.queues.get_mut(self.0.order).ok_or(GpuFault::Contradictory)?;
            Ok(queue.order.place(permit, sample, located))
        });
        let (api, gpu_id) = (state.api, state.id(permit.generation()));
        // The ring may make this thread wait.
        drop(state);
        let placed =
            placed.inspect_err(|_| session::count_missing(permit, MissingCause::BadTimestamps))?;
        if placed.is_first_of_session {
            self.0.timeline.finish_with(permit.generation());
        }

        let only_computes = matches!(api, GpuApi::OpenCl | GpuApi::Cuda | GpuApi::Hip);
        let work = if only_computes { GpuWork::Compute } else { work };
        let extra = u32::from_le_bytes([api as u8, work as u8, has_arrow.into(), gpu_id]);
        let id = Fixed { tag: Tag::GpuId, extra, body: [id.id()] };
        let timing = Fixed { tag: Tag::GpuTiming, extra: 0, body: placed.timing.to_words() };
        let (start, fields) = (placed.start, ((id, timing), (self.0.track.path(), fields)));
        writer::event(permit, Kind::GpuStage, flag::BOOT_TIME | flag::GPU_START, || start, fields);
        counters::plot_utilisation(permit, &self.0.track, placed.utilisation);
        Ok(Written { permit, start, busy: placed.added })
    }

    #[cfg(any(feature = "wgpu-30", feature = "wgpu-31"))]
    pub(super) fn track(&self) -> &Track {
        &self.0.track
    }
}

impl fmt::Debug for GpuQueue {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("GpuQueue").field("track", &self.0.track).finish()
    }
}
