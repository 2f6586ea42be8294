//! Linux, Android and macOS.

#[cfg(target_vendor = "apple")]
pub use apple::*;
#[cfg(not(target_vendor = "apple"))]
pub use linux::*;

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

#[cfg(not(target_vendor = "apple"))]
mod linux {
    use std::ffi::{CStr, c_void};
    use std::sync::atomic::AtomicU64;
    use std::sync::atomic::Ordering::{Acquire, Release};
    use std::time::Duration;

    use crate::procfs::{self, STAT_STEP_NANOS, Stat};
    use crate::threads;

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
}

#[cfg(target_vendor = "apple")]
mod apple {
    use std::cell::Cell;

    /// The same clock as `mach_absolute_time`, which Perfetto's own producers read.
    pub(super) const BOOT_CLOCK: libc::clockid_t = libc::CLOCK_UPTIME_RAW;

    pub fn thread_id() -> u64 {
        let mut id = 0;
        // SAFETY: thread 0 means the caller, and `id` is valid for the write.
        unsafe { libc::pthread_threadid_np(0, &mut id) };
        id
    }

    pub fn thread_name() -> String {
        crate::threads::name_in_std().unwrap_or_default()
    }

    /// What changes when this thread is renamed.
    pub fn own_system_name() -> Option<String> {
        let mut buffer = [0_u8; 64];
        // SAFETY: the thread is alive, and `buffer` is valid for its length.
        unsafe { libc::pthread_getname_np(libc::pthread_self(), buffer.as_mut_ptr().cast(), 64) };
        Some(std::ffi::CStr::from_bytes_until_nul(&buffer).ok()?.to_string_lossy().into_owned())
    }

    /// A thread's id leads to no name here.
    pub fn system_name_of(_: u64) -> Option<String> {
        None
    }

    /// Runs `hook` among this thread's `thread_local!` destructors. Returns false if it is too
    /// late for that.
    pub fn on_thread_exit(hook: fn()) -> bool {
        struct Hook(Cell<fn()>);
        impl Drop for Hook {
            fn drop(&mut self) {
                self.0.get()();
            }
        }
        thread_local!(static HOOK: Hook = const { Hook(Cell::new(|| ())) });
        HOOK.try_with(|slot| slot.0.set(hook)).is_ok()
    }

    pub fn process_age() -> Option<std::time::Duration> {
        None
    }

    pub fn trusts_cycle_counter() -> bool {
        cfg!(target_arch = "aarch64")
    }
}
