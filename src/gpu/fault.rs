//! Why timestamps were not believed.

use std::fmt;

/// Why a [`GpuTimeline`](crate::GpuTimeline) refused a stage or a clock pair. A refused stage has
/// already been counted as lost, so this is only for diagnosis.
///
/// ```
/// use solco::{GpuFault, GpuTimeline, Session, trace_gpu_stage};
///
/// let session = Session::builder().writer(std::io::sink()).start()?;
/// let queue = GpuTimeline::new("GPU 0", 1.0).queue("graphics");
///
/// // The queries were read before the GPU had written them.
/// let stage = trace_gpu_stage!(queue, "render", "shadows");
/// assert_eq!(stage.finish(0..0), Err(GpuFault::Unwritten));
/// assert_eq!(session.finish()?.events_lost, 1);
/// # Ok::<(), solco::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum GpuFault {
    /// The timeline's period is not a positive number.
    BadPeriod,
    /// The CPU times are in the wrong order, or over 146 years from boot.
    BadBounds,
    /// A timestamp is zero, which is what a query holds until the GPU writes it, or the start is
    /// `u64::MAX`, which is Metal's mark for a failure.
    Unwritten,
    /// The end comes before the start.
    Reversed,
    /// The stage is longer than the time from its issue to its completion.
    TooLong,
    /// The start equals that of an earlier stage. A reused query holds its old value until the GPU
    /// writes it again.
    Stale,
    /// By what earlier stages and clock pairs showed, these ticks cannot fall between these CPU
    /// times. If later ticks agree with these, the timeline concludes that the GPU's counter has
    /// jumped, and follows it.
    Contradictory,
}

impl fmt::Display for GpuFault {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::BadPeriod => "the GPU's period is not positive: give it in nanoseconds per tick",
            Self::BadBounds => "the CPU times are impossible: give the earlier `Timestamp` first",
            Self::Unwritten => {
                "a GPU timestamp is zero or all ones: read it after its work has completed"
            }
            Self::Reversed => "the GPU stage ends before it starts: check the order of its queries",
            Self::TooLong => {
                "the GPU stage outlasts the time from its issue to its completion: check the period"
            }
            Self::Stale => "a GPU timestamp repeats an old one: write a query before reading it",
            Self::Contradictory => {
                "the GPU ticks contradict earlier ones: if the counter was reset, `sync` again"
            }
        })
    }
}

impl std::error::Error for GpuFault {}
