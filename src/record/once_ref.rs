//! A cell that a forked child can use, whatever the parent's other threads were doing. With std's, the
//! child could wait for a thread that it does not have.
#![allow(unsafe_code)]

use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

/// A reference that is set once, in a single step.
pub(super) struct OnceRef<T>(AtomicPtr<T>);

impl<T: Sync> OnceRef<T> {
    pub const fn new() -> Self {
        Self(AtomicPtr::new(std::ptr::null_mut()))
    }

    #[inline(always)]
    pub fn get(&self) -> Option<&'static T> {
        // SAFETY: the pointer is null, or a `&'static T` that `get_or_set` published.
        unsafe { self.0.load(Acquire).as_ref() }
    }

    pub fn get_or_set(&self, value: &'static T) -> &'static T {
        let new = std::ptr::from_ref(value).cast_mut();
        let _ = self.0.compare_exchange(std::ptr::null_mut(), new, Release, Relaxed);
        self.get().unwrap_or(value)
    }
}
