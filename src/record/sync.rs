//! The shared state of rings and of the recorder, which loom replaces when it models them.

#[cfg(not(all(test, loom)))]
pub(super) use {crate::os::Region as Words, parking_lot::Mutex, std::sync::atomic::AtomicU64};

#[cfg(all(test, loom))]
pub(super) use model::{AtomicU64, Mutex, Words};

#[cfg(all(test, loom))]
mod model {
    pub use loom::sync::atomic::AtomicU64;

    #[derive(Clone)]
    pub struct Words(std::sync::Arc<[AtomicU64]>);

    impl From<crate::os::Region> for Words {
        fn from(region: crate::os::Region) -> Self {
            Self(region.iter().map(|_| AtomicU64::new(0)).collect())
        }
    }

    impl std::ops::Deref for Words {
        type Target = [AtomicU64];

        fn deref(&self) -> &[AtomicU64] {
            &self.0
        }
    }

    pub struct Mutex<T>(loom::sync::Mutex<T>);

    impl<T> Mutex<T> {
        pub fn new(value: T) -> Self {
            Self(loom::sync::Mutex::new(value))
        }

        pub fn lock(&self) -> loom::sync::MutexGuard<'_, T> {
            self.0.lock().unwrap()
        }

        pub fn get_mut(&mut self) -> &mut T {
            self.0.get_mut().unwrap()
        }
    }
}
