//! parking_lot's condvar works only with parking_lot's own mutex. So this one waits on a small mutex of
//! that kind, which it takes before it lets go of the caller's.
#![allow(unsafe_code)]

use std::fmt;
use std::panic::Location;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use lock_api::RawMutex as _;
use parking_lot::WaitTimeoutResult;

use super::terms::LockName;
use super::watch::LockWatch;
use super::{MutexGuard, RawMutex};

/// parking_lot's condition variable, for a [`Mutex`](super::Mutex). A wait is a slice, with an arrow
/// from the notification. It never wakes without a cause.
///
/// ```
/// use solco::sync::{Condvar, Mutex};
///
/// let (is_ready, changed) = (Mutex::new(false), Condvar::named("ready"));
/// std::thread::scope(|scope| {
///     scope.spawn(|| {
///         *is_ready.lock() = true;
///         changed.notify_one();
///     });
///     changed.wait_while(&mut is_ready.lock(), |is_ready| !*is_ready);
/// });
/// ```
pub struct Condvar {
    inner: parking_lot::Condvar,
    gate: parking_lot::Mutex<()>,
    /// Rises while the waiter still has the caller's mutex, so whoever has that next sees it.
    waiters: AtomicUsize,
    watch: LockWatch<false>,
}

/// Locks the caller's mutex again, also if the wait unwinds.
struct Unlocked<'a>(&'a RawMutex);

impl Unlocked<'_> {
    #[track_caller]
    fn lock(self) {
        std::mem::ManuallyDrop::new(self).0.lock();
    }
}

impl Drop for Unlocked<'_> {
    fn drop(&mut self) {
        self.0.lock();
    }
}

impl Condvar {
    const fn with_name(name: LockName) -> Self {
        Self {
            inner: parking_lot::Condvar::new(),
            gate: parking_lot::Mutex::new(()),
            waiters: AtomicUsize::new(0),
            watch: LockWatch::new(name),
        }
    }

    /// One that is named after the line of this call.
    #[track_caller]
    pub const fn new() -> Self {
        Self::with_name(LockName::of_caller())
    }

    /// One with a name.
    pub const fn named(name: &'static str) -> Self {
        Self::with_name(LockName::Given(name))
    }

    /// Wakes one waiting thread, and returns whether there was one.
    #[inline]
    pub fn notify_one(&self) -> bool {
        self.prepare_to_wake(1) && self.inner.notify_one()
    }

    /// Wakes all waiting threads, and returns how many there were.
    #[inline]
    pub fn notify_all(&self) -> usize {
        if self.prepare_to_wake(usize::MAX) { self.inner.notify_all() } else { 0 }
    }

    /// Returns whether there may be waiters. All of those are parked by then.
    #[inline]
    fn prepare_to_wake(&self, most: usize) -> bool {
        let has_waiters = self.waiters.load(Relaxed) != 0;
        if has_waiters {
            drop(self.gate.lock());
            self.watch.signalling(most);
        }
        has_waiters
    }

    /// `park` returns whether it was notified.
    #[track_caller]
    fn wait_with<T: ?Sized>(
        &self,
        guard: &mut MutexGuard<'_, T>,
        park: impl FnOnce(&mut parking_lot::MutexGuard<'_, ()>) -> bool,
    ) {
        let mut gate = self.gate.lock();
        self.waiters.fetch_add(1, Relaxed);
        // SAFETY: `guard` holds the lock, and is borrowed exclusively until `Unlocked` has it again.
        let unlocked = unsafe {
            let raw = MutexGuard::mutex(guard).raw();
            raw.unlock();
            Unlocked(raw)
        };
        self.watch.await_signal(Location::caller(), move || park(&mut gate));
        self.waiters.fetch_sub(1, Relaxed);
        unlocked.lock();
    }

    /// Unlocks the mutex, waits for a notification, and locks it again.
    #[track_caller]
    pub fn wait<T: ?Sized>(&self, guard: &mut MutexGuard<'_, T>) {
        self.wait_with(guard, |gate| {
            self.inner.wait(gate);
            true
        });
    }

    /// The same, but it gives up at `deadline`.
    #[track_caller]
    pub fn wait_until<T: ?Sized>(
        &self,
        guard: &mut MutexGuard<'_, T>,
        deadline: Instant,
    ) -> WaitTimeoutResult {
        let mut result = None;
        self.wait_with(guard, |gate| {
            !result.insert(self.inner.wait_until(gate, deadline)).timed_out()
        });
        result.unwrap_or_else(in_time)
    }

    /// The same, but it gives up after `timeout`.
    #[track_caller]
    pub fn wait_for<T: ?Sized>(
        &self,
        guard: &mut MutexGuard<'_, T>,
        timeout: Duration,
    ) -> WaitTimeoutResult {
        match Instant::now().checked_add(timeout) {
            Some(deadline) => self.wait_until(guard, deadline),
            None => {
                self.wait(guard);
                in_time()
            }
        }
    }

    /// Waits for as long as `condition` holds.
    #[track_caller]
    pub fn wait_while<T: ?Sized, F: FnMut(&mut T) -> bool>(
        &self,
        guard: &mut MutexGuard<'_, T>,
        mut condition: F,
    ) {
        while condition(guard) {
            self.wait(guard);
        }
    }

    /// The same, but it gives up at `deadline`.
    #[track_caller]
    pub fn wait_while_until<T: ?Sized, F: FnMut(&mut T) -> bool>(
        &self,
        guard: &mut MutexGuard<'_, T>,
        mut condition: F,
        deadline: Instant,
    ) -> WaitTimeoutResult {
        let mut result = in_time();
        while !result.timed_out() && condition(guard) {
            result = self.wait_until(guard, deadline);
        }
        result
    }

    /// The same, but it gives up after `timeout`.
    #[track_caller]
    pub fn wait_while_for<T: ?Sized, F: FnMut(&mut T) -> bool>(
        &self,
        guard: &mut MutexGuard<'_, T>,
        condition: F,
        timeout: Duration,
    ) -> WaitTimeoutResult {
        match Instant::now().checked_add(timeout) {
            Some(deadline) => self.wait_while_until(guard, condition, deadline),
            None => {
                self.wait_while(guard, condition);
                in_time()
            }
        }
    }
}

/// parking_lot has no constructor for it.
fn in_time() -> WaitTimeoutResult {
    let (mutex, condvar) = (parking_lot::Mutex::new(()), parking_lot::Condvar::new());
    condvar.wait_while_for(&mut mutex.lock(), |()| false, Duration::MAX)
}

impl Default for Condvar {
    #[track_caller]
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Condvar {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Condvar").finish_non_exhaustive()
    }
}
