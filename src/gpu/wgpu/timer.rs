//! Attaches a slot's two queries to a pass or a scope.

use std::fmt;
use std::ops::{Deref, DerefMut};

use super::device::Device;
use super::query_set::{Queries, SlotLease, Use};
use super::recorder::{GpuRecorder, scope_feature, sealed, spacing};
use super::{GpuPass, wgpu};

/// The timestamp queries for one pass or GPU scope. [`trace_gpu!`](crate::trace_gpu) makes it.
///
/// Use a timer once, in the encoder that it was made for. After that it may be dropped at any time.
/// If it is never used, its stage is counted as lost. While timing is off, a timer does nothing.
///
/// ```no_run
/// # #[cfg(feature = "wgpu-31")] use {solco::wgpu31::GpuTracer, wgpu31 as wgpu};
/// # #[cfg(not(feature = "wgpu-31"))] use {solco::wgpu30::GpuTracer, wgpu30 as wgpu};
/// fn blur(gpu: &GpuTracer, encoder: &mut wgpu::CommandEncoder, pipeline: &wgpu::ComputePipeline) {
///     let timer = solco::trace_gpu!(gpu, &encoder, "render", "blur");
///     let mut pass = encoder.begin_compute_pass(&wgpu::ComputePassDescriptor {
///         label: None,
///         timestamp_writes: timer.compute(),
///     });
///     pass.set_pipeline(pipeline);
///     pass.dispatch_workgroups(64, 64, 1);
/// }
/// ```
#[must_use = "begin a pass or a scope with it, or give a pass its `timestamp_writes`"]
pub struct GpuTimer {
    lease: Option<SlotLease>,
    features: wgpu::Features,
    queries_inside_pass: u32,
}

impl GpuTimer {
    /// A timer that does nothing.
    #[inline]
    pub const fn none() -> Self {
        Self { lease: None, features: wgpu::Features::empty(), queries_inside_pass: 1 }
    }

    pub(super) fn new(lease: SlotLease, device: &Device) -> Self {
        let (features, queries_inside_pass) = (device.features, device.rules.queries_inside_pass);
        Self { lease: Some(lease), features, queries_inside_pass }
    }

    /// The `timestamp_writes` of the render pass to time.
    #[inline]
    #[must_use]
    pub fn render(&self) -> Option<wgpu::RenderPassTimestampWrites<'_>> {
        self.lease.as_ref()?.attach(Use::Render).map(Queries::for_render_pass)
    }

    /// The `timestamp_writes` of the compute pass to time.
    #[inline]
    #[must_use]
    pub fn compute(&self) -> Option<wgpu::ComputePassTimestampWrites<'_>> {
        self.lease.as_ref()?.attach(Use::Compute).map(Queries::for_compute_pass)
    }

    /// Begins the render pass to time. A descriptor that has `timestamp_writes` keeps them, and the
    /// stage is then counted as lost.
    #[inline]
    pub fn begin_render_pass<'a>(
        self,
        encoder: &'a mut wgpu::CommandEncoder,
        descriptor: &wgpu::RenderPassDescriptor<'_>,
    ) -> GpuPass<wgpu::RenderPass<'a>> {
        if !self.is_recording() || descriptor.timestamp_writes.is_some() {
            return GpuPass::new(encoder.begin_render_pass(descriptor), false);
        }
        let timed =
            wgpu::RenderPassDescriptor { timestamp_writes: self.render(), ..descriptor.clone() };
        let mut pass = encoder.begin_render_pass(&timed);
        // Each view would take a query, and wgpu can read only the first.
        let lease = self.lease.as_ref().filter(|_| descriptor.multiview_mask.is_none());
        let query = lease.and_then(|it| it.attach_statistics(Use::RenderWithStatistics));
        query.inspect(|(set, index)| pass.begin_pipeline_statistics_query(set, *index));
        GpuPass::new(pass, query.is_some())
    }

    /// Begins the compute pass to time, as [`begin_render_pass`](Self::begin_render_pass) does.
    #[inline]
    pub fn begin_compute_pass<'a>(
        self,
        encoder: &'a mut wgpu::CommandEncoder,
        descriptor: &wgpu::ComputePassDescriptor<'_>,
    ) -> GpuPass<wgpu::ComputePass<'a>> {
        if !self.is_recording() || descriptor.timestamp_writes.is_some() {
            return GpuPass::new(encoder.begin_compute_pass(descriptor), false);
        }
        let timed =
            wgpu::ComputePassDescriptor { timestamp_writes: self.compute(), ..descriptor.clone() };
        let mut pass = encoder.begin_compute_pass(&timed);
        let query =
            self.lease.as_ref().and_then(|it| it.attach_statistics(Use::ComputeWithStatistics));
        query.inspect(|(set, index)| pass.begin_pipeline_statistics_query(set, *index));
        GpuPass::new(pass, query.is_some())
    }

    /// Begins a GPU scope, which times the commands that are recorded through the returned guard.
    ///
    /// The device needs `TIMESTAMP_QUERY_INSIDE_ENCODERS` for a GPU scope in an encoder, and
    /// `TIMESTAMP_QUERY_INSIDE_PASSES` for one in a pass. Without that feature the GPU scope is
    /// counted as not timed, which is no loss.
    #[inline]
    pub fn scope<R: GpuRecorder>(self, recorder: &mut R) -> GpuScope<'_, R> {
        let lease = self.lease.filter(|lease| {
            if !self.features.contains(scope_feature::<R>()) {
                lease.attach(Use::Unsupported);
                return false;
            }
            // A timer that was not made for this pass may have no room for its views.
            if lease.spacing() < spacing::<R>(self.queries_inside_pass) {
                return false;
            }
            // Still unused, in case the guard is forgotten and writes no end.
            lease.attach(Use::Unused).map(|it| recorder.timestamp(it.set, it.start)).is_some()
        });
        GpuScope { recorder, lease }
    }

    /// Whether it has queries to write.
    #[inline]
    pub fn is_recording(&self) -> bool {
        self.lease.is_some()
    }
}

