//! Mapped memory, seen only as atomic words, so that any thread or process may share it.

use std::io;
use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use super::Descriptor;
use super::seam::{self, Call};
use crate::platform::mapping::{MmapOptions, MmapRaw};

/// A run of words in a mapping, which lives as long as any region of it.
#[derive(Clone)]
pub struct Region {
    mapping: Arc<MmapRaw>,
    start: usize,
    len: usize,
    is_private: bool,
    /// Whether its file may have holes, which kill a process that touches them on a full disk.
    is_sparse: bool,
}

impl Region {
    /// Zeroed words that take up memory only once they are written.
    #[allow(clippy::useless_conversion, reason = "WebAssembly has one kind of mapping")]
    pub fn anonymous(words: usize) -> io::Result<Self> {
        seam::enter(Call::Map)?;
        let mapping = MmapOptions::new().len(words.saturating_mul(8)).map_anon()?;
        // A huge page would cost a thread that records one event 2 MiB.
        #[cfg(target_os = "linux")]
        let _ = mapping.advise(memmap2::Advice::NoHugePage);
        Ok(Self { is_private: true, ..Self::whole(mapping.into()) })
    }

    /// All of `file`, shared with other processes.
    ///
    /// If it is not `writable`, Rust allows only `Relaxed` loads from it, and only on 64-bit
    /// targets. Follow one with a fence where it must acquire.
    pub fn of_file(file: &Descriptor, writable: bool) -> io::Result<Self> {
        seam::enter(Call::Map)?;
        let (file, options) = (file.file()?, MmapOptions::new());
        if writable { options.map_raw(file) } else { options.map_raw_read_only(file) }
            .map(Self::whole)
    }

    /// The first `words` words of a device that has no length.
    #[cfg(has_sampling)]
    pub fn of_device(device: &Descriptor, words: usize) -> io::Result<Self> {
        seam::enter(Call::Map)?;
        MmapOptions::new().len(8 * words).map_raw(device.file()?).map(Self::whole)
    }

    /// The same region, whose words may be written only after `secure`. `None` if the system cannot
    /// secure them, or has no room for the first.
    pub fn into_sparse(self) -> Option<Self> {
        self.populate(0, 1).then_some(Self { is_sparse: true, ..self })
    }

    /// Makes `words` words from `start` resident without changing them. Returns false if the system
    /// cannot, or has no room.
    #[cfg_attr(not(target_os = "linux"), allow(unused_variables))]
    pub fn populate(&self, start: usize, words: usize) -> bool {
        #[cfg(target_os = "linux")]
        return self
            .mapping
            .advise_range(memmap2::Advice::PopulateWrite, 8 * (self.start + start), 8 * words)
            .is_ok();
        #[cfg(not(target_os = "linux"))]
        return false;
    }

    /// Gives the system the memory of `words` words of a private region, from `start` on. Both must be whole pages.
    /// What the words hold afterwards is unspecified.
    pub fn discard(&self, start: usize, words: usize) {
        if let Some(words) = self.get(start..start + words).filter(|_| self.is_private) {
            // SAFETY: the words lie in this mapping, which is private and stays.
            unsafe { crate::platform::discard(words) };
        }
    }

    /// Whether `words` words from `start` are now safe to write.
    pub fn secure(&self, start: usize, words: usize) -> bool {
        !self.is_sparse || words == 0 || self.populate(start, words)
    }

    /// Whether no other process can reach it.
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
        let (len, mapping) = (mapping.len() / 8, Arc::new(mapping));
        Self { mapping, start: 0, len, is_private: false, is_sparse: false }
    }
}

/// Gives a region's whole mapping back to the system when it is dropped, although idle threads
/// still point into it. They find zeros there, and what they write reaches no file.
/// Outside Unix, that holds only for a private region, and its words may keep their values.
pub struct RegionLease(pub Region);

impl Drop for RegionLease {
    fn drop(&mut self) {
        if Arc::strong_count(&self.0.mapping) > 1 {
            #[cfg(unix)]
            discard(&self.0.mapping, self.0.is_private);
            #[cfg(not(unix))]
            self.0.discard(0, self.0.len);
        }
    }
}

#[cfg(unix)]
fn discard(mapping: &MmapRaw, is_private: bool) {
    let (start, bytes) = (mapping.as_mut_ptr().cast(), mapping.len());
    if is_private && !cfg!(target_vendor = "apple") {
        // SAFETY: the range is this mapping, which stays. Its words are reached only as atomics by
        // now, so they may change to zeros.
        unsafe { libc::madvise(start, bytes, libc::MADV_DONTNEED) };
    } else if super::memory::check_room(bytes).is_ok() {
        let flags = libc::MAP_FIXED | libc::MAP_PRIVATE | libc::MAP_ANON | libc::MAP_NORESERVE;
        // SAFETY: the range is this mapping, which is replaced in one step by zeros that may be
        // read and written, and is reached only as atomics. A call that fails for want of memory
        // can leave a hole, which is why there was a check for room.
        unsafe { libc::mmap(start, bytes, libc::PROT_READ | libc::PROT_WRITE, flags, -1, 0) };
    }
}

impl Deref for Region {
    type Target = [AtomicU64];

    #[inline]
    fn deref(&self) -> &[AtomicU64] {
        // SAFETY: the mapping is page-aligned and outlives `self`, every constructor keeps
        // `start + len` inside it, and its bytes change only through atomics, another process
        // or the kernel. `of_file` says what may be done with words that are read-only.
        unsafe {
            let first = self.mapping.as_ptr().cast::<AtomicU64>().add(self.start);
            std::slice::from_raw_parts(first, self.len)
        }
    }
}
