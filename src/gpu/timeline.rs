//! A GPU and its queues, for any graphics or compute API.

use std::fmt;
use std::ops::Range;
use std::panic::Location;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use super::GpuFault;
use super::clock::{Clock, Sample, Source};
use super::queue_order::QueueOrder;
use crate::record::field::{Fields, Fixed};
use crate::record::layout::{GpuWork, Kind, Tag, flag};
use crate::record::{COMPILED_IN, Callsite, Metadata, RecordPermit, registry, writer};
use crate::{Flow, Name, Timestamp, Track};

/// The API that drives a GPU, which the viewer shows with its stages. Perfetto has no name for
/// Metal or Direct3D, so those are `Other`.
///
/// ```
/// use solco::{GpuApi, GpuTimeline};
///
/// let gpu = GpuTimeline::new("GPU 0", 1.0).api(GpuApi::Vulkan);
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum GpuApi {
    #[default]
    Other = 0,
    OpenGl = 1,
    Vulkan = 2,
    OpenCl = 3,
    Cuda = 4,
    Hip = 5,
}

/// One GPU's clock, aligned with the CPU's. Give it the raw timestamps of any API, and they appear
/// as Perfetto's render stages.
///
/// A stage must have run after the CPU issued it and before the CPU saw it complete, so every stage
/// narrows down the offset between the two clocks. A *clock pair*, which is a reading of both
/// clocks that you give to [`sync`](Self::sync), narrows it further. From these the timeline
/// follows the GPU counter's offset, drift, wraps and resets. Each stage in the trace states how
/// far off it may be.
///
/// ```
/// use solco::{GpuApi, GpuTimeline, Timestamp, trace_gpu_stage};
/// # let read_gpu_clock = || Timestamp::now().as_boot_nanos() / 40 + 1;
///
/// let gpu = GpuTimeline::new("GPU 0", 40.0).api(GpuApi::Cuda);
/// let stream = gpu.queue("stream 1");
///
/// let (before, ticks, after) = (Timestamp::now(), read_gpu_clock(), Timestamp::now());
/// gpu.sync(ticks, before..after)?;
///
/// let stage = trace_gpu_stage!(stream, "model", "matmul", rows = 4096);
/// // Launch the work between two timestamp queries. Once it has completed:
/// # let (start, end) = (read_gpu_clock(), read_gpu_clock());
/// stage.finish(start..end)?;
/// # Ok::<(), solco::GpuFault>(())
/// ```
#[derive(Clone)]
pub struct GpuTimeline {
    track: Track,
    state: Arc<Mutex<State>>,
}

pub(super) struct State {
    pub clock: Clock,
    api: GpuApi,
    lanes: Vec<(Box<str>, QueueOrder)>,
}

impl GpuTimeline {
    /// A GPU whose counter ticks once every `period` nanoseconds. `name` names its track, so give
    /// each GPU a different one. A timeline may be made before a session, and used in several.
    #[must_use]
    pub fn new(name: impl AsRef<str>, period: f64) -> Self {
        let state = State { clock: Clock::new(period), api: GpuApi::Other, lanes: Vec::new() };
        Self { track: Track::new(name), state: Arc::new(Mutex::new(state)) }
    }

    /// Declares how many bits of a timestamp are valid, like Vulkan's `timestampValidBits`.
    /// Without it, a width of 32 to 48 bits is discovered at the first wrap.
    #[must_use]
    pub fn counter_bits(self, bits: u32) -> Self {
        self.lock().clock.set_counter_bits(bits);
        self
    }

    /// Declares the API that drives this GPU.
    #[must_use]
    pub fn api(self, api: GpuApi) -> Self {
        self.lock().api = api;
        self
    }

    /// The queue, stream or engine of that name.
    #[must_use]
    pub fn queue(&self, name: impl AsRef<str>) -> GpuQueue {
        let (name, lanes) = (name.as_ref(), &mut self.lock().lanes);
        let order = lanes.iter().position(|(known, _)| **known == *name).unwrap_or_else(|| {
            lanes.push((name.into(), QueueOrder::default()));
            lanes.len() - 1
        });
        let track = Track::new(name).parent(&self.track);
        GpuQueue(Arc::new(Queue { timeline: self.clone(), track, order }))
    }

    /// Gives a clock pair: the GPU's counter read `ticks` at some moment in `between`, ends
    /// included. A narrower range and more frequent calls align the clocks better, and once a
    /// second is plenty.
    ///
    /// # Errors
    ///
    /// If the pair is impossible, or stages contradict it. The alignment then stays as it was.
    pub fn sync(&self, ticks: u64, between: Range<Timestamp>) -> Result<(), GpuFault> {
        if !COMPILED_IN {
            return Ok(());
        }
        self.lock().clock.learn(&sample(ticks..ticks, between), Source::Pair)
    }

    /// How far off a stage could be at the time of the latest stage or clock pair. It is `None`
    /// until there has been one.
    #[must_use]
    pub fn error_bound(&self) -> Option<Duration> {
        self.lock().clock.error_bound().map(|nanos| Duration::from_nanos(nanos.ceil() as u64))
    }

    pub(super) fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub(super) fn sample(ticks: Range<u64>, between: Range<Timestamp>) -> Sample {
    let (earliest, latest) = (between.start.as_boot_nanos(), between.end.as_boot_nanos());
    Sample { start: ticks.start, end: ticks.end, earliest, latest }
}

/// A queue of a [`GpuTimeline`]. The trace shows it as one row of stages, with a counter of its
/// busy time.
///
/// [`trace_gpu_stage!`](crate::trace_gpu_stage) starts a stage on it. The busy time only moves
/// forwards, so finish stages in the order of their starts, or it leaves the late ones out.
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

impl GpuQueue {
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
        self.learn(&sample);
        self.write(&sample, Identity { permit, id, has_arrow: false, work: GpuWork::Other, fields })
    }

    /// Takes work as evidence. `write` gives the verdict, which later evidence may still change.
    pub(super) fn learn(&self, sample: &Sample) {
        let _ = self.0.timeline.lock().clock.learn(sample, Source::Work);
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
    ) -> Result<(), GpuFault> {
        let Identity { permit, id, has_arrow, work, fields } = stage;
        let mut state = self.0.timeline.lock();
        let placed = state.clock.locate(sample).map(|located| {
            let (_, order) = state.lanes.get_mut(self.0.order)?;
            Some(order.place(permit.generation(), sample, located))
        });
        let api = state.api;
        // The ring may make this thread wait.
        drop(state);
        let Ok(Some((start, timing))) = placed else {
            writer::count_lost_event(permit);
            return placed.map(drop);
        };

        let only_computes = matches!(api, GpuApi::OpenCl | GpuApi::Cuda | GpuApi::Hip);
        let work = if only_computes { GpuWork::Compute } else { work };
        let extra = u32::from_le_bytes([api as u8, work as u8, has_arrow.into(), 0]);
        let id = Fixed { tag: Tag::GpuId, extra, body: [id.id()] };
        let timing = Fixed { tag: Tag::GpuTiming, extra: 0, body: timing.to_words() };
        let fields = ((id, timing), (self.0.track.path(), fields));
        writer::event(permit, Kind::GpuStage, flag::BOOT_TIME | flag::GPU_START, || start, fields);
        Ok(())
    }
}

impl fmt::Debug for GpuTimeline {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut debug = formatter.debug_struct("GpuTimeline");
        debug.field("track", &self.track).field("error_bound", &self.error_bound()).finish()
    }
}

impl fmt::Debug for GpuQueue {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("GpuQueue").field("track", &self.0.track).finish()
    }
}
