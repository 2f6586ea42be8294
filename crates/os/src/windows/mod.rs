//! Windows.

pub(crate) mod exit;
mod identity;
pub(crate) mod locks;
mod overlapped;
mod pipe;
mod thread_exit;
mod threads;

use std::io;
use std::os::windows::io::{AsRawHandle, FromRawHandle, OwnedHandle};
pub use std::process::id as process_id;
use std::sync::LazyLock;
use std::sync::atomic::AtomicU64;
use std::time::Duration;
pub use std::time::Instant;

pub use exit::on_process_exit;
pub(crate) use memmap2 as mapping;
pub use pipe::{LocalConnection, LocalListener, listening_processes, place_of_listeners};
pub use thread_exit::{lasting_for_thread, on_thread_exit};
pub use threads::{own_system_name, system_name_of, thread_id, thread_name};
use windows_sys::Win32::Foundation::{
    ERROR_INVALID_PARAMETER, FILETIME, HANDLE, INVALID_HANDLE_VALUE, WAIT_OBJECT_0,
};
use windows_sys::Win32::System::Memory::{MEM_RESET, PAGE_READWRITE, VirtualAlloc, VirtualUnlock};
use windows_sys::Win32::System::Performance::{QueryPerformanceCounter, QueryPerformanceFrequency};
use windows_sys::Win32::System::ProcessStatus::{K32GetProcessMemoryInfo, PROCESS_MEMORY_COUNTERS};
use windows_sys::Win32::System::Threading::{
    GetCurrentProcess, GetCurrentThread, GetProcessTimes, GetThreadTimes, OpenProcess,
    PROCESS_SYNCHRONIZE, WaitForSingleObject,
};

pub(crate) use crate::unguarded::{handles, signals};

pub const CLOCK_NAME: &str = "QueryPerformanceCounter";

