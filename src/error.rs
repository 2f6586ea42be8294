//! The one error type. Each message names the thing, the cause and the way out.

use std::path::Path;
use std::{fmt, io};

/// Why a session could not start, flush or finish. Recording an event never fails.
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
}

#[cfg_attr(not(feature = "record"), allow(dead_code))]
impl Error {
    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), os: None }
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
        Self { kind: ErrorKind::Io, message, os: Some(cause.kind()) }
    }

    pub(crate) fn reading(path: &Path, cause: &io::Error) -> Self {
        let message = format!("cannot read {path:?}: {cause}");
        Self { kind: ErrorKind::Io, message, os: Some(cause.kind()) }
    }

    /// A copy with `more` after the message.
    pub(crate) fn and(&self, more: impl fmt::Display) -> Self {
        Self { message: format!("{}{more}", self.message), ..*self }
    }

    /// What kind of error this is.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// The kind of the I/O error behind this one, if there is one.
    pub fn io_kind(&self) -> Option<io::ErrorKind> {
        self.os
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
