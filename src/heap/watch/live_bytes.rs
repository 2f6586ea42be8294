//! The bytes that the program has allocated and not freed, since the process began.
//!
//! Each thread adds its own changes to the total once they pass a limit, and when it exits.

use std::cell::Cell;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use crate::os::{self, ThreadExitHook};
use crate::record::allocations::ACCOUNT;

const LIMIT: i64 = 16 << 10;

static LIVE: AtomicI64 = AtomicI64::new(0);
/// The most since `take_peak` was last called.
static PEAK: AtomicI64 = AtomicI64::new(0);

thread_local! {
    /// 0 until the thread is sure to publish at its exit, and after that.
    static OWN_LIMIT: Cell<i64> = const { Cell::new(0) };
    static HAS_HOOK: Cell<bool> = const { Cell::new(false) };
}

#[inline(always)]
fn change(bytes: i64) -> i64 {
    ACCOUNT
        .with(|own| (own.unpublished.update(|it| it.wrapping_add(bytes)), own.unpublished.get()).1)
}

#[inline(always)]
pub(super) fn add(size: usize) {
    if change(size as i64) > OWN_LIMIT.get() {
        publish();
    }
}

#[inline(always)]
pub(super) fn subtract(size: usize) {
    if change((size as i64).wrapping_neg()).wrapping_add(OWN_LIMIT.get()) < 0 {
        publish();
    }
}

#[cold]
#[inline(never)]
pub(super) fn publish() {
    static AT_EXIT: ThreadExitHook = ThreadExitHook::new();
    fn at_exit() {
        OWN_LIMIT.set(0);
        publish();
    }
    let (bytes, is_own_work) =
        ACCOUNT.with(|own| (own.unpublished.take(), own.before_own_work.get().is_some()));
    if !is_own_work && !os::is_own_thread() {
        let live = LIVE.fetch_add(bytes, Relaxed).wrapping_add(bytes);
        if live > PEAK.load(Relaxed) {
            PEAK.fetch_max(live, Relaxed);
        }
    }
    if !HAS_HOOK.replace(true) && AT_EXIT.set(at_exit) {
        OWN_LIMIT.set(LIMIT);
    }
}

pub(crate) fn now() -> u64 {
    LIVE.load(Relaxed).max(0) as u64
}

/// The most since the last call.
pub(crate) fn take_peak() -> u64 {
    PEAK.swap(LIVE.load(Relaxed), Relaxed).max(0) as u64
}
