//! Thread scopes, to a file.

use std::hint::black_box;
use std::time::Instant;

use solco::prelude::*;

use crate::measure::{self, Cost, against_floor, cost_row, median, on_threads, row};
use crate::{recorded_cost, recording};

const SPANS: u64 = 5_000_000;

#[inline(always)]
pub fn empty(_: u64) {
    trace_event!("bench", "empty");
}

#[inline(always)]
fn two_arguments(index: u64) {
    trace_event!("bench", "arguments", index, text = black_box("sixteen bytes.ok"));
}

fn every_kind(index: u64) {
    let scope = trace_scope!("bench", format_args!("name {}", index % 8), debug = ?Some(index));
    scope.arg("late", [1, 2, 3]);
    trace_instant!("bench", "instant", display = %index);
    trace_counter!("bench", "counter", index);
    trace_frame!("bench", "frame");
}

pub fn run_spans(count: u64) {
    (0..count).for_each(empty);
}

pub fn calling_thread() {
    cost_row("no session", against_floor(two_arguments), Some(0.05));
    let cost =
        recorded_cost(|| Session::builder().categories("-bench"), || against_floor(two_arguments));
    cost_row("category off", cost, Some(0.05));
    for threads in [1, 2] {
        let cost = recorded_cost(Session::builder, || on_threads(threads, || against_floor(empty)));
        cost_row(&format!("empty span, {threads} thread(s)"), cost, Some(1.1));
    }
    let cost = recorded_cost(Session::builder, || against_floor(two_arguments));
    cost_row("span with a u64 and a 16-byte string", cost, Some(1.35));
    let (count, _) = recording(Session::builder(), || measure::allocations(every_kind));
    row("allocations per event, of every kind", count, "", Some(0.0), "");
}

/// Wall time, CPU time and bytes per span, from the start of the session to its end.
fn flat_out(builder: impl Fn() -> solco::SessionBuilder) -> (Cost, Cost, f64) {
    let (folder, mut bytes) = (tempfile::tempdir().unwrap(), 0);
    let (mut walls, mut cpus, mut floors) = (Vec::new(), Vec::new(), Vec::new());
    for round in 0..7 {
        floors.push(measure::floor_nanos());
        let path = folder.path().join(round.to_string());
        let (wall, cpu) = (Instant::now(), measure::process_cpu());
        let session = builder().file(&path).start().unwrap();
        run_spans(SPANS);
        let report = session.finish().unwrap();
        walls.push(wall.elapsed().as_nanos() as f64 / SPANS as f64);
        cpus.push((measure::process_cpu() - cpu).as_nanos() as f64 / SPANS as f64);
        assert_eq!((report.events_written, report.events_lost), (SPANS, 0));
        bytes = path.metadata().unwrap().len();
        std::fs::remove_file(path).unwrap();
    }
    let floor = median(floors);
    let cost = |values| Cost { nanos: median(values), floor };
    (cost(walls), cost(cpus), bytes as f64 / SPANS as f64)
}

pub fn whole_process() {
    let (wall, cpu, bytes) = flat_out(Session::builder);
    cost_row("whole-process CPU per span, file closed", cpu, Some(2.0));
    cost_row("wall time per span, flat out, nothing lost", wall, Some(1.5));
    row("file size per empty span", bytes, "bytes", Some(30.0), "");
    #[cfg(feature = "compress")]
    {
        let (_, cpu, bytes) = flat_out(|| Session::builder().compress(true));
        row("file size per empty span, compressed", bytes, "bytes", Some(8.0), "");
        cost_row("whole-process CPU per span, compressed", cpu, None);
    }
    #[cfg(not(feature = "compress"))]
    println!("compression was not measured: it needs `--features compress`");
}

pub fn memory() {
    let [few, many] = [SPANS, 10 * SPANS].map(|count| measure::in_fresh_process("spans", count));
    row("peak memory, 5M spans", few, "MiB", Some(24.0), "");
    row("peak memory, 50M spans over 5M", many / few, "x", Some(1.1), &format!("{many:.1} MiB"));
}
