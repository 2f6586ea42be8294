//! The allocator that counts, and what it leaves for the sampler.
#![allow(unsafe_code)]
#![cfg_attr(
    not(test),
    deny(clippy::indexing_slicing, clippy::unwrap_used, clippy::expect_used, clippy::panic),
    deny(clippy::unreachable, clippy::string_slice)
)]

#[cfg_attr(not(has_heap), path = "unavailable.rs")]
pub(crate) mod watch;

use std::alloc::{GlobalAlloc, Layout};

/// Wraps a global allocator, so that a session can [profile the heap](crate::SessionBuilder::heap).
///
/// Without the `heap` feature, and on anything but Linux, it only passes each call on.
///
/// ```
/// use std::alloc::System;
///
/// #[global_allocator]
/// static HEAP: solco::Heap<System> = solco::Heap::new(System);
/// # fn main() { assert_eq!(vec![1, 2].len(), 2); }
/// ```
#[derive(Debug, Default)]
pub struct Heap<A>(A);

impl<A> Heap<A> {
    /// Wraps `allocator`.
    pub const fn new(allocator: A) -> Self {
        Self(allocator)
    }

    /// The allocator that it wraps.
    pub const fn get_ref(&self) -> &A {
        &self.0
    }
}

// SAFETY: every call goes on to `A` as it came, and its result comes back as it is. `watch` only
// looks at addresses and sizes, and never unwinds.
unsafe impl<A: GlobalAlloc> GlobalAlloc for Heap<A> {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promises are the same.
        let block = unsafe { self.0.alloc(layout) };
        watch::allocated(block.addr(), layout.size());
        block
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promises are the same.
        let block = unsafe { self.0.alloc_zeroed(layout) };
        watch::allocated(block.addr(), layout.size());
        block
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // First, because another thread may get the same address at once.
        watch::freeing(block.addr(), layout.size());
        // SAFETY: the caller's promises are the same.
        unsafe { self.0.dealloc(block, layout) }
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, new_size: usize) -> *mut u8 {
        let moving = watch::moving(block.addr());
        // SAFETY: the caller's promises are the same.
        let new = unsafe { self.0.realloc(block, layout, new_size) };
        watch::moved(moving, layout.size(), !new.is_null());
        watch::allocated(new.addr(), new_size);
        new
    }
}

/// Begins the names of the allocator's functions, which a heap profile's stacks leave out.
#[cfg(has_heap)]
pub(crate) const MODULE_PATH: &str = module_path!();
