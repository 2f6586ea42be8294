//! Why GPU stages are missing from a trace, and what to do about it.

use std::fmt;

#[cfg(feature = "record")]
use solco_format::missing_stages::CAUSES;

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
        #[cfg(feature = "record")]
        return CAUSES[self as usize].is_problem;
        #[cfg(not(feature = "record"))]
        true
    }
}

impl fmt::Display for MissingStages {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        #[cfg(feature = "record")]
        return formatter.write_str(&CAUSES[self.cause as usize].sentence(self.count));
        // Only a recorder makes one.
        #[cfg(not(feature = "record"))]
        fmt::Debug::fmt(self, formatter)
    }
}
