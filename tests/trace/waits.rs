//! A slow destination holds no event for long.

use std::io::{self, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use solco::prelude::*;
use solco_test_support::{Turn, eventually};

struct Slow(Arc<AtomicBool>);

impl Write for Slow {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.0.load(Relaxed) {
            std::thread::sleep(Duration::from_millis(700));
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Each write is a sign of progress, but it takes several to free the eighth of its ring that the
/// thread waits for. So only a limit on the whole wait ends it, which the report shows.
#[test]
fn a_wait_ends_after_a_second_even_if_the_drain_creeps_on() {
    let (_turn, is_slow) = (Turn::take(), Arc::new(AtomicBool::new(true)));
    let builder = Session::builder().writer(Slow(Arc::clone(&is_slow))).ring_size(8 << 20);
    let session = builder.start().unwrap();
    let (text, mut events) = ("x".repeat(10_000), 0);
    eventually("a thread waits", || {
        (0..10).any(|_| {
            let start = std::time::Instant::now();
            trace_instant!("t", "large", text);
            events += 1;
            start.elapsed() >= Duration::from_secs(1)
        })
    });
    is_slow.store(false, Relaxed);
    let report = session.finish().unwrap();
    assert_eq!(report.events_written + report.events_lost, events);
    assert!(report.problems.iter().any(|it| it.contains("stopped waiting")), "{report}");
}
