//! A mutex on parking_lot's queues, with its fairness, that also tells when a release matters to a waiter.
//!
//! A thread can release a lock thousands of times while a waiter wakes up. parking_lot's own mutex does not tell
//! those releases from one that ends a wait, so each would have to read the clock.
#![allow(unsafe_code)]

use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::Instant;

use parking_lot_core::{DEFAULT_PARK_TOKEN, ParkResult, SpinWait, UnparkResult, UnparkToken};

const LOCKED: u8 = 1;
/// A thread sleeps on it, or is about to.
const PARKED: u8 = 2;
/// A waiter has found it locked since it was taken.
const WANTED: u8 = 4;

const TRY_AGAIN: UnparkToken = UnparkToken(0);
const HANDED_OVER: UnparkToken = UnparkToken(1);

pub(super) struct ParkingMutex(AtomicU8);

impl ParkingMutex {
    pub const fn new() -> Self {
        Self(AtomicU8::new(0))
    }

    #[inline(always)]
    pub fn try_lock(&self) -> bool {
        let take = |state| (state & LOCKED == 0).then_some(state | LOCKED);
        self.0.fetch_update(Acquire, Relaxed, take).is_ok()
    }

    pub fn is_locked(&self) -> bool {
        self.0.load(Relaxed) & LOCKED != 0
    }

    /// For its holder: whether the next release may end a wait.
    #[inline(always)]
    pub fn is_wanted(&self) -> bool {
        self.0.load(Relaxed) != LOCKED
    }

    fn key(&self) -> usize {
        std::ptr::from_ref(self).addr()
    }

    /// Sets `bit`, unless the lock is free. Returns the state before.
    fn mark(&self, bit: u8) -> u8 {
        let mark = |state| (state & (LOCKED | bit) == LOCKED).then_some(state | bit);
        self.0.fetch_update(Relaxed, Relaxed, mark).unwrap_or_else(|state| state)
    }

    /// Returns false if the deadline comes first.
    pub fn wait_and_lock(&self, deadline: Option<Instant>) -> bool {
        let mut spins = SpinWait::new();
        while !self.try_lock() {
            let state = self.mark(WANTED);
            if state & LOCKED == 0
                || state & PARKED == 0 && spins.spin()
                || self.mark(PARKED) & LOCKED == 0
            {
                continue;
            }
            let must_sleep = || self.0.load(Relaxed) & (LOCKED | PARKED) == LOCKED | PARKED;
            let time_out = |_, was_last| {
                if was_last {
                    self.0.fetch_and(!PARKED, Relaxed);
                }
            };
            // SAFETY: the key is this lock's own address, and the closures neither panic nor call parking_lot.
            match unsafe {
                parking_lot_core::park(
                    self.key(),
                    must_sleep,
                    || (),
                    time_out,
                    DEFAULT_PARK_TOKEN,
                    deadline,
                )
            } {
                ParkResult::Unparked(HANDED_OVER) => break,
                ParkResult::TimedOut => return false,
                _ => spins.reset(),
            }
        }
        true
    }

    /// Only for its holder. If it `is_fair`, a thread that sleeps gets the lock before any other can.
    #[inline(always)]
    pub fn unlock(&self, is_fair: bool) {
        if self.0.compare_exchange(LOCKED, 0, Release, Relaxed).is_err() {
            self.unlock_wanted(is_fair);
        }
    }

    #[cold]
    fn unlock_wanted(&self, is_fair: bool) {
        if self.0.compare_exchange(LOCKED | WANTED, 0, Release, Relaxed).is_ok() {
            return;
        }
        // It runs while no thread can go to sleep here. The queue asks for fairness about twice a millisecond.
        let pass_on = |woken: UnparkResult| {
            let hands_over = woken.unparked_threads != 0 && (is_fair || woken.be_fair);
            let (locked, token) = if hands_over { (LOCKED, HANDED_OVER) } else { (0, TRY_AGAIN) };
            self.0.store(if woken.have_more_threads { locked | PARKED } else { locked }, Release);
            token
        };
        // SAFETY: as for `park`.
        unsafe { parking_lot_core::unpark_one(self.key(), pass_on) };
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::AtomicU64;
    use std::time::Duration;

    use super::*;

    #[test]
    fn threads_take_turns_however_they_wait_and_release() {
        let (lock, count) = (ParkingMutex::new(), AtomicU64::new(0));
        let work = |thread: u64| {
            for round in 0..5000 {
                let deadline = || {
                    (thread.is_multiple_of(2)).then(|| Instant::now() + Duration::from_micros(20))
                };
                while !lock.wait_and_lock(deadline()) {}
                let before = count.load(Relaxed);
                if round % 50 == 0 {
                    std::thread::sleep(Duration::from_micros(50));
                }
                count.store(before + 1, Relaxed);
                lock.unlock(round % 3 == 0);
            }
        };
        std::thread::scope(|scope| (0..6).for_each(|thread| _ = scope.spawn(move || work(thread))));
        assert_eq!((count.into_inner(), lock.0.into_inner()), (30_000, 0));
    }

    #[test]
    fn a_fair_release_goes_to_the_sleeper_and_only_the_first_release_is_wanted() {
        let lock = ParkingMutex::new();
        assert!(lock.try_lock() && !lock.is_wanted());
        assert!(!lock.wait_and_lock(Some(Instant::now())) && lock.is_wanted());
        lock.unlock(false);
        assert!(lock.try_lock() && !lock.is_wanted());
        std::thread::scope(|scope| {
            scope.spawn(|| lock.wait_and_lock(None));
            let count_sleepers = |found: &mut bool| {
                let skip = |_| {
                    *found = true;
                    parking_lot_core::FilterOp::Skip
                };
                // SAFETY: as for `park`.
                unsafe { parking_lot_core::unpark_filter(lock.key(), skip, |_| TRY_AGAIN) }
            };
            let mut has_sleeper = false;
            while !has_sleeper {
                count_sleepers(&mut has_sleeper);
            }
            lock.unlock(true);
            assert!(!lock.try_lock());
        });
    }
}

#[cfg(all(test, loom))]
mod models {
    use solco_test_atomics::{Guarded, explore, on_two_threads, spin_loop};

    use super::*;

    /// A sleep would stop all of loom's threads, so a waiter spins.
    #[test]
    fn a_holder_sees_what_the_one_before_has_written() {
        explore(|| {
            let shared = std::rc::Rc::new((ParkingMutex::new(), Guarded::default()));
            on_two_threads(&shared, |(lock, count)| {
                if !lock.try_lock() {
                    lock.mark(WANTED);
                    while !lock.try_lock() {
                        spin_loop();
                    }
                }
                count.add_one();
                lock.unlock(false);
            });
            assert_eq!(shared.1.get(), 2);
        });
    }
}
