//! Traces from inside the global allocator, which solco itself calls.
#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};

use solco::prelude::*;

struct Tracing;

// SAFETY: it passes every call on to the system's allocator.
unsafe impl GlobalAlloc for Tracing {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        trace_event!("heap", "alloc", bytes = layout.size(), ?layout);
        // SAFETY: the caller's promises are the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        trace_instant!("heap", "free", bytes = layout.size());
        let _span = trace_span!("heap", "freeing");
        // SAFETY: the caller's promises are the same.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Tracing = Tracing;

fn main() {
    let path = std::env::args().nth(1).unwrap();
    for _ in 0..20 {
        let session = Session::builder().file(&path).ring_size(4096).start().unwrap();
        let work = || {
            trace_event!("t", "work", text = %"formatted");
            drop(std::hint::black_box(vec![0_u8; 12_345]));
        };
        let named = || std::thread::Builder::new().name("a thread with a long name".into());
        for thread in [(); 4].map(|()| named().spawn(work).unwrap()) {
            thread.join().unwrap();
        }
        session.set_categories("*").unwrap();
        session.finish().unwrap();
    }
}
