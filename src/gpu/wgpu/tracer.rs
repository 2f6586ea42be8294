//! The application's handle on one device's timing.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::encoder_id::EncoderId;
use super::passes::Passes;
use super::recorder::{GpuRecorder, scope_feature, sealed::Kind, spacing};
use super::shared::Shared;
use super::waiter::{self, Waiter};
use super::{GpuPass, GpuStatus, GpuTimer, Submission, traced, wgpu};
use crate::event::builder::Deferred;
use crate::record::{COMPILED_IN, registry};
use crate::trace_gpu;

/// Times the passes of one wgpu device. Clone it to use it from other threads.
///
/// ```no_run
/// # #[cfg(feature = "wgpu-31")] use {solco::wgpu31::GpuTracer, wgpu31 as wgpu};
/// # #[cfg(not(feature = "wgpu-31"))] use {solco::wgpu30::GpuTracer, wgpu30 as wgpu};
/// // The device was requested with `adapter.features() & GpuTracer::FEATURES`.
/// fn run(device: &wgpu::Device, queue: &wgpu::Queue, scene: &wgpu::RenderPassDescriptor) {
///     let gpu = GpuTracer::new(device, queue);
///     for _ in 0..100 {
///         let mut encoder = device.create_command_encoder(&Default::default());
///         let pass = gpu.begin_render_pass(&mut encoder, scene);
///         drop(pass); // After your draw calls.
///         gpu.submit_frame([encoder.finish()]);
///     }
/// }
/// ```
///
/// The tracer flushes when its last clone is dropped and when the session finishes, and waits for up
/// to five seconds then.
///
/// That flush, `submit_frame`, `collect`, `flush` and `calibrate` submit and poll, so the
/// application's own wgpu callbacks may run inside them.
#[derive(Clone)]
pub struct GpuTracer(Arc<Owner>);

/// Only the application's clones hold this, so its drop is the end of the tracer.
struct Owner {
    shared: Arc<Shared>,
}

impl Drop for Owner {
    fn drop(&mut self) {
        if COMPILED_IN {
            self.shared.close();
        }
    }
}

impl GpuTracer {
    /// The features that timing can use. Passes need only `TIMESTAMP_QUERY`; the others are for
    /// [`GpuTimer::scope`].
    pub const FEATURES: wgpu::Features = wgpu::Features::TIMESTAMP_QUERY
        .union(wgpu::Features::TIMESTAMP_QUERY_INSIDE_ENCODERS)
        .union(wgpu::Features::TIMESTAMP_QUERY_INSIDE_PASSES);

    /// A tracer for `device` and its queue. It makes no GPU object until a session wants a pass.
    ///
    /// A device of a traced instance has a tracer already, and this is a clone of it.
    #[must_use]
    pub fn new(device: &wgpu::Device, queue: &wgpu::Queue) -> Self {
        traced::tracer_of(device).unwrap_or_else(|| {
            Self(Arc::new(Owner { shared: Arc::new(Shared::new(device, queue)) }))
        })
    }

    /// Whether passes are being timed, and if not, why.
    #[must_use]
    pub fn status(&self) -> GpuStatus {
        let running = if registry::is_active() { GpuStatus::On } else { GpuStatus::NoSession };
        self.0.shared.device.stopped().cloned().unwrap_or(running)
    }

    /// How far off a pass could be at the time of the latest readback. It is `None` until there has
    /// been one.
    #[must_use]
    pub fn error_bound(&self) -> Option<Duration> {
        self.0.shared.timeline.error_bound()
    }

