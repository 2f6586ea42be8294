//! Creates and opens buffers. A mapped file that shrinks, or whose disk fills up, kills the
//! process with SIGBUS. So a buffer is made under another name and then renamed, no existing file
//! is ever truncated, and no word is written before it has its room.

use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::Release;
use std::time::Duration;
use std::{fs, io};

use solco_format::vocabulary::BUFFER_MAGIC;

use super::layout::FINISHED;
use super::leftovers::Leftovers;
use super::{Allocation, Buffer, Sizes, acquire};
use crate::encode::Process;
use crate::os::{self, Descriptor, Readers, Region};
use crate::output::file::creation_error;
use crate::{Error, ErrorKind};

pub(crate) fn with_suffix(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

/// The right to make and remove files around a buffer's path. Without it, two processes could both find
/// the path free, or one could take the other's draft for a dead one before it is locked.
///
/// It is the lock of a file beside the buffer, which is there only for this moment.
struct Turn {
    file: Descriptor,
    path: PathBuf,
}

impl Turn {
    fn take(buffer: &Path) -> io::Result<Self> {
        let path = with_suffix(buffer, ".solco-lock");
        for _ in 0..1000 {
            let file = Descriptor::open(&path, os::private_file().create(true).truncate(false))?;
            // The process before may have removed the file since it was opened.
            if file.try_lock()? && file.is_at(&path)? {
                return Ok(Self { file, path });
            }
            std::thread::sleep(Duration::from_millis(1));
        }
        Err(io::Error::other("another process is starting to record into it"))
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        let _ = os::remove(&self.path);
        self.file.unlock();
    }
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
    let file = Descriptor::open_to_read(path).map_err(failed)?;
    let (is_locked, start) = (file.is_locked_elsewhere(), file.read(8 * (FINISHED as u64 + 1)));
    let is_finished = match start.as_ref().map(|start| start.as_chunks().0) {
        Ok([BUFFER_MAGIC, .., finished]) => Some(*finished != [0; 8]),
        _ => None,
    };
    // A finished buffer stays locked if its program had closed solco's descriptor.
    if is_finished != Some(true) && is_locked.map_err(failed)? {
        return Err(Error::path_taken(format!(
            "cannot create buffer {path:?}: another process is recording into it: choose another name"
        )));
    }
    start.map_err(failed)?;
    let foreign = "a file that is not a solco buffer has that name: remove it or choose another";
    is_finished.map_or_else(|| refuse(foreign), |is_finished| Ok(!is_finished))
}

/// Gives the empty `file` its size, and returns the sizes that it has room for.
fn map(file: &Descriptor, sizes: Sizes, allocation: Allocation) -> io::Result<(Region, Sizes)> {
    let sparse = |sizes: Sizes| {
        os::lengthen(file, 8 * sizes.total as u64).ok()?;
        let memory = Region::of_file(file, true).ok()?.into_sparse()?;
        sizes.secure(&memory, allocation).map(|()| (memory, sizes))
    };
    let found = match allocation {
        Allocation::AtStart => None,
        Allocation::LargeRings(words) => sparse(sizes.with_larger_rings(words)),
        Allocation::AsWritten => sparse(sizes),
    };
    found.map(Ok).unwrap_or_else(|| {
        file.resume_at(0)?;
        os::allocate(file, 8 * sizes.total as u64)?;
        Ok((Region::of_file(file, true)?, sizes))
    })
}

impl Buffer {
    /// Whether `path` is a file that starts as a buffer does.
    pub fn is_at(path: &Path) -> bool {
        let start = || Descriptor::open_to_read(path)?.read(BUFFER_MAGIC.len() as u64);
        path.is_file() && start().is_ok_and(|start| start == BUFFER_MAGIC)
    }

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
        allocation: Allocation,
        process: Process,
        source_locations: bool,
    ) -> Result<Self, Error> {
        let failed = |cause| {
            creation_error(&format!("a buffer of {} bytes at", 8 * sizes.total), path, &cause)
        };
        // Before any file is made, since the path may be unfit for a buffer.
        holds_a_crash(path)?;
        let turn = Turn::take(path).map_err(failed)?;
        // Thousands of processes may each make a sparse buffer in one folder, which is slow to list.
        let is_one_of_many = matches!(allocation, Allocation::AsWritten) && !path.exists();
        let leftovers = if is_one_of_many { Leftovers::default() } else { Leftovers::of(path) };
        leftovers.make_room(path, holds_a_crash(path)?.into());
        let fresh = with_suffix(path, &format!(".new-{:x}", process.uuid));
        let file = Descriptor::open(&fresh, os::private_file().create_new(true)).map_err(failed)?;
        let finish = || {
            file.try_lock().map_err(failed)?;
            // Others need not wait for a large allocation.
            drop(turn);
            let (memory, sizes) = map(&file, sizes, allocation).map_err(failed)?;
            let buffer = Self::format(memory, sizes, process, source_locations, Some(file))?;
            let _turn = Turn::take(path).map_err(failed)?;
            if holds_a_crash(path)? {
                os::rename(path, &leftovers.next_crash_path(path)).map_err(failed)?;
            }
            os::rename(&fresh, path).map_err(failed).map(|()| buffer)
        };
        finish().inspect_err(|_| drop(os::remove(&fresh)))
    }

    /// Opens a buffer for reading. Its process may be running, stopped or dead.
    pub fn open(path: &Path) -> Result<Self, Error> {
        let failed = |cause| Error::reading(format_args!("{path:?}"), &cause);
        let unreadable = |why: String| Error::new(ErrorKind::Io, format!("{path:?} {why}"));
        // Opening a pipe would block.
        let found = fs::metadata(path).map_err(failed)?;
        if !found.is_file() || found.len() == 0 {
            return Err(unreadable(
                "is not a solco buffer: it is empty or not a plain file".into(),
            ));
        }
        // Smaller targets may load 64 bits with an instruction that writes.
        let writable = !cfg!(target_pointer_width = "64");
        let file = Descriptor::open(path, fs::File::options().read(true).write(writable));
        let file = file.map_err(failed)?;
        Self::parse(Region::of_file(&file, writable).map_err(failed)?, file).map_err(unreadable)
    }

    /// Who may read a snapshot of it.
    pub(crate) fn readers(&self) -> Readers {
        let Some(file) = &self.file else { return Readers::Anyone };
        file.metadata().map_or(Readers::Nobody, |found| Readers::of(&found))
    }

    /// Whether its session ended in good order.
    pub(crate) fn is_finished(&self) -> bool {
        acquire(&self.header[FINISHED]) != 0
    }

    /// Whether another process is recording into it.
    pub fn has_living_writer(&self) -> bool {
        let is_locked = |file: &Descriptor| file.is_locked_elsewhere().unwrap_or(false);
        !self.is_finished() && self.file.as_ref().is_some_and(is_locked)
    }

    pub(crate) fn mark_finished(&self) {
        self.header[FINISHED].store(1, Release);
        // Handles keep the mapping, and the mapping would keep the lock.
        self.file.iter().for_each(Descriptor::unlock);
    }
}
