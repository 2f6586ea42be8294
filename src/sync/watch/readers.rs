//! The read locks that each thread holds, and the threads that have read lately.
//!
//! A wait looks for a lock's readers among those threads only. Now and then it also *sweeps* them: it
//! marks each as idle, and removes those that are still so marked and hold nothing.
//!
//! A reader notes its lock and then looks at its mark, with no fence in between. So it can miss a new
//! mark, but the next sweep comes so much later that it sees the note.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicU8, AtomicUsize, compiler_fence};

use super::line_cell::LineCell;
use super::threads::Thread;
use crate::clock;
use crate::os::fork_safe::Lock;
use crate::record::allocations::OwnAllocations;
use crate::sync::terms::Line;

/// A thread's further read locks are not noted.
const MAX_READS: usize = 16;
const SWEEPS_APART_NANOS: u64 = 10_000_000;

// A thread's marks.
const UNLISTED: u8 = 0;
const IDLE: u8 = 1;
const ACTIVE: u8 = 2;

#[derive(Default)]
#[repr(C)]
pub(super) struct Reads {
    /// First, so that it lies beside the place that most reads take.
    mark: AtomicU8,
    /// Each one's address, or 0, and where it was taken.
    locks: [(AtomicUsize, LineCell); MAX_READS],
}

#[derive(Default)]
struct Readers {
    /// By number.
    threads: BTreeMap<u32, Arc<Thread>>,
    /// On the boot clock.
    next_sweep: u64,
}

static READERS: Lock<Readers> = Lock::new(Readers { threads: BTreeMap::new(), next_sweep: 0 });

impl Reads {
    #[inline(always)]
    pub fn forget(&self, lock: usize) {
        if let Some((address, _)) = self.locks.iter().find(|it| it.0.load(Relaxed) == lock) {
            address.store(0, Relaxed);
        }
    }

    /// For a forked child, whose list starts again if the fork found it locked.
    pub fn list_at_next_read(&self) {
        self.mark.store(UNLISTED, Relaxed);
    }

    /// Takes it a step towards `UNLISTED`, unless it holds a lock. Returns whether it stays listed.
    fn age(&self) -> bool {
        self.mark.compare_exchange(ACTIVE, IDLE, SeqCst, SeqCst).is_ok()
            || self.locks.iter().any(|it| it.0.load(Relaxed) != 0)
            || self.mark.compare_exchange(IDLE, UNLISTED, SeqCst, SeqCst).is_err()
    }
}

/// Notes that the calling thread, which is `own`, reads `lock`.
#[inline(always)]
pub(super) fn note(own: &Arc<Thread>, lock: usize, line: Line) {
    if let Some((address, place)) = own.reads.locks.iter().find(|it| it.0.load(Relaxed) == 0) {
        place.set(line);
        address.store(lock, Release);
        compiler_fence(SeqCst);
        if own.reads.mark.load(Relaxed) != ACTIVE {
            activate(own);
        }
    }
}

#[cold]
#[inline(never)]
fn activate(own: &Arc<Thread>) {
    if own.reads.mark.swap(ACTIVE, SeqCst) == UNLISTED {
        let _own = OwnAllocations::begin();
        READERS.lock().threads.insert(own.number, Arc::clone(own));
    }
}

pub(super) fn remove(thread: &Thread) {
    READERS.lock().threads.remove(&thread.number);
}

/// The numbers of the threads that are reading `lock`, and where each took it.
pub(super) fn of(lock: usize) -> Vec<(u32, Line)> {
    let mut readers = READERS.lock();
    if clock::boot_nanos() >= readers.next_sweep {
        let _own = OwnAllocations::begin();
        readers.threads.retain(|_, thread| thread.reads.age());
        readers.next_sweep = clock::boot_nanos() + SWEEPS_APART_NANOS;
    }
    let line = |reads: &Reads| reads.locks.iter().find(|it| it.0.load(Acquire) == lock)?.1.get();
    readers.threads.iter().filter_map(|(number, it)| Some((*number, line(&it.reads)?))).collect()
}

#[cfg(all(test, not(loom)))]
mod tests {
    use std::panic::Location;

    use solco_test_support::eventually;

    use super::super::threads;
    use super::*;

    fn is_listed(number: u32) -> bool {
        READERS.lock().threads.contains_key(&number)
    }

    #[test]
    fn a_wait_looks_only_at_threads_that_hold_a_read_lock_or_did_lately() {
        // Any addresses that no lock has.
        let (held, brief) = (8, 16);
        let numbers_reading = |lock| of(lock).into_iter().map(|it| it.0).collect::<Vec<_>>();
        let holder = threads::own_number();
        threads::note_read(held, Location::caller());
        let come_and_go = || {
            let number = threads::own_number();
            for _ in 0..2 {
                threads::note_read(brief, Location::caller());
                assert_eq!(numbers_reading(brief), [number]);
                threads::forget_read(brief);
                eventually("the idle thread leaves the list", || {
                    assert_eq!(numbers_reading(held), [holder]);
                    !is_listed(number)
                });
            }
            threads::note_read(brief, Location::caller());
            number
        };
        let exited = std::thread::scope(|scope| scope.spawn(come_and_go).join().unwrap());
        assert!(!is_listed(exited));
        threads::forget_read(held);
    }
}
