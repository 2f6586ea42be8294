//! The raw mutex, watched.
#![allow(unsafe_code)]

use std::time::{Duration, Instant};

use lock_api::{GuardNoSend, RawMutexFair, RawMutexTimed};

use super::parking_mutex::ParkingMutex;
use super::terms::Access::Exclusive;
use super::terms::{LockName, Patience};
use super::watch::LockWatch;

/// The lock inside a [`Mutex`](super::Mutex), for use with [`lock_api`]'s types.
///
/// ```
/// let count = lock_api::Mutex::<solco::sync::RawMutex, u32>::new(0);
/// *count.lock() += 1;
/// ```
pub struct RawMutex {
    inner: ParkingMutex,
    watch: LockWatch<false>,
}

impl RawMutex {
    pub(super) const fn new(name: LockName) -> Self {
        Self { inner: ParkingMutex::new(), watch: LockWatch::new(name) }
    }

    #[inline(always)]
    #[track_caller]
    fn acquire(&self, patience: Patience, deadline: impl FnOnce() -> Option<Instant>) -> bool {
        self.watch.acquire(
            Exclusive,
            patience,
            || self.inner.try_lock(),
            || self.inner.wait_and_lock(deadline()),
        )
    }

    #[inline(always)]
    fn release(&self, is_fair: bool) {
        self.watch.releasing_if_wanted(Exclusive, self.inner.is_wanted());
        self.inner.unlock(is_fair);
    }
}

// SAFETY: each method has `inner` do the same, and `LockWatch::acquire` succeeds only if one of its two
// closures has.
unsafe impl lock_api::RawMutex for RawMutex {
    const INIT: Self = Self::new(LockName::Given("a mutex"));
    type GuardMarker = GuardNoSend;

    #[inline]
    #[track_caller]
    fn lock(&self) {
        self.acquire(Patience::Endless, || None);
    }

    #[inline]
    #[track_caller]
    fn try_lock(&self) -> bool {
        let is_taken = self.inner.try_lock();
        if is_taken {
            self.watch.took(Exclusive);
        }
        is_taken
    }

    #[inline]
    unsafe fn unlock(&self) {
        self.release(false);
    }

    #[inline]
    fn is_locked(&self) -> bool {
        self.inner.is_locked()
    }
}

// SAFETY: as above.
unsafe impl RawMutexFair for RawMutex {
    #[inline]
    unsafe fn unlock_fair(&self) {
        self.release(true);
    }

    #[inline]
    #[track_caller]
    unsafe fn bump(&self) {
        self.watch.bump(Exclusive, || {
            self.inner.unlock(true);
            self.inner.wait_and_lock(None);
        });
    }
}

// SAFETY: as above.
unsafe impl RawMutexTimed for RawMutex {
    type Duration = Duration;
    type Instant = Instant;

    #[inline]
    #[track_caller]
    fn try_lock_for(&self, timeout: Duration) -> bool {
        self.acquire(Patience::Limited, || Instant::now().checked_add(timeout))
    }

    #[inline]
    #[track_caller]
    fn try_lock_until(&self, deadline: Instant) -> bool {
        self.acquire(Patience::Limited, || Some(deadline))
    }
}