/// The guard of [`GpuTimer::scope`]. It stands in for the encoder or pass, and the commands that
/// are recorded through it until it is dropped form one stage. GPU scopes can nest.
///
/// ```no_run
/// # #[cfg(feature = "wgpu-31")] use {solco::wgpu31::GpuTracer, wgpu31 as wgpu};
/// # #[cfg(not(feature = "wgpu-31"))] use {solco::wgpu30::GpuTracer, wgpu30 as wgpu};
/// use solco::trace_gpu;
///
/// fn draw(gpu: &GpuTracer, pass: &mut wgpu::RenderPass) {
///     let mut world = trace_gpu!(gpu, &pass, "render", "world").scope(pass);
///     world.draw(0..36, 0..1);
///
///     let mut trees = trace_gpu!(gpu, &world, "render", "trees").scope(&mut world);
///     trees.draw(36..72, 0..500);
/// }
/// ```
#[must_use = "the stage ends when this is dropped; record its work through it"]
pub struct GpuScope<'a, R: GpuRecorder> {
    recorder: &'a mut R,
    lease: Option<SlotLease>,
}

impl<R: GpuRecorder> Drop for GpuScope<'_, R> {
    #[inline]
    fn drop(&mut self) {
        if let Some(queries) = self.lease.as_ref().and_then(|it| it.attach(Use::Scope)) {
            self.recorder.timestamp(queries.set, queries.end);
        }
    }
}

impl<R: GpuRecorder> Deref for GpuScope<'_, R> {
    type Target = R;

    fn deref(&self) -> &R {
        self.recorder
    }
}

impl<R: GpuRecorder> DerefMut for GpuScope<'_, R> {
    fn deref_mut(&mut self) -> &mut R {
        self.recorder
    }
}

impl<R: GpuRecorder> GpuRecorder for GpuScope<'_, R> {}

impl<R: GpuRecorder> sealed::Recorder for GpuScope<'_, R> {
    const KIND: sealed::Kind = R::KIND;

    fn encoder(&self) -> Option<&wgpu::CommandEncoder> {
        R::encoder(self.recorder)
    }

    fn when_completed(&self, callback: impl FnOnce() + Send + 'static) {
        R::when_completed(self.recorder, callback);
    }

    fn timestamp(&mut self, queries: &wgpu::QuerySet, index: u32) {
        R::timestamp(self.recorder, queries, index);
    }
}

impl fmt::Debug for GpuTimer {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("GpuTimer").field("recording", &self.is_recording()).finish()
    }
}

impl<R: GpuRecorder> fmt::Debug for GpuScope<'_, R> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("GpuScope").field("recording", &self.lease.is_some()).finish()
    }
}
