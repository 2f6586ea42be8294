//! The threads that have used a lock: their names, and the locks that each is reading.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicU64, AtomicUsize};

use super::line_cell::LineCell;
use crate::os;
use crate::os::fork_safe::{self, Lock};
use crate::record::allocations::OwnWork;
use crate::sync::terms::Line;

/// A thread that is too far into its exit to have a number.
pub(super) const UNKNOWN: u32 = u32::MAX / 2;
/// A thread's further read locks are not noted.
const MAX_READS: usize = 16;

pub(super) struct Thread {
    pub name: String,
    pub tid: AtomicU64,
    /// Each one's address, or 0, and where it was taken.
    reads: [(AtomicUsize, LineCell); MAX_READS],
}

/// By number.
static THREADS: Lock<BTreeMap<u32, Arc<Thread>>> = Lock::new(BTreeMap::new());

struct Membership(Option<Arc<Thread>>);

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
                with_own(|own| own.tid.store(os::thread_id(), Relaxed));
            }
        }
        let (_own, earlier) = (OwnWork::begin(), NUMBERS.fetch_add(1, Relaxed));
        fork_safe::watch_for_forks();
        if earlier == 0 {
            os::on_fork(nothing, nothing, in_child);
        }
        let (name, tid) = (os::thread_name(), os::thread_id().into());
        let thread = Arc::new(Thread { name, tid, reads: Default::default() });
        NUMBER.set(earlier % (UNKNOWN - 1) + 1);
        THREADS.lock().insert(NUMBER.get(), Arc::clone(&thread));
        Self(Some(thread))
    }
}

impl Drop for Membership {
    fn drop(&mut self) {
        let _own = OwnWork::begin();
        THREADS.lock().remove(&NUMBER.replace(UNKNOWN));
        self.0 = None;
    }
}

#[inline(always)]
fn with_own(work: impl FnOnce(&Thread)) {
    let _ = MEMBERSHIP.try_with(|own| own.0.as_deref().map(work));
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
    with_own(|own| {
        if let Some((address, place)) = own.reads.iter().find(|it| it.0.load(Relaxed) == 0) {
            place.set(line);
            address.store(lock, Release);
        }
    });
}

#[inline(always)]
pub(super) fn forget_read(lock: usize) {
    with_own(|own| {
        own.reads.iter().find(|it| it.0.load(Relaxed) == lock).inspect(|it| it.0.store(0, Relaxed));
    });
}

/// The numbers of the threads that are reading `lock`, and where each took it.
pub(super) fn readers_of(lock: usize) -> Vec<(u32, Line)> {
    let line = |thread: &Thread| thread.reads.iter().find(|it| it.0.load(Acquire) == lock)?.1.get();
    THREADS.lock().iter().filter_map(|(number, thread)| Some((*number, line(thread)?))).collect()
}
