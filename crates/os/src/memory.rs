//! Large allocations that fail with an error. Rust's own abort the process.

use std::io;

use super::seam::{self, Call};
use crate::platform::mapping::MmapMut;

pub type MappedBytes = MmapMut;

/// Enough for the small allocations that go with a large one.
const SPARE_BYTES: usize = 4 << 20;

/// Fails unless the process could map `bytes` more just now.
pub(super) fn check_room(bytes: usize) -> io::Result<()> {
    // WebAssembly's memory never shrinks, so asking would take it.
    if cfg!(target_family = "wasm") { Ok(()) } else { MmapMut::map_anon(bytes).map(drop) }
}

/// Fails unless the process has room for `bytes` of ordinary allocations, and some to spare.
pub fn expect_to_allocate(bytes: usize) -> io::Result<()> {
    seam::enter(Call::Reserve)?;
    check_room(bytes.saturating_add(SPARE_BYTES))
}

/// How many bytes the process may map in all, or `u64::MAX`.
pub fn address_space_limit() -> u64 {
    #[cfg(unix)]
    {
        let mut limit =
            libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: libc::RLIM_INFINITY };
        // SAFETY: the pointer is to a structure of the right type.
        unsafe { libc::getrlimit(libc::RLIMIT_AS, &mut limit) };
        #[allow(clippy::unnecessary_cast)]
        return limit.rlim_cur as u64;
    }
    #[cfg(not(unix))]
    u64::MAX
}

/// Zeroed bytes that go back to the system when they are dropped. An allocator may keep what is freed.
pub fn mapped_bytes(bytes: usize) -> io::Result<MappedBytes> {
    seam::enter(Call::Map)?;
    MappedBytes::map_anon(bytes)
}

/// An empty vector with room for `items`.
pub fn reserved<T>(items: usize) -> io::Result<Vec<T>> {
    seam::enter(Call::Reserve)?;
    let mut vector = Vec::new();
    vector.try_reserve_exact(items).map_err(|_| io::ErrorKind::OutOfMemory)?;
    Ok(vector)
}
