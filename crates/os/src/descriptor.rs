//! An open file or socket that the host may close at any time, as a daemon closes all it has.
//!
//! The number may then come to mean one of the host's files, or a later opening by solco, even of
//! the same file. So each use first checks that it still means this opening.

use std::fs::{File, Metadata, OpenOptions, Permissions};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use super::seam::{self, Call};
use super::signals;

/// Tells files apart, whatever their names. Windows gives all files the same one.
#[derive(Clone, Copy, PartialEq)]
pub struct FileId(u64, u64);

impl FileId {
    #[cfg_attr(windows, allow(unused_variables))]
    pub fn of(file: &Metadata) -> Self {
        #[cfg(unix)]
        return Self(
            std::os::unix::fs::MetadataExt::dev(file),
            std::os::unix::fs::MetadataExt::ino(file),
        );
        #[cfg(windows)]
        return Self(0, 0);
    }
}

#[cfg(has_sampling)]
pub(super) fn note_own_table() {
    platform::HAS_OWN_TABLE.set(true);
}

pub struct Descriptor {
    /// `None` only while it is dropped.
    file: Option<File>,
    mark: Option<platform::Mark>,
    /// Once it has been seen closed, nothing that gets its number is this opening.
    is_closed: AtomicBool,
}

impl Descriptor {
    pub fn open(path: &Path, options: &OpenOptions) -> io::Result<Self> {
        seam::enter(Call::Open)?;
        options.open(path).map(Self::adopt)
    }

    pub fn open_to_read(path: &Path) -> io::Result<Self> {
        Self::open(path, File::options().read(true))
    }

    /// Opens a named pipe to write to it. `None` while it has no reader, for which `open` would wait.
    pub fn open_pipe(path: &Path) -> io::Result<Option<Self>> {
        seam::enter(Call::Open)?;
        Ok(platform::open_pipe(path)?.map(Self::adopt))
    }

    pub fn is_pipe(path: &Path) -> bool {
        platform::is_pipe(path)
    }

    pub fn adopt(file: File) -> Self {
        Self::holding(platform::set_apart(file))
    }

    fn holding(file: File) -> Self {
        platform::count_opening(&file);
        Self { mark: platform::mark(&file), file: Some(file), is_closed: false.into() }
    }

    /// False once the host has closed it.
    pub fn is_ours(&self) -> bool {
        self.file().is_ok()
    }

    pub(super) fn file(&self) -> io::Result<&File> {
        if let Some(file) = &self.file
            && !self.is_closed.load(Relaxed)
            && self.mark.is_some()
            && platform::mark(file) == self.mark
        {
            return Ok(file);
        }
        self.is_closed.store(true, Relaxed);
        Err(io::Error::other("the program closed solco's descriptor for it"))
    }

    pub fn metadata(&self) -> io::Result<Metadata> {
        seam::enter(Call::Inspect)?;
        self.file()?.metadata()
    }

    pub fn set_permissions(&self, permissions: Permissions) -> io::Result<()> {
        self.file()?.set_permissions(permissions)
    }

