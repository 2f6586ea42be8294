//! A flight recorder's snapshot.

use std::time::Instant;

use solco::Session;

use crate::kinds;
use crate::measure::{median, row};

const BYTES: usize = 64 << 20;

fn millis(work: impl FnOnce()) -> f64 {
    let start = Instant::now();
    work();
    start.elapsed().as_secs_f64() * 1e3
}

pub fn snapshot() {
    let in_memory = tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir()).unwrap();
    let (buffer, on_disk) = (in_memory.path().join("buffer"), tempfile::tempdir().unwrap());
    let session = Session::builder().shared_memory(&buffer, BYTES).start().unwrap();
    kinds::SCOPE(5_000_000);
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
