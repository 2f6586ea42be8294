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
use crate::platform::{handles, signals};

/// Tells files apart, whatever their names. Only Unix gives them different ones.
#[derive(Clone, Copy, PartialEq)]
pub struct FileId(pub(crate) u64, pub(crate) u64);

impl FileId {
    pub fn of(file: &Metadata) -> Self {
        handles::id_of(file)
    }
}

#[cfg(has_sampling)]
pub(super) fn note_own_table() {
    handles::HAS_OWN_TABLE.set(true);
}

pub struct Descriptor {
    /// `None` only while it is dropped.
    file: Option<File>,
    mark: Option<handles::Mark>,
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
        Ok(handles::open_pipe(path)?.map(Self::adopt))
    }

    pub fn is_pipe(path: &Path) -> bool {
        handles::is_pipe(path)
    }

    pub fn adopt(file: File) -> Self {
        Self::holding(handles::set_apart(file))
    }

    fn holding(file: File) -> Self {
        handles::count_opening(&file);
        Self { mark: handles::mark(&file), file: Some(file), is_closed: false.into() }
    }

    /// False once the host has closed it.
    pub fn is_ours(&self) -> bool {
        self.file().is_ok()
    }

    pub(super) fn file(&self) -> io::Result<&File> {
        if let Some(file) = &self.file
            && !self.is_closed.load(Relaxed)
            && self.mark.is_some()
            && handles::mark(file) == self.mark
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

    /// Whether `path` still leads to it.
    pub fn is_at(&self, path: &Path) -> io::Result<bool> {
        seam::enter(Call::Inspect)?;
        handles::is_at(self.file()?, path)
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
        let Some(limit) = handles::size_limit() else { return Ok(()) };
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
        handles::try_lock(self.file()?, false)
    }

    pub fn is_locked_elsewhere(&self) -> io::Result<bool> {
        seam::enter(Call::Lock)?;
        let is_free = handles::try_lock(self.file()?, true)?;
        if is_free {
            self.unlock();
        }
        Ok(!is_free)
    }

    /// Closing is not enough, since a forked child or a mapping would keep the lock.
    pub fn unlock(&self) {
        self.file().into_iter().for_each(handles::unlock);
    }
}

impl Drop for Descriptor {
    fn drop(&mut self) {
        match (self.is_ours(), self.file.take()) {
            (true, Some(file)) => handles::close(file),
            #[allow(clippy::forget_non_drop, reason = "a browser's files are empty")]
            (_, hosts) => std::mem::forget(hosts),
        }
    }
}

#[cfg(all(test, unix, not(miri)))]
mod tests {
    use std::os::fd::{AsRawFd, FromRawFd};

    use super::*;

    #[test]
    fn a_number_that_a_later_opening_of_the_same_file_got_is_left_alone() {
        let open = || File::options().write(true).open("/dev/null").unwrap();
        let (earlier, again) = (Descriptor::adopt(open()), handles::set_apart(open()));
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
