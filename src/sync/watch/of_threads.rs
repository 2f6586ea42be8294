//! The watch on a lock that threads take.

use std::panic::Location;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::line_cell::LineCell;
use super::party::{Claim, Party};
use super::queues::{self, Watched};
use super::{events, threads};
use crate::sync::terms::{Access, Line, LockName, Patience};

/// Each round is twice as long as the last, and all take about a microsecond. A shorter wait is not seen.
const SPIN_ROUNDS: u32 = 4;

pub(in crate::sync) struct LockWatch {
    name: LockName,
    /// The number of the thread that has it exclusively, or 0. Readers are noted with their threads.
    holder: AtomicU32,
    held_at: LineCell,
    waiters: AtomicU32,
}

impl LockWatch {
    pub const fn new(name: LockName) -> Self {
        Self {
            name,
            holder: AtomicU32::new(0),
            held_at: LineCell::new(),
            waiters: AtomicU32::new(0),
        }
    }

    #[inline(always)]
    fn address(&self) -> usize {
        std::ptr::from_ref(self).addr()
    }

    /// Takes the lock with `try_now`, or else with `block`. Returns whether one of them did.
    #[inline(always)]
    #[track_caller]
    pub fn acquire(
        &self,
        access: Access,
        patience: Patience,
        try_now: impl Fn() -> bool,
        block: impl FnOnce() -> bool,
    ) -> bool {
        let is_taken =
            try_now() || self.contend((access, patience), Location::caller(), try_now, block);
        if is_taken {
            self.took(access);
        }
        is_taken
    }

    #[cold]
    #[inline(never)]
    fn contend(
        &self,
        terms: (Access, Patience),
        line: Line,
        try_now: impl Fn() -> bool,
        block: impl FnOnce() -> bool,
    ) -> bool {
        let spin = |round| ((0..2_u32 << round).for_each(|_| std::hint::spin_loop()), try_now()).1;
        (0..SPIN_ROUNDS).any(spin) || self.wait(terms, line, block)
    }

    fn wait(
        &self,
        (access, patience): (Access, Patience),
        line: Line,
        block: impl FnOnce() -> bool,
    ) -> bool {
        let claim = Claim { party: Party::this_thread(), access, line };
        let slice = events::begin_threads_wait(self, claim);
        let (is_taken, arrow) = queues::wait_in_queue(self, (claim, patience), block);
        arrow.into_iter().for_each(|arrow| events::got(self, access, arrow));
        if !is_taken {
            slice.arg("timed_out", true);
        }
        is_taken
    }

    #[inline(always)]
    #[track_caller]
    pub fn took(&self, access: Access) {
        if access == Access::Shared {
            threads::note_read(self.address(), Location::caller());
        } else {
            self.held_at.set(Location::caller());
            self.holder.store(threads::own_number(), Release);
        }
    }

    /// Call it while the lock is still held.
    #[inline(always)]
    pub fn releasing(&self, access: Access) {
        if self.waiters.load(Relaxed) != 0 {
            self.release_to_waiters(access, 1);
        }
        if access == Access::Shared {
            threads::forget_read(self.address());
        } else {
            self.holder.store(0, Relaxed);
        }
    }

    #[cold]
    #[inline(never)]
    fn release_to_waiters(&self, access: Access, most: usize) {
        events::release(self, Party::this_thread(), access, most);
    }

    /// Lets the waiters have a turn. The lock parks none that is not in the queue.
    #[inline]
    #[track_caller]
    pub fn bump(&self, access: Access, bump: impl FnOnce()) {
        if self.waiters.load(Relaxed) != 0 {
            self.releasing(access);
            self.wait((access, Patience::Endless), Location::caller(), || (bump(), true).1);
            self.took(access);
        }
    }

    /// For a condvar. `block` returns whether it was notified.
    pub fn await_signal(&self, line: Line, block: impl FnOnce() -> bool) {
        self.wait((Access::Signal, Patience::Limited), line, block);
    }

    /// Call it just before up to `most` of a condvar's waiters are woken.
    pub fn signalling(&self, most: usize) {
        self.release_to_waiters(Access::Signal, most);
    }
}

impl Watched for LockWatch {
    fn name(&self) -> LockName {
        self.name
    }

    fn waiters(&self) -> &AtomicU32 {
        &self.waiters
    }

    fn holders(&self, most: usize) -> Vec<Claim> {
        let (number, line) = (self.holder.load(Acquire), self.held_at.get());
        // Otherwise the line may be the next holder's.
        let line = line.filter(|_| number != 0 && self.holder.load(Acquire) == number);
        let claim =
            |access| move |(number, line)| Claim { party: Party::Thread(number), access, line };
        let readers = threads::readers_of(self.address()).into_iter().map(claim(Access::Shared));
        line.map(|line| (number, line))
            .map(claim(Access::Exclusive))
            .into_iter()
            .chain(readers)
            .take(most)
            .collect()
    }
}
