//! A stage between its issue on the CPU and the arrival of its timestamps.

use std::fmt;
use std::ops::Range;

use super::clock::Sample;
use super::queue::{Identity, Written};
use super::timeline::sample;
use super::{GpuFault, GpuQueue};
use crate::event::builder::Deferred;
use crate::record::field::{Fields, number};
use crate::record::layout::{GpuWork, Kind, Tag, flag};
use crate::record::{clock, gpu as session, writer};
use crate::report::MissingCause;
use crate::{Flow, Timestamp};

/// A stage that the session expects. It is counted as lost if it is dropped, or if the session
/// ends first.
pub(super) struct Issued {
    /// `None` once it is settled.
    event: Option<Deferred>,
    /// `None` if the issue found no room in the ring.
    arrow: Option<Flow>,
    pub at: Timestamp,
}

impl Issued {
    /// Marks this moment on the thread's track, as the start of the stage's arrow.
    pub fn new(event: Deferred) -> Self {
        let flow = Flow::new();
        let fields = (number(Tag::GpuId, flow.id()), &event.fields);
        let marked =
            writer::event(event.permit, Kind::GpuIssue, flag::GPU_ISSUE, clock::ticks, fields);
        let is_expected = session::expect_stage(event.permit);
        Self {
            event: is_expected.then_some(event),
            arrow: marked.map(|_| flow),
            at: Timestamp::now(),
        }
    }

    fn settle(&mut self) -> Option<Deferred> {
        self.event.take().filter(|event| session::settle_stage(event.permit))
    }

    /// Counts it as missing, unless it is settled.
    pub fn give_up(&mut self, cause: MissingCause) {
        if let Some(event) = self.settle() {
            session::count_missing(event.permit, cause);
        }
    }

    /// Records it on `queue`, which has learned from `sample`, unless its session has ended. `more`
    /// are arguments with keys of their own.
    pub fn write(
        mut self,
        queue: &GpuQueue,
        sample: &Sample,
        work: GpuWork,
        more: impl Fields,
    ) -> Result<Option<Written>, GpuFault> {
        let Some(Deferred { permit, fields }) = self.settle() else { return Ok(None) };
        let (id, has_arrow) = (self.arrow.unwrap_or_default(), self.arrow.is_some());
        queue
            .write(sample, Identity { permit, id, has_arrow, work, fields: (fields, more) })
            .map(Some)
    }
}

impl Drop for Issued {
    fn drop(&mut self) {
        self.give_up(MissingCause::NeverFinished);
    }
}

/// A piece of GPU work that is waiting for its timestamps.
/// [`trace_gpu_stage!`](crate::trace_gpu_stage) makes one, and any thread may finish it.
///
/// A stage is counted as lost if it is dropped unfinished, or if the session ends first.
///
/// ```
/// use solco::{GpuTimeline, Session, Timestamp, trace_gpu_stage};
/// # let read_query = || Timestamp::now().as_boot_nanos();
///
/// let session = Session::builder().writer(std::io::sink()).start()?;
/// let queue = GpuTimeline::new("GPU 0", 1.0).queue("graphics");
/// let stage = trace_gpu_stage!(queue, "render", "shadows");
///
/// let reader = std::thread::spawn(move || {
///     // Wait for the work's fence, and then read its two timestamp queries.
///     let (start, end) = (read_query(), read_query());
///     stage.finish(start..end)
/// });
/// reader.join().unwrap()?;
///
/// // The issue and the stage are one event each.
/// assert_eq!(session.finish()?.events_written, 2);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[must_use = "call `finish` with the stage's timestamps, or it is counted as lost"]
pub struct GpuStage(Option<(GpuQueue, Issued)>);

impl GpuStage {
    /// Records the stage, which ran for `ticks` and has completed by now.
    ///
    /// # Errors
    ///
    /// If the timestamps cannot be right. The stage is then counted as lost.
    #[inline]
    pub fn finish(self, ticks: Range<u64>) -> Result<(), GpuFault> {
        if self.is_recording() { self.finish_by(ticks, Timestamp::now()) } else { Ok(()) }
    }

    /// Like [`finish`](Self::finish), for work that was already seen complete at `completed`, by a
    /// fence or a callback. The earlier time gives a better alignment.
    ///
    /// # Errors
    ///
    /// As for `finish`.
    pub fn finish_by(self, ticks: Range<u64>, completed: Timestamp) -> Result<(), GpuFault> {
        let Some((queue, issued)) = self.0 else { return Ok(()) };
        let sample = sample(ticks, issued.at..completed);
        queue.learn([&sample]);
        issued.write(&queue, &sample, GpuWork::Other, ()).map(drop)
    }

    /// Whether a session wants this stage. If not, there is no need to write its timestamps.
    #[inline]
    pub fn is_recording(&self) -> bool {
        self.0.is_some()
    }
}

impl GpuQueue {
    #[doc(hidden)]
    #[inline]
    pub fn __stage(&self, event: Option<Deferred>) -> GpuStage {
        GpuStage(event.map(|event| (self.clone(), Issued::new(event))))
    }
}

impl fmt::Debug for GpuStage {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("GpuStage").field("recording", &self.is_recording()).finish()
    }
}
