//! The bytes that the program has allocated and not freed, since the process began.
//!
//! Each thread adds its own changes to the total once they pass a limit, and when it exits.

use std::cell::Cell;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use crate::os::{self, ThreadExitHook};
use crate::record::allocations::{ACCOUNT, Account, with_account};

const LIMIT: i64 = 16 << 10;

static LIVE: AtomicI64 = AtomicI64::new(0);
/// The most since `take_peak` was last called.
static PEAK: AtomicI64 = AtomicI64::new(0);
pub(crate) static AT_EXIT: ThreadExitHook = ThreadExitHook::new();

thread_local! {
    /// Twice the headroom that the thread had after its last update. That is 0 until it is sure to make one
    /// at its exit, and after that.
    static WINDOW: Cell<i64> = const { Cell::new(0) };
    static HAS_HOOK: Cell<bool> = const { Cell::new(false) };
}

#[inline(always)]
pub(super) fn subtract(size: usize) {
    let raise = |own: &Account| {
        own.ceiling.update(|it| it.wrapping_add(size as u64));
        own.headroom()
    };
    if ACCOUNT.with(raise) > WINDOW.get() {
        publish();
    }
}

/// Adds this thread's changes to the total.
#[cold]
#[inline(never)]
pub(super) fn publish() {
    if ACCOUNT.with(|own| own.before_own_work.get().is_none()) {
        publish_and_allow(WINDOW.get() / 2);
        if !HAS_HOOK.replace(true) && AT_EXIT.set(|| publish_and_allow(0)) {
            publish_and_allow(LIMIT);
        }
    }
}

fn publish_and_allow(headroom: i64) {
    let left = with_account(|own| {
        let left = own.headroom();
        own.set_headroom(headroom);
        left
    });
    let bytes = (WINDOW.replace(2 * headroom) / 2).wrapping_sub(left);
    if bytes != 0 && !os::is_own_thread() {
        let live = LIVE.fetch_add(bytes, Relaxed).wrapping_add(bytes);
        if live > PEAK.load(Relaxed) {
            PEAK.fetch_max(live, Relaxed);
        }
    }
}

pub(crate) fn now() -> u64 {
    LIVE.load(Relaxed).max(0) as u64
}

/// The most since the last call.
pub(crate) fn take_peak() -> u64 {
    PEAK.swap(LIVE.load(Relaxed), Relaxed).max(0) as u64
}
