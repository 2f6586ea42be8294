//! The floor, the clocks, and the table that every row goes into.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::hint::black_box;
use std::path::Path;
use std::time::{Duration, Instant};

/// Short enough that most batches run without being preempted.
pub const BATCH: u64 = 2_000;
const BATCHES: usize = 750;

/// Two bare reads of the cycle counter.
#[inline(always)]
pub fn floor(_: u64) {
    black_box(cycles().wrapping_sub(cycles()));
}

#[cfg(target_arch = "x86_64")]
#[inline(always)]
fn cycles() -> u64 {
    // SAFETY: every x86-64 processor has `rdtsc`.
    unsafe { std::arch::x86_64::_rdtsc() }
}

#[cfg(target_arch = "aarch64")]
#[inline(always)]
fn cycles() -> u64 {
    let ticks;
    // SAFETY: user code may read this register.
    unsafe { std::arch::asm!("isb", "mrs {}, cntvct_el0", out(reg) ticks) };
    ticks
}

/// Nanoseconds per call, over one batch.
pub fn batch(mut work: impl FnMut(u64)) -> f64 {
    batch_of(&mut work)
}

/// Calls `work` itself. Calling a reference to it would keep larger bodies out of the loop.
#[inline(never)]
fn batch_of<F: FnMut(u64)>(work: &mut F) -> f64 {
    let start = Instant::now();
    for index in 0..BATCH {
        (*work)(index);
    }
    start.elapsed().as_nanos() as f64 / BATCH as f64
}

pub fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// A cost, with the floor that was measured beside it.
#[derive(Clone, Copy)]
pub struct Cost {
    pub nanos: f64,
    pub floor: f64,
}

impl Cost {
    pub fn ratio(self) -> f64 {
        self.nanos / self.floor
    }
}

/// The median cost of a call, in batches that alternate with batches of the floor.
pub fn against_floor(mut work: impl FnMut(u64)) -> Cost {
    let (floors, costs) = (0..BATCHES).map(|_| (batch(floor), batch_of(&mut work))).unzip();
    Cost { nanos: median(costs), floor: median(floors) }
}

pub fn floor_nanos() -> f64 {
    median((0..200).map(|_| batch(floor)).collect())
}

/// User and system time of all threads.
pub fn process_cpu() -> Duration {
    read_clock(libc::CLOCK_PROCESS_CPUTIME_ID)
}

/// User and system time of this thread.
pub fn thread_cpu() -> Duration {
    read_clock(libc::CLOCK_THREAD_CPUTIME_ID)
}

fn read_clock(clock: libc::clockid_t) -> Duration {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is valid for the write.
    unsafe { libc::clock_gettime(clock, &mut time) };
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

/// The most memory that this program has had resident, in MiB.
pub fn peak_mib() -> f64 {
    let status = std::fs::read_to_string("/proc/self/status").expect("peak memory needs Linux");
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
    line.trim_end_matches("kB").trim().parse::<f64>().unwrap() / 1024.0
}

/// Runs a build of this benchmark for one `job`, and returns the numbers that it prints.
pub fn in_fresh_process(program: &Path, job: &str, count: u64) -> Vec<f64> {
    let mut command = std::process::Command::new(program);
    let output = command.args(["--child", job, &count.to_string()]).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout)
        .split_whitespace()
        .map(|it| it.parse().unwrap())
        .collect()
}

thread_local!(static ALLOCATIONS: Cell<u64> = const { Cell::new(0) });

pub struct CountingAllocator;

// SAFETY: it passes every call on to the system's allocator.
unsafe impl GlobalAlloc for CountingAllocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller's promises are the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the caller's promises are the same.
        unsafe { System.dealloc(pointer, layout) }
    }
}

/// How often this thread allocates per call, after a batch to warm up.
pub fn allocations(mut work: impl FnMut(u64)) -> f64 {
    batch(&mut work);
    let before = ALLOCATIONS.get();
    (0..200).for_each(|_| _ = batch(&mut work));
    (ALLOCATIONS.get() - before) as f64 / (200 * BATCH) as f64
}

/// Prints a figure, and whether it is within its target.
pub fn row(name: &str, value: f64, unit: &str, at_most: Option<f64>, note: &str) {
    let verdict =
        |target| format!("{} {target}", if value <= target { "within" } else { "MISSES" });
    let verdict = at_most.map(verdict).unwrap_or_default();
    println!("{name:<52} {value:>8.3} {unit:<8} {verdict:<12} {note}");
}

pub fn cost_row(name: &str, cost: Cost, at_most: Option<f64>) {
    let note = format!("{:.2} ns, floor {:.2} ns", cost.nanos, cost.floor);
    row(name, cost.ratio(), "x floor", at_most, &note);
}