    /// Up to `most` bytes, from the position on.
    pub fn read(&self, most: u64) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.file()?.take(most).read_to_end(&mut bytes).map(|_| bytes)
    }

    /// The same from `offset` on.
    pub fn read_from(&self, offset: u64, most: u64) -> io::Result<Vec<u8>> {
        self.file()?.seek(SeekFrom::Start(offset))?;
        self.read(most)
    }

    pub fn write_all(&self, bytes: &[u8]) -> io::Result<()> {
        seam::enter(Call::Write)?;
        self.check_size_limit(bytes.len() as u64)?;
        signals::without_signal(|| self.file()?.write_all(bytes))
    }

    /// Fails if `more` bytes would pass `ulimit -f`. Apple sends the signal for that to the whole
    /// process, so blocking it on one thread is not enough.
    pub(super) fn check_size_limit(&self, more: u64) -> io::Result<()> {
        let Some(limit) = platform::size_limit() else { return Ok(()) };
        let found = self.metadata()?;
        if found.is_file() && found.len().saturating_add(more) > limit {
            let message = format!("File too large for the limit of {limit} bytes (`ulimit -f`)");
            return Err(io::Error::new(io::ErrorKind::FileTooLarge, message));
        }
        Ok(())
    }

    /// Shortens the file to `bytes` if it is longer, and goes on from there.
    pub fn resume_at(&self, bytes: u64) -> io::Result<()> {
        // ext4 makes `close` start writing out a file that was truncated, even an empty one.
        if self.metadata()?.len() > bytes {
            seam::enter(Call::Truncate)?;
            self.file()?.set_len(bytes)?;
        }
        self.file()?.seek(SeekFrom::Start(bytes)).map(drop)
    }

    /// Takes the file's lock without waiting. Returns false if someone else has it.
    pub fn try_lock(&self) -> io::Result<bool> {
        seam::enter(Call::Lock)?;
        platform::try_lock(self.file()?, false)
    }

    pub fn is_locked_elsewhere(&self) -> io::Result<bool> {
        seam::enter(Call::Lock)?;
        let is_free = platform::try_lock(self.file()?, true)?;
        if is_free {
            self.unlock();
        }
        Ok(!is_free)
    }

    /// Closing is not enough, since a forked child or a mapping would keep the lock.
    pub fn unlock(&self) {
        self.file().into_iter().for_each(platform::unlock);
    }
}

impl Drop for Descriptor {
    fn drop(&mut self) {
        match (self.is_ours(), self.file.take()) {
            (true, Some(file)) => platform::close(file),
            (_, hosts) => std::mem::forget(hosts),
        }
    }
}

#[cfg(unix)]
mod platform {
    use std::cell::Cell;
    use std::fs::File;
    use std::io;
    use std::os::fd::{AsRawFd, FromRawFd, IntoRawFd};
    use std::os::unix::fs::{FileTypeExt, OpenOptionsExt};
    use std::path::Path;
    use std::sync::atomic::AtomicU32;
    use std::sync::atomic::Ordering::Relaxed;

    use super::FileId;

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
}

/// Programs here do not close handles that they did not open.
#[cfg(windows)]
mod platform {
    use std::fs::{File, TryLockError};
    use std::io;
    use std::path::Path;

    pub type Mark = ();

    /// Opening a pipe never waits here, so it needs no care.
    pub fn is_pipe(_: &Path) -> bool {
        false
    }

    pub fn open_pipe(_: &Path) -> io::Result<Option<File>> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub fn set_apart(file: File) -> File {
        file
    }

    pub fn count_opening(_: &File) {}

    pub fn mark(_: &File) -> Option<Mark> {
        Some(())
    }

    pub fn size_limit() -> Option<u64> {
        None
    }

    pub fn close(_: File) {}

    pub fn try_lock(file: &File, is_shared: bool) -> io::Result<bool> {
        match if is_shared { file.try_lock_shared() } else { file.try_lock() } {
            Ok(()) => Ok(true),
            Err(TryLockError::WouldBlock) => Ok(false),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }

    pub fn unlock(file: &File) {
        let _ = file.unlock();
    }
}

#[cfg(all(test, unix, not(miri)))]
mod tests {
    use std::os::fd::{AsRawFd, FromRawFd};

    use super::*;

    #[test]
    fn a_number_that_a_later_opening_of_the_same_file_got_is_left_alone() {
        let open = || File::options().write(true).open("/dev/null").unwrap();
        let (earlier, again) = (Descriptor::adopt(open()), platform::set_apart(open()));
        let number = earlier.file().unwrap().as_raw_fd();
        // SAFETY: the number is this test's, `dup2` leaves no moment at which it is free, and
        // `earlier` does not close a number that it has lost.
        let later = Descriptor::holding(unsafe {
            File::from_raw_fd(libc::dup2(again.as_raw_fd(), number))
        });
        assert!(!earlier.is_ours());
        drop(earlier);
        later.write_all(b"still open").unwrap();
    }
}
