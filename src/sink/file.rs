//! Creates trace files.

use std::fs::{File, OpenOptions, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use crate::{Error, ErrorKind};

/// A file that no other session is writing.
pub(crate) struct TraceFile(File);

impl TraceFile {
    pub fn create(path: &Path) -> Result<Self, Error> {
        let failed = |cause| creation_error("trace file", path, &cause);
        // Emptied only once it is locked, so that a second writer destroys nothing.
        let file = OpenOptions::new()
            .write(true)
            .create(true)
            .truncate(false)
            .open(path)
            .map_err(failed)?;
        if file.metadata().map_err(failed)?.is_file() {
            if let Err(TryLockError::WouldBlock) = file.try_lock() {
                let message = format!(
                    "trace file {path:?} is being written by another process: choose another \
                     name, or put `%p` into SOLCO_TRACE to give each process its own"
                );
                return Err(Error::new(ErrorKind::Io, message));
            }
            // ext4 makes `close` start writing out a file that was truncated, even an empty one.
            if file.metadata().map_err(failed)?.len() != 0 {
                file.set_len(0).map_err(failed)?;
            }
        }
        Ok(Self(file))
    }
}

/// `pattern` with the first number from `next` on that no file has, as in `run.0001.pftrace`.
pub(crate) fn numbered(pattern: &Path, next: &mut u64) -> PathBuf {
    loop {
        let mut name = pattern.file_stem().unwrap_or_default().to_owned();
        name.push(format!(".{next:04}"));
        if let Some(extension) = pattern.extension() {
            name.push(".");
            name.push(extension);
        }
        *next += 1;
        let path = pattern.with_file_name(name);
        if path.symlink_metadata().is_err() {
            return path;
        }
    }
}

/// The number after the highest that `numbered` has given for `pattern`, in any run, so that
/// newer files sort after older ones.
pub(crate) fn number_after_existing(pattern: &Path) -> u64 {
    let folder = pattern.parent().filter(|folder| !folder.as_os_str().is_empty());
    let prefix = format!("{}.", pattern.file_stem().unwrap_or_default().display());
    let suffix = pattern.extension().map_or(String::new(), |it| format!(".{}", it.display()));
    let number = |entry: std::fs::DirEntry| -> Option<u32> {
        entry.file_name().to_str()?.strip_prefix(&prefix)?.strip_suffix(&suffix)?.parse().ok()
    };
    let entries = folder.unwrap_or(Path::new(".")).read_dir().into_iter().flatten().flatten();
    entries.filter_map(number).max().map_or(1, |highest| u64::from(highest) + 1)
}

/// Says why `what` could not be made at `path`.
pub(crate) fn creation_error(what: &str, path: &Path, cause: &io::Error) -> Error {
    let error = Error::io(format_args!("cannot create {what} {path:?}"), cause);
    match path.parent().filter(|folder| !folder.as_os_str().is_empty() && !folder.exists()) {
        Some(folder) if cause.kind() == io::ErrorKind::NotFound => {
            error.and(format_args!("; folder {folder:?} does not exist, so create it first"))
        }
        _ => error,
    }
}

impl Write for TraceFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

impl Drop for TraceFile {
    /// A forked child shares the lock, and would otherwise keep it.
    fn drop(&mut self) {
        let _ = self.0.unlock();
    }
}
