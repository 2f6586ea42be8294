//! A global allocator that can change its way, so that all ways are measured in one process.

use std::alloc::{GlobalAlloc, Layout};
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

#[cfg(feature = "mimalloc")]
pub use mimalloc::MiMalloc as Bare;
#[cfg(not(feature = "mimalloc"))]
pub use std::alloc::System as Bare;

#[derive(Clone, Copy)]
pub enum Through {
    Solco = 1,
    Dhat = 2,
}

static WAY: AtomicU8 = AtomicU8::new(0);

impl Through {
    pub fn run<T>(self, work: impl FnOnce() -> T) -> T {
        WAY.store(self as u8, Relaxed);
        let result = work();
        WAY.store(0, Relaxed);
        result
    }
}

struct Switch;

#[global_allocator]
static ALLOCATOR: Switch = Switch;

macro_rules! pass_on {
    ($($method:ident($($argument:ident: $type:ty),*) -> $result:ty;)*) => {$(
        unsafe fn $method(&self, $($argument: $type),*) -> $result {
            // SAFETY: the caller's promises are the same.
            unsafe {
                match WAY.load(Relaxed) {
                    0 => Bare.$method($($argument),*),
                    1 => solco::Heap::new(Bare).$method($($argument),*),
                    _ => dhat::Alloc.$method($($argument),*),
                }
            }
        }
    )*};
}

// SAFETY: every way ends in the same allocator. dhat's is the system's, and is used only beside that.
unsafe impl GlobalAlloc for Switch {
    pass_on! {
        alloc(layout: Layout) -> *mut u8;
        alloc_zeroed(layout: Layout) -> *mut u8;
        dealloc(block: *mut u8, layout: Layout) -> ();
        realloc(block: *mut u8, layout: Layout, size: usize) -> *mut u8;
    }
}
