//! The shared state and the sense of time of rings and of the recorder, which loom replaces when
//! it models them.

#[cfg(not(all(test, loom)))]
use std::sync as plain;
use std::sync::PoisonError;

#[cfg(all(test, loom))]
use loom::sync as plain;
#[cfg(all(test, loom))]
pub(super) use model::{Instant, NAP_LENGTH, Words, sleep};
pub(super) use plain::atomic::{AtomicBool, AtomicU64};

#[cfg(not(all(test, loom)))]
pub(super) use crate::os::{Instant, Region as Words, sleep};

/// Not parking_lot's, because threads take these at exit. Waiting for one of those sets up a
/// thread-local, which then leaks: its destructor comes too late to run.
pub(super) struct Mutex<T>(plain::Mutex<T>);

impl<T> Mutex<T> {
    pub fn new(value: T) -> Self {
        Self(plain::Mutex::new(value))
    }

    pub fn lock(&self) -> plain::MutexGuard<'_, T> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn get_mut(&mut self) -> &mut T {
        self.0.get_mut().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(all(test, loom))]
mod model {
    use std::cell::Cell;
    use std::time::Duration;

    use super::AtomicU64;

    thread_local! {
        /// Only naps move this clock. loom runs all of a model's threads on one real thread.
        static NOW: Cell<Duration> = const { Cell::new(Duration::ZERO) };
        pub static NAP_LENGTH: Cell<Duration> = const { Cell::new(Duration::ZERO) };
    }

    pub fn sleep(_: Duration) {
        NOW.set(NOW.get() + NAP_LENGTH.get());
        loom::thread::yield_now();
    }

    pub struct Instant(Duration);

    impl Instant {
        pub fn now() -> Self {
            Self(NOW.get())
        }

        pub fn elapsed(&self) -> Duration {
            NOW.get() - self.0
        }
    }

    #[derive(Clone)]
    pub struct Words(std::sync::Arc<[AtomicU64]>);

    impl From<crate::os::Region> for Words {
        fn from(region: crate::os::Region) -> Self {
            Self(region.iter().map(|_| AtomicU64::new(0)).collect())
        }
    }

    impl Words {
        pub fn populate(&self, _: usize, _: usize) {}

        pub fn discard(&self, start: usize, words: usize) {
            self[start..][..words]
                .iter()
                .for_each(|it| it.store(0, std::sync::atomic::Ordering::Relaxed));
        }

        pub fn secure(&self, _: usize, _: usize) -> bool {
            true
        }
    }

    impl std::ops::Deref for Words {
        type Target = [AtomicU64];

        fn deref(&self) -> &[AtomicU64] {
            &self.0
        }
    }
}
