//! Windows.

use std::cell::Cell;
use std::ffi::c_int;
use std::sync::LazyLock;

use windows_sys::Win32::System::Performance::{QueryPerformanceCounter, QueryPerformanceFrequency};
use windows_sys::Win32::System::Threading::GetCurrentThreadId;

// windows-sys lacks it.
windows_link::link!("ntdll.dll" "system" fn RtlDllShutdownInProgress() -> u8);

unsafe extern "C" {
    safe fn atexit(hook: extern "C" fn()) -> c_int;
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

/// Runs `hook` when `main` returns or C's `exit` is called. `std::process::exit` goes straight to
/// `ExitProcess`, which ends the drain thread before any hook could ask it to finish.
pub fn on_process_exit(hook: extern "C" fn()) {
    static HOOK: std::sync::OnceLock<extern "C" fn()> = std::sync::OnceLock::new();
    extern "C" fn run() {
        if let Some(hook) = HOOK.get().filter(|_| !other_threads_were_ended()) {
            hook();
        }
    }
    if HOOK.set(hook).is_ok() {
        atexit(run);
    }
}

/// `ExitProcess` ends the other threads wherever they are, and then runs this thread's destructors
/// and each DLL's exit hooks. Waiting for the drain or for a lock could hang there.
fn other_threads_were_ended() -> bool {
    // SAFETY: it has no preconditions.
    unsafe { RtlDllShutdownInProgress() != 0 }
}

/// Windows has no `fork`.
pub fn on_fork(_before: extern "C" fn(), _parent: extern "C" fn(), _child: extern "C" fn()) {}

pub fn thread_id() -> u64 {
    // SAFETY: it has no preconditions.
    unsafe { GetCurrentThreadId() }.into()
}

pub fn thread_name() -> String {
    super::threads::name_in_std().unwrap_or_default()
}

/// Renamed threads are not followed here.
pub fn own_system_name() -> Option<String> {
    None
}

pub fn system_name_of(_: u64) -> Option<String> {
    None
}

/// Runs `hook` among this thread's `thread_local!` destructors. Returns false if it is too late
/// for that.
pub fn on_thread_exit(hook: fn()) -> bool {
    struct Hook(Cell<fn()>);
    impl Drop for Hook {
        fn drop(&mut self) {
            if !other_threads_were_ended() {
                self.0.get()();
            }
        }
    }
    thread_local!(static HOOK: Hook = const { Hook(Cell::new(|| ())) });
    HOOK.try_with(|slot| slot.0.set(hook)).is_ok()
}

pub fn process_age() -> Option<std::time::Duration> {
    None
}

/// Windows does not say whether the cores' counters agree. Where they do, the performance counter
/// reads them itself, without a system call.
pub fn trusts_cycle_counter() -> bool {
    false
}
