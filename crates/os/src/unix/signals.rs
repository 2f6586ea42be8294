//! Keeps the host's signals from solco's threads, and the signals of solco's writes from the host.

use std::{io, mem, ptr};

/// A write to a closed pipe or past `ulimit -f` raises one of these, which kills by default.
const OF_WRITES: [libc::c_int; 2] = [libc::SIGPIPE, libc::SIGXFSZ];

fn set_of(signals: &[libc::c_int]) -> libc::sigset_t {
    // SAFETY: a set is plain integers, so zeros are valid, and the calls write only to it.
    unsafe {
        let mut set = mem::zeroed();
        libc::sigemptyset(&mut set);
        signals.iter().for_each(|signal| _ = libc::sigaddset(&mut set, *signal));
        set
    }
}

/// The signals that a thread blocks.
pub struct Mask(libc::sigset_t);

impl Mask {
    #[cfg(all(any(target_os = "linux", target_os = "android"), not(miri)))]
    pub fn of_this_thread() -> Self {
        Self::before_blocking(&set_of(&[]))
    }

    fn before_blocking(signals: &libc::sigset_t) -> Self {
        let mut before = set_of(&[]);
        // SAFETY: both sets are initialised.
        unsafe { libc::pthread_sigmask(libc::SIG_BLOCK, signals, &mut before) };
        Self(before)
    }

    /// Makes it this thread's.
    pub fn apply(&self) {
        // SAFETY: the set is initialised, and the call takes null for the old mask.
        unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &self.0, ptr::null_mut()) };
    }
}

/// Holds this thread's earlier mask, and puts it back.
struct Blocked(Mask);

impl Blocked {
    fn new(signals: &libc::sigset_t) -> Self {
        Self(Mask::before_blocking(signals))
    }
}

impl Drop for Blocked {
    fn drop(&mut self) {
        self.0.apply();
    }
}

/// Runs `work` with every signal blocked but those of crashes. A thread that it starts is
/// born with that mask.
pub fn with_all_blocked<T>(work: impl FnOnce() -> T) -> T {
    let mut signals = set_of(&[]);
    // SAFETY: the set is initialised, and the calls write only to it.
    unsafe {
        libc::sigfillset(&mut signals);
        for crash in [libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGFPE] {
            libc::sigdelset(&mut signals, crash);
        }
    }
    let _blocked = Blocked::new(&signals);
    work()
}

fn is_pending(signal: libc::c_int) -> bool {
    let mut pending = set_of(&[]);
    // SAFETY: the set is initialised, and valid for the write.
    unsafe { libc::sigpending(&mut pending) == 0 && libc::sigismember(&pending, signal) == 1 }
}

#[cfg(not(target_vendor = "apple"))]
fn take_pending(signal: libc::c_int) {
    let at_once = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the set and the time are initialised, and the call takes null for the details.
    unsafe { libc::sigtimedwait(&set_of(&[signal]), ptr::null_mut(), &at_once) };
}

/// There is no `sigtimedwait`. `sigpending` lists only this thread's signals here, so no
/// other thread can take the signal and leave this one waiting.
#[cfg(target_vendor = "apple")]
fn take_pending(signal: libc::c_int) {
    // SAFETY: the set is initialised, and the number is valid for the write.
    unsafe { libc::sigwait(&set_of(&[signal]), &mut 0) };
}

/// Runs `write` so that it fails with an error and no signal, and is no cancellation point.
pub fn without_signal<T>(write: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
    let _uncancellable = crate::Uncancellable::begin();
    let _blocked = Blocked::new(&set_of(&OF_WRITES));
    // A signal that is waiting already belongs to the host.
    let were_pending = OF_WRITES.map(is_pending);
    write().inspect_err(|_| {
        for (signal, was_pending) in OF_WRITES.into_iter().zip(were_pending) {
            if !was_pending && is_pending(signal) {
                take_pending(signal);
            }
        }
    })
}
