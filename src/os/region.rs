//! Mapped memory, seen only as atomic words, so that any thread or process may share it.

use std::fs::File;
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
    is_private: bool,
}

impl Region {
    /// Zeroed words that take up memory only once they are written.
    pub fn anonymous(words: usize) -> io::Result<Self> {
        let mapping = MmapOptions::new().len(words * 8).map_anon()?;
        // A huge page would cost a thread that records one event 2 MiB.
        #[cfg(target_os = "linux")]
        let _ = mapping.advise(memmap2::Advice::NoHugePage);
        Ok(Self { is_private: true, ..Self::whole(mapping.into()) })
    }

    /// All of `file`, shared with other processes. A store to one that is not `writable` faults.
    pub fn of_file(file: &File, writable: bool) -> io::Result<Self> {
        let options = MmapOptions::new();
        if writable { options.map_raw(file) } else { options.map_raw_read_only(file) }
            .map(Self::whole)
    }

    /// Makes `words` words from `start` resident without changing them, where the system can.
    #[cfg_attr(any(loom, not(target_os = "linux")), allow(dead_code, unused_variables))]
    pub fn populate(&self, start: usize, words: usize) {
        #[cfg(target_os = "linux")]
        let _ = self.mapping.advise_range(
            memmap2::Advice::PopulateWrite,
            8 * (self.start + start),
            8 * words,
        );
    }

    /// Whether no other process can reach it.
    #[cfg_attr(loom, allow(dead_code))]
    pub fn is_private(&self) -> bool {
        self.is_private
    }

    /// Splits off the first `words` words.
    pub fn take(&mut self, words: usize) -> Option<Self> {
        let rest = self.len.checked_sub(words)?;
        let first = Self { len: words, ..self.clone() };
        (self.start, self.len) = (self.start + words, rest);
        Some(first)
    }

    fn whole(mapping: MmapRaw) -> Self {
        Self { len: mapping.len() / 8, start: 0, mapping: Arc::new(mapping), is_private: false }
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
