//! A second output, a socket that nobody uses, and the time to attach.

use std::time::Instant;

use solco::__private::attach::{Connection, Frame};
use solco::{Session, trace_span};

use crate::measure::{against_floor, cost_row, median, row};
use crate::{off, sustained};

/// From before the connection until the process says that its categories are on.
fn millis_to_attach() -> f64 {
    let start = Instant::now();
    let (mut connection, stop) =
        Connection::record(std::process::id(), "", Default::default()).unwrap();
    while !matches!(connection.next_frame().unwrap(), Frame::Begun(_)) {}
    let millis = start.elapsed().as_secs_f64() * 1e3;
    stop.stop();
    while !matches!(connection.next_frame().unwrap(), Frame::Ended(_)) {}
    millis
}

fn attach_row(name: &str) {
    row(name, median((0..21).map(|_| millis_to_attach()).collect()), "ms", Some(100.0), "");
}

pub fn run() {
    sustained::table(sustained::OUTPUT_ROWS, &[], None);
    let session = Session::builder().listen(true).start().unwrap();
    cost_row("listening, with nobody attached", against_floor(off::two_arguments), Some(0.05));
    attach_row("attaching to an idle session");
    drop(session);

    let _session = Session::builder().in_memory(64 << 20).listen(true).start().unwrap();
    let _open: Vec<_> = (0..10_000).map(|index| trace_span!("bench", "open", index)).collect();
    attach_row("attaching with 10,000 spans open");
}
