//! A lock that a forked child can use, whatever the parent's other threads were doing.
//! With std's or parking_lot's, the child would wait for a thread that it does not have.

use std::cell::UnsafeCell;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::time::Duration;

const FREE: u32 = 0;

/// What this process marks its locks with. It is never `FREE`, and differs from each ancestor's.
static PROCESS: AtomicU32 = AtomicU32::new(1);

/// Changes in a forked child.
pub fn process_mark() -> u32 {
    PROCESS.load(Relaxed)
}

/// Call it before any lock is taken.
pub fn watch_for_forks() {
    // Not a `Once`, which a fork can interrupt too. Installing the hook twice does no harm.
    static IS_WATCHING: AtomicBool = AtomicBool::new(false);
    extern "C" fn nothing() {}
    extern "C" fn in_child() {
        PROCESS.fetch_add(2, Relaxed);
    }
    if !IS_WATCHING.load(Acquire) {
        super::on_fork(nothing, nothing, in_child);
        IS_WATCHING.store(true, Release);
    }
}

/// A mutex for short work. A child that inherits it held starts again from `T::default()`.
#[derive(Default)]
pub struct Lock<T> {
    /// `FREE`, or the holder's `PROCESS`.
    holder: AtomicU32,
    value: UnsafeCell<T>,
}

// SAFETY: only the one live `Guard` reaches the value.
unsafe impl<T: Send> Sync for Lock<T> {}

/// solco's own work under it does not panic.
impl<T> std::panic::RefUnwindSafe for Lock<T> {}

impl<T: Default> Lock<T> {
    pub const fn new(value: T) -> Self {
        Self { holder: AtomicU32::new(FREE), value: UnsafeCell::new(value) }
    }

    #[inline(always)]
    pub fn lock(&self) -> Guard<'_, T> {
        if self.holder.compare_exchange(FREE, PROCESS.load(Relaxed), Acquire, Relaxed).is_err() {
            self.wait();
        }
        Guard { lock: self, _value: PhantomData }
    }

    /// Gives up if the lock is held and the caller `must_not_wait`.
    pub fn lock_unless(&self, must_not_wait: bool) -> Option<Guard<'_, T>> {
        if !must_not_wait {
            return Some(self.lock());
        }
        self.holder.compare_exchange(FREE, PROCESS.load(Relaxed), Acquire, Relaxed).ok()?;
        Some(Guard { lock: self, _value: PhantomData })
    }

    /// Polls, so that unlocking has nobody to wake and is a plain store.
    #[cold]
    #[inline(never)]
    fn wait(&self) {
        let (process, mut tries) = (PROCESS.load(Relaxed), 0_u32);
        loop {
            let holder = self.holder.load(Relaxed);
            if holder != process
                && self.holder.compare_exchange(holder, process, Acquire, Relaxed).is_ok()
            {
                if holder != FREE {
                    // SAFETY: this thread has the lock, and the fork left its last holder behind.
                    // That one may have half changed the value, so it is neither read nor dropped.
                    unsafe { self.value.get().write(T::default()) };
                }
                return;
            }
            tries = tries.saturating_add(1);
            match tries {
                ..100 => std::hint::spin_loop(),
                100..110 => std::thread::yield_now(),
                // The holder is off its core, or waits for room in its ring.
                _ => super::sleep(Duration::from_micros(50)),
            }
        }
    }
}

pub struct Guard<'a, T> {
    lock: &'a Lock<T>,
    /// Makes the guard `Sync` only if `T` is.
    _value: PhantomData<&'a mut T>,
}

impl<T> Deref for Guard<'_, T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        // SAFETY: this guard holds the lock.
        unsafe { &*self.lock.value.get() }
    }
}

impl<T> DerefMut for Guard<'_, T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: this guard holds the lock, and is borrowed exclusively.
        unsafe { &mut *self.lock.value.get() }
    }
}

impl<T> Drop for Guard<'_, T> {
    #[inline(always)]
    fn drop(&mut self) {
        self.lock.holder.store(FREE, Release);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn threads_take_turns() {
        let lock = Lock::new(0);
        let count = || (0..100).for_each(|_| add_slowly(&mut lock.lock()));
        std::thread::scope(|scope| (0..4).for_each(|_| _ = scope.spawn(count)));
        assert_eq!(*lock.lock(), 400);

        fn add_slowly(count: &mut u32) {
            let before = *count;
            std::thread::yield_now();
            *count = before + 1;
        }
    }

    #[test]
    fn a_lock_that_another_process_held_starts_again() {
        let lock = Lock::new(7);
        lock.holder.store(PROCESS.load(Relaxed).wrapping_sub(2), Relaxed);
        *lock.lock() += 1;
        assert_eq!(*lock.lock(), 1);
    }
}

#[cfg(all(test, loom))]
mod models {
    use solco_test_atomics::{Guarded, explore, on_two_threads};

    use super::*;

    #[test]
    fn a_holder_sees_what_the_one_before_has_written() {
        explore(|| {
            let lock = std::rc::Rc::new(Lock::<Guarded>::default());
            on_two_threads(&lock, |lock| lock.lock().add_one());
            assert_eq!(lock.lock().get(), 2);
        });
    }
}
