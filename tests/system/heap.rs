//! The heap profile, for a consumer of the daemon.

use std::alloc::System;

use solco::Session;
use solco_test_support::sampling::{HEAP, heap_bytes};
use solco_test_support::{Trace, assert_between, boot_nanos};

use crate::daemon::{Daemon, config, connected};

#[global_allocator]
static ALLOCATOR: solco::Heap<System> = solco::Heap::new(System);

const BYTES: usize = 32 << 20;

#[inline(never)]
fn early() -> Vec<u8> {
    std::hint::black_box(Vec::with_capacity(BYTES))
}

#[inline(never)]
fn late() -> Vec<u8> {
    std::hint::black_box(Vec::with_capacity(2 * BYTES))
}

#[test]
#[ignore = "needs traced"]
fn a_consumer_starts_with_the_profile_so_far() {
    let daemon = Daemon::running();
    let session = connected(Session::builder().system().heap(true).start().unwrap());
    let _kept = early();
    session.flush().unwrap();
    let recording = daemon.record("trace", &config(""));
    let before = boot_nanos();
    drop(late());
    session.flush().unwrap();
    let after = boot_nanos();
    let mut trace = Trace::load_sampled(recording.stop());
    let bytes = BYTES as i64;
    assert_eq!(
        ["heap::early", "heap::late"].map(|it| heap_bytes(&mut trace, it)),
        [(bytes, bytes), (2 * bytes, 0)]
    );
    // The daemon's own clock for dumps moves in ticks of up to 10 ms.
    let time = trace.one(&format!("select max(ts) from {HEAP} where stack glob '*heap::late>*'"));
    assert_between(time, (before - 10_000_000, after + 10_000_000));
}
