//! One device's timers, readbacks and alignment.

use std::fmt;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Mutex, TryLockError};
use std::time::{Duration, Instant};

use super::device::Device;
use super::pool::{ALL_SLOTS, Pool, Use};
use super::readback::{Readbacks, Reader};
use super::recorder::{GpuRecorder, scope_feature};
use super::{GpuStatus, GpuTimer, lock, wgpu};
use crate::event::builder::Deferred;
use crate::gpu::names;
use crate::gpu::stage::Issued;
use crate::record::{COMPILED_IN, RecordPermit, registry, writer};
use crate::{GpuApi, GpuQueue, GpuTimeline, Timestamp, trace_instant};

/// A readback costs a submission, so it waits for this long, or for this many passes.
const READBACK_DELAY: Duration = Duration::from_millis(200);
const READBACK_PASSES: usize = 1024;
/// A probe goes along now and then. If the queue is idle, it bounds the offset closely from below.
const READBACKS_PER_PROBE: u32 = 5;
/// With this many waiting, a slow submission is better than running out of slots.
const URGENT_PASSES: usize = ALL_SLOTS / 2;
/// `calibrate` sends this many probes, or as many as fit the time.
const PROBES: usize = 16;
const PROBING_TIME: Duration = Duration::from_millis(50);
/// How long `flush` waits, with the GPU idle, for another thread to hand over what it has taken.
const PATIENCE: Duration = Duration::from_secs(5);

/// Times the passes of one wgpu device. Clone it to use it from other threads.
///
/// ```no_run
/// # #[cfg(feature = "wgpu-31")] use {solco::wgpu31::GpuTracer, wgpu31 as wgpu};
/// # #[cfg(not(feature = "wgpu-31"))] use {solco::wgpu30::GpuTracer, wgpu30 as wgpu};
/// // The device was requested with `adapter.features() & GpuTracer::FEATURES`.
/// fn run(device: &wgpu::Device, queue: &wgpu::Queue, scene: &wgpu::RenderPassDescriptor) {
///     let gpu = GpuTracer::new(device, queue);
///     gpu.calibrate();
///     for frame in 0..100 {
///         let mut encoder = device.create_command_encoder(&Default::default());
///         let timer = solco::trace_gpu!(gpu, &encoder, "render", "scene", frame);
///         encoder.begin_render_pass(&wgpu::RenderPassDescriptor {
///             timestamp_writes: timer.render(),
///             ..scene.clone()
///         });
///         queue.submit([encoder.finish()]);
///         gpu.collect();
///     }
///     gpu.flush();
/// }
/// ```
///
/// `collect`, `flush` and `calibrate` submit and poll, so the application's own wgpu callbacks
/// may run inside them.
#[derive(Clone)]
pub struct GpuTracer(Arc<Shared>);

struct Shared {
    device: Device,
    features: wgpu::Features,
    timeline: GpuTimeline,
    queue: GpuQueue,
    pool: Arc<Pool>,
    readbacks: Readbacks,
    reader: Mutex<Reader>,
    readbacks_sent: AtomicU32,
    /// How many slots had completed at the last `collect`.
    completed_before: AtomicU32,
    /// The last session that was told why timing is off.
    explained_in: AtomicU32,
}

impl GpuTracer {
    /// The features that timing can use. Passes need only `TIMESTAMP_QUERY`; the others are for
    /// [`GpuTimer::scope`].
    pub const FEATURES: wgpu::Features = wgpu::Features::TIMESTAMP_QUERY
        .union(wgpu::Features::TIMESTAMP_QUERY_INSIDE_ENCODERS)
        .union(wgpu::Features::TIMESTAMP_QUERY_INSIDE_PASSES);

