//! The system's ways to look at a thread, on x86-64 Linux.

pub(crate) mod code_file;
#[cfg(feature = "heap")]
pub(crate) mod own_stack;
pub(crate) mod perf;
pub(crate) mod procfs;
pub(crate) mod ptrace;
pub(crate) mod timer;

pub(crate) use super::threads::THREAD_NAMES;

pub(crate) const PAGE_BYTES: u64 = 4096;
/// The most of a stack that a sample copies, which is what `perf_event_open` allows.
pub(crate) const STACK_BYTES: usize = 65_528;

/// A thread's registers, by their DWARF numbers. The last is the program counter.
pub(crate) type Registers = [u64; 17];

/// Copies from the memory of process `pid`, up to the first page that is not there. Returns how many
/// bytes it copied. A signal handler may call it.
///
/// # Safety
///
/// `into` must be valid for writes of `bytes` bytes.
unsafe fn copy_from(pid: u32, mut address: u64, into: *mut u8, bytes: usize) -> usize {
    // The call copies each piece whole or not at all, so no piece may cross a page.
    let mut pieces = [libc::iovec { iov_base: std::ptr::null_mut(), iov_len: 0 }; 17];
    let mut left = bytes;
    for piece in &mut pieces {
        piece.iov_base = std::ptr::without_provenance_mut(address as usize);
        piece.iov_len = left.min((PAGE_BYTES - address % PAGE_BYTES) as usize);
        (address, left) = (address.wrapping_add(piece.iov_len as u64), left - piece.iov_len);
    }
    let local = libc::iovec { iov_base: into.cast(), iov_len: bytes };
    // SAFETY: the caller vouches for `local`, and the kernel checks the other addresses.
    let copied = unsafe { libc::process_vm_readv(pid as i32, &local, 1, pieces.as_ptr(), 17, 0) };
    copied.try_into().unwrap_or(0)
}

/// Up to `bytes` bytes of the memory of process `pid`, and at most 64 KiB.
pub(crate) fn read_memory(pid: u32, address: u64, bytes: usize) -> Vec<u8> {
    let mut copy = vec![0; bytes];
    // SAFETY: the vector is that long.
    let copied = unsafe { copy_from(pid, address, copy.as_mut_ptr(), bytes) };
    copy.truncate(copied);
    copy
}

/// How many more descriptors the process may open.
pub(crate) fn free_descriptors() -> u64 {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: `limit` is valid for the write.
    unsafe { libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit) };
    let open = super::names_in("/proc/self/fd".as_ref()).map_or(0, |names| names.len());
    limit.rlim_cur.saturating_sub(open as u64)
}

/// How many CPUs there can be, online or not.
pub(crate) fn possible_cpus() -> usize {
    // Some C libraries count only the CPUs that this thread may run on.
    let list = procfs::text("/sys/devices/system/cpu/possible".to_owned()).unwrap_or_default();
    let last = list.trim().rsplit(['-', ',']).next().and_then(|it| it.parse::<usize>().ok());
    // SAFETY: it has no preconditions.
    let counted = unsafe { libc::sysconf(libc::_SC_NPROCESSORS_CONF) }.try_into().unwrap_or(1);
    last.map_or(counted, |last| last + 1)
}
