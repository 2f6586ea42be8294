//! The GPU macros. After their first inputs they follow the grammar of `trace_event!`.

/// Starts a [`GpuStage`](crate::GpuStage) on a [`GpuQueue`](crate::GpuQueue), with an arrow from
/// here: `queue, category, name, arguments; options`.
///
/// Call it before the work is submitted. The input after the queue is as for
/// [`trace_event!`](crate::trace_event); flows attach to this moment on the thread.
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
