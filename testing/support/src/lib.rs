//! What solco's tests share: two ways to read a trace, and clocks that solco has no part in.
//!
//! [`Decoded`] reads a trace with Rust alone, and is what most tests want. [`Trace`] asks
//! Perfetto's real trace processor, for what only it can tell: how tracks merge into rows, how
//! values show, its GPU tables and its statistics. A test that uses it is
//! `#[ignore = "needs the trace processor"]`, and `tools/test` runs it.
//!
//! Under `tools/test --long`, every trace that is loaded either way is read both ways and compared.
#![allow(unsafe_code)]

mod decoded;
mod processor;
pub mod protobuf;
#[cfg(target_os = "linux")]
pub mod sampling;

use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

pub use decoded::{Decoded, Sample, Slice, Source, Stage, Thread, Track, Value};
pub use processor::{Trace, perfetto_tool};

/// How far a time in the trace may be from the test's own reading of the boot clock.
pub const CLOCK_SLACK: i64 = 10_000;

/// A test's folder, and its turn at the process's one session.
pub struct Turn {
    folder: tempfile::TempDir,
    _turn: MutexGuard<'static, ()>,
}

impl Turn {
    /// Waits for the other tests. Take it before any event is recorded.
    pub fn take() -> Self {
        static TURN: Mutex<()> = Mutex::new(());
        let turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
        Self { folder: tempfile::tempdir().unwrap(), _turn: turn }
    }

    /// A path in the folder.
    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }
}

/// The boot clock, in nanoseconds.
#[cfg(unix)]
pub fn boot_nanos() -> i64 {
    #[cfg(not(target_vendor = "apple"))]
    use libc::CLOCK_BOOTTIME as CLOCK;
    #[cfg(target_vendor = "apple")]
    use libc::CLOCK_UPTIME_RAW as CLOCK;

    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is valid for the write.
    unsafe { libc::clock_gettime(CLOCK, &mut time) };
    time.tv_sec * 1_000_000_000 + time.tv_nsec
}

/// The boot clock, in nanoseconds.
#[cfg(windows)]
pub fn boot_nanos() -> i64 {
    unsafe extern "system" {
        safe fn QueryPerformanceCounter(count: &mut i64) -> i32;
        safe fn QueryPerformanceFrequency(per_second: &mut i64) -> i32;
    }
    let (mut count, mut per_second) = (0, 0);
    QueryPerformanceFrequency(&mut per_second);
    QueryPerformanceCounter(&mut count);
    (i128::from(count) * 1_000_000_000 / i128::from(per_second)) as i64
}

/// The kernel's id for this thread.
#[cfg(windows)]
pub fn thread_id() -> i64 {
    unsafe extern "system" {
        safe fn GetCurrentThreadId() -> u32;
    }
    GetCurrentThreadId().into()
}

/// Stops all threads of `child`, or lets them go on.
pub fn set_paused(child: &std::process::Child, is_paused: bool) {
    #[cfg(unix)]
    // SAFETY: the child is not yet waited for, so the id is still its own.
    let result = unsafe {
        libc::kill(child.id() as i32, if is_paused { libc::SIGSTOP } else { libc::SIGCONT })
    };
    #[cfg(windows)]
    let result = {
        use std::os::windows::io::{AsRawHandle, RawHandle};
        #[link(name = "ntdll")]
        unsafe extern "system" {
            safe fn NtSuspendProcess(process: RawHandle) -> i32;
            safe fn NtResumeProcess(process: RawHandle) -> i32;
        }
        // Windows counts, and SIGSTOP does not.
        NtResumeProcess(child.as_raw_handle());
        if is_paused { NtSuspendProcess(child.as_raw_handle()) } else { 0 }
    };
    assert_eq!(result, 0);
}

/// The kernel's id for this thread.
#[cfg(target_os = "linux")]
pub fn thread_id() -> i64 {
    // SAFETY: it has no preconditions.
    unsafe { libc::gettid() }.into()
}

/// A number from /proc/self/status, such as `VmRSS`, which is in KiB.
pub fn process_status(name: &str) -> u64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':')).unwrap();
    line.trim_end_matches("kB").trim().parse().unwrap()
}

/// Keeps the thread busy.
pub fn spin(duration: Duration) {
    let start = Instant::now();
    while start.elapsed() < duration {}
}

/// Waits for something that must happen, for far longer than a loaded machine needs.
#[track_caller]
pub fn eventually(what: &str, mut has_happened: impl FnMut() -> bool) {
    let start = Instant::now();
    while !has_happened() {
        assert!(start.elapsed() < Duration::from_secs(120), "it never happened that {what}");
        std::thread::sleep(Duration::from_millis(2));
    }
}

fn is_long_run() -> bool {
    std::env::var_os("SOLCO_TEST_LONG").is_some()
}

/// `quick`, or `long` under `tools/test --long`.
pub fn rounds(quick: u64, long: u64) -> u64 {
    if is_long_run() { long } else { quick }
}

/// Asserts that `time` lies between two of the test's own readings.
#[track_caller]
pub fn assert_between(time: i64, (before, after): (i64, i64)) {
    let allowed = before - CLOCK_SLACK..=after + CLOCK_SLACK;
    assert!(allowed.contains(&time), "{time} is outside {before}..{after}");
}
