//! Linux, Android and macOS.

#[cfg_attr(target_vendor = "apple", path = "apple.rs")]
#[cfg_attr(not(target_vendor = "apple"), path = "linux.rs")]
mod flavour;
pub(crate) mod handles;
mod local_socket;
pub(crate) mod signals;
#[cfg(feature = "system")]
mod socket;
mod socket_folder;

pub use std::process::id as process_id;
use std::time::Duration;
pub use std::time::Instant;

pub use flavour::*;
pub use local_socket::{LocalConnection, LocalListener, listening_processes, place_of_listeners};
pub(crate) use memmap2 as mapping;
#[cfg(feature = "system")]
pub use socket::Socket;

/// Nanoseconds on the clock that Perfetto calls BOOTTIME on this platform.
pub fn boot_nanos() -> u64 {
    nanos_on(BOOT_CLOCK)
}

/// How far the monotonic clock is behind that one, because the machine has been suspended.
pub fn suspended_nanos() -> u64 {
    boot_nanos().saturating_sub(nanos_on(libc::CLOCK_MONOTONIC))
}

#[inline]
fn nanos_on(clock: libc::clockid_t) -> u64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is valid for the write.
    unsafe { libc::clock_gettime(clock, &mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

/// Runs `hook` when the process exits through `exit`, as a return from `main` does.
pub fn on_process_exit(hook: extern "C" fn()) {
    // SAFETY: `hook` is a function, and the C library calls it early if its module is unloaded.
    unsafe { libc::atexit(hook) };
}

/// Runs the hooks around every `fork`, on the thread that forks.
pub fn on_fork(before: extern "C" fn(), parent: extern "C" fn(), child: extern "C" fn()) {
    // SAFETY: the hooks are functions, and the C library forgets them if their module is unloaded.
    unsafe { libc::pthread_atfork(Some(before), Some(parent), Some(child)) };
}

/// The user and system time of all threads so far.
pub fn cpu_time() -> Option<Duration> {
    read_clock(libc::CLOCK_PROCESS_CPUTIME_ID)
}

/// The same for this thread alone.
pub fn thread_cpu_time() -> Option<Duration> {
    read_clock(libc::CLOCK_THREAD_CPUTIME_ID)
}

pub(crate) fn read_clock(clock: libc::clockid_t) -> Option<Duration> {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is valid for the write.
    let status = unsafe { libc::clock_gettime(clock, &mut time) };
    (status == 0).then(|| Duration::new(time.tv_sec as u64, time.tv_nsec as u32))
}

pub fn user_id() -> u32 {
    // SAFETY: it has no preconditions.
    unsafe { libc::geteuid() }
}

/// False only if there is certainly no such process.
pub fn process_exists(pid: u32) -> bool {
    let Ok(pid @ 1..) = libc::pid_t::try_from(pid) else { return false };
    // SAFETY: signal 0 is never sent, and the call touches no memory.
    let result = unsafe { libc::kill(pid, 0) };
    result == 0 || std::io::Error::last_os_error().raw_os_error() != Some(libc::ESRCH)
}

/// # Safety
///
/// `words` must lie in a private mapping.
pub(crate) unsafe fn discard(words: &[std::sync::atomic::AtomicU64]) {
    let advice = if cfg!(target_vendor = "apple") { libc::MADV_FREE } else { libc::MADV_DONTNEED };
    // SAFETY: the caller vouches for the range. Its words are atomics, so they may change to zeros.
    unsafe { libc::madvise(words.as_ptr().cast_mut().cast(), size_of_val(words), advice) };
}
