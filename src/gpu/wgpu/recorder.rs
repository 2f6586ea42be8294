//! What GPU work is recorded into.

use super::wgpu;

/// What [`trace_gpu!`](crate::trace_gpu) can time work in: a `CommandEncoder`, a `RenderPass` or a
/// `ComputePass`. A [`GpuPass`](super::GpuPass) or a [`GpuScope`](super::GpuScope) around one of
/// these, or a `&mut` to one, works too.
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

    #[derive(PartialEq)]
    pub enum Kind {
        Encoder,
        RenderPass,
        ComputePass,
    }

    pub trait Recorder {
        const KIND: Kind;
        fn when_completed(&self, callback: impl FnOnce() + Send + 'static);
        fn timestamp(&mut self, queries: &wgpu::QuerySet, index: u32);
        /// The encoder that it is, or stands in for.
        fn encoder(&self) -> Option<&wgpu::CommandEncoder> {
            None
        }
        /// Only wgpu's own passes have a query to end.
        fn end_statistics(&mut self) {}
    }
}

macro_rules! recorders {
    ($($type:ty => $kind:ident { $($more:item)* })*) => {$(
        impl GpuRecorder for $type {}

        impl sealed::Recorder for $type {
            const KIND: sealed::Kind = sealed::Kind::$kind;

            fn when_completed(&self, callback: impl FnOnce() + Send + 'static) {
                self.on_submitted_work_done(callback);
            }

            fn timestamp(&mut self, queries: &wgpu::QuerySet, index: u32) {
                self.write_timestamp(queries, index);
            }

            $($more)*
        }
    )*};
}

recorders! {
    wgpu::CommandEncoder => Encoder {
        fn encoder(&self) -> Option<&Self> { Some(self) }
    }
    wgpu::RenderPass<'_> => RenderPass {
        fn end_statistics(&mut self) { self.end_pipeline_statistics_query() }
    }
    wgpu::ComputePass<'_> => ComputePass {
        fn end_statistics(&mut self) { self.end_pipeline_statistics_query() }
    }
}

impl<R: GpuRecorder> GpuRecorder for &mut R {}

impl<R: GpuRecorder> sealed::Recorder for &mut R {
    const KIND: sealed::Kind = R::KIND;

    fn encoder(&self) -> Option<&wgpu::CommandEncoder> {
        R::encoder(self)
    }

    fn when_completed(&self, callback: impl FnOnce() + Send + 'static) {
        R::when_completed(self, callback);
    }

    fn timestamp(&mut self, queries: &wgpu::QuerySet, index: u32) {
        R::timestamp(self, queries, index);
    }
}

/// The feature that lets `R` write a timestamp.
pub(super) fn scope_feature<R: GpuRecorder>() -> wgpu::Features {
    match R::KIND {
        sealed::Kind::Encoder => wgpu::Features::TIMESTAMP_QUERY_INSIDE_ENCODERS,
        _ => wgpu::Features::TIMESTAMP_QUERY_INSIDE_PASSES,
    }
}

/// How many queries a timestamp that `R` writes may take.
pub(super) fn spacing<R: GpuRecorder>(queries_inside_pass: u32) -> u32 {
    if R::KIND == sealed::Kind::RenderPass { queries_inside_pass } else { 1 }
}
