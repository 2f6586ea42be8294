//! The GPU macros. After their first inputs they follow the grammar of `trace_event!`.

/// Starts a [`GpuStage`](crate::GpuStage) on a [`GpuQueue`](crate::GpuQueue). The input is
/// `queue, category, name, arguments; options`.
///
/// Call it before the work is submitted. The trace marks this moment, the stage's *issue*, on the
/// thread's track, and draws an arrow from there to the stage. The input after the queue is as for
/// [`trace_event!`](crate::trace_event), and any flows attach to the issue.
///
/// ```
/// let queue = solco::GpuTimeline::new("GPU 0", 1.0).queue("graphics");
/// let stage = solco::trace_gpu_stage!(queue, "render", "shadows", lights = 3);
/// if stage.is_recording() {
///     // Write a timestamp before and after the work, and read both when it has completed.
///     # let (start, end) = (1, 2);
///     let _ = stage.finish(start..end);
/// }
/// ```
#[macro_export]
macro_rules! trace_gpu_stage {
    ($queue:expr, $category:expr, $($rest:tt)+) => {
        $queue.__stage($crate::__event!(@name (Deferred, $category) $($rest)+))
    };
}

/// Makes a `GpuTimer`, which times one wgpu pass or GPU scope. The input is
/// `tracer, &encoder, category, name, arguments; options`.
///
/// The encoder must be the one that will hold the work, and it must belong to the tracer's device.
/// For a GPU scope inside a pass, give the pass instead.
///
/// The trace marks this moment, the stage's *issue*, on the thread's track, and draws an arrow from
/// there to the stage. The rest of the input is as for [`trace_event!`](crate::trace_event), and
/// any flows attach to the issue.
///
/// ```no_run
/// # #[cfg(feature = "wgpu-31")] use {solco::wgpu31::GpuTracer, wgpu31 as wgpu};
/// # #[cfg(not(feature = "wgpu-31"))] use {solco::wgpu30::GpuTracer, wgpu30 as wgpu};
/// use solco::trace_gpu;
///
/// fn simulate(gpu: &GpuTracer, encoder: &mut wgpu::CommandEncoder, particles: u32) {
///     let timer = trace_gpu!(gpu, &encoder, "physics", "simulate", particles);
///     let mut pass = encoder.begin_compute_pass(&wgpu::ComputePassDescriptor {
///         label: None,
///         timestamp_writes: timer.compute(),
///     });
///     let mut scope = trace_gpu!(gpu, &pass, "physics", "collide").scope(&mut pass);
///     scope.dispatch_workgroups(particles / 64, 1, 1);
/// }
/// ```
#[cfg(any(feature = "wgpu-30", feature = "wgpu-31"))]
#[macro_export]
macro_rules! trace_gpu {
    ($tracer:expr, $encoder:expr, $category:expr, $($rest:tt)+) => {
        $tracer.__timer($encoder, $crate::__event!(@name (Deferred, $category) $($rest)+))
    };
}

impl crate::record::Callsite {
    /// A callsite for GPU stages.
    pub const fn new_for_gpu(metadata: crate::record::Metadata) -> Self {
        let mut callsite = Self::new(metadata);
        callsite.class = crate::record::layout::GPU_STAGE_CLASS;
        callsite
    }
}
