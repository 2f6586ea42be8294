//! What system tracing costs, as ratios within one run. docs/system-tracing.md has the method.
//!
//! `tools/perfetto/traced-run cargo bench --features system --bench system`
#![allow(unsafe_code)]

#[allow(dead_code)]
#[path = "overhead/measure.rs"]
mod measure;

use std::hint::black_box;
use std::io::{Read, Write};
use std::process::{Command, Stdio};
use std::time::Instant;

use measure::{Cost, against_floor, cost_row, median, row};
use solco::prelude::*;

const ROUNDS: usize = 5;
const CONFIG: &str =
    r#"buffers { size_kb: 65536 } data_sources { config { name: "track_event" } }"#;

#[inline(always)]
fn empty(_: u64) {
    trace_event!("bench", "empty");
}

#[inline(always)]
fn two_arguments(index: u64) {
    trace_event!("bench", "arguments", index, text = black_box("sixteen bytes.ok"));
}

fn to_file<R>(work: impl FnOnce(&Session) -> R) -> R {
    let folder = tempfile::tempdir().unwrap();
    let session = Session::builder().file(folder.path().join("trace")).start().unwrap();
    let result = work(&session);
    assert!(session.finish().unwrap().is_clean());
    result
}

fn connected<R>(work: impl FnOnce(&Session) -> R) -> R {
    let session = Session::builder().system().start().unwrap();
    assert!(session.is_connected(), "{:?}", session.connection_error());
    let result = work(&session);
    assert!(session.finish().unwrap().is_clean());
    result
}

fn to_daemon<R>(work: impl FnOnce(&Session) -> R) -> R {
    connected(|session| {
        let folder = tempfile::tempdir().unwrap();
        let mut perfetto = Command::new("perfetto");
        perfetto
            .args(["--txt", "-c", "-", "--notify-fd", "1", "-o"])
            .arg(folder.path().join("trace"));
        perfetto.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut perfetto = perfetto.spawn().unwrap();
        perfetto.stdin.take().unwrap().write_all(CONFIG.as_bytes()).unwrap();
        perfetto.stdout.take().unwrap().read_exact(&mut [0]).unwrap();
        assert!(session.is_recording());
        let result = work(session);
        // The daemon ends the recording of a consumer that has gone, with no file to write.
        session.flush().unwrap();
        perfetto.kill().unwrap();
        perfetto.wait().unwrap();
        result
    })
}

/// Prints the median, over rounds that alternate, of how much more `system` costs than `base`.
fn compare(name: &str, base: impl Fn() -> Cost, system: impl Fn() -> Cost, at_most: Option<f64>) {
    let rounds: Vec<_> = (0..ROUNDS).map(|_| (base(), system())).collect();
    let middle = |pick: fn(&(Cost, Cost)) -> f64| median(rounds.iter().map(pick).collect());
    let note =
        format!("{:.2} ns against {:.2} ns", middle(|it| it.1.nanos), middle(|it| it.0.nanos));
    row(name, middle(|(base, system)| system.ratio() / base.ratio()), "x", at_most, &note);
}

/// Wall time and this process's CPU time per span, until the destination has them all.
fn flat_out(session: &Session) -> (Cost, Cost) {
    const SPANS: u64 = 2_000_000;
    let (floor, wall, cpu) = (measure::floor_nanos(), Instant::now(), measure::process_cpu());
    (0..SPANS).for_each(empty);
    session.flush().unwrap();
    let cost =
        |time: std::time::Duration| Cost { nanos: time.as_nanos() as f64 / SPANS as f64, floor };
    (cost(wall.elapsed()), cost(measure::process_cpu() - cpu))
}

fn main() {
    let is_private = std::env::var_os("TRACED_PID").is_some();
    assert!(is_private, "run this under tools/perfetto/traced-run, which starts a private daemon");
    let (empty, full) = (|_: &_| against_floor(empty), |_: &_| against_floor(two_arguments));
    compare("empty span, system over file", || to_file(empty), || to_daemon(empty), Some(1.1));
    compare("two arguments, system over file", || to_file(full), || to_daemon(full), Some(1.1));
    let off = || against_floor(two_arguments);
    compare("connected and idle, over no session", off, || connected(|_| off()), Some(1.1));
    cost_row("connected and idle", connected(|_| off()), Some(0.05));
    compare(
        "flat out, wall time, over file",
        || to_file(flat_out).0,
        || to_daemon(flat_out).0,
        None,
    );
    compare(
        "flat out, process CPU, over file",
        || to_file(flat_out).1,
        || to_daemon(flat_out).1,
        None,
    );
}
