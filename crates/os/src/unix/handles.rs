//! What a `Descriptor` needs of Unix, where the host can close any number.

use std::cell::Cell;
use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd, IntoRawFd};
use std::os::unix::fs::{FileTypeExt, OpenOptionsExt};
use std::path::Path;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use crate::FileId;

/// The host's next files get the lowest free numbers, so one that it opens between a check and
/// a use does not get this one. From 64 on, Linux would pause to enlarge its table.
const FIRST_NUMBER: libc::c_int = 48;

/// How often solco has been given each number. A higher number relies on `is_closed` alone.
static OPENINGS: [AtomicU32; 4096] = [const { AtomicU32::new(0) }; 4096];

thread_local! {
    /// Whether this thread's numbers have nothing to do with those of the other threads.
    pub static HAS_OWN_TABLE: Cell<bool> = const { Cell::new(false) };
}

#[derive(PartialEq)]
pub struct Mark {
    file: FileId,
    access: libc::c_int,
    /// Tells solco's openings from the host's.
    owner: libc::c_int,
    /// Tells solco's openings from each other.
    opening: Option<u32>,
}

fn openings(file: &File) -> Option<&'static AtomicU32> {
    OPENINGS.get(file.as_raw_fd() as usize).filter(|_| !HAS_OWN_TABLE.get())
}

pub fn count_opening(file: &File) {
    if let Some(count) = openings(file) {
        count.fetch_add(1, Relaxed);
    }
}

fn control(file: &File, command: libc::c_int, number: libc::c_int) -> libc::c_int {
    // SAFETY: every command in this module takes an integer or nothing, and touches no memory.
    unsafe { libc::fcntl(file.as_raw_fd(), command, number) }
}

pub fn is_pipe(path: &Path) -> bool {
    path.metadata().is_ok_and(|found| found.file_type().is_fifo())
}

pub fn open_pipe(path: &Path) -> io::Result<Option<File>> {
    match File::options().write(true).custom_flags(libc::O_NONBLOCK).open(path) {
        Ok(file) => {
            control(&file, libc::F_SETFL, control(&file, libc::F_GETFL, 0) & !libc::O_NONBLOCK);
            Ok(Some(file))
        }
        Err(cause) if cause.raw_os_error() == Some(libc::ENXIO) => Ok(None),
        Err(cause) => Err(cause),
    }
}

pub fn set_apart(file: File) -> File {
    /// Apple sends SIGPIPE to the whole process, so blocking it on one thread is not enough.
    #[cfg(target_vendor = "apple")]
    const F_SETNOSIGPIPE: libc::c_int = 73;
    #[cfg(target_vendor = "apple")]
    control(&file, F_SETNOSIGPIPE, 1);
    // The owner gets no SIGIO, since the file is not asynchronous.
    #[cfg(not(target_vendor = "apple"))]
    control(&file, libc::F_SETOWN, std::process::id() as libc::c_int);
    match control(&file, libc::F_DUPFD_CLOEXEC, FIRST_NUMBER) {
        ..0 => file,
        number => {
            close(file);
            // SAFETY: the call has just made this descriptor, so nothing else owns it.
            unsafe { File::from_raw_fd(number) }
        }
    }
}

pub fn mark(file: &File) -> Option<Mark> {
    Some(Mark {
        file: FileId::of(&file.metadata().ok()?),
        access: control(file, libc::F_GETFL, 0) & libc::O_ACCMODE,
        owner: control(file, libc::F_GETOWN, 0),
        opening: openings(file).map(|count| count.load(Relaxed)),
    })
}

#[allow(clippy::useless_conversion, reason = "the limit has 32 bits on some targets")]
pub fn size_limit() -> Option<u64> {
    let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: 0 };
    // SAFETY: `limit` is valid for the write.
    unsafe { libc::getrlimit(libc::RLIMIT_FSIZE, &mut limit) };
    (limit.rlim_cur != libc::RLIM_INFINITY).then(|| limit.rlim_cur.into())
}

/// A debug build of std aborts if it drops a file that the host has just closed.
pub fn close(file: File) {
    // SAFETY: `file` gives the descriptor up.
    unsafe { libc::close(file.into_raw_fd()) };
}

/// Not std's locks, which Android lacks.
fn flock(file: &File, operation: libc::c_int) -> io::Result<bool> {
    // SAFETY: the call touches no memory.
    match unsafe { libc::flock(file.as_raw_fd(), operation | libc::LOCK_NB) } {
        0 => Ok(true),
        _ => match io::Error::last_os_error() {
            error if error.kind() == io::ErrorKind::WouldBlock => Ok(false),
            error => Err(error),
        },
    }
}

pub fn try_lock(file: &File, is_shared: bool) -> io::Result<bool> {
    flock(file, if is_shared { libc::LOCK_SH } else { libc::LOCK_EX })
}

pub fn unlock(file: &File) {
    let _ = flock(file, libc::LOCK_UN);
}

pub fn id_of(file: &std::fs::Metadata) -> FileId {
    use std::os::unix::fs::MetadataExt;
    FileId(file.dev(), file.ino())
}

pub fn is_at(file: &File, path: &Path) -> io::Result<bool> {
    let id = id_of(&file.metadata()?);
    Ok(path.metadata().is_ok_and(|found| id_of(&found) == id))
}
