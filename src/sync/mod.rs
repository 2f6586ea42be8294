//! Locks that show in the trace who waited for whom.
//!
//! [`Mutex`], [`RwLock`] and [`Condvar`] have [parking_lot](https://docs.rs/parking_lot)'s API, and
//! [`AsyncLock`] wraps any async lock. A lock that is free records nothing. A wait is a slice in the
//! category `lock` that names the holder and its line, and `solco stuck` finds deadlocks.
//!
//! ```
//! use solco::sync::Mutex;
//!
//! static ACCOUNTS: Mutex<Vec<u64>> = Mutex::named("accounts", Vec::new());
//!
//! ACCOUNTS.lock().push(100);
//! assert_eq!(*ACCOUNTS.lock(), [100]);
//! ```
//!
//! Without the `record` feature they are plain locks.
#![cfg_attr(
    not(test),
    deny(clippy::indexing_slicing, clippy::unwrap_used, clippy::expect_used, clippy::panic),
    deny(clippy::unreachable, clippy::string_slice)
)]

mod async_lock;
mod condvar;
mod locks;
mod parking_mutex;
mod raw_mutex;
mod raw_rwlock;
#[cfg_attr(not(feature = "record"), allow(dead_code))]
mod terms;
#[cfg_attr(not(feature = "record"), path = "inert.rs")]
pub(crate) mod watch;

pub use async_lock::{AsyncLock, Held};
pub use condvar::Condvar;
pub use locks::{
    MappedMutexGuard, MappedRwLockReadGuard, MappedRwLockWriteGuard, Mutex, MutexGuard, RwLock,
    RwLockReadGuard, RwLockUpgradableReadGuard, RwLockWriteGuard, const_mutex, const_rwlock,
};
#[doc(no_inline)]
pub use parking_lot::WaitTimeoutResult;
pub use raw_mutex::RawMutex;
pub use raw_rwlock::RawRwLock;
