//! A GPU and its queues, for any graphics or compute API.

use std::fmt;
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use super::clock::{Clock, Sample, Source};
use super::queue_order::QueueOrder;
use super::{GpuFault, GpuQueue, counters, names};
use crate::record::{COMPILED_IN, source};
use crate::{Timestamp, Track};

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
    state: Arc<Mutex<TimelineState>>,
}

pub(super) struct TimelineState {
    pub clock: Clock,
    pub api: GpuApi,
    pub queues: Vec<QueueState>,
    name: Box<str>,
    /// With the generation of the session that gave it.
    id: Option<(u8, u32)>,
}

pub(super) struct QueueState {
    name: Box<str>,
    track: Track,
    pub order: QueueOrder,
}

impl TimelineState {
    /// A GPU gets its id with its first stage, so that the viewer lists no idle ones.
    pub fn id(&mut self, generation: u32) -> u8 {
        self.id.take_if(|(_, its)| *its != generation);
        self.id.get_or_insert_with(|| (names::id(&self.name), generation)).0
    }

    /// Takes what no later stage will bring into the trace, for the caller to write once it has unlocked.
    fn take_last_samples(&mut self) -> impl FnOnce() + use<> {
        let last = |queue: &mut QueueState| Some((queue.order.finish()?, queue.track.clone()));
        let all: Vec<_> = self.queues.iter_mut().filter_map(last).collect();
        move || {
            for ((permit, samples), track) in all {
                counters::plot_utilisation(permit, &track, samples);
            }
        }
    }
}

impl Drop for TimelineState {
    fn drop(&mut self) {
        self.take_last_samples()();
    }
}

impl source::Source for Mutex<TimelineState> {
    fn before_finish(self: Arc<Self>, _: bool) {
        let write = self.lock().unwrap_or_else(PoisonError::into_inner).take_last_samples();
        write();
    }
}

impl GpuTimeline {
    /// A GPU whose counter ticks once every `period` nanoseconds. `name` names its track, so give
    /// each GPU a different one. A timeline may be made before a session, and used in several.
    #[must_use]
    pub fn new(name: impl AsRef<str>, period: f64) -> Self {
        let (name, clock) = (name.as_ref(), Clock::new(period));
        let state = TimelineState {
            clock,
            api: GpuApi::Other,
            queues: Vec::new(),
            name: name.into(),
            id: None,
        };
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
        let (name, queues) = (name.as_ref(), &mut self.lock().queues);
        let track = Track::new(name).parent(&self.track);
        let order = queues.iter().position(|known| *known.name == *name).unwrap_or_else(|| {
            let (track, order) = (track.clone(), QueueOrder::default());
            queues.push(QueueState { name: name.into(), track, order });
            queues.len() - 1
        });
        GpuQueue::new(self.clone(), track, order)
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

    pub(super) fn finish_with(&self, generation: u32) {
        source::add_to_session(generation, Arc::<Mutex<TimelineState>>::downgrade(&self.state));
    }

    pub(super) fn lock(&self) -> MutexGuard<'_, TimelineState> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub(super) fn sample(ticks: Range<u64>, between: Range<Timestamp>) -> Sample {
    let (earliest, latest) = (between.start.as_boot_nanos(), between.end.as_boot_nanos());
    Sample { start: ticks.start, end: ticks.end, earliest, latest }
}

impl fmt::Debug for GpuTimeline {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut debug = formatter.debug_struct("GpuTimeline");
        debug.field("track", &self.track).field("error_bound", &self.error_bound()).finish()
    }
}
