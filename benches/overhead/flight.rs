//! The flight recorder.

use std::time::Instant;

use solco::Session;

use crate::measure::{against_floor, cost_row, median, row};
use crate::{recording, scopes};

const BYTES: usize = 64 << 20;

fn millis(work: impl FnOnce()) -> f64 {
    let start = Instant::now();
    work();
    start.elapsed().as_secs_f64() * 1e3
}

pub fn run() {
    let in_memory = tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir()).unwrap();
    let buffer = in_memory.path().join("buffer");
    let start = || Session::builder().shared_memory(&buffer, BYTES).start().unwrap();
    let pair = |_| {
        let (to_file, _) = recording(Session::builder(), || against_floor(scopes::empty));
        let session = start();
        let to_buffer = against_floor(scopes::empty);
        assert!(session.finish().unwrap().is_clean());
        (to_buffer.ratio() / to_file.ratio(), to_buffer)
    };
    let (ratios, costs): (Vec<_>, Vec<_>) = (0..5).map(pair).unzip();
    cost_row("empty span, shared memory", costs[4], None);
    row("empty span, shared memory over file", median(ratios), "x", Some(1.05), "");

    let (session, on_disk) = (start(), tempfile::tempdir().unwrap());
    let floor = crate::measure::floor_nanos();
    let nanos = millis(|| scopes::run_spans(5_000_000)) / 5.0;
    cost_row(
        "wall time per span, flat out, shared memory",
        crate::measure::Cost { nanos, floor },
        None,
    );
    let pair = |round: u32| {
        let path = |name| on_disk.path().join(format!("{name}{round}"));
        let copy = millis(|| _ = std::fs::copy(&buffer, path("copy")).unwrap());
        (millis(|| session.snapshot(path("snapshot")).unwrap()), copy)
    };
    let (snapshots, copies) = (0..5).map(pair).unzip();
    let (snapshot, copy) = (median(snapshots), median(copies));
    let note = format!("{snapshot:.1} ms and {copy:.1} ms");
    row("snapshot of 64 MiB over copying the file", snapshot / copy, "x", Some(5.0), &note);
}
