//! The watch on a lock that threads take.

use std::panic::Location;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::holder::{Holder, Tenure};
use super::line_cell::LineCell;
use super::party::{LockClaim, Party};
use super::queues::{self, Watched};
use super::{events, readers, threads};
use crate::record::writer::urgent::Urgent;
use crate::sync::terms::{Access, Line, LockName, Patience};

/// Each round is twice as long as the last, and all take about a microsecond. A shorter wait is not seen.
const SPIN_ROUNDS: u32 = 4;
/// Above any thread's stamp.
const UPGRADABLE: u32 = 1 << 31;

pub(in crate::sync) struct LockWatch<const HAS_READERS: bool> {
    name: LockName,
    /// The stamp of the thread that has it to itself or `UPGRADABLE`, or else 0. Plain readers are
    /// noted with their threads.
    holder: AtomicU32,
    held_at: LineCell,
    queue_stamp: AtomicU32,
}

impl<const HAS_READERS: bool> LockWatch<HAS_READERS> {
    pub const fn new(name: LockName) -> Self {
        Self {
            name,
            holder: AtomicU32::new(0),
            held_at: LineCell::new(),
            queue_stamp: AtomicU32::new(0),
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
            try_now() || self.contend(access, patience, Location::caller(), try_now, block);
        if is_taken {
            self.took(access);
        }
        is_taken
    }

    #[cold]
    #[inline(never)]
    fn contend(
        &self,
        access: Access,
        patience: Patience,
        line: Line,
        try_now: impl Fn() -> bool,
        block: impl FnOnce() -> bool,
    ) -> bool {
        for round in 0..SPIN_ROUNDS {
            (0..2_u32 << round).for_each(|_| std::hint::spin_loop());
            if try_now() {
                return true;
            }
        }
        // A thread that upgrades holds the lock already.
        if access != Access::Upgrade {
            events::keep_pace_with_drain();
        }
        self.wait(access, patience, line, block)
    }

    fn wait(
        &self,
        access: Access,
        patience: Patience,
        line: Line,
        block: impl FnOnce() -> bool,
    ) -> bool {
        let _urgent = Urgent::begin();
        let claim = LockClaim { party: Party::this_thread(), access, line };
        let slice = events::begin_threads_wait(self, claim);
        let (is_taken, arrow) = queues::wait_in_queue(self, claim, patience, block);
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
            let kind = if access == Access::Upgradable { UPGRADABLE } else { 0 };
            self.holder.store(threads::own_stamp() | kind, Release);
        }
    }

    /// Call it while the lock is still held.
    #[inline(always)]
    pub fn releasing(&self, access: Access) {
        self.releasing_if_wanted(access, true);
    }

    /// The same for a lock that knows whether this release may end a wait.
    #[inline(always)]
    pub fn releasing_if_wanted(&self, access: Access, is_wanted: bool) {
        if is_wanted && self.queue_stamp.load(Relaxed) != 0 {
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
        if self.queue_stamp.load(Relaxed) != 0 {
            self.releasing(access);
            self.wait(access, Patience::Endless, Location::caller(), || {
                bump();
                true
            });
            self.took(access);
        }
    }

    /// For a condvar. `block` returns whether it was notified, and leaves no lock held.
    pub fn await_signal(&self, line: Line, block: impl FnOnce() -> bool) {
        self.wait(Access::Signal, Patience::Limited, line, block);
        events::keep_pace_with_drain();
    }

    /// Call it just before up to `most` of a condvar's waiters are woken.
    pub fn signalling(&self, most: usize) {
        self.release_to_waiters(Access::Signal, most);
    }
}

impl<const HAS_READERS: bool> Watched for LockWatch<HAS_READERS> {
    fn name(&self) -> LockName {
        self.name
    }

    fn queue_stamp(&self) -> &AtomicU32 {
        &self.queue_stamp
    }

    fn holders(&self, most: usize) -> Vec<Holder> {
        let (stamp, line) = (self.holder.load(Acquire), self.held_at.get());
        // Otherwise the line may be the next holder's.
        let line = line.filter(|_| stamp != 0 && self.holder.load(Acquire) == stamp);
        let thread = |number, access, line, round| Holder {
            claim: LockClaim { party: Party::Thread(number), access, line },
            tenure: Tenure::Locked { round },
        };
        let access = if stamp & UPGRADABLE == 0 { Access::Exclusive } else { Access::Upgradable };
        let (number, round) = (threads::number_in(stamp), threads::round_in(stamp));
        let holder = line.map(|line| thread(number, access, line, Some(round)));
        // Finding them means a look at every thread that has read lately.
        let may_have_readers =
            HAS_READERS && holder.is_none_or(|it| it.claim.access != Access::Exclusive);
        let readers = may_have_readers.then(|| readers::of(self.address())).into_iter().flatten();
        let readers = readers.map(|(number, line)| thread(number, Access::Shared, line, None));
        holder.into_iter().chain(readers).take(most).collect()
    }
}
