//! What GPU work is recorded into.

use super::wgpu;

/// What [`trace_gpu!`](crate::trace_gpu) can time work in: a `CommandEncoder`, a `RenderPass` or a
/// `ComputePass`. A [`GpuScope`](super::GpuScope) around one of these, or a `&mut` to one, works
/// too.
///
/// ```no_run
/// # #[cfg(feature = "wgpu-31")] use solco::wgpu31::{GpuRecorder, GpuTracer};
/// # #[cfg(not(feature = "wgpu-31"))] use solco::wgpu30::{GpuRecorder, GpuTracer};
/// /// Times what `record` adds to an encoder or to a pass of either kind.
/// fn timed<R: GpuRecorder>(gpu: &GpuTracer, name: &str, into: &mut R, record: fn(&mut R)) {
///     let mut scope = solco::trace_gpu!(gpu, &*into, "render", name).scope(into);
///     record(&mut scope);
/// }
/// ```
///
/// The trait is sealed.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an encoder or a pass of the tracer's version of wgpu",
    note = "`solco::wgpu30` goes with wgpu 30, and `solco::wgpu31` with wgpu 31"
)]
pub trait GpuRecorder: sealed::Recorder {}

pub(super) mod sealed {
    use super::wgpu;

    pub trait Recorder {
        const IS_PASS: bool;
        fn when_completed(&self, callback: impl FnOnce() + Send + 'static);
        fn timestamp(&mut self, queries: &wgpu::QuerySet, index: u32);
    }
}

macro_rules! recorders {
    ($($type:ty => $is_pass:literal,)*) => {$(
        impl GpuRecorder for $type {}

        impl sealed::Recorder for $type {
            const IS_PASS: bool = $is_pass;

            fn when_completed(&self, callback: impl FnOnce() + Send + 'static) {
                self.on_submitted_work_done(callback);
            }

            fn timestamp(&mut self, queries: &wgpu::QuerySet, index: u32) {
                self.write_timestamp(queries, index);
            }
        }
    )*};
}

recorders! {
    wgpu::CommandEncoder => false,
    wgpu::RenderPass<'_> => true,
    wgpu::ComputePass<'_> => true,
}

impl<R: GpuRecorder> GpuRecorder for &mut R {}

impl<R: GpuRecorder> sealed::Recorder for &mut R {
    const IS_PASS: bool = R::IS_PASS;

    fn when_completed(&self, callback: impl FnOnce() + Send + 'static) {
        R::when_completed(self, callback);
    }

    fn timestamp(&mut self, queries: &wgpu::QuerySet, index: u32) {
        R::timestamp(self, queries, index);
    }
}

/// The feature that lets `R` write a timestamp.
pub(super) fn scope_feature<R: GpuRecorder>() -> wgpu::Features {
    if R::IS_PASS {
        wgpu::Features::TIMESTAMP_QUERY_INSIDE_PASSES
    } else {
        wgpu::Features::TIMESTAMP_QUERY_INSIDE_ENCODERS
    }
}
