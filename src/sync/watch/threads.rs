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

const NUMBER_BITS: u32 = 24;
/// A stamp's top bit is left to the locks.
const ROUND_BITS: u32 = 7;
/// A thread that is too far into its exit to have a number.
pub(super) const UNKNOWN: u32 = (1 << NUMBER_BITS) - 1;

pub(super) struct Thread {
    pub number: u32,
    pub name: String,
    pub tid: AtomicU64,
    pub reads: Reads,
    /// Rises whenever a poll on this thread leaves a task waiting for a lock. So a lock that the thread took in
    /// an earlier round was held around that poll, as around `block_on`.
    round: AtomicU64,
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
    /// The number, and above it the low bits of the round. A lock notes both with one store.
    static STAMP: Cell<u32> = const { Cell::new(0) };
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
        let mut threads = THREADS.lock();
        let mut number = earlier % (UNKNOWN - 1) + 1;
        while threads.contains_key(&number) {
            number = NUMBERS.fetch_add(1, Relaxed) % (UNKNOWN - 1) + 1;
        }
        let thread =
            Arc::new(Thread { number, name, tid, reads: Reads::default(), round: 0.into() });
        NUMBER.set(number);
        STAMP.set(number);
        threads.insert(number, Arc::clone(&thread));
        Self { thread, leaving: None }
    }
}

impl Drop for Membership {
    fn drop(&mut self) {
        self.leaving = Some(OwnWork::begin());
        STAMP.set(UNKNOWN);
        THREADS.lock().remove(&NUMBER.replace(UNKNOWN));
        readers::remove(&self.thread);
    }
}

#[inline(always)]
fn with_own(work: impl FnOnce(&Arc<Thread>)) {
    let _ = MEMBERSHIP.try_with(|own| work(&own.thread));
}

/// Never 0.
#[inline(always)]
pub(super) fn own_stamp() -> u32 {
    #[cold]
    #[inline(never)]
    fn join() -> u32 {
        MEMBERSHIP.try_with(|_| STAMP.get()).unwrap_or(UNKNOWN)
    }
    match STAMP.get() {
        0 => join(),
        stamp => stamp,
    }
}

/// Never 0. That of a thread which has exited comes again after 16 million threads.
#[inline(always)]
pub(super) fn own_number() -> u32 {
    number_in(own_stamp())
}

#[inline(always)]
pub(super) fn number_in(stamp: u32) -> u32 {
    stamp & UNKNOWN
}

pub(super) fn round_in(stamp: u32) -> u8 {
    short_round((stamp >> NUMBER_BITS).into())
}

/// As much of `round` as a stamp has.
pub(super) fn short_round(round: u64) -> u8 {
    (round % (1 << ROUND_BITS)) as u8
}

/// Begins this thread's next round, and returns it.
pub(super) fn begin_round() -> u64 {
    let mut round = 0;
    with_own(|own| {
        round = own.round.fetch_add(1, Relaxed) + 1;
        STAMP.set(own.number | u32::from(short_round(round)) << NUMBER_BITS);
    });
    round
}

pub(super) fn round_of(number: u32) -> Option<u64> {
    THREADS.lock().get(&number).map(|thread| thread.round.load(Relaxed))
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
