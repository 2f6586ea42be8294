//! A line of the source that other threads can read.
#![allow(unsafe_code)]

use std::panic::Location;
use std::ptr;
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

use crate::sync::terms::Line;

#[derive(Default)]
pub(super) struct LineCell(AtomicPtr<Location<'static>>);

impl LineCell {
    pub const fn new() -> Self {
        Self(AtomicPtr::new(ptr::null_mut()))
    }

    #[inline(always)]
    pub fn set(&self, line: Line) {
        self.0.store(ptr::from_ref(line).cast_mut(), Relaxed);
    }

    pub fn get(&self) -> Option<Line> {
        // SAFETY: the pointer is null or came from a `Line`, which is a constant of the program.
        unsafe { self.0.load(Relaxed).as_ref() }
    }
}
