//! Starts solco's own threads, and finds the names of the host's.

use std::cell::Cell;
use std::io;
use std::thread::{self, JoinHandle};

use super::seam::{self, Call};
use crate::memory;
use crate::platform::signals;

/// Without threads, solco's work is done on the host's.
pub const HAS_THREADS: bool = cfg!(any(unix, windows)) && !cfg!(target_family = "wasm");

const STACK_BYTES: usize = 2 << 20;

/// solco's threads are known by these names, also to its other copies and in other processes.
pub const THREAD_NAMES: [&str; 12] = [
    "solco-client",
    "solco-drain",
    "solco-exit",
    "solco-gpu",
    "solco-listen",
    "solco-nudge",
    "solco-output",
    "solco-sample",
    "solco-snapshot",
    "solco-symbols",
    "solco-traced",
    "solco-worker",
];

thread_local!(static IS_OWN: Cell<bool> = const { Cell::new(false) });

/// Starts a thread that never takes one of the host's signals, and does not keep the process alive.
pub fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> io::Result<JoinHandle<()>> {
    debug_assert!(THREAD_NAMES.contains(&name));
    if !HAS_THREADS {
        return Err(io::ErrorKind::Unsupported.into());
    }
    seam::enter(Call::Spawn)?;
    // std aborts if a new thread has a stack but no room for its signal stack.
    memory::check_room(2 * STACK_BYTES)?;
    #[cfg(all(any(target_os = "linux", target_os = "android"), not(miri)))]
    let counted = super::last_thread::OwnThread::count();
    let work = seam::inherited(move || {
        #[cfg(all(any(target_os = "linux", target_os = "android"), not(miri)))]
        let _counted = counted;
        #[cfg(has_sampling)]
        let _metered = super::sampling::own_cpu::Metered::this_thread();
        IS_OWN.set(true);
        work();
    });
    signals::with_all_blocked(|| thread::Builder::new().name(name.to_owned()).spawn(work))
}

/// Runs `work` as if on a thread from `spawn`.
pub fn as_own_thread(work: impl FnOnce()) {
    let before = IS_OWN.replace(true);
    work();
    IS_OWN.set(before);
}

/// Whether `spawn` started this thread.
pub fn is_own_thread() -> bool {
    IS_OWN.get()
}

/// The name that this thread was given through std, unless std has forgotten it.
///
/// `thread::current` panics late in a thread's exit, which aborts the process, and std has no
/// fallible form of it. But a scope never panics, and shows its thread's name only while `current`
/// still works. If that text ever changes, the name is missed, and a test fails.
#[cfg(any(unix, windows))]
pub(super) fn name_in_std() -> Option<String> {
    let is_known = thread::scope(|scope| format!("{scope:?}").contains("name: Some("));
    is_known.then(|| thread::current().name().map(str::to_owned)).flatten()
}
