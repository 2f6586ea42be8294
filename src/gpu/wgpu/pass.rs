//! A pass that the tracer began, and so can count the work of.

use std::fmt;
use std::ops::{Deref, DerefMut};

use super::recorder::{GpuRecorder, sealed};
use super::wgpu;

/// A timed `RenderPass` or `ComputePass`, which it stands in for. The pass ends when this is dropped.
///
/// If the device has `Features::PIPELINE_STATISTICS_QUERY`, the stage also gets the pass's pipeline
/// statistics, unless it is a multiview pass. wgpu allows one such query at a time, so time a pass
/// that has one of its own with [`GpuTimer::render`](super::GpuTimer::render) or `compute` instead.
///
/// ```no_run
/// # #[cfg(feature = "wgpu-31")] use {solco::wgpu31::GpuTracer, wgpu31 as wgpu};
/// # #[cfg(not(feature = "wgpu-31"))] use {solco::wgpu30::GpuTracer, wgpu30 as wgpu};
/// fn blur(gpu: &GpuTracer, encoder: &mut wgpu::CommandEncoder, pipeline: &wgpu::ComputePipeline) {
///     let descriptor = wgpu::ComputePassDescriptor { label: Some("blur"), ..Default::default() };
///     let mut pass = gpu.begin_compute_pass(encoder, &descriptor);
///     pass.set_pipeline(pipeline);
///     pass.dispatch_workgroups(64, 64, 1);
/// }
/// ```
pub struct GpuPass<P: GpuRecorder> {
    pass: P,
    has_statistics: bool,
}

impl<P: GpuRecorder> GpuPass<P> {
    /// If `has_statistics`, the caller has begun their query.
    pub(super) fn new(pass: P, has_statistics: bool) -> Self {
        Self { pass, has_statistics }
    }
}

impl<P: GpuRecorder> Drop for GpuPass<P> {
    #[inline]
    fn drop(&mut self) {
        if self.has_statistics {
            self.pass.end_statistics();
        }
    }
}

impl<P: GpuRecorder> Deref for GpuPass<P> {
    type Target = P;

    fn deref(&self) -> &P {
        &self.pass
    }
}

impl<P: GpuRecorder> DerefMut for GpuPass<P> {
    fn deref_mut(&mut self) -> &mut P {
        &mut self.pass
    }
}

impl<P: GpuRecorder> GpuRecorder for GpuPass<P> {}

impl<P: GpuRecorder> sealed::Recorder for GpuPass<P> {
    const KIND: sealed::Kind = P::KIND;

    fn when_completed(&self, callback: impl FnOnce() + Send + 'static) {
        self.pass.when_completed(callback);
    }

    fn timestamp(&mut self, queries: &wgpu::QuerySet, index: u32) {
        self.pass.timestamp(queries, index);
    }
}

impl<P: GpuRecorder> fmt::Debug for GpuPass<P> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("GpuPass").field("statistics", &self.has_statistics).finish()
    }
}
