//! Linux and Android.

use std::ffi::{CStr, c_void};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::time::Duration;

use crate::procfs::{self, STAT_STEP_NANOS, Stat};
use crate::threads;

pub const CLOCK_NAME: &str = "CLOCK_BOOTTIME";
pub(super) const BOOT_CLOCK: libc::clockid_t = libc::CLOCK_BOOTTIME;

pub fn thread_id() -> u64 {
    // SAFETY: `gettid` takes no arguments and cannot fail.
    unsafe { libc::syscall(libc::SYS_gettid) as u64 }
}

/// The kernel's name for this thread, which has at most 15 bytes.
fn kernel_name() -> Vec<u8> {
    let mut buffer = [0_u8; 16];
    // SAFETY: `PR_GET_NAME` writes at most 16 bytes.
    unsafe { libc::prctl(libc::PR_GET_NAME, buffer.as_mut_ptr()) };
    CStr::from_bytes_until_nul(&buffer).unwrap_or_default().to_bytes().to_vec()
}

pub fn thread_name() -> String {
    if thread_id() == u64::from(std::process::id()) {
        return "main".to_owned();
    }
    let cut = kernel_name();
    let full_name = (cut.len() == 15).then(threads::name_in_std).flatten();
    let full_name = full_name.filter(|name| name.as_bytes().starts_with(&cut));
    full_name.unwrap_or_else(|| String::from_utf8_lossy(&cut).into_owned())
}

/// What changes when this thread is renamed.
pub fn own_system_name() -> Option<String> {
    Some(String::from_utf8_lossy(&kernel_name()).into_owned())
}

/// The same for another thread of this process.
pub fn system_name_of(tid: u64) -> Option<String> {
    let line = procfs::text(format!("/proc/self/task/{tid}/comm"))?;
    line.strip_suffix('\n').map(str::to_owned)
}

/// Holds a function for each thread, which runs after that thread's `thread_local!` destructors.
pub struct ThreadExitHook(AtomicU64);

impl ThreadExitHook {
    const NO_KEY: u64 = u64::MAX;

    pub const fn new() -> Self {
        Self(AtomicU64::new(Self::NO_KEY))
    }

    /// Returns false if that cannot be arranged. It never waits, so an allocator may call it.
    pub fn set(&self, hook: fn()) -> bool {
        unsafe extern "C" fn run(hook: *mut c_void) {
            // SAFETY: the key only ever holds the `fn()` that is stored below.
            unsafe { std::mem::transmute::<*mut c_void, fn()>(hook)() }
        }
        let mut new = 0;
        // SAFETY: `new` is valid for the write. Only a key that no thread has used is deleted.
        unsafe {
            if self.0.load(Acquire) == Self::NO_KEY
                && libc::pthread_key_create(&mut new, Some(run)) == 0
                && self.0.compare_exchange(Self::NO_KEY, new as u64, Release, Acquire).is_err()
            {
                libc::pthread_key_delete(new);
            }
        }
        let key = self.0.load(Acquire);
        // SAFETY: the key was created above, and stays for good.
        key != Self::NO_KEY && unsafe { libc::pthread_setspecific(key as _, hook as _) } == 0
    }

    /// Makes sure that no thread runs its function, whose module is being unloaded.
    pub fn cancel(&self) {
        let key = self.0.swap(Self::NO_KEY, Acquire);
        if key != Self::NO_KEY {
            // SAFETY: `set` created the key, and the swap has left it to this call alone.
            unsafe { libc::pthread_key_delete(key as _) };
        }
    }
}

/// Runs `hook` as this thread exits, after its `thread_local!` destructors, which may trace.
/// Returns false if that cannot be arranged.
pub fn on_thread_exit(hook: fn()) -> bool {
    static HOOK: ThreadExitHook = ThreadExitHook::new();
    HOOK.set(hook)
}

/// No more than the time since the process was forked, and usually close to it.
pub fn process_age() -> Option<Duration> {
    let latest_start = Stat::of("self")?.start_nanos + STAT_STEP_NANOS;
    let rounded = super::boot_nanos().saturating_sub(latest_start);
    let waits = procfs::text("/proc/self/schedstat");
    // The time on a CPU and waiting for one, which is finer.
    let busy =
        waits.iter().flat_map(|it| it.split_whitespace().take(2)).flat_map(str::parse::<u64>);
    Some(Duration::from_nanos(rounded.max(busy.sum())))
}

/// The kernel checks that the counter is steady and equal on all cores before it uses it.
pub fn trusts_cycle_counter() -> bool {
    let path = "/sys/devices/system/clocksource/clocksource0/current_clocksource";
    let source = procfs::text(path).unwrap_or_default();
    matches!(source.trim(), "tsc" | "arch_sys_counter")
}

/// The bytes of this process that are in physical memory.
pub fn resident_bytes() -> Option<u64> {
    // Unlike `smaps`, this does not walk the page tables. `self` is empty once `main` has exited.
    let sizes = procfs::text("/proc/thread-self/statm")?;
    let pages: u64 = sizes.split(' ').nth(1)?.parse().ok()?;
    // SAFETY: it has no preconditions.
    let page_bytes = unsafe { libc::sysconf(libc::_SC_PAGESIZE) };
    pages.checked_mul(page_bytes.try_into().ok()?)
}

/// A text that is the same for all processes with the same boot clock.
pub fn boot_identity() -> Option<String> {
    let boot = procfs::text("/proc/sys/kernel/random/boot_id")?;
    // A time namespace has a boot clock of its own.
    let offsets = procfs::text("/proc/self/timens_offsets").unwrap_or_default();
    let offset = offsets.lines().find(|it| it.starts_with("boottime")).unwrap_or("boottime 0 0");
    Some(boot + &offset.split_whitespace().collect::<Vec<_>>().join(" "))
}
