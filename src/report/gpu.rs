//! Why GPU stages are missing from a trace, and what to do about it.

use std::fmt;

/// GPU stages that are not in the trace, all for one cause. `Display` gives the count, the cause and
/// the way out.
///
/// ```
/// use solco::{GpuTimeline, MissingCause, Session, trace_gpu_stage};
///
/// let session = Session::builder().writer(std::io::sink()).start()?;
/// let queue = GpuTimeline::new("GPU 0", 1.0).queue("graphics");
/// drop(trace_gpu_stage!(queue, "render", "shadows")); // The mistake: `finish` is never called.
///
/// for missing in session.finish()?.missing_stages {
///     assert_eq!((missing.cause, missing.count), (MissingCause::NeverFinished, 1));
///     println!("{missing}");
/// }
/// # Ok::<(), solco::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct MissingStages {
    /// Why they are missing.
    pub cause: MissingCause,
    /// How many there are.
    pub count: u64,
}

/// Why a GPU stage is not in the trace.
///
/// ```
/// use solco::MissingCause;
///
/// assert!(MissingCause::NoSlot.is_loss());
/// assert!(!MissingCause::NotSubmitted.is_loss()); // It did no work, so there is nothing to show.
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum MissingCause {
    /// Its timestamps had not been read when the session or its tracer ended.
    Pending,
    /// All of its tracer's slots were taken.
    NoSlot,
    /// The device was lost, or refused one of the tracer's calls.
    DeviceStopped,
    /// Its timestamps were not written, or cannot be right.
    BadTimestamps,
    /// Its timer reached no pass, or its [`GpuStage`](crate::GpuStage) was dropped.
    NeverFinished,
    /// Its encoder was not submitted.
    NotSubmitted,
    /// The device has no timestamp queries.
    NoTimestamps,
    /// It is a GPU scope, and the device can time only whole passes.
    NoScopeTimestamps,
}

#[cfg_attr(not(feature = "record"), allow(dead_code))]
impl MissingCause {
    /// Each is at the index `cause as usize`.
    pub(crate) const ALL: [Self; 8] = [
        Self::Pending,
        Self::NoSlot,
        Self::DeviceStopped,
        Self::BadTimestamps,
        Self::NeverFinished,
        Self::NotSubmitted,
        Self::NoTimestamps,
        Self::NoScopeTimestamps,
    ];

    /// Whether such stages are among the [lost events](crate::Report::events_lost).
    pub fn is_loss(self) -> bool {
        !matches!(self, Self::NotSubmitted | Self::NoTimestamps | Self::NoScopeTimestamps)
    }

    /// Whether it is among a report's [problems](crate::Report::problems).
    pub(crate) fn is_problem(self) -> bool {
        self.is_loss() || self == Self::NoTimestamps
    }

    /// The counter that shows it in a trace. Readers find it by this name, so it stays as it is.
    pub(crate) fn counter_name(self) -> &'static str {
        match self {
            Self::Pending => "solco: GPU stages lost: pending at the end",
            Self::NoSlot => "solco: GPU stages lost: no free slot",
            Self::DeviceStopped => "solco: GPU stages lost: device stopped",
            Self::BadTimestamps => "solco: GPU stages lost: bad timestamps",
            Self::NeverFinished => "solco: GPU stages lost: never finished",
            Self::NotSubmitted => "solco: GPU stages not submitted",
            Self::NoTimestamps => "solco: GPU stages not timed: no timestamps",
            Self::NoScopeTimestamps => "solco: GPU stages not timed: no timestamps for scopes",
        }
    }

    fn explanation(self) -> &'static str {
        match self {
            Self::Pending => {
                "lost, still pending when the session or the tracer ended: call `GpuTracer::flush` \
                 or `GpuStage::finish` before that"
            }
            Self::NoSlot => {
                "lost for want of a free slot: call `GpuTracer::submit_frame` or `collect` more often"
            }
            Self::DeviceStopped => {
                "lost because the device was lost or refused a call, as `GpuTracer::status` tells: \
                 make a new `GpuTracer`"
            }
            Self::BadTimestamps => {
                "lost to timestamps that were not written or cannot be right: look for invalid \
                 command buffers, empty passes on an Apple GPU, or a wrong period"
            }
            Self::NeverFinished => {
                "lost, never finished: give each `GpuTimer` to a pass that has no other \
                 `timestamp_writes`, and call `finish` on each `GpuStage`"
            }
            Self::NotSubmitted => "not submitted, so no work is missing",
            Self::NoTimestamps => {
                "not timed. GPU timing is off: the device was created without \
                 `Features::TIMESTAMP_QUERY`; request `adapter.features() & GpuTracer::FEATURES`"
            }
            Self::NoScopeTimestamps => {
                "not timed: GPU scopes need `Features::TIMESTAMP_QUERY_INSIDE_ENCODERS` or \
                 `TIMESTAMP_QUERY_INSIDE_PASSES`, which Apple GPUs lack; whole passes need neither"
            }
        }
    }
}

impl fmt::Display for MissingStages {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let plural = if self.count == 1 { "" } else { "s" };
        write!(formatter, "{} GPU stage{plural} {}", self.count, self.cause.explanation())
    }
}
