//! `Mutex` and `RwLock`: lock_api's, with constructors that give them a name.

use std::fmt;
use std::ops::{Deref, DerefMut};

use super::terms::LockName;
use super::{RawMutex, RawRwLock};

macro_rules! named_lock {
    (
        $(#[$doc:meta])* $lock:ident over $raw:ident, $constructor:ident;
        $($(#[$about:meta])* $method:ident -> $result:ty;)*
    ) => {
        $(#[$doc])*
        pub struct $lock<T: ?Sized>(lock_api::$lock<$raw, T>);

        impl<T> $lock<T> {
            /// A lock that is named after the line of this call.
            #[track_caller]
            pub const fn new(value: T) -> Self {
                Self(lock_api::$lock::from_raw($raw::new(LockName::of_caller()), value))
            }

            /// A lock with a name.
            pub const fn named(name: &'static str, value: T) -> Self {
                Self(lock_api::$lock::from_raw($raw::new(LockName::Given(name)), value))
            }

            /// The value that it guards.
            pub fn into_inner(self) -> T {
                self.0.into_inner()
            }
        }

        // `Deref` gives the other methods, but no paths such as `Mutex::lock`.
        impl<T: ?Sized> $lock<T> {
            $(
                $(#[$about])*
                #[inline]
                #[track_caller]
                pub fn $method(&self) -> $result {
                    self.0.$method()
                }
            )*

            /// The value, which needs no locking while the lock is borrowed in this way.
            pub fn get_mut(&mut self) -> &mut T {
                self.0.get_mut()
            }
        }

        #[doc = concat!("The same as [`", stringify!($lock), "::new`].")]
        #[track_caller]
        pub const fn $constructor<T>(value: T) -> $lock<T> {
            $lock::new(value)
        }

        impl<T: ?Sized> Deref for $lock<T> {
            type Target = lock_api::$lock<$raw, T>;

            #[inline(always)]
            fn deref(&self) -> &Self::Target {
                &self.0
            }
        }

        impl<T: ?Sized> DerefMut for $lock<T> {
            #[inline(always)]
            fn deref_mut(&mut self) -> &mut Self::Target {
                &mut self.0
            }
        }

        impl<T: Default> Default for $lock<T> {
            #[track_caller]
            fn default() -> Self {
                Self::new(T::default())
            }
        }

        impl<T> From<T> for $lock<T> {
            #[track_caller]
            fn from(value: T) -> Self {
                Self::new(value)
            }
        }

        impl<T: ?Sized + fmt::Debug> fmt::Debug for $lock<T> {
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(formatter)
            }
        }
    };
}

named_lock! {
    /// A mutex like parking_lot's, whose waits show in the trace. It has all the methods of
    /// [`lock_api::Mutex`].
    ///
    /// ```
    /// let queue = solco::sync::Mutex::named("queue", vec![1, 2]);
    /// assert_eq!(queue.lock().pop(), Some(2));
    /// assert!(queue.try_lock().is_some());
    /// ```
    Mutex over RawMutex, const_mutex;
    /// Waits for the lock, and takes it.
    lock -> MutexGuard<'_, T>;
    /// Takes the lock if it is free.
    try_lock -> Option<MutexGuard<'_, T>>;
}

named_lock! {
    /// parking_lot's reader-writer lock, whose waits show in the trace. It has all the methods of
    /// [`lock_api::RwLock`].
    ///
    /// ```
    /// let settings = solco::sync::RwLock::named("settings", 1);
    /// *settings.write() += 1;
    /// assert_eq!(*settings.read(), 2);
    /// ```
    RwLock over RawRwLock, const_rwlock;
    /// Waits until no writer has the lock, and takes it for reading.
    read -> RwLockReadGuard<'_, T>;
    /// Takes it for reading, if that needs no wait.
    try_read -> Option<RwLockReadGuard<'_, T>>;
    /// Waits until nobody has the lock, and takes it for writing.
    write -> RwLockWriteGuard<'_, T>;
    /// Takes it for writing, if that needs no wait.
    try_write -> Option<RwLockWriteGuard<'_, T>>;
}

/// The guard of a [`Mutex`].
pub type MutexGuard<'a, T> = lock_api::MutexGuard<'a, RawMutex, T>;
/// The guard of a part of a [`Mutex`]'s value.
pub type MappedMutexGuard<'a, T> = lock_api::MappedMutexGuard<'a, RawMutex, T>;
/// A reader's guard of a [`RwLock`].
pub type RwLockReadGuard<'a, T> = lock_api::RwLockReadGuard<'a, RawRwLock, T>;
/// A writer's guard of a [`RwLock`].
pub type RwLockWriteGuard<'a, T> = lock_api::RwLockWriteGuard<'a, RawRwLock, T>;
/// The guard of a reader that may become a writer.
pub type RwLockUpgradableReadGuard<'a, T> = lock_api::RwLockUpgradableReadGuard<'a, RawRwLock, T>;
/// A reader's guard of a part of a [`RwLock`]'s value.
pub type MappedRwLockReadGuard<'a, T> = lock_api::MappedRwLockReadGuard<'a, RawRwLock, T>;
/// A writer's guard of a part of a [`RwLock`]'s value.
pub type MappedRwLockWriteGuard<'a, T> = lock_api::MappedRwLockWriteGuard<'a, RawRwLock, T>;
