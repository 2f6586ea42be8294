//! Without the recorder, `Heap` and the locks are the plain things that they wrap.
#![cfg(not(feature = "record"))]

use std::alloc::System;
use std::pin::pin;
use std::task::{Context, Poll, Waker};

use solco::sync::{AsyncLock, Condvar, Mutex, RwLock};

#[global_allocator]
static HEAP: solco::Heap<System> = solco::Heap::new(System);

#[test]
fn the_locks_work_and_take_no_more_room() {
    static COUNT: Mutex<u8> = Mutex::named("count", 0);
    static CHANGED: Condvar = Condvar::new();
    let other = std::thread::spawn(|| (*COUNT.lock() += 1, CHANGED.notify_one()));
    CHANGED.wait_while(&mut COUNT.lock(), |count| *count == 0);
    other.join().unwrap();
    assert_eq!(*COUNT.lock() + *RwLock::new(2).read(), 3);

    let lock = AsyncLock::new(String::from("text"));
    let held = pin!(lock.shared(std::future::ready)).poll(&mut Context::from_waker(Waker::noop()));
    assert_eq!(held.map(|text| text.len()), Poll::Ready(4));
    assert_eq!(
        [size_of::<Mutex<()>>(), size_of::<RwLock<()>>(), size_of::<AsyncLock<()>>()],
        [1, size_of::<usize>(), 0]
    );
}
