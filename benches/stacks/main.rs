//! How true and how costly sampled stacks are, both ways. docs/performance.md explains the method.
//!
//! `cargo bench --features stacks --bench stacks`, with `perf` installed for the comparison.
#![allow(unsafe_code)]

mod jobs;
#[allow(dead_code)]
#[path = "../overhead/measure.rs"]
mod measure;

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use measure::{median, row};
use solco::Session;
use solco_test_support::Trace;
use solco_test_support::sampling::{Perf, SAMPLES, is_perf_allowed};

/// Prints the samples, those that were cut or lost, the bytes, the peak MiB and the rate.
fn sample_here(job: &str, seconds: u64, path: &Path) {
    let session = Session::builder().file(path).stacks(true).start().unwrap();
    match job {
        "rayon" => jobs::rayon(seconds),
        "tokio" => jobs::tokio(seconds),
        _ => jobs::shares(seconds),
    }
    let report = session.finish().unwrap();
    let it = report.sampling.unwrap();
    let (bytes, peak) = (report.bytes_written, measure::peak_mib());
    println!("{} {} {bytes} {peak} {}", it.samples, it.stacks_cut + it.samples_lost, it.rate);
}

fn fixed_work(pieces: u64) -> f64 {
    let start = Instant::now();
    (0..pieces).for_each(|seed| _ = jobs::piece(seed));
    start.elapsed().as_secs_f64()
}

/// Prints how much longer the same work takes while it is sampled.
fn slowdown_here() {
    let session = Session::builder().listen(true).stacks(true).start().unwrap();
    let round = |_| {
        let before = fixed_work(40);
        let capture = session.add_output(solco::Output::file("/dev/null")).unwrap();
        let sampled = fixed_work(80);
        capture.finish().unwrap();
        sampled / (before + fixed_work(40))
    };
    println!("{}", 100.0 * (median((0..61).map(round).collect()) - 1.0));
}

fn this_program() -> Command {
    Command::new(std::env::current_exe().unwrap())
}

fn numbers(perf: Perf, command: &mut Command) -> Vec<f64> {
    perf.run(command).split_whitespace().map(|number| number.parse().unwrap()).collect()
}

/// The CPU seconds of `command` and all that it starts.
fn cpu_seconds(command: &mut Command) -> f64 {
    let children = || {
        // SAFETY: zeros are a valid `rusage`, which the call fills in.
        let usage = unsafe {
            let mut usage: libc::rusage = std::mem::zeroed();
            libc::getrusage(libc::RUSAGE_CHILDREN, &mut usage);
            usage
        };
        [usage.ru_utime, usage.ru_stime]
            .iter()
            .map(|it| it.tv_sec as f64 + it.tv_usec as f64 / 1e6)
            .sum::<f64>()
    };
    let before = children();
    let status = command.stdout(Stdio::null()).stderr(Stdio::null()).status();
    assert!(status.expect("the comparison needs `perf`").success());
    children() - before
}

fn total_cpu(path: &Path) {
    let program = std::env::current_exe().unwrap();
    let round = |_| {
        let plain = cpu_seconds(this_program().arg("--work"));
        let own = cpu_seconds(
            this_program().arg("--work").env("SOLCO_TRACE", path).env("SOLCO_STACKS", "1"),
        );
        let mut perf = Command::new("perf");
        perf.args([
            "record",
            "-N",
            "-e",
            "task-clock",
            "-F",
            "1000",
            "--call-graph",
            "dwarf",
            "-o",
        ])
        .arg(path);
        let record = cpu_seconds(perf.arg(&program).arg("--work"));
        let script =
            cpu_seconds(Command::new("perf").args(["script", "--no-inline", "-i"]).arg(path));
        [own, record, record + script].map(|seconds| seconds / plain)
    };
    let rounds: Vec<_> = (0..5).map(round).collect();
    let [own, record, both] =
        [0, 1, 2].map(|at| median(rounds.iter().map(|round| round[at]).collect()));
    let note = format!("perf record {record:.3}, and {both:.3} once perf script has unwound");
    row("total CPU, over the program's own", own, "x", Some((record * 1e3).round() / 1e3), &note);
}

fn table(perf: Perf, path: &Path) {
    let sample = |job: &str, seconds: u64| {
        numbers(perf, this_program().args(["--sample", job, &seconds.to_string()]).arg(path))
    };
    let [rayon, short, long] =
        [("rayon", 10), ("tokio", 4), ("tokio", 40)].map(|(job, seconds)| sample(job, seconds));
    println!("\nperf_event_open {perf:?}: {} samples a second", short[4]);
    for (job, it) in [("rayon", &rayon), ("tokio", &long)] {
        let name = format!("{job}: stacks that are cut or lost");
        row(&name, 100.0 * it[1] / it[0], "%", Some(1.0), &format!("of {}", it[0]));
    }
    sample("shares", (2100.0 / short[4]).ceil() as u64);
    let mut trace = Trace::load_sampled(path);
    let [three, one] = ["three_parts", "one_part"]
        .map(|it| trace.count(&format!("{SAMPLES} where stack glob '*::{it}>*'")) as f64);
    let note = format!("of {} samples", three + one);
    row(
        "share of 3 parts in 4, distance from 75%",
        (100.0 * three / (three + one) - 75.0).abs(),
        "points",
        Some(3.0),
        &note,
    );
    row(
        "slowdown of the sampled thread",
        numbers(perf, this_program().arg("--slowdown"))[0],
        "%",
        Some(2.0),
        "",
    );
    let note = format!("{:.1} and {:.1} MiB", short[3], long[3]);
    // Samples pass through the common ring, whose 4 MiB take up memory in their first lap.
    row(
        "the server's peak memory in 40 s, less that in 4 s",
        long[3] - short[3],
        "MiB",
        None,
        &note,
    );
    let note = format!("{:.0} in the rayon job, whose stacks keep being new", rayon[2] / rayon[0]);
    row(
        "bytes for each further sample of the server",
        (long[2] - short[2]) / (long[0] - short[0]),
        "bytes",
        Some(40.0),
        &note,
    );
}

fn main() {
    // Freeing a large block stops glibc from returning small ones to the system. A session would do that
    // by chance, and so make the work itself faster.
    drop(std::hint::black_box(Vec::<u8>::with_capacity(30 << 20)));
    let arguments: Vec<_> = std::env::args().skip(1).filter(|it| it != "--bench").collect();
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["--sample", job, seconds, path] => {
            sample_here(job, seconds.parse().unwrap(), path.as_ref())
        }
        ["--slowdown"] => slowdown_here(),
        ["--work"] => drop((Session::from_env().unwrap(), fixed_work(3000))),
        _ => {
            let folder = tempfile::tempdir().unwrap();
            match is_perf_allowed() {
                true => table(Perf::Allowed, &folder.path().join("trace")),
                false => println!("NOT RUN: perf_event_open, which this machine denies"),
            }
            table(Perf::Denied, &folder.path().join("trace"));
            total_cpu(&folder.path().join("trace"));
        }
    }
}
