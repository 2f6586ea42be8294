//! The one error type. Each message names the thing, the cause and the way out.

use std::time::Duration;
use std::{fmt, io};

use crate::Report;

/// Why a session could not start, flush or finish, or a trace could not be read. Recording an event never fails.
///
/// The message names what went wrong and, where it can, what to do about it.
///
/// ```
/// let builder = solco::Session::builder().writer(std::io::sink()).ring_size(100);
/// let message = builder.start().unwrap_err().to_string();
/// assert_eq!(message, "ring size of 100 bytes is too small: use at least 4096 (4 KiB)");
/// ```
#[derive(Clone)]
pub struct Error {
    kind: ErrorKind,
    message: String,
    os: Option<io::ErrorKind>,
    /// Whether another process is using the path.
    #[cfg_attr(not(feature = "record"), allow(dead_code))]
    pub(crate) is_path_taken: bool,
    report: Option<Box<Report>>,
}

/// The kinds of [`Error`], for a program that handles some of them itself.
///
/// ```
/// use solco::{ErrorKind, Session};
///
/// let start = || Session::builder().writer(std::io::sink()).start();
/// let _first = start()?;
/// assert_eq!(start().unwrap_err().kind(), ErrorKind::AlreadyRunning);
/// # Ok::<(), solco::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A setting or environment variable has a value that cannot be used.
    InvalidSetting,
    /// This process already has a session.
    AlreadyRunning,
    /// The session has finished.
    Finished,
    /// The destination could not be opened or written.
    Io,
    /// The destination has stopped taking data.
    Stalled,
    /// What was given to a reader is no trace.
    NotATrace,
}

#[cfg_attr(not(feature = "record"), allow(dead_code))]
impl Error {
    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), os: None, is_path_taken: false, report: None }
    }

    pub(crate) fn setting(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::InvalidSetting, message)
    }

    /// An I/O error, after `what` has said which step failed.
    pub(crate) fn io(what: impl fmt::Display, cause: &io::Error) -> Self {
        use io::ErrorKind::*;
        let way_out = match cause.kind() {
            PermissionDenied | ReadOnlyFilesystem => "; choose a path that this user may write to",
            StorageFull | QuotaExceeded | FileTooLarge => {
                "; free some space or choose another disk"
            }
            IsADirectory => "; name a file in it",
            _ => "",
        };
        let message = format!("{what}: {cause}{way_out}");
        Self { os: Some(cause.kind()), ..Self::new(ErrorKind::Io, message) }
    }

    /// An I/O error whose own text says which step failed.
    pub(crate) fn explained(cause: &io::Error) -> Self {
        Self { os: Some(cause.kind()), ..Self::new(ErrorKind::Io, cause.to_string()) }
    }

    pub(crate) fn reading(what: impl fmt::Display, cause: &io::Error) -> Self {
        let message = format!("cannot read {what}: {cause}");
        Self { os: Some(cause.kind()), ..Self::new(ErrorKind::Io, message) }
    }

    pub(crate) fn path_taken(message: String) -> Self {
        Self { is_path_taken: true, ..Self::new(ErrorKind::Io, message) }
    }

    pub(crate) fn stalled(patience: Duration) -> Self {
        let message = format!(
            "the trace's destination has been blocked for {} second{}, so the trace is incomplete: \
             check that whatever reads it is running",
            patience.as_secs(),
            if patience.as_secs() == 1 { "" } else { "s" },
        );
        Self::new(ErrorKind::Stalled, message)
    }

    pub(crate) fn with_report(&self, report: Report) -> Self {
        let error = self.and(format_args!("; {report}"));
        Self { report: Some(report.into()), ..error }
    }

    /// A copy with `more` after the message.
    pub(crate) fn and(&self, more: impl fmt::Display) -> Self {
        Self { message: format!("{}{more}", self.message), ..self.clone() }
    }

    /// What kind of error this is.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// The kind of the I/O error behind this one, if there is one.
    pub fn io_kind(&self) -> Option<io::ErrorKind> {
        self.os
    }

    /// What was written and lost, if this is from finishing a session or a
    /// [`Capture`](crate::Capture) whose destination failed.
    ///
    /// ```
    /// let full = std::io::Cursor::new([0; 8]);
    /// let session = solco::Session::builder().writer(full).start()?;
    /// solco::trace_instant!("app", "started");
    /// let error = session.finish().unwrap_err();
    /// assert_eq!(error.report().map(|report| report.events_lost), Some(1));
    /// # Ok::<(), solco::Error>(())
    /// ```
    pub fn report(&self) -> Option<&Report> {
        self.report.as_deref()
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.message)
    }
}

/// The message too, since this is what `unwrap` and a `?` in `main` print.
impl fmt::Debug for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:?}: {}", self.kind, self.message)
    }
}

impl std::error::Error for Error {}

impl From<Error> for io::Error {
    fn from(error: Error) -> Self {
        Self::new(error.os.unwrap_or(io::ErrorKind::Other), error)
    }
}
