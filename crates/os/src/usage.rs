//! What this process takes of the machine. Each reading is `None` if the platform refuses it.

use std::time::Duration;

#[cfg(windows)]
use windows_sys::Win32::Foundation::FILETIME;

/// The bytes of this process that are in physical memory.
#[cfg(all(unix, not(target_vendor = "apple")))]
pub fn resident_bytes() -> Option<u64> {
    // Unlike `smaps`, this does not walk the page tables. `self` is empty once `main` has exited.
    let sizes = super::procfs::text("/proc/thread-self/statm")?;
    let pages: u64 = sizes.split(' ').nth(1)?.parse().ok()?;
    // SAFETY: it has no preconditions.
    let page_bytes = unsafe { libc::sysconf(libc::_SC_PAGESIZE) };
    pages.checked_mul(page_bytes.try_into().ok()?)
}

/// The bytes of this process that are in physical memory.
#[cfg(target_vendor = "apple")]
pub fn resident_bytes() -> Option<u64> {
    let mut info = std::mem::MaybeUninit::<libc::proc_taskinfo>::uninit();
    let (pid, size) = (std::process::id() as i32, size_of_val(&info) as i32);
    // SAFETY: `info` is valid for `size` bytes, and is read only if all of them were written.
    unsafe {
        let written =
            libc::proc_pidinfo(pid, libc::PROC_PIDTASKINFO, 0, info.as_mut_ptr().cast(), size);
        (written == size).then(|| info.assume_init().pti_resident_size)
    }
}

/// The bytes of this process that are in physical memory: its working set.
#[cfg(windows)]
pub fn resident_bytes() -> Option<u64> {
    use windows_sys::Win32::System::ProcessStatus::{
        K32GetProcessMemoryInfo, PROCESS_MEMORY_COUNTERS,
    };
    use windows_sys::Win32::System::Threading::GetCurrentProcess;

    let mut counters = PROCESS_MEMORY_COUNTERS::default();
    let size = size_of_val(&counters) as u32;
    // SAFETY: the handle is always valid, and `counters` is valid for `size` bytes.
    let succeeded = unsafe { K32GetProcessMemoryInfo(GetCurrentProcess(), &mut counters, size) };
    (succeeded != 0).then_some(counters.WorkingSetSize as u64)
}

/// The user and system time of all threads so far.
#[cfg(unix)]
pub fn cpu_time() -> Option<Duration> {
    read_clock(libc::CLOCK_PROCESS_CPUTIME_ID)
}

/// The same for this thread alone.
#[cfg(unix)]
pub fn thread_cpu_time() -> Option<Duration> {
    read_clock(libc::CLOCK_THREAD_CPUTIME_ID)
}

#[cfg(unix)]
pub fn read_clock(clock: libc::clockid_t) -> Option<Duration> {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is valid for the write.
    let status = unsafe { libc::clock_gettime(clock, &mut time) };
    (status == 0).then(|| Duration::new(time.tv_sec as u64, time.tv_nsec as u32))
}

/// The user and system time of all threads so far. It advances with the scheduler's tick.
#[cfg(windows)]
pub fn cpu_time() -> Option<Duration> {
    use windows_sys::Win32::System::Threading::{GetCurrentProcess, GetProcessTimes};

    // SAFETY: the handle is always valid, and each time is valid for the write.
    total_time(|[created, exited, system, user]| unsafe {
        GetProcessTimes(GetCurrentProcess(), created, exited, system, user)
    })
}

/// The same for this thread alone.
#[cfg(windows)]
pub fn thread_cpu_time() -> Option<Duration> {
    use windows_sys::Win32::System::Threading::{GetCurrentThread, GetThreadTimes};

    // SAFETY: the handle is always valid, and each time is valid for the write.
    total_time(|[created, exited, system, user]| unsafe {
        GetThreadTimes(GetCurrentThread(), created, exited, system, user)
    })
}

#[cfg(windows)]
fn total_time(read: impl FnOnce(&mut [FILETIME; 4]) -> i32) -> Option<Duration> {
    let mut times = [FILETIME::default(); 4];
    let succeeded = read(&mut times);
    let [_, _, system, user] = times;
    let nanos = |time: FILETIME| {
        100 * (u64::from(time.dwHighDateTime) << 32 | u64::from(time.dwLowDateTime))
    };
    (succeeded != 0).then(|| Duration::from_nanos(nanos(system) + nanos(user)))
}
