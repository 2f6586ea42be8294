//! What a finished session or output says about itself.

mod gpu;
#[cfg(feature = "record")]
mod problems;

use std::fmt;
use std::path::PathBuf;

pub use gpu::{MissingCause, MissingStages};
#[cfg(feature = "record")]
pub(crate) use problems::Problems;

/// What a session wrote and what it lost. A slice, an instant, a counter sample and a frame
/// mark each count as one event.
///
/// ```
/// let session = solco::Session::builder().writer(std::io::sink()).start()?;
/// {
///     solco::trace_event!("app", "load");
///     solco::trace_counter!("app", "files", 3);
/// }
/// let report = session.finish()?;
/// assert_eq!(report.events_written, 2);
/// assert!(report.is_clean(), "{report}");
/// # Ok::<(), solco::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Report {
    /// Events that reached the destination.
    pub events_written: u64,
    /// Events that were recorded but did not reach it. The trace shows them as data loss.
    pub events_lost: u64,
    /// Arguments from calls of `arg` that found no room, although their slices were written.
    pub arguments_lost: u64,
    /// The size of the trace, with any part that was overwritten or rotated away.
    pub bytes_written: u64,
    /// How often a thread waited for room in its ring.
    pub waits: u64,
    /// Spans, tasks and frames whose start could not be kept. A flight recorder or a rotating file
    /// keeps the starts of open slices so that later snapshots or files can show them, but has
    /// room for only so many.
    pub starts_not_kept: u64,
    /// The files that [`Triggers`](crate::Triggers) wrote.
    pub snapshots: Vec<PathBuf>,
    /// Scopes that did not end in the reverse order of their starts.
    pub misnested_scopes: Vec<MisnestedScope>,
    /// What else went wrong or is partial, and why: a few sentences for people to read. Their
    /// wording may change.
    pub problems: Vec<String>,
    /// A session's own counts are those of its main output. These are the reports of the others that
    /// were given to [`SessionBuilder::output`](crate::SessionBuilder::output), in that order.
    pub outputs: Vec<Report>,
    /// How [stacks](crate::SessionBuilder::stacks) and thread states were sampled, if they were.
    pub sampling: Option<Sampling>,
    /// What the [heap](crate::SessionBuilder::heap) held, if it was profiled.
    pub heap: Option<HeapUse>,
    /// The GPU stages that are not in the trace, by cause. Those that were lost or found timing off
    /// are among the [problems](Self::problems) too.
    pub missing_stages: Vec<MissingStages>,
}

/// What the program had allocated while its heap was profiled.
///
/// The bytes are those that it asked for, also before the session. Each other thread that is still
/// running can put them off by 16 KiB.
///
/// ```
/// let report = solco::Session::from_env()?.finish()?;
/// if let Some(heap) = &report.heap {
///     println!("the heap held up to {} bytes", heap.peak_bytes);
/// }
/// # Ok::<(), solco::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct HeapUse {
    /// The most that was allocated at one time.
    pub peak_bytes: u64,
    /// What was still allocated at the end.
    pub live_bytes: u64,
    /// Allocations whose stacks were recorded.
    pub samples: u64,
    /// Allocations that were chosen for that, but found no room.
    pub samples_lost: u64,
    /// The mean of the bytes from one sample to the next, where that was largest. It is 256 KiB, unless
    /// a thread allocated very fast or the heap was very large.
    pub bytes_between_samples: u64,
}

impl fmt::Display for HeapUse {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { peak_bytes, live_bytes, samples, samples_lost, .. } = self;
        write!(
            formatter,
            "heap: {peak_bytes} bytes at its peak and {live_bytes} at the end, {samples} samples, {samples_lost} lost"
        )
    }
}

/// How a session sampled its threads.
///
/// ```
/// let report = solco::Session::from_env()?.finish()?;
/// if let Some(sampling) = &report.sampling {
///     println!("{} samples, taken by {}", sampling.samples, sampling.method);
/// }
/// # Ok::<(), solco::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Sampling {
    /// The way that the system allowed.
    pub method: SamplingMethod,
    /// Samples in each second of a thread's CPU time, which may be fewer than were asked for. It is 0
    /// if only thread states were on.
    pub rate: u32,
    /// Stacks that were recorded.
    pub samples: u64,
    /// Stacks and changes of state that were not, because the sampler fell behind.
    pub samples_lost: u64,
    /// Stacks that could not be followed to their thread's first function. They start with `[cut]`.
    pub stacks_cut: u64,
    /// What this method cannot show here, and why, for people to read.
    pub limits: Vec<String>,
}

