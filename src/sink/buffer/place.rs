//! Creates and opens buffers. A mapped file that shrinks, or whose disk fills up, kills the
//! process with SIGBUS. So a buffer is allocated in full under another name and then renamed,
//! and no existing file is ever truncated.

use std::fs::{self, File, TryLockError};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::{Acquire, Release};

use super::layout::{FINISHED, MAGIC};
use super::{Buffer, Sizes};
use crate::encode::Process;
use crate::os::{self, Region};
use crate::sink::file::creation_error;
use crate::{Error, ErrorKind};

fn with_suffix(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

fn is_locked(file: &File) -> bool {
    matches!(
        file.try_lock_shared().inspect(|()| drop(file.unlock())),
        Err(TryLockError::WouldBlock)
    )
}

/// Whether the file at `path` is the buffer of a run that did not finish. It fails if the file
/// must not be replaced.
fn holds_a_crash(path: &Path) -> Result<bool, Error> {
    let failed = |cause| creation_error("buffer", path, &cause);
    let refuse =
        |why| Err(Error::new(ErrorKind::Io, format!("cannot create buffer {path:?}: {why}")));
    match fs::metadata(path) {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(false),
        Err(cause) => return Err(failed(cause)),
        Ok(found) if !found.is_file() => {
            return refuse("it is not a plain file: choose another name");
        }
        Ok(found) if found.len() == 0 => return Ok(false),
        Ok(_) => {}
    }
    let (mut file, mut start) = (File::open(path).map_err(failed)?, [[0; 8]; FINISHED + 1]);
    if is_locked(&file) {
        refuse(
            "another process is recording into it: choose another name, or put `%p` into SOLCO_BUFFER",
        )
    } else if file.read_exact(start.as_flattened_mut()).is_err() || start[0] != MAGIC {
        refuse("a file that is not a solco buffer has that name: remove it or choose another")
    } else {
        Ok(start[FINISHED] == [0; 8])
    }
}

impl Buffer {
    /// A buffer that only this process can see.
    pub(crate) fn in_memory(
        sizes: Sizes,
        process: Process,
        source_locations: bool,
    ) -> Result<Self, Error> {
        let memory = Region::anonymous(sizes.total)
            .map_err(|cause| Error::io("cannot map the buffer", &cause))?;
        Self::format(memory, sizes, process, source_locations, None)
    }

    /// A buffer at `path`. One from a run that did not finish is kept as `PATH.crashed-N`.
    pub(crate) fn create(
        path: &Path,
        sizes: Sizes,
        process: Process,
        source_locations: bool,
    ) -> Result<Self, Error> {
        let failed = |cause| {
            creation_error(&format!("a buffer of {} bytes at", 8 * sizes.total), path, &cause)
        };
        let keep_old = holds_a_crash(path)?;
        let fresh = with_suffix(path, &format!(".new-{:x}", process.uuid));
        let file = os::create_private(&fresh).map_err(failed)?;
        let finish = || {
            os::allocate(&file, 8 * sizes.total as u64)
                .and_then(|()| file.lock())
                .map_err(failed)?;
            let memory = Region::of_file(&file, true).map_err(failed)?;
            let buffer = Self::format(memory, sizes, process, source_locations, Some(file))?;
            let mut names =
                (1_u64..).map(|number| with_suffix(path, &format!(".crashed-{number}")));
            if keep_old && let Some(free) = names.find(|name| name.symlink_metadata().is_err()) {
                fs::rename(path, free).map_err(failed)?;
            }
            fs::rename(&fresh, path).map_err(failed).map(|()| buffer)
        };
        finish().inspect_err(|_| drop(fs::remove_file(&fresh)))
    }

    /// Opens a buffer for reading. Its process may be running, stopped or dead.
    pub fn open(path: &Path) -> Result<Self, Error> {
        let failed = |cause| Error::reading(path, &cause);
        let unreadable = |why: String| Error::new(ErrorKind::Io, format!("{path:?} {why}"));
        // Opening a pipe would block.
        let found = fs::metadata(path).map_err(failed)?;
        if !found.is_file() || found.len() == 0 {
            return Err(unreadable(
                "is not a solco buffer: it is empty or not a plain file".into(),
            ));
        }
        let file = File::open(path).map_err(failed)?;
        Self::parse(Region::of_file(&file, false).map_err(failed)?, file).map_err(unreadable)
    }

    /// Whether its session ended in good order.
    pub(super) fn is_finished(&self) -> bool {
        self.header[FINISHED].load(Acquire) != 0
    }

    /// Whether another process is recording into it.
    pub(super) fn has_living_writer(&self) -> bool {
        self.file.as_ref().is_some_and(is_locked)
    }

    pub(super) fn mark_finished(&self) {
        self.header[FINISHED].store(1, Release);
        // Parked threads keep the mapping, and the mapping would keep the lock.
        self.file.iter().for_each(|file| drop(file.unlock()));
    }
}
