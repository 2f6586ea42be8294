//! Timers for this process's own threads. `timers` has the mechanism, and this puts its hooks in place.

use std::io;
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

pub use threads::{adopt_this_thread, has_given_up, with_timers};

use super::timers::arch::KERNEL_FOR_TIMERS;
use super::timers::mailbox::Mailbox;
use super::timers::{handler, sys, threads};
use crate::Region;

#[cfg(not(target_feature = "crt-static"))]
mod hooking {
    use std::ffi::CStr;
    use std::sync::atomic::AtomicU64;
    use std::sync::atomic::Ordering::Relaxed;

    use crate::modules::for_each_module;
    use crate::sampling::imports::{Redirect, redirect};
    use crate::sampling::timers::hooks::{self, Original};
    use crate::sampling::timers::sys::{self, number};
    use crate::sampling::timers::{arch, threads};

    static PRCTL: Original = Original::new();
    static SYSCALL: Original = Original::new();

    /// Neither of the calls that can set up a filter has a sixth argument.
    unsafe extern "C" fn watched_call(
        call: usize,
        a: usize,
        b: usize,
        c: usize,
        d: usize,
        e: usize,
    ) -> isize {
        if hooks::ends_timers(call, [a, b, c]) {
            threads::give_up();
        }
        // SAFETY: the caller vouches for the arguments.
        sys::as_in_c(unsafe { sys::call(call, [a, b, c, d, e]) })
    }

    unsafe extern "C" fn prctl(option: usize, a: usize, b: usize, c: usize, d: usize) -> isize {
        // SAFETY: as above.
        unsafe { watched_call(number::PRCTL, option, a, b, c, d) }
    }

    #[unsafe(naked)]
    unsafe extern "C" fn syscall() {
        arch::syscall_through_original!(
            prctl = const number::PRCTL,
            seccomp = const number::SECCOMP,
            watched = sym watched_call,
            original = sym SYSCALL,
        );
    }

    fn to_hook(
        name: &'static CStr,
        original: &Original,
        found: *const (),
        hook: *const (),
    ) -> Redirect {
        original.set(found.expose_provenance());
        Redirect { name, original: original.address(), hook: hook.expose_provenance() }
    }

    fn of_sigaltstack() -> Redirect {
        to_hook(
            c"sigaltstack",
            &hooks::SIGALTSTACK,
            libc::sigaltstack as _,
            hooks::sigaltstack as _,
        )
    }

    pub fn hook_programs_signal_stacks() {
        redirect(&[of_sigaltstack()], |module| module.is_program());
    }

    /// It does little unless a module has been loaded since the last call.
    pub fn hook_all_modules() {
        static HOOKED_AT: AtomicU64 = AtomicU64::new(0);
        let mut loads = 0;
        for_each_module(&mut |module| loads = module.loads());
        if HOOKED_AT.load(Relaxed) == loads {
            return;
        }
        let create = libc::pthread_create as _;
        let redirects = [
            of_sigaltstack(),
            to_hook(c"prctl", &PRCTL, libc::prctl as _, prctl as _),
            to_hook(c"syscall", &SYSCALL, libc::syscall as _, syscall as _),
            to_hook(c"dlclose", &hooks::DLCLOSE, libc::dlclose as _, hooks::dlclose as _),
            to_hook(c"pthread_create", &hooks::PTHREAD_CREATE, create, hooks::pthread_create as _),
        ];
        if redirect(&redirects, |_| true) {
            HOOKED_AT.store(loads, Relaxed);
        }
    }
}

/// A static program has no imports. The linker takes this function in place of the C library's.
#[cfg(target_feature = "crt-static")]
mod hooking {
    use crate::sampling::timers::{arch, hooks};

    arch::define_weak_sigaltstack!(hooks::sigaltstack);

    /// The call makes the linker take this module before it looks into the C library.
    #[inline(never)]
    pub fn hook_programs_signal_stacks() {
        std::hint::black_box(());
    }

    pub fn hook_all_modules() {}
}

fn follow_forks() {
    static IS_FOLLOWING: AtomicBool = AtomicBool::new(false);
    extern "C" fn nothing() {}
    extern "C" fn in_child() {
        threads::after_fork();
    }
    if !IS_FOLLOWING.swap(true, Relaxed) {
        crate::on_fork(nothing, nothing, in_child);
    }
}

/// Called as a program starts. Rust gives each of its threads a signal stack, and noting that lets a later
/// session sample the threads that exist by then. It changes nothing for them.
pub fn watch_signal_stacks() {
    if !sys::has_sanitizer() {
        follow_forks();
        hooking::hook_programs_signal_stacks();
    }
}

/// From now on, new threads are made ready for timers, whichever module starts them. Call it again for the
/// modules that are loaded later. This module must stay loaded, and no fork may happen meanwhile.
pub fn prepare() {
    if !sys::has_sanitizer() {
        follow_forks();
        hooking::hook_all_modules();
        threads::give_stacks();
    }
}

/// The kernel looks at these timers once in each of its ticks.
pub fn tick_nanos() -> u64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 10_000_000 };
    // SAFETY: `time` is valid for the write.
    unsafe { libc::clock_getres(libc::CLOCK_MONOTONIC_COARSE, &mut time) };
    time.tv_nsec as u64
}

/// Enough for all CPUs while the collector sleeps.
pub(super) fn mailbox_slots() -> usize {
    (64 + 16 * super::online_cpus().len()).min(256)
}

/// Fails where a timer's signal could interrupt a system call.
pub(super) fn check_kernel() -> io::Result<()> {
    // SAFETY: zeros are a valid `utsname`, and the call leaves a C string in each field.
    let release = unsafe {
        let mut names: libc::utsname = std::mem::zeroed();
        libc::uname(&mut names);
        std::ffi::CStr::from_ptr(names.release.as_ptr()).to_string_lossy().into_owned()
    };
    let version: Vec<u32> = release.split(['.', '-']).map_while(|it| it.parse().ok()).collect();
    let [major, minor] = KERNEL_FOR_TIMERS;
    if version < vec![major, minor] {
        return Err(io::Error::other(format!(
            "timers need Linux {major}.{minor}, and this is {release}"
        )));
    }
    Ok(())
}

/// The timers run while it lives.
pub struct OwnTimers {
    pub mailbox: Mailbox<'static>,
}

impl OwnTimers {
    /// Call `prepare` first.
    pub fn start(period_nanos: u64) -> io::Result<Self> {
        /// It stays for good, since a handler may still be running when the sampling has ended.
        static MEMORY: OnceLock<Region> = OnceLock::new();
        check_kernel()?;
        if sys::has_sanitizer() {
            return Err(io::Error::other(
                "a sanitizer must see every signal handler, so timers are off",
            ));
        }
        if MEMORY.get().is_none() {
            let region = Region::anonymous(Mailbox::words(mailbox_slots()))?;
            handler::set_mailbox(MEMORY.get_or_init(|| region));
        }
        let mailbox = handler::mailbox().ok_or(io::ErrorKind::OutOfMemory)?;
        // They are an earlier session's, or the parent process's.
        mailbox.take(u64::MAX, |_| ());
        mailbox.header.lost.store(0, Relaxed);
        handler::install();
        threads::start_timers(period_nanos);
        Ok(Self { mailbox })
    }

    /// Puts the handler back if the C library has replaced it.
    pub fn keep_up(&self) {
        handler::install();
    }
}

impl Drop for OwnTimers {
    fn drop(&mut self) {
        threads::stop_timers();
    }
}
