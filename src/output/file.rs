//! Creates and writes trace files.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use crate::Error;
use crate::os::{Descriptor, FileId, Readers};
use crate::report::Problems;

/// A file that no other session is writing. Each write reaches it whole or not at all.
pub(crate) struct TraceFile {
    file: Descriptor,
    path: PathBuf,
    /// `None` for a pipe or a device, which can be neither locked nor opened again.
    id: Option<FileId>,
    bytes: u64,
    problems: Problems,
}

/// A path that means the same after the host has changed its folder.
pub(crate) fn anchored(path: &Path) -> PathBuf {
    std::path::absolute(path).unwrap_or_else(|_| path.to_owned())
}

/// A free name for this process's own file beside `path`: `app.pid-12.pftrace` for `app.pftrace`.
pub(crate) fn beside(path: &Path) -> PathBuf {
    let pid = crate::os::process_id();
    let parts = (2..).map(|number| format!("pid-{pid}-{number}"));
    let names = [format!("pid-{pid}")].into_iter().chain(parts).map(|part| with_part(path, &part));
    names.into_iter().find(|name| name.symlink_metadata().is_err()).unwrap_or_default()
}

/// `path` with `part` before its extension.
pub(super) fn with_part(path: &Path, part: &str) -> PathBuf {
    let mut name = path.file_stem().unwrap_or_default().to_owned();
    name.push(format!(".{part}"));
    if let Some(extension) = path.extension() {
        name.push(".");
        name.push(extension);
    }
    path.with_file_name(name)
}

/// Says why `what` could not be made at `path`.
pub(crate) fn creation_error(what: &str, path: &Path, cause: &io::Error) -> Error {
    // Windows only says that access is denied.
    let as_folder = path.is_dir().then(|| io::Error::from(io::ErrorKind::IsADirectory));
    let error = Error::io(
        format_args!("cannot create {what} {path:?}"),
        as_folder.as_ref().unwrap_or(cause),
    );
    match path.parent().filter(|folder| !folder.as_os_str().is_empty() && !folder.exists()) {
        Some(folder) if cause.kind() == io::ErrorKind::NotFound => {
            error.and(format_args!("; folder {folder:?} does not exist, so create it first"))
        }
        _ => error,
    }
}

impl TraceFile {
    /// Replaces any file at `path`.
    pub fn create(path: &Path, readers: Readers, problems: &Problems) -> Result<Self, Error> {
        let is_new = !path.exists();
        // Emptied only once it is locked, so that a second writer destroys nothing.
        let file =
            Descriptor::open(path, readers.options().write(true).create(true).truncate(false));
        Self::claim(file, path, is_new, readers, problems)
    }

    /// Fails if there is anything at `path`.
    pub fn create_new(path: &Path, readers: Readers, problems: &Problems) -> Result<Self, Error> {
        let file = Descriptor::open(path, readers.options().write(true).create_new(true));
        let is_made = file.is_ok();
        Self::claim(file, path, true, readers, problems).inspect_err(|_| {
            if is_made {
                let _ = crate::os::remove(path);
            }
        })
    }

    /// `None` while the pipe has no reader.
    pub(super) fn open_pipe(path: &Path) -> Result<Option<Self>, Error> {
        let claim = |file| Self::claim(file, path, false, Readers::Anyone, &Problems::default());
        Descriptor::open_pipe(path).transpose().map(claim).transpose()
    }

    fn claim(
        file: io::Result<Descriptor>,
        path: &Path,
        is_new: bool,
        readers: Readers,
        problems: &Problems,
    ) -> Result<Self, Error> {
        let failed = |cause| creation_error("trace file", path, &cause);
        let file = file.map_err(failed)?;
        let found = file.metadata().map_err(failed)?;
        if found.is_file() {
            // Some file systems have no locks, which is no reason not to trace.
            if let Ok(false) = file.try_lock() {
                let message = format!(
                    "trace file {path:?} is being written by another process or output: choose \
                     another name, or put `%p` into SOLCO_TRACE to give each process its own"
                );
                return Err(Error::path_taken(message));
            }
            // A new file refuses only on a file system that has no permissions.
            if let Some(permissions) = readers.narrowed(&found)
                && let Err(cause) = file.set_permissions(permissions)
                && !is_new
            {
                return Err(Error::io(
                    format_args!("cannot make {path:?} as private as its source"),
                    &cause,
                ));
            }
            file.resume_at(0).map_err(failed)?;
        }
        let id = found.is_file().then(|| FileId::of(&found));
        Ok(Self { file, path: anchored(path), id, bytes: 0, problems: problems.clone() })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// False for a pipe or a device.
    pub fn is_plain(&self) -> bool {
        self.id.is_some()
    }

    /// Opens the file again, if it is still at its path and as solco left it.
    fn reopen(&mut self) -> io::Result<()> {
        let is_same = |found: std::fs::Metadata| {
            self.id == Some(FileId::of(&found)) && found.len() >= self.bytes
        };
        let gone = || io::Error::other("the path no longer leads to what solco had written");
        // Before it is opened too, since opening a pipe would block.
        is_same(self.path.metadata()?).then_some(()).ok_or_else(gone)?;
        let file = Descriptor::open(&self.path, File::options().write(true))?;
        let found = file.metadata()?;
        if found.len() != self.bytes || !is_same(found) {
            return Err(gone());
        }
        // A forked child, as of a daemon, may still hold the first descriptor's lock.
        let _ = file.try_lock();
        file.resume_at(self.bytes)?;
        self.file = file;
        self.problems.note(format_args!(
            "the program closed solco's descriptor for {:?}, so solco opened the file again",
            self.path
        ));
        Ok(())
    }
}

impl Write for TraceFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let mut result = self.file.write_all(bytes);
        if result.is_err() && self.id.is_some() && !self.file.is_ours() {
            self.reopen().map_err(|cause| {
                let what = "the program closed solco's descriptor, and it cannot be opened again";
                io::Error::new(cause.kind(), format!("{what}: {cause}"))
            })?;
            result = self.file.write_all(bytes);
        }
        match result {
            Ok(()) => self.bytes += bytes.len() as u64,
            // These events count as lost, and a part of them could show a slice with a wrong end.
            Err(_) if self.id.is_some() => drop(self.file.resume_at(self.bytes)),
            Err(_) => {}
        }
        result.map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Drop for TraceFile {
    fn drop(&mut self) {
        self.file.unlock();
    }
}
