//! Attaches a slot's two queries to a pass or a scope.

use std::fmt;
use std::ops::{Deref, DerefMut};

use super::pool::{Lease, Use};
use super::recorder::{GpuRecorder, scope_feature, sealed};
use super::wgpu;

/// What [`trace_gpu!`](crate::trace_gpu) gives: the timestamp queries for one pass or scope.
///
/// Use it once, in the encoder that it was made for; it may be dropped at any time after that.
/// One that is never used, or whose encoder is never submitted, is counted as lost. While timing
/// is off it does nothing.
#[must_use = "give `render()` or `compute()` to a pass as its `timestamp_writes`, or call `scope`"]
pub struct GpuTimer {
    lease: Option<Lease>,
    features: wgpu::Features,
}

impl GpuTimer {
    /// A timer that does nothing.
    #[inline]
    pub const fn none() -> Self {
        Self { lease: None, features: wgpu::Features::empty() }
    }

    pub(super) fn new(lease: Lease, features: wgpu::Features) -> Self {
        Self { lease: Some(lease), features }
    }

    /// The `timestamp_writes` of the render pass to time.
    #[inline]
    #[must_use]
    pub fn render(&self) -> Option<wgpu::RenderPassTimestampWrites<'_>> {
        let (query_set, first) = self.lease.as_ref()?.attach(Use::Render)?;
        Some(wgpu::RenderPassTimestampWrites {
            query_set,
            beginning_of_pass_write_index: Some(first),
            end_of_pass_write_index: Some(first + 1),
        })
    }

    /// The `timestamp_writes` of the compute pass to time.
    #[inline]
    #[must_use]
    pub fn compute(&self) -> Option<wgpu::ComputePassTimestampWrites<'_>> {
        let (query_set, first) = self.lease.as_ref()?.attach(Use::Compute)?;
        Some(wgpu::ComputePassTimestampWrites {
            query_set,
            beginning_of_pass_write_index: Some(first),
            end_of_pass_write_index: Some(first + 1),
        })
    }

    /// Times whatever is recorded through the guard, which stands in for the encoder or pass.
    ///
    /// This needs `TIMESTAMP_QUERY_INSIDE_ENCODERS` or `TIMESTAMP_QUERY_INSIDE_PASSES`. Without
    /// that feature the scope is left out, and is not counted as lost.
    #[inline]
    pub fn scope<R: GpuRecorder>(self, recorder: &mut R) -> GpuScope<'_, R> {
        let lease = self.lease.filter(|lease| {
            if !self.features.contains(scope_feature::<R>()) {
                lease.attach(Use::Unsupported);
                return false;
            }
            // Still unused, in case the guard is forgotten and writes no end.
            let queries = lease.attach(Use::Unused);
            queries.map(|(queries, first)| recorder.timestamp(queries, first)).is_some()
        });
        GpuScope { recorder, lease }
    }

    /// Whether it has queries to write.
    #[inline]
    pub fn is_recording(&self) -> bool {
        self.lease.is_some()
    }
}

/// An encoder or pass, with a stage that ends when this is dropped. Scopes nest.
#[must_use = "the stage ends when this is dropped; record its work through it"]
pub struct GpuScope<'a, R: GpuRecorder> {
    recorder: &'a mut R,
    lease: Option<Lease>,
}

impl<R: GpuRecorder> Drop for GpuScope<'_, R> {
    #[inline]
    fn drop(&mut self) {
        if let Some((queries, first)) = self.lease.as_ref().and_then(|it| it.attach(Use::Scope)) {
            self.recorder.timestamp(queries, first + 1);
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
    const IS_PASS: bool = R::IS_PASS;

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