    /// A tracer for `device` and its queue. It makes no GPU object until a session wants a pass.
    #[must_use]
    pub fn new(device: &wgpu::Device, queue: &wgpu::Queue) -> Self {
        let adapter = device.adapter_info();
        let api = match adapter.backend {
            wgpu::Backend::Vulkan => GpuApi::Vulkan,
            wgpu::Backend::Gl => GpuApi::OpenGl,
            _ => GpuApi::Other,
        };
        let name = names::unique(adapter.name);
        let timeline = GpuTimeline::new(name, queue.get_timestamp_period().into()).api(api);
        let (features, device) = (device.features(), Device::new(device, queue));
        if !COMPILED_IN {
            device.stop(GpuStatus::NotCompiledIn);
        } else if !features.contains(wgpu::Features::TIMESTAMP_QUERY) {
            device.stop(GpuStatus::NoTimestamps);
        }
        Self(Arc::new(Shared {
            device,
            features,
            queue: timeline.queue("queue"),
            timeline,
            pool: Arc::new(Pool::new(adapter.backend)),
            readbacks: Readbacks::default(),
            reader: Mutex::default(),
            readbacks_sent: AtomicU32::new(0),
            completed_before: AtomicU32::new(0),
            explained_in: AtomicU32::new(0),
        }))
    }

    /// Whether passes are being timed, and if not, why.
    #[must_use]
    pub fn status(&self) -> GpuStatus {
        let running = if registry::is_active() { GpuStatus::On } else { GpuStatus::NoSession };
        self.0.device.stopped().cloned().unwrap_or(running)
    }

    /// How far off a pass could be at the time of the latest readback. It is `None` until there has
    /// been one.
    #[must_use]
    pub fn error_bound(&self) -> Option<Duration> {
        self.0.timeline.error_bound()
    }

    /// Reads back the timestamps of completed passes, and keeps the clocks aligned. Call it once a
    /// frame, or now and then. It never waits for the GPU.
    ///
    /// Passes are read in batches, so one reaches the trace some 200 ms and two calls after it ran.
    ///
    /// On a software driver, each submission waits for the one before it. There `collect` puts a
    /// batch off until it finds the queue idle. Once 4,096 passes have gathered it reads them
    /// anyway, and only that call may be held up.
    #[inline]
    pub fn collect(&self) {
        if COMPILED_IN {
            self.0.collect();
        }
    }

    /// Waits for the GPU, and records every pass that was submitted before the call. Call it
    /// before the session finishes: passes that are still pending then are counted as lost.
    #[inline]
    pub fn flush(&self) {
        if COMPILED_IN {
            self.0.flush();
        }
    }

    /// Aligns the clocks closely, by waiting for a few empty passes, and then flushes. On an idle
    /// GPU that takes a few milliseconds. It does nothing while timing is off.
    ///
    /// The clocks may drift apart afterwards, so the [error bound](Self::error_bound) widens again
    /// with time. To keep it narrow, call this every second or so from a thread of your own. It
    /// holds up no other thread's calls.
    #[inline]
    pub fn calibrate(&self) {
        if COMPILED_IN && self.status().is_on() {
            self.0.calibrate();
        }
    }

    #[doc(hidden)]
    #[inline]
    pub fn __timer<R: GpuRecorder>(&self, recorder: &R, event: Option<Deferred>) -> GpuTimer {
        event.and_then(|event| self.0.timer(recorder, event)).unwrap_or(GpuTimer::none())
    }
}

impl Shared {
    fn timer<R: GpuRecorder>(&self, recorder: &R, event: Deferred) -> Option<GpuTimer> {
        if let Some(reason) = self.device.stopped() {
            self.explain(event.permit, reason);
            return None;
        }
        if R::IS_PASS && !self.features.contains(scope_feature::<R>()) {
            return None;
        }
        let Some((claim, lease)) = self.pool.claim(&self.device) else {
            writer::count_lost_event(event.permit);
            return None;
        };
        recorder.when_completed(claim.callback(Some(Issued::new(event))));
        Some(GpuTimer::new(lease, self.features))
    }

    /// Tells each session once why it has no stages.
    #[cold]
    fn explain(&self, permit: RecordPermit, reason: &GpuStatus) {
        if *reason != GpuStatus::NoTimestamps {
            writer::count_lost_event(permit);
        }
        if self.explained_in.swap(permit.generation(), Relaxed) != permit.generation() {
            trace_instant!("solco", "solco: GPU timing is off", %reason);
        }
    }

