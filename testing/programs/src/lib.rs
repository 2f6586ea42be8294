//! What the programs share. They cannot use solco-test-support: `cargo package --workspace`
//! refuses a dependency on a crate that is not published, except for tests.
#![allow(unsafe_code)]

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

/// A number from /proc/self/status, such as `VmRSS`, which is in KiB.
pub fn process_status(name: &str) -> u64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':')).unwrap();
    line.trim_end_matches("kB").trim().parse().unwrap()
}

/// `quick`, or `long` under `tools/test --long`.
pub fn rounds(quick: u64, long: u64) -> u64 {
    if std::env::var_os("SOLCO_TEST_LONG").is_some() { long } else { quick }
}
