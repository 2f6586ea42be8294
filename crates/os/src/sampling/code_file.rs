//! A program, a library or their debug info, mapped to be copied from.

use std::fs::Metadata;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use memmap2::{MmapOptions, MmapRaw, UncheckedAdvice};

use crate::Descriptor;

/// The mapping keeps a file that is deleted, and takes no descriptor. But touching it would kill the
/// process if the file had shrunk, so only the kernel reads it.
pub struct CodeFile {
    map: MmapRaw,
    path: PathBuf,
    opened: Metadata,
}

impl CodeFile {
    pub fn open(path: &Path) -> io::Result<Self> {
        // Opening a pipe or a device could block.
        let opened = path.metadata()?;
        opened.is_file().then_some(()).ok_or(io::ErrorKind::InvalidInput)?;
        let map = MmapOptions::new().map_raw_read_only(Descriptor::open_to_read(path)?.file()?)?;
        Ok(Self { map, path: path.to_owned(), opened })
    }

    pub fn bytes(&self) -> usize {
        self.map.len()
    }

    pub fn modified(&self) -> Option<std::time::SystemTime> {
        self.opened.modified().ok()
    }

    /// Whether it has been changed in place, as `cp` does it.
    pub fn is_overwritten(&self) -> bool {
        let file = |it: &Metadata| (it.dev(), it.ino());
        let version = |it: &Metadata| (it.len(), it.modified().ok());
        let is_changed = |now: Metadata| {
            file(&now) == file(&self.opened) && version(&now) != version(&self.opened)
        };
        self.path.metadata().is_ok_and(is_changed)
    }

    /// Up to `most` bytes from `offset` on. `None` once the file has been overwritten.
    pub fn read(&self, offset: usize, most: usize) -> Option<Vec<u8>> {
        let bytes = most.min(self.bytes().checked_sub(offset)?);
        let copy = super::read_own_memory((self.map.as_ptr().addr() + offset) as u64, bytes);
        // SAFETY: nothing borrows the mapping. Its pages would otherwise count towards the process's memory.
        let _ =
            unsafe { self.map.unchecked_advise_range(UncheckedAdvice::DontNeed, offset, bytes) };
        (copy.len() == bytes && !self.is_overwritten()).then_some(copy)
    }
}
