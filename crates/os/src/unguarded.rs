//! For systems that send no signals to a thread, and whose programs close only what they have opened.

pub mod signals {
    pub fn with_all_blocked<T>(work: impl FnOnce() -> T) -> T {
        work()
    }

    /// A broken pipe is a write error already.
    pub fn without_signal<T>(write: impl FnOnce() -> T) -> T {
        write()
    }
}

pub mod handles {
    use std::fs::{File, Metadata};
    use std::io;
    use std::path::Path;

    use crate::FileId;
    pub use crate::platform::locks::{is_at, try_lock, unlock};

    pub type Mark = ();

    pub fn id_of(_: &Metadata) -> FileId {
        FileId(0, 0)
    }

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
}
