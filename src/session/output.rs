//! A trace that a session writes beside its others, for all of its life or for a while.
#![cfg_attr(not(feature = "record"), allow(dead_code))]

use std::fmt;
use std::io::Write;
use std::path::PathBuf;

use super::Attached;
use crate::{Error, Report};

pub(super) enum Destination {
    File(PathBuf),
    Writer(Box<dyn Write + Send>),
    /// A flight recorder of so many bytes, in a file or else in memory.
    Buffer(Option<PathBuf>, usize),
    #[cfg(all(feature = "system", unix))]
    System,
}

/// When a file gets a name beside the one that was given, with the process's id in it.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum SiblingName {
    #[default]
    Never,
    /// The name comes from the environment, which a whole tree of processes may have.
    IfTaken,
    Always,
}

/// A trace with a filter and a [`Report`] of its own. Give it to
/// [`SessionBuilder::output`](crate::SessionBuilder::output) for the whole session, or to
/// [`Handle::add_output`](crate::Handle::add_output) for a while.
///
/// ```
/// use solco::{Output, Session, trace_instant};
/// # let folder = tempfile::tempdir()?;
/// # std::env::set_current_dir(&folder)?;
///
/// let session = Session::builder()
///     .file("all.perfetto-trace")
///     .output(Output::file("net.perfetto-trace").categories("net.*"))
///     .start()?;
/// trace_instant!("net.tcp", "connected");
/// trace_instant!("db", "opened");
///
/// let report = session.finish()?;
/// assert_eq!((report.events_written, report.outputs[0].events_written), (2, 1));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[must_use = "an output gets nothing until it is given to a session"]
pub struct Output {
    pub(super) destination: Destination,
    pub(super) categories: Option<String>,
    pub(super) compress: bool,
    pub(super) max_size: Option<u64>,
    pub(super) rotation: Option<(u64, usize)>,
    pub(super) beside: SiblingName,
}

impl Output {
    pub(super) fn new(destination: Destination) -> Self {
        let (categories, compress, max_size, rotation, beside) = Default::default();
        Self { destination, categories, compress, max_size, rotation, beside }
    }

    /// Writes to a file, which is replaced if it exists. Its folder must exist.
    pub fn file(path: impl Into<PathBuf>) -> Self {
        Self::new(Destination::File(path.into()))
    }

    /// Writes to `writer` in large pieces of whole packets, on a thread of its own. It is flushed
    /// after each piece, and dropped when the output is finished.
    ///
    /// A writer that falls 32 MiB behind loses events until it has caught up, and holds up nothing
    /// else. So does a file that is a pipe.
    pub fn writer(writer: impl Write + Send + 'static) -> Self {
        Self::new(Destination::Writer(Box::new(writer)))
    }

    /// Chooses this output's categories, by the rules of
    /// [`SessionBuilder::categories`](crate::SessionBuilder::categories). The default is all but the
    /// `debug.` ones, whatever the other outputs have.
    pub fn categories(self, filter: impl Into<String>) -> Self {
        Self { categories: Some(filter.into()), ..self }
    }

    /// See [`SessionBuilder::max_size`](crate::SessionBuilder::max_size).
    pub fn max_size(self, bytes: u64) -> Self {
        Self { max_size: Some(bytes), ..self }
    }

    /// See [`SessionBuilder::rotate`](crate::SessionBuilder::rotate).
    pub fn rotate(self, bytes: u64, files: usize) -> Self {
        Self { rotation: Some((bytes, files)), ..self }
    }

    /// See [`SessionBuilder::compress`](crate::SessionBuilder::compress).
    #[cfg(feature = "compress")]
    pub fn compress(self, on: bool) -> Self {
        Self { compress: on, ..self }
    }
}

impl fmt::Debug for Output {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("Output")
            .field("categories", &self.categories)
            .finish_non_exhaustive()
    }
}

/// An [`Output`] that was added to a running session. It records until you finish it or drop it, or
/// until the session ends.
///
/// ```
/// use solco::{Output, Session, trace_scope};
/// # let folder = tempfile::tempdir()?;
/// # std::env::set_current_dir(&folder)?;
///
/// let session = Session::builder().in_memory(8 << 20).start()?;
/// let request = trace_scope!("net", "request", id = 7);
///
/// // Something looks wrong. The trace has `request` from its true start.
/// let capture = session.add_output(Output::file("incident.perfetto-trace"))?;
/// drop(request);
/// assert_eq!(capture.finish()?.events_written, 1);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[must_use = "the output ends when this is dropped; write `let _capture = ..` to keep it"]
pub struct Capture {
    /// `None` if the session is inert.
    pub(super) output: Option<Attached>,
}

impl Capture {
    /// Writes every event that was recorded before this call, and closes the destination. Slices that
    /// are still open show as unfinished. It also gives the report if the session has ended first.
    ///
    /// It fails if the destination has failed, or takes nothing for five seconds.
    pub fn finish(mut self) -> Result<Report, Error> {
        self.output.take().map_or(Ok(Report::default()), Attached::finish)
    }
}

impl Drop for Capture {
    /// Finishes the output. Errors, losses and problems go to stderr.
    fn drop(&mut self) {
        self.output.take().into_iter().for_each(Attached::finish_aloud);
    }
}

impl fmt::Debug for Capture {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Capture").finish_non_exhaustive()
    }
}

// The same with and without the recorder, whose internals would otherwise decide it.
impl std::panic::UnwindSafe for Capture {}
impl std::panic::RefUnwindSafe for Capture {}
