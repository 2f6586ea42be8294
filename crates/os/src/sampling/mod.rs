//! The system's ways to look at a thread, on Linux.

pub mod code_file;
#[cfg(not(target_feature = "crt-static"))]
mod imports;
#[cfg(all(test, loom))]
mod models;
pub(crate) mod own_cpu;
pub mod own_frames;
pub mod own_stack;
pub mod own_timers;
pub mod perf;
pub mod preloading;
pub mod sandbox;
pub mod timers;

pub use own_cpu::own_cpu_nanos;
pub use timers::arch;

pub use super::threads::THREAD_NAMES;
use crate::procfs::{self, ThreadId};

pub const STACK_BYTES: usize = timers::mailbox::BODY_BYTES;

/// A thread's registers, by their DWARF numbers. The last is the program counter.
pub type Registers = [u64; arch::REGISTERS];

/// Up to `bytes` bytes of the memory of the process of thread `tid`, as far as it can be read.
pub fn read_memory(tid: u32, address: u64, bytes: usize) -> Vec<u8> {
    // The program's new filter may kill for the call.
    if own_timers::has_given_up() {
        return Vec::new();
    }
    let mut copy = vec![0; bytes];
    // SAFETY: the vector is that long.
    let copied =
        unsafe { timers::sys::copy_memory(tid, address as usize, copy.as_mut_ptr(), bytes) };
    copy.truncate(copied.unwrap_or(0));
    copy
}

/// The same for this process. Its pid would not do once the main thread has exited.
pub fn read_own_memory(address: u64, bytes: usize) -> Vec<u8> {
    read_memory(timers::sys::thread_id(), address, bytes)
}

/// The soft limit on a resource, such as `RLIMIT_NOFILE`.
pub fn limit_on(resource: impl Into<i64>) -> u64 {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: `limit` is valid for the write.
    unsafe { libc::getrlimit(resource.into() as _, &mut limit) };
    limit.rlim_cur
}

/// The numbers of the CPUs that are online, whether or not this thread may run on them.
pub fn online_cpus() -> Vec<usize> {
    let list = procfs::text("/sys/devices/system/cpu/online").unwrap_or_default();
    let range = |text: &str| {
        let (first, last) = text.split_once('-').unwrap_or((text, text));
        Some(first.parse().ok()?..=last.parse().ok()?)
    };
    let cpus: Vec<usize> = list.trim().split(',').filter_map(range).flatten().collect();
    // SAFETY: it has no preconditions.
    let counted = || 0..unsafe { libc::sysconf(libc::_SC_NPROCESSORS_ONLN) }.max(1) as usize;
    if cpus.is_empty() { counted().collect() } else { cpus }
}

impl ThreadId {
    /// How many nanoseconds it has run.
    pub fn cpu_nanos(self) -> Option<u64> {
        if self.pid == std::process::id() {
            let clock = timers::threads::cpu_clock_of(self.tid);
            return Some(crate::platform::read_clock(clock)?.as_nanos() as u64);
        }
        self.file("schedstat")?.split_whitespace().next()?.parse().ok()
    }
}