/// A way to sample threads.
///
/// ```
/// assert_eq!(solco::SamplingMethod::Perf.to_string(), "perf_event_open");
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum SamplingMethod {
    /// The kernel takes the samples, and tells the threads' states.
    Perf,
    /// Each thread has a timer on its CPU time, which sends it a signal.
    Timer,
}

impl fmt::Display for SamplingMethod {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Perf => "perf_event_open",
            Self::Timer => "timer and signal",
        })
    }
}

impl fmt::Display for Sampling {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { method, rate, samples, samples_lost, stacks_cut, limits } = self;
        match rate {
            0 => write!(formatter, "threads watched by {method}, {samples_lost} changes lost")?,
            _ => write!(
                formatter,
                "{samples} samples by {method} at {rate} a second, {samples_lost} lost, {stacks_cut} stacks cut"
            )?,
        }
        limits.iter().try_for_each(|limit| write!(formatter, "; {limit}"))
    }
}

/// A scope that overlapped another without nesting in it, usually because it was held across
/// `.await`. To fix it, replace its [`trace_event!`](crate::trace_event) or
/// [`trace_scope!`](crate::trace_scope) with [`trace_span!`](crate::trace_span).
///
/// ```
/// let session = solco::Session::builder().writer(std::io::sink()).start()?;
/// let outer = solco::trace_scope!("app", "outer");
/// let inner = solco::trace_scope!("app", "inner");
/// drop(outer); // The mistake: `inner` is still open.
/// drop(inner);
///
/// // solco cannot tell which of the two is at fault, so it names both.
/// let report = session.finish()?;
/// let names: Vec<_> = report.misnested_scopes.iter().map(|scope| &scope.name).collect();
/// assert_eq!(names, ["outer", "inner"]);
/// # Ok::<(), solco::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct MisnestedScope {
    /// Its name, or its category if the name is made at run time.
    pub name: String,
    /// Its source file.
    pub file: String,
    /// Its line.
    pub line: u32,
    /// How often it happened.
    pub count: u64,
}

impl Report {
    /// Whether nothing was lost or misnested, and there were no [problems](Self::problems), in any output.
    pub fn is_clean(&self) -> bool {
        self.events_lost == 0
            && self.arguments_lost == 0
            && self.misnested_scopes.is_empty()
            && self.problems.is_empty()
            && self.outputs.iter().all(Self::is_clean)
    }
}

impl fmt::Display for Report {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { events_written, bytes_written, events_lost, .. } = self;
        write!(
            formatter,
            "{events_written} events written ({bytes_written} bytes), {events_lost} lost"
        )?;
        if self.arguments_lost != 0 {
            write!(formatter, ", {} arguments lost", self.arguments_lost)?;
        }
        if self.starts_not_kept != 0 {
            write!(formatter, ", {} starts of open spans not kept", self.starts_not_kept)?;
        }
        if self.waits != 0 {
            write!(formatter, ", {} waits for a full ring", self.waits)?;
        }
        self.sampling.iter().try_for_each(|sampling| write!(formatter, "\n{sampling}"))?;
        self.heap.iter().try_for_each(|heap| write!(formatter, "\n{heap}"))?;
        let mut harmless = self.missing_stages.iter().filter(|it| !it.cause.is_problem());
        harmless.try_for_each(|missing| write!(formatter, "\n{missing}"))?;
        self.problems.iter().try_for_each(|problem| write!(formatter, "\n{problem}"))?;
        self.misnested_scopes.iter().try_for_each(|scope| write!(formatter, "\n{scope}"))?;
        self.outputs.iter().try_for_each(|other| write!(formatter, "\nanother output: {other}"))
    }
}

impl fmt::Display for MisnestedScope {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { name, file, line, count } = self;
        write!(
            formatter,
            "{file}:{line}: scope {name:?} ended out of order {count} time(s); \
             use `trace_span!` for a slice that crosses `.await` or outlives its parent"
        )
    }
}