/// Takes the handle that a call has just made, or else that call's error.
///
/// # Safety
///
/// Nothing else may own it.
unsafe fn owned(handle: HANDLE) -> io::Result<OwnedHandle> {
    if handle.is_null() || handle == INVALID_HANDLE_VALUE {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: the caller vouches for it.
    Ok(unsafe { OwnedHandle::from_raw_handle(handle) })
}

fn checked(succeeded: i32) -> io::Result<()> {
    if succeeded == 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

fn has_code(error: &io::Error, code: u32) -> bool {
    error.raw_os_error() == Some(code as i32)
}

/// UTF-16 that ends in a NUL.
fn wide(text: &str) -> Vec<u16> {
    text.encode_utf16().chain([0]).collect()
}

/// Nanoseconds on the performance counter, which Perfetto's own producers read.
pub fn boot_nanos() -> u64 {
    const NANOS_PER_SECOND: u64 = 1_000_000_000;
    static PER_SECOND: LazyLock<u64> = LazyLock::new(|| {
        let mut frequency = 0;
        // SAFETY: `frequency` is valid for the write.
        unsafe { QueryPerformanceFrequency(&mut frequency) };
        frequency.max(1) as u64
    });
    let mut count = 0;
    // SAFETY: `count` is valid for the write.
    unsafe { QueryPerformanceCounter(&mut count) };
    let count = count as u64;
    match *PER_SECOND {
        // The usual frequency, which needs no division.
        10_000_000 => count * 100,
        // Seconds apart from the rest, or the product would overflow within hours.
        rate => count / rate * NANOS_PER_SECOND + count % rate * NANOS_PER_SECOND / rate,
    }
}

/// Windows has no `fork`.
pub fn on_fork(_before: extern "C" fn(), _parent: extern "C" fn(), _child: extern "C" fn()) {}

pub fn boot_identity() -> Option<String> {
    None
}

/// Whether the counter has one rate in every power state. Windows then keeps the cores' counters together, since its
/// own clock rests on them.
pub fn trusts_cycle_counter() -> bool {
    #[cfg(target_arch = "x86_64")]
    {
        const POWER_MANAGEMENT: u32 = 0x8000_0007;
        #[allow(unused_unsafe)]
        // SAFETY: every x86-64 processor has `cpuid`. Newer versions of Rust know that.
        let leaf = |number| unsafe { std::arch::x86_64::__cpuid(number) };
        leaf(0x8000_0000).eax >= POWER_MANAGEMENT && leaf(POWER_MANAGEMENT).edx & 1 << 8 != 0
    }
    #[cfg(not(target_arch = "x86_64"))]
    false
}

/// False only if there is certainly no such process.
pub fn process_exists(pid: u32) -> bool {
    // SAFETY: the call makes a new handle.
    match unsafe { owned(OpenProcess(PROCESS_SYNCHRONIZE, 0, pid)) } {
        Ok(process) => {
            // SAFETY: the handle is open. A process that has ended stays while anyone has one.
            (unsafe { WaitForSingleObject(process.as_raw_handle(), 0) }) != WAIT_OBJECT_0
        }
        Err(error) => !has_code(&error, ERROR_INVALID_PARAMETER),
    }
}

/// The bytes of this process that are in physical memory: its working set.
pub fn resident_bytes() -> Option<u64> {
    let mut counters = PROCESS_MEMORY_COUNTERS::default();
    let size = size_of_val(&counters) as u32;
    // SAFETY: the handle is always valid, and `counters` is valid for `size` bytes.
    let succeeded = unsafe { K32GetProcessMemoryInfo(GetCurrentProcess(), &mut counters, size) };
    (succeeded != 0).then_some(counters.WorkingSetSize as u64)
}

/// When a process or a thread began, counted from 1601, and its CPU time. That advances with the scheduler's tick.
struct Times {
    start: Duration,
    cpu: Duration,
}

impl Times {
    fn from(read: impl FnOnce(&mut [FILETIME; 4]) -> i32) -> Option<Self> {
        let mut times = [FILETIME::default(); 4];
        checked(read(&mut times)).ok()?;
        let [start, _, system, user] = times.map(|time| {
            100 * Duration::from_nanos(
                u64::from(time.dwHighDateTime) << 32 | u64::from(time.dwLowDateTime),
            )
        });
        Some(Self { start, cpu: system + user })
    }

    fn of_process() -> Option<Self> {
        // SAFETY: the handle is always valid, and each time is valid for the write.
        Self::from(|[start, end, system, user]| unsafe {
            GetProcessTimes(GetCurrentProcess(), start, end, system, user)
        })
    }
}

pub fn process_age() -> Option<Duration> {
    const FROM_1601_TO_1970: Duration = Duration::from_secs(11_644_473_600);
    (FROM_1601_TO_1970 + Duration::from_nanos(crate::unix_nanos()))
        .checked_sub(Times::of_process()?.start)
}

/// The user and system time of all threads so far.
pub fn cpu_time() -> Option<Duration> {
    Some(Times::of_process()?.cpu)
}

/// The same for this thread alone.
pub fn thread_cpu_time() -> Option<Duration> {
    // SAFETY: the handle is always valid, and each time is valid for the write.
    let times = Times::from(|[start, end, system, user]| unsafe {
        GetThreadTimes(GetCurrentThread(), start, end, system, user)
    });
    Some(times?.cpu)
}

/// # Safety
///
/// `words` must be whole pages of a private mapping.
pub(crate) unsafe fn discard(words: &[AtomicU64]) {
    let (start, bytes) = (words.as_ptr().cast(), size_of_val(words));
    // SAFETY: the paging file backs such a mapping, and its words are atomics, so they may change to zeros. Unlocking
    // pages that are not locked takes them out of the working set.
    unsafe {
        VirtualAlloc(start, bytes, MEM_RESET, PAGE_READWRITE);
        VirtualUnlock(start, bytes);
    }
}
