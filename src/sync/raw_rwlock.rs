//! parking_lot's raw reader-writer lock, watched.
#![allow(unsafe_code)]

use std::time::{Duration, Instant};

use lock_api::{
    GuardNoSend, RawRwLock as _, RawRwLockDowngrade, RawRwLockFair, RawRwLockRecursive,
    RawRwLockRecursiveTimed, RawRwLockTimed, RawRwLockUpgrade, RawRwLockUpgradeDowngrade,
    RawRwLockUpgradeFair, RawRwLockUpgradeTimed,
};

use super::terms::Access::{Exclusive, Shared, Upgradable, Upgrade};
use super::terms::LockName;
use super::terms::Patience::{Endless, Limited};
use super::watch::LockWatch;

/// The lock inside a [`RwLock`](super::RwLock), for use with [`lock_api`]'s types.
///
/// ```
/// let count = lock_api::RwLock::<solco::sync::RawRwLock, u32>::new(0);
/// *count.write() += 1;
/// ```
pub struct RawRwLock {
    inner: parking_lot::RawRwLock,
    watch: LockWatch<true>,
}

impl RawRwLock {
    pub(super) const fn new(name: LockName) -> Self {
        Self { inner: parking_lot::RawRwLock::INIT, watch: LockWatch::new(name) }
    }
}

/// The methods that take the lock for `$access`: one that blocks, and one that only tries.
macro_rules! takes {
    ($access:ident: $($unsafe:ident)? ($block:ident, $try:ident)) => {
        #[inline]
        #[track_caller]
        $($unsafe)? fn $block(&self) {
            // SAFETY: the caller's promises are the same, and at most one of the calls succeeds.
            let (try_now, block) = (|| $($unsafe)? { self.inner.$try() }, || $($unsafe)? { self.inner.$block() });
            self.watch.acquire($access, Endless, try_now, || {
                block();
                true
            });
        }

        #[inline]
        #[track_caller]
        $($unsafe)? fn $try(&self) -> bool {
            // SAFETY: the caller's promises are the same.
            let is_taken = $($unsafe)? { self.inner.$try() };
            if is_taken {
                self.watch.took($access);
            }
            is_taken
        }
    };
}

/// Those that take it within a time. `$try` is the one above.
macro_rules! takes_in_time {
    ($access:ident: $($unsafe:ident)? ($for:ident, $until:ident, $try:ident)) => {
        takes_in_time!($access: $($unsafe)? [$for, Duration, $try]);
        takes_in_time!($access: $($unsafe)? [$until, Instant, $try]);
    };
    ($access:ident: $($unsafe:ident)? [$name:ident, $limit:ty, $try:ident]) => {
        #[inline]
        #[track_caller]
        $($unsafe)? fn $name(&self, limit: $limit) -> bool {
            // SAFETY: the caller's promises are the same, and at most one of the calls succeeds.
            let (try_now, block) = (|| $($unsafe)? { self.inner.$try() }, || $($unsafe)? { self.inner.$name(limit) });
            self.watch.acquire($access, Limited, try_now, block)
        }
    };
}

/// One that gives up `$access`, and keeps `$kept` if there is one.
macro_rules! gives_up {
    ($access:ident: $name:ident $(, $kept:ident)?) => {
        #[inline]
        #[track_caller]
        unsafe fn $name(&self) {
            self.watch.releasing($access);
            // SAFETY: the caller's promises are the same.
            unsafe { self.inner.$name() };
            $(self.watch.took($kept);)?
        }
    };
}

/// One that lets the waiters have a turn.
macro_rules! bumps {
    ($access:ident: $name:ident) => {
        #[inline]
        #[track_caller]
        unsafe fn $name(&self) {
            // SAFETY: the caller's promises are the same.
            self.watch.bump($access, || unsafe { self.inner.$name() });
        }
    };
}

// SAFETY: each method has `inner` do the same, and `LockWatch::acquire` succeeds only if one of its two
// closures has.
unsafe impl lock_api::RawRwLock for RawRwLock {
    const INIT: Self = Self::new(LockName::Given("a reader-writer lock"));
    type GuardMarker = GuardNoSend;

    takes!(Shared: (lock_shared, try_lock_shared));
    takes!(Exclusive: (lock_exclusive, try_lock_exclusive));
    gives_up!(Shared: unlock_shared);
    gives_up!(Exclusive: unlock_exclusive);

    #[inline]
    fn is_locked(&self) -> bool {
        self.inner.is_locked()
    }

    #[inline]
    fn is_locked_exclusive(&self) -> bool {
        self.inner.is_locked_exclusive()
    }
}

// SAFETY: as above.
unsafe impl RawRwLockFair for RawRwLock {
    gives_up!(Shared: unlock_shared_fair);
    gives_up!(Exclusive: unlock_exclusive_fair);
    bumps!(Shared: bump_shared);
    bumps!(Exclusive: bump_exclusive);
}

// SAFETY: as above.
unsafe impl RawRwLockDowngrade for RawRwLock {
    gives_up!(Exclusive: downgrade, Shared);
}

// SAFETY: as above.
unsafe impl RawRwLockTimed for RawRwLock {
    type Duration = Duration;
    type Instant = Instant;

    takes_in_time!(Shared: (try_lock_shared_for, try_lock_shared_until, try_lock_shared));
    takes_in_time!(Exclusive: (try_lock_exclusive_for, try_lock_exclusive_until, try_lock_exclusive));
}

// SAFETY: as above.
unsafe impl RawRwLockRecursive for RawRwLock {
    takes!(Shared: (lock_shared_recursive, try_lock_shared_recursive));
}

// SAFETY: as above.
unsafe impl RawRwLockRecursiveTimed for RawRwLock {
    takes_in_time!(Shared: (
        try_lock_shared_recursive_for, try_lock_shared_recursive_until, try_lock_shared_recursive
    ));
}

// SAFETY: as above.
unsafe impl RawRwLockUpgrade for RawRwLock {
    takes!(Upgradable: (lock_upgradable, try_lock_upgradable));
    takes!(Upgrade: unsafe (upgrade, try_upgrade));
    gives_up!(Upgradable: unlock_upgradable);
}

// SAFETY: as above.
unsafe impl RawRwLockUpgradeFair for RawRwLock {
    gives_up!(Upgradable: unlock_upgradable_fair);
    bumps!(Upgradable: bump_upgradable);
}

// SAFETY: as above.
unsafe impl RawRwLockUpgradeDowngrade for RawRwLock {
    gives_up!(Upgradable: downgrade_upgradable, Shared);
    gives_up!(Exclusive: downgrade_to_upgradable, Upgradable);
}

// SAFETY: as above.
unsafe impl RawRwLockUpgradeTimed for RawRwLock {
    takes_in_time!(Upgradable: (try_lock_upgradable_for, try_lock_upgradable_until, try_lock_upgradable));
    takes_in_time!(Upgrade: unsafe (try_upgrade_for, try_upgrade_until, try_upgrade));
}
