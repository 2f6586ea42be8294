//! Ids for threads, tasks, spans and flows, with no shared counter on the hot path.
#![cfg_attr(
    not(test),
    deny(clippy::indexing_slicing, clippy::unwrap_used, clippy::expect_used, clippy::panic),
    deny(clippy::unreachable, clippy::string_slice)
)]

use std::cell::Cell;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::os::random;

const BLOCK: u64 = 1024;

static NEXT_BLOCK: AtomicU64 = AtomicU64::new(0);
/// 0 until it is drawn.
static SALT: AtomicU64 = AtomicU64::new(0);

thread_local!(static NEXT: Cell<u64> = const { Cell::new(0) });

/// A number that is not 0, and that this process gives out once. In the program itself it is small.
#[inline]
pub(crate) fn next() -> u64 {
    let mut id = NEXT.get();
    if id.is_multiple_of(BLOCK) {
        id = start_block();
    }
    NEXT.set(id + 1);
    id
}

#[cold]
fn start_block() -> u64 {
    NEXT_BLOCK.fetch_add(BLOCK, Relaxed) + 1
}

/// Makes this copy's ids start far from those of the process's other copies. They stay below 2^53, which
/// JSON can hold.
pub(crate) fn move_apart() {
    let start = 1 << 52 | random() >> 13;
    NEXT_BLOCK.fetch_add(start - start % BLOCK, Relaxed);
}

/// A random number for this process. Added to an id, it makes one that no other process uses.
#[inline]
pub(crate) fn salt() -> u64 {
    match SALT.load(Relaxed) {
        0 => draw_salt(),
        salt => salt,
    }
}

#[cold]
fn draw_salt() -> u64 {
    super::registry::guard_against_fork();
    let salt = random() | 1;
    SALT.compare_exchange(0, salt, Relaxed, Relaxed).err().unwrap_or(salt)
}

/// Makes a forked child draw a salt of its own.
pub(super) fn reset() {
    SALT.store(0, Relaxed);
}
