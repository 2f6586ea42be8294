//! The threads that have used a lock: their names, and the locks that each is reading.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};

use super::readers::{self, Reads};
use crate::os;
use crate::os::fork_safe::{self, Lock};
use crate::record::allocations::OwnWork;
use crate::sync::terms::Line;

/// A thread that is too far into its exit to have a number.
pub(super) const UNKNOWN: u32 = u32::MAX / 2;

pub(super) struct Thread {
    pub number: u32,
    pub name: String,
    pub tid: AtomicU64,
    pub reads: Reads,
}

/// By number.
static THREADS: Lock<BTreeMap<u32, Arc<Thread>>> = Lock::new(BTreeMap::new());

struct Membership {
    thread: Arc<Thread>,
    /// Begins as this is dropped, and lasts until `thread` is freed.
    leaving: Option<OwnWork>,
}

thread_local! {
    /// Not 0 once the thread has used a lock.
    static NUMBER: Cell<u32> = const { Cell::new(0) };
    static MEMBERSHIP: Membership = Membership::new();
}

impl Membership {
    fn new() -> Self {
        static NUMBERS: AtomicU32 = AtomicU32::new(0);
        extern "C" fn nothing() {}
        extern "C" fn in_child() {
            if NUMBER.get() != 0 {
                with_own(|own| {
                    own.tid.store(os::thread_id(), Relaxed);
                    own.reads.list_at_next_read();
                });
            }
        }
        let (_own, earlier) = (OwnWork::begin(), NUMBERS.fetch_add(1, Relaxed));
        fork_safe::watch_for_forks();
        if earlier == 0 {
            os::on_fork(nothing, nothing, in_child);
        }
        let (name, tid) = (os::thread_name(), os::thread_id().into());
        let number = earlier % (UNKNOWN - 1) + 1;
        let thread = Arc::new(Thread { number, name, tid, reads: Reads::default() });
        NUMBER.set(number);
        THREADS.lock().insert(number, Arc::clone(&thread));
        Self { thread, leaving: None }
    }
}

impl Drop for Membership {
    fn drop(&mut self) {
        self.leaving = Some(OwnWork::begin());
        THREADS.lock().remove(&NUMBER.replace(UNKNOWN));
        readers::remove(&self.thread);
    }
}

#[inline(always)]
fn with_own(work: impl FnOnce(&Arc<Thread>)) {
    let _ = MEMBERSHIP.try_with(|own| work(&own.thread));
}

/// Never 0. Numbers repeat only after two billion threads.
#[inline(always)]
pub(super) fn own_number() -> u32 {
    #[cold]
    #[inline(never)]
    fn join() -> u32 {
        MEMBERSHIP.try_with(|_| NUMBER.get()).unwrap_or(UNKNOWN)
    }
    match NUMBER.get() {
        0 => join(),
        number => number,
    }
}

pub(super) fn find(number: u32) -> Option<Arc<Thread>> {
    THREADS.lock().get(&number).cloned()
}

#[inline(always)]
pub(super) fn note_read(lock: usize, line: Line) {
    with_own(|own| readers::note(own, lock, line));
}

#[inline(always)]
pub(super) fn forget_read(lock: usize) {
    with_own(|own| own.reads.forget(lock));
}
