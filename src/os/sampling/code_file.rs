//! A program, a library or their debug info, mapped to be read.

use std::fs::Metadata;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::os::Descriptor;

/// It is mapped and not copied, since debug info can take gigabytes.
pub(crate) struct CodeFile {
    map: memmap2::Mmap,
    path: PathBuf,
    opened: Metadata,
}

impl CodeFile {
    pub fn open(path: &Path) -> io::Result<Self> {
        // Opening a pipe or a device could block.
        let opened = path.metadata()?;
        opened.is_file().then_some(()).ok_or(io::ErrorKind::InvalidInput)?;
        // SAFETY: its bytes must not change while they are read. Linkers and package managers make a new
        // file, which leaves this one as it is, and `bytes` refuses one that was overwritten in place.
        // Nothing can guard the moment of a read itself, for solco or for the system's loader.
        let map = unsafe { memmap2::Mmap::map(Descriptor::open_to_read(path)?.file()?) }?;
        Ok(Self { map, path: path.to_owned(), opened })
    }

    /// `None` once the file has been overwritten, as `cp` does it. Ask again before each use.
    pub fn bytes(&self) -> Option<&[u8]> {
        let (file, version) =
            (|it: &Metadata| (it.dev(), it.ino()), |it: &Metadata| (it.len(), it.modified().ok()));
        let is_changed = |now: Metadata| {
            file(&now) == file(&self.opened) && version(&now) != version(&self.opened)
        };
        (!self.path.metadata().is_ok_and(is_changed)).then_some(&self.map)
    }
}
