//! Whether tasks measure the time from a wake-up to its poll.
//!
//! It is not the default, because a task must then give its future a waker of solco's. That costs time,
//! and some executors' timers accept only their own wakers.

use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

const ASKED_FOR: u8 = 1;
const SUITS_EXECUTOR: u8 = 2;
const REFUSED: u8 = 4;

static STATE: AtomicU8 = AtomicU8::new(0);

#[inline(always)]
pub(crate) fn are_wanted() -> bool {
    matches!(STATE.load(Relaxed), 1..REFUSED)
}

/// Takes on the setting of a session that starts.
#[cfg_attr(not(feature = "record"), allow(dead_code))]
pub(crate) fn set(setting: Option<bool>) {
    let bits = setting.map_or(0, |on| if on { ASKED_FOR } else { REFUSED });
    STATE.fetch_and(SUITS_EXECUTOR, Relaxed);
    STATE.fetch_or(bits, Relaxed);
}

/// What `set` was given last.
#[cfg(feature = "record")]
pub(crate) fn setting() -> Option<bool> {
    let bits = STATE.load(Relaxed) & !SUITS_EXECUTOR;
    (bits != 0).then_some(bits == ASKED_FOR)
}

/// From now on they are measured, unless a session refuses.
#[cfg(feature = "tokio")]
pub(crate) fn make_default() {
    STATE.fetch_or(SUITS_EXECUTOR, Relaxed);
}
