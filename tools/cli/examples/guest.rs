//! A library that runs the environment's session inside whichever program loads it, for the tests.
#![cfg(target_os = "linux")]
#![allow(unsafe_code)]

use std::hint::black_box;

#[global_allocator]
static HEAP: solco::Heap<std::alloc::System> = solco::Heap::new(std::alloc::System);

#[used]
#[unsafe(link_section = ".init_array")]
static ON_LOAD: extern "C" fn() = on_load;

extern "C" fn on_load() {
    if std::env::var_os("SOLCO_TEST_NO_HEIRS").is_some() {
        // SAFETY: the program has no threads yet.
        unsafe { std::env::remove_var("LD_PRELOAD") };
    }
    std::mem::forget(solco::Session::from_env().unwrap());
    solco::trace_instant!("guest", "loaded");
}

/// Allocates enough for several samples of the heap.
#[unsafe(no_mangle)]
pub extern "C" fn guest_allocate() {
    for _ in 0..50 {
        drop(black_box(Vec::<u8>::with_capacity(1 << 20)));
    }
}

/// Records an instant named `event`.
#[unsafe(no_mangle)]
pub extern "C" fn guest_trace() {
    solco::trace_instant!("guest", "event");
}
