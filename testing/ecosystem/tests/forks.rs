//! A child that is forked while other threads are in the layer. It has a process of its own,
//! because a child would also inherit the locks of any other test.
#![cfg(target_os = "linux")]

mod common;

use std::path::Path;
use std::sync::Barrier;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use common::*;
use solco::{Session, WhenFull};
use solco_test_support::Trace;
use tracing::{Span, info_span};

/// Takes each of the layer's locks: a span's, a bar's, and that of exits on other threads.
fn use_the_layer(shared: &Span) {
    shared.in_scope(|| {
        let inner = info_span!("inner");
        (0..2).for_each(|_| inner.in_scope(|| ()));
    });
    let unentered = info_span!("unentered");
    unentered.with_subscriber(|(id, subscriber)| subscriber.exit(id));
}

/// Forks, and returns the child's wait status. An alarm ends a child that hangs.
fn in_a_child(work: impl FnOnce()) -> i32 {
    // SAFETY: the child runs `work` and leaves without unwinding into the test.
    unsafe {
        let (child, mut status) = (libc::fork(), -1);
        if child == 0 {
            libc::alarm(60);
            let result = std::panic::catch_unwind(std::panic::AssertUnwindSafe(work));
            libc::_exit(result.is_err().into());
        }
        assert_eq!(libc::waitpid(child, &mut status, 0), child);
        status
    }
}

fn record_alone(path: &Path, shared: &Span) {
    let session = Session::builder().file(path).ring_size(64 << 10).start().unwrap();
    use_the_layer(shared);
    session.finish().unwrap();
}

#[test]
#[ignore = "needs the trace processor"]
fn a_child_uses_the_layer_with_and_without_a_session_of_its_own() {
    let turn = turn();
    let builder = Session::builder().writer(std::io::sink()).when_full(WhenFull::Drop);
    let _session = builder.start().unwrap();
    let (shared, is_done, warm) = (info_span!("shared"), AtomicBool::new(false), Barrier::new(2));
    // A thread's first span, and a callsite's, take locks of `tracing`'s own.
    use_the_layer(&shared);
    let failure = std::thread::scope(|scope| {
        scope.spawn(|| {
            use_the_layer(&shared);
            warm.wait();
            while !is_done.load(Relaxed) {
                use_the_layer(&shared);
            }
        });
        warm.wait();
        let work = || {
            use_the_layer(&shared);
            record_alone(&turn.path("child"), &shared);
        };
        let failure = (0..100).map(|_| in_a_child(work)).find(|status| *status != 0);
        is_done.store(true, Relaxed);
        failure
    });
    assert_eq!(failure, None);
    assert_eq!(Trace::load(turn.path("child")).tree(ON_THREAD), ["shared", "  inner", "  inner"]);
}
