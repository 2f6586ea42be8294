//! The drain's workers.

use std::collections::HashSet;
use std::io::{self, Write};
use std::sync::{Arc, Mutex};
use std::thread::{self, ThreadId};

use solco::prelude::*;
use solco_test_support::{Decoded, Turn};

use crate::Gate;

/// Notes which threads write.
struct Witness<W>(W, Arc<Mutex<HashSet<ThreadId>>>);

impl<W: Write> Write for Witness<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.1.lock().unwrap().insert(thread::current().id());
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

#[test]
fn workers_last_and_rings_move_between_them_with_their_open_scopes() {
    const STEPS: usize = 8000;
    let (turn, gate, writers) = (Turn::take(), Gate::default(), Arc::default());
    let writer = Witness(gate.writer(&turn), Arc::clone(&writers));
    let session = Session::builder().writer(writer).drain_threads(2).start().unwrap();
    // Each round finds the drain stopped, and leaves the work in two of the three rings.
    let rounds = [[0, 1], [1, 2], [0, 2], [0, 1]];
    let barrier = std::sync::Barrier::new(4);
    let work = &|thread: usize| {
        let run = trace_scope!("t", format_args!("run {thread}"));
        run.arg("late", thread);
        for busy in rounds {
            barrier.wait();
            // Names that each worker meets in another order.
            let steps = (0..STEPS).filter(|_| busy.contains(&thread));
            steps.for_each(|step| drop(trace_scope!("t", format_args!("{thread}.{}", step % 3))));
            barrier.wait();
        }
    };
    thread::scope(|scope| {
        (0..3).for_each(|thread| _ = scope.spawn(move || work(thread)));
        for _ in rounds {
            gate.shut();
            (0..2).for_each(|_| _ = barrier.wait());
            gate.open();
            session.flush().unwrap();
        }
    });
    assert!(session.finish().unwrap().is_clean());
    assert_eq!(writers.lock().unwrap().len(), 2);

    let trace = Decoded::load(turn.path("trace"));
    for (thread, rounds) in [(0, 3), (1, 3), (2, 2)] {
        let run = trace.one(&format!("run {thread}"));
        assert!(run.is_finished() && run.number("late") == thread);
        let steps = trace.slices_where(|it| it.depth == 1 && it.track.uuid == run.track.uuid);
        let expected =
            (0..rounds).flat_map(|_| 0..STEPS).map(|step| format!("{thread}.{}", step % 3));
        assert!(steps.iter().map(|it| it.name.clone()).eq(expected));
    }
}
