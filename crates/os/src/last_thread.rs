//! Ends the process when only solco's threads are left.
//!
//! After `main` has called `pthread_exit`, the C library calls `exit(0)` as the last thread ends.
//! solco's threads would put that off for ever, and they take no signals.
//!
//! Invariant: while this copy of solco has threads, either each of the host's threads that started
//! one is alive, or the *watcher* runs. So most programs never have a watcher.

use std::ffi::{CStr, c_void};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use std::{fs, mem, ptr};

use super::threads::{THREAD_NAMES, is_own_thread};
use super::{ThreadExitHook, Uncancellable};
use crate::platform::signals::{self, Mask};
use crate::procfs::{self, Stat};

const WATCHER: &CStr = c"solco-exit";
const PERIOD: Duration = Duration::from_millis(20);

/// The pid in the upper half, so that a forked child starts from nothing. The lower half has
/// `THREAD` for each of this copy's threads, and the bit `WATCHED`.
static STATE: AtomicU64 = AtomicU64::new(0);
const WATCHED: u32 = 1;
const THREAD: u32 = 2;

/// Changes this process's state, unless `change` refuses. Returns whether it has.
fn update(change: impl Fn(u32) -> Option<u32>) -> bool {
    let pid = u64::from(std::process::id());
    let change = |word: u64| {
        let state = if word >> 32 == pid { word as u32 } else { 0 };
        Some(pid << 32 | u64::from(change(state)?))
    };
    STATE.fetch_update(Relaxed, Relaxed, change).is_ok()
}

/// Counts one of solco's threads, until it is dropped.
pub(super) struct OwnThread(());

impl OwnThread {
    /// Call it on the thread that starts the new one.
    pub fn count() -> Self {
        static AT_EXIT: ThreadExitHook = ThreadExitHook::new();
        update(|state| state.checked_add(THREAD));
        if !is_own_thread() {
            AT_EXIT.set(start_watcher);
        }
        Self(())
    }
}

impl Drop for OwnThread {
    fn drop(&mut self) {
        update(|state| state.checked_sub(THREAD));
    }
}

/// Runs on a thread of the host's, so the watcher shares the host's descriptors, which exit
/// handlers need. It is not one of std's threads, so it has the stack that the host's threads get.
fn start_watcher() {
    if !update(|state| (state >= THREAD && state & WATCHED == 0).then_some(state | WATCHED)) {
        return;
    }
    let _uncancellable = Uncancellable::begin();
    let mask = Box::into_raw(Box::new(Mask::of_this_thread()));
    // SAFETY: zeros are a valid `pthread_t`, and null asks for the default attributes. The box goes to
    // the new thread, or else is freed here. A copy that has threads stays loaded.
    signals::with_all_blocked(|| unsafe {
        let mut thread = mem::zeroed();
        if libc::pthread_create(&mut thread, ptr::null(), watch, mask.cast()) == 0 {
            libc::pthread_detach(thread);
        } else {
            drop(Box::from_raw(mask));
            update(|state| Some(state & !WATCHED));
        }
    });
}

extern "C" fn watch(hosts_mask: *mut c_void) -> *mut c_void {
    // SAFETY: `start_watcher` has passed this box, and no longer uses it.
    let hosts_mask = *unsafe { Box::from_raw(hosts_mask.cast::<Mask>()) };
    let mut hosts_name = [0_u8; 16];
    // SAFETY: `PR_GET_NAME` writes at most 16 bytes, and the new name ends in a NUL.
    unsafe {
        libc::prctl(libc::PR_GET_NAME, hosts_name.as_mut_ptr());
        libc::prctl(libc::PR_SET_NAME, WATCHER.as_ptr());
    }
    let mut witness = None;
    while should_exit(&mut witness) != Some(true) {
        if update(|state| (state < THREAD).then_some(0)) {
            return ptr::null_mut();
        }
        std::thread::sleep(PERIOD);
    }
    // From here on it stands for the host's last thread.
    hosts_mask.apply();
    // SAFETY: the kernel has ended the name with a NUL. No other thread calls `exit`: the host has
    // none, and the other watchers leave it to this one.
    unsafe {
        libc::prctl(libc::PR_SET_NAME, hosts_name.as_ptr());
        libc::exit(0)
    }
}

fn stat_of(tid: u32) -> Option<Stat> {
    Stat::of(format_args!("self/task/{tid}"))
}

/// Whether the C library would wait for it without solco. The kernel starts io_uring's threads.
fn keeps_host_alive(thread: &Stat) -> bool {
    !thread.has_ended && !THREAD_NAMES.contains(&&*thread.name) && !thread.name.starts_with("iou-")
}

/// Whether the host has no thread left, and this is the watcher to end it: each copy of solco can have
/// one. `None` if that cannot be told just now.
///
/// `witness` is a thread of the host's. While that lives, the others need no look.
fn should_exit(witness: &mut Option<u32>) -> Option<bool> {
    // The link goes with the main thread, and reading it takes no descriptor.
    if fs::read_link("/proc/self/exe").is_ok()
        || witness.and_then(stat_of).is_some_and(|thread| keeps_host_alive(&thread))
    {
        return Some(false);
    }
    let tids = procfs::numbers_in("/proc/self/task");
    let mut first_watcher = u32::MAX;
    for tid in &tids {
        let thread = stat_of(*tid)?;
        if keeps_host_alive(&thread) {
            *witness = Some(thread.tid);
            return Some(false);
        }
        if thread.name.as_bytes() == WATCHER.to_bytes() && !thread.has_ended {
            first_watcher = first_watcher.min(thread.tid);
        }
    }
    // The list can miss a thread while others come and go. But none that it has can start one of the host's
    // any more. So if they are all still there after this count, and are as many, there is no other.
    let main = Stat::of("self")?;
    tids.iter().try_for_each(|tid| stat_of(*tid).map(drop))?;
    // `gettid` gives another number if `/proc` belongs to another pid namespace.
    let own = Stat::of("thread-self")?;
    Some(main.has_ended && main.threads_in_process == tids.len() && own.tid == first_watcher)
}
