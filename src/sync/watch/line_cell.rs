//! A line of the source that other threads can read.
#![allow(unsafe_code)]

use std::panic::Location;
use std::ptr;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{Acquire, Release};

use crate::sync::terms::Line;

/// Whoever sees a line also sees that the holder before has gone.
#[derive(Default)]
pub(super) struct LineCell(AtomicPtr<Location<'static>>);

impl LineCell {
    pub const fn new() -> Self {
        Self(AtomicPtr::new(ptr::null_mut()))
    }

    #[inline(always)]
    pub fn set(&self, line: Line) {
        self.0.store(ptr::from_ref(line).cast_mut(), Release);
    }

    pub fn get(&self) -> Option<Line> {
        // SAFETY: the pointer is null or came from a `Line`, which is a constant of the program.
        unsafe { self.0.load(Acquire).as_ref() }
    }
}

#[cfg(all(test, loom))]
mod models {
    use solco_test_atomics::{Guarded, explore, spawn};

    use super::*;

    #[test]
    fn a_new_line_comes_with_the_end_of_the_holder_before() {
        explore(|| {
            let shared = std::rc::Rc::new((Guarded::default(), LineCell::new()));
            let own = shared.clone();
            let next_holder = spawn(move || {
                own.0.add_one();
                own.1.set(Location::caller());
            });
            assert!(shared.1.get().is_none() || shared.0.get() == 1);
            next_holder.join().unwrap();
        });
    }
}
