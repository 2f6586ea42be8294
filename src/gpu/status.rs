//! Whether a tracer is timing passes.

use std::fmt;

/// Whether a `GpuTracer` is timing passes. If it is not, `Display` says why, and what to do.
///
/// ```no_run
/// # #[cfg(feature = "wgpu-31")] use solco::wgpu31::{GpuStatus, GpuTracer};
/// # #[cfg(not(feature = "wgpu-31"))] use solco::wgpu30::{GpuStatus, GpuTracer};
/// fn warn_if_untimed(gpu: &GpuTracer) {
///     match gpu.status() {
///         GpuStatus::On | GpuStatus::NoSession => {}
///         problem => eprintln!("{problem}"),
///     }
/// }
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum GpuStatus {
    /// Passes are timed, if their category is on.
    On,
    /// No session is running. Timing starts when one does.
    NoSession,
    /// solco was built without its `record` feature.
    NotCompiledIn,
    /// The device lacks `Features::TIMESTAMP_QUERY`.
    NoTimestamps,
    /// The device was lost or destroyed.
    DeviceLost,
    /// wgpu refused one of the tracer's own calls, with this message.
    Failed(String),
}

impl GpuStatus {
    /// Whether this is [`On`](Self::On).
    pub fn is_on(&self) -> bool {
        *self == Self::On
    }
}

impl fmt::Display for GpuStatus {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let reason = match self {
            Self::On => return formatter.write_str("GPU timing is on"),
            Self::NoSession => "no session is running; start a `Session`",
            Self::NotCompiledIn => "solco was built without its `record` feature; turn that on",
            Self::NoTimestamps => {
                "the device was created without `Features::TIMESTAMP_QUERY`; \
                 request `adapter.features() & GpuTracer::FEATURES`"
            }
            Self::DeviceLost => "the device was lost; make a new `GpuTracer` with the new device",
            Self::Failed(error) => {
                &format!("a new `GpuTracer` may recover from this error: {error}")
            }
        };
        write!(formatter, "GPU timing is off: {reason}")
    }
}
