//! Mapped memory, seen only as atomic words, so that any thread or process may share it.

use std::io;
use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use memmap2::{MmapOptions, MmapRaw};

/// A run of words in a mapping, which lives as long as any region of it.
#[derive(Clone)]
pub(crate) struct Region {
    mapping: Arc<MmapRaw>,
    start: usize,
    len: usize,
}

impl Region {
    /// Zeroed words that take up memory only once they are written.
    pub fn anonymous(words: usize) -> io::Result<Self> {
        let mapping = MmapOptions::new().len(words * 8).map_anon()?;
        // A huge page would cost a thread that records one event 2 MiB.
        #[cfg(target_os = "linux")]
        let _ = mapping.advise(memmap2::Advice::NoHugePage);
        Ok(Self::whole(mapping.into()))
    }

    fn whole(mapping: MmapRaw) -> Self {
        Self { len: mapping.len() / 8, start: 0, mapping: Arc::new(mapping) }
    }
}

impl Deref for Region {
    type Target = [AtomicU64];

    #[inline]
    fn deref(&self) -> &[AtomicU64] {
        // SAFETY: the mapping is page-aligned and outlives `self`, every constructor keeps
        // `start + len` inside it, and nothing reaches its bytes except through these atomics.
        unsafe {
            let first = self.mapping.as_ptr().cast::<AtomicU64>().add(self.start);
            std::slice::from_raw_parts(first, self.len)
        }
    }
}