    /// Stands in for `encoder.begin_render_pass`, and times the pass. The stage is named after the
    /// descriptor's label, and its category is `gpu`.
    ///
    /// For another name or category, or for arguments, use [`trace_gpu!`] and
    /// [`GpuTimer::begin_render_pass`].
    pub fn begin_render_pass<'a>(
        &self,
        encoder: &'a mut wgpu::CommandEncoder,
        descriptor: &wgpu::RenderPassDescriptor<'_>,
    ) -> GpuPass<wgpu::RenderPass<'a>> {
        let name = descriptor.label.unwrap_or("render pass");
        trace_gpu!(self, &*encoder, "gpu", name).begin_render_pass(encoder, descriptor)
    }

    /// Stands in for `encoder.begin_compute_pass`, as [`begin_render_pass`](Self::begin_render_pass)
    /// does for a render pass.
    pub fn begin_compute_pass<'a>(
        &self,
        encoder: &'a mut wgpu::CommandEncoder,
        descriptor: &wgpu::ComputePassDescriptor<'_>,
    ) -> GpuPass<wgpu::ComputePass<'a>> {
        let name = descriptor.label.unwrap_or("compute pass");
        trace_gpu!(self, &*encoder, "gpu", name).begin_compute_pass(encoder, descriptor)
    }

    /// Stands in for a frame's last `queue.submit`, and returns what that does. All that was
    /// submitted since the call before counts as one frame.
    ///
    /// Every 200 ms or 1,024 passes, the readback of completed passes goes along in the submission.
    /// Every four seconds, if the queue is idle, a tiny pass goes ahead of it to keep the clocks
    /// aligned. The call watches that pass for 1 ms at most, and never waits for your work.
    #[inline]
    pub fn submit_frame(
        &self,
        commands: impl IntoIterator<Item = wgpu::CommandBuffer>,
    ) -> Submission {
        let shared = &self.0.shared;
        if COMPILED_IN {
            shared.submit_frame(commands.into_iter())
        } else {
            shared.device.queue.submit(commands)
        }
    }

    /// Takes the place of [`submit_frame`](Self::submit_frame) where the submission is not yours to
    /// make, or there are no frames. Call it once a frame, or now and then.
    ///
    /// It aligns the clocks only when it finds the queue idle, so the best place for it is just
    /// before a submission. With wgpu 30, call it on the thread that configures your surface.
    ///
    /// On a software driver, each submission waits for the one before it. There `collect` also puts a
    /// readback off until the queue is idle. Once 4,096 passes have gathered it reads them anyway,
    /// and only that call may be held up.
    #[inline]
    pub fn collect(&self) {
        if COMPILED_IN {
            self.0.shared.collect();
        }
    }

    /// Waits for the GPU, and records every pass that was submitted before the call. Other threads
    /// can go on presenting meanwhile.
    ///
    /// A browser cannot wait, so there it records only what has arrived. Use [`flushed`](Self::flushed).
    #[inline]
    pub fn flush(&self) {
        if COMPILED_IN {
            Waiter::new(&self.0.shared).flush();
        }
    }

    /// [`flush`](Self::flush) for code that also runs in a browser, where it lets the event loop run meanwhile.
    /// Elsewhere it blocks its thread.
    pub async fn flushed(&self) {
        if COMPILED_IN {
            waiter::flushed(&self.0.shared).await;
        }
    }

    /// Waits until the queue is idle, aligns the clocks with a few tiny passes, and flushes. It does
    /// nothing while timing is off.
    ///
    /// Each frame's call keeps the clocks aligned by itself, unless it never finds the queue idle.
    /// This one is for that case.
    #[inline]
    pub fn calibrate(&self) {
        if COMPILED_IN && self.status().is_on() {
            Waiter::new(&self.0.shared).calibrate();
        }
    }

    #[doc(hidden)]
    #[inline]
    pub fn __timer<R: GpuRecorder>(&self, recorder: &R, event: Option<Deferred>) -> GpuTimer {
        event.and_then(|event| self.timer(recorder, event)).unwrap_or(GpuTimer::none())
    }

    pub(crate) fn passes(&self) -> Passes<'_> {
        Passes(&self.0.shared)
    }

    fn timer<R: GpuRecorder>(&self, recorder: &R, event: Deferred) -> Option<GpuTimer> {
        let shared = &self.0.shared;
        // In an encoder it may yet be for a whole pass.
        let needs =
            if R::KIND == Kind::Encoder { wgpu::Features::empty() } else { scope_feature::<R>() };
        let slot = shared.claim(needs, spacing::<R>(shared.device.rules.queries_inside_pass));
        let (lease, completion) =
            shared.issue(event, slot, recorder.encoder().and_then(EncoderId::of))?;
        if let Some(completion) = completion {
            recorder.when_completed(|| completion.run());
        }
        Some(GpuTimer::new(lease, &shared.device))
    }
}

impl fmt::Debug for GpuTracer {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("GpuTracer").field("status", &self.status()).finish_non_exhaustive()
    }
}