    /// An empty pass, whose issue is as close to its submission as can be.
    fn probe(&self) -> Option<wgpu::CommandBuffer> {
        let (claim, lease) = self.pool.claim(&self.device)?;
        let (query_set, first) = lease.attach(Use::Compute)?;
        let label = Some("solco: clock probe");
        let commands = self.device.guarded(|| {
            let descriptor = wgpu::CommandEncoderDescriptor { label };
            let mut encoder = self.device.raw.create_command_encoder(&descriptor);
            let timestamp_writes = Some(wgpu::ComputePassTimestampWrites {
                query_set,
                beginning_of_pass_write_index: Some(first),
                end_of_pass_write_index: Some(first + 1),
            });
            encoder.begin_compute_pass(&wgpu::ComputePassDescriptor { label, timestamp_writes });
            encoder.finish()
        })?;
        commands.on_submitted_work_done(claim.callback(None));
        Some(commands)
    }

    fn collect(&self) {
        let counts = self.pool.counts();
        let is_reading = counts.completed - counts.released > counts.waiting as u64;
        if counts.open == 0 && counts.waiting_since.is_none() && !is_reading {
            return;
        }
        // While the application submits, wgpu runs the callbacks without being asked.
        let completed = counts.completed as u32;
        if self.completed_before.swap(completed, Relaxed) == completed {
            self.device.poll(wgpu::PollType::Poll);
        }
        if self.discard_if_stopped() {
            return;
        }
        match self.reader.try_lock() {
            Ok(mut reader) => self.receive(&mut reader),
            Err(TryLockError::Poisoned(reader)) => self.receive(&mut reader.into_inner()),
            Err(TryLockError::WouldBlock) => {}
        }
        let is_due =
            |since| counts.waiting >= READBACK_PASSES || since + READBACK_DELAY <= Timestamp::now();
        if counts.waiting_since.is_some_and(is_due)
            && (counts.waiting >= URGENT_PASSES || self.device.submits_promptly())
        {
            let is_turn =
                self.readbacks_sent.fetch_add(1, Relaxed).is_multiple_of(READBACKS_PER_PROBE);
            let probe = || (is_turn && registry::is_active()).then(|| self.probe())?;
            self.readbacks.send(&self.device, &self.pool, probe);
        }
    }

    fn receive(&self, reader: &mut Reader) {
        self.readbacks.receive(reader, &self.device, &self.pool, &self.queue);
    }

    /// Waits for all that has been submitted. Returns whether timing goes on.
    fn wait(&self) -> bool {
        self.device.poll(wgpu::PollType::wait_indefinitely()).is_some()
    }

    fn flush(&self) {
        if self.pool.counts().open != 0 && self.wait() {
            self.wait_for_callbacks();
        }
        let (goal, mut naps) = (self.pool.counts().completed, Naps::up_to(PATIENCE));
        while !self.discard_if_stopped() && self.pool.counts().released < goal && naps.next() {
            self.readbacks.send(&self.device, &self.pool, || None);
            if self.wait() {
                self.receive(&mut lock(&self.reader));
            }
        }
    }

    /// A poll on another thread may have taken callbacks that it has yet to run. They look the
    /// same as those of encoders that are still being recorded, so the wait is short.
    fn wait_for_callbacks(&self) {
        let mut naps = Naps::up_to(Duration::from_millis(2));
        while self.pool.counts().open != 0 && naps.next() {}
    }

    fn calibrate(&self) {
        // Frees slots, and leaves the queue idle for the first probe.
        self.flush();
        let start = Instant::now();
        for _ in 0..PROBES {
            let Some(probe) = self.probe() else { break };
            self.device.queue.submit([probe]);
            if !self.wait() || start.elapsed() > PROBING_TIME {
                break;
            }
        }
        self.flush();
    }

    /// Once timing has stopped, counts what is pending as lost.
    fn discard_if_stopped(&self) -> bool {
        let is_stopped = self.device.stopped().is_some();
        if is_stopped {
            self.readbacks.discard();
            self.pool.take_completed(&mut Vec::new());
        }
        is_stopped
    }
}

/// Paces a retry loop. The first try is at once.
struct Naps {
    left: Duration,
    next: Duration,
}

impl Naps {
    fn up_to(total: Duration) -> Self {
        Self { left: total, next: Duration::ZERO }
    }

    fn next(&mut self) -> bool {
        let Some(left) = self.left.checked_sub(self.next) else { return false };
        std::thread::sleep(self.next);
        (self.left, self.next) = (left, Duration::from_micros(250));
        true
    }
}

impl fmt::Debug for GpuTracer {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("GpuTracer").field("status", &self.status()).finish_non_exhaustive()
    }
}
