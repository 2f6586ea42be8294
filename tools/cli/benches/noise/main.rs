//! How often `solco diff --fail-above 10%` is wrong: on generated runs, and on those of a real server on this machine.
//!
//! `cargo bench --package solco-cli --bench noise [-- generated | server]`

mod cases;
mod server;

use std::path::{Path, PathBuf};
use std::process::Command;

use cases::{CASES, SLICES};
use solco::prelude::*;

const PAIRS: usize = 100;

/// `None` if the runs pass, and otherwise the measures that are regressions of the slice `request`.
fn verdict(before: &[PathBuf], after: &[PathBuf]) -> Option<Vec<String>> {
    let mut diff = Command::new(env!("CARGO_BIN_EXE_solco"));
    diff.args(["diff", "--json", "--fail-above", "10%"]).args(before).arg("--after").args(after);
    let output = diff.output().unwrap();
    let report: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
    let rows = report["slices"].as_array().unwrap().iter();
    let regressions = rows.filter(|it| it["name"] == SLICES[0] && it["verdict"] == "regression");
    let moved = regressions.flat_map(|it| it["moved"].as_array().unwrap());
    (output.status.code() == Some(3)).then(|| moved.map(|it| it.as_str().unwrap().into()).collect())
}

fn fails(before: &[PathBuf], after: &[PathBuf], moves: Option<&str>) -> bool {
    verdict(before, after)
        .is_some_and(|moved| moves.is_none_or(|measure| moved.iter().any(|it| it == measure)))
}

fn print_row(title: &str, runs: usize, moves: Option<&str>, count: usize) {
    let goal = moves.map_or("at most 1".to_owned(), |measure| format!("at least 95, in {measure}"));
    println!("{count:>4} of {PAIRS} fail  {title}, {runs} a side (goal: {goal})");
}

fn write_trace(path: PathBuf, run: &[Vec<u64>; 2]) -> PathBuf {
    let session = Session::builder().file(&path).start().unwrap();
    let mut time = Timestamp::from_boot_nanos(1);
    for (name, durations) in SLICES.into_iter().zip(run) {
        for nanos in durations {
            let start = time;
            time = start + std::time::Duration::from_nanos(*nanos);
            trace_slice!("bench", name; at = start..time);
        }
    }
    session.finish().unwrap();
    path
}

fn generated(folder: &Path) {
    let mut random = fastrand::Rng::new();
    for case in CASES {
        let mut trial = || {
            let mut paths = (0..).map(|number| folder.join(number.to_string()));
            let [before, after] = case.runs(&mut random).map(|side| -> Vec<_> {
                side.iter().zip(&mut paths).map(|(run, path)| write_trace(path, run)).collect()
            });
            fails(&before, &after, case.moves)
        };
        print_row(case.title, case.runs, case.moves, (0..PAIRS).filter(|_| trial()).count());
    }
}

fn real(folder: &Path) {
    const RUNS: [usize; 3] = [1, 3, 5];
    let mut counts = [[0; RUNS.len()]; server::FAULTS.len()];
    for _ in 0..PAIRS {
        let (mut before, mut after) = (Vec::new(), server::FAULTS.map(|_| Vec::new()));
        // The sides take turns, as the manual advises.
        for run in 0..5 {
            before.push(server::run(folder.join(format!("before-{run}")), 0));
            for (fault, paths) in after.iter_mut().enumerate() {
                paths.push(server::run(folder.join(format!("{fault}-{run}")), fault));
            }
        }
        for (fault, after) in after.iter().enumerate() {
            for (count, runs) in counts[fault].iter_mut().zip(RUNS) {
                *count += usize::from(fails(
                    &before[..runs],
                    &after[..runs],
                    server::FAULTS[fault].moves,
                ));
            }
        }
    }
    for (fault, counts) in server::FAULTS.iter().zip(counts) {
        RUNS.into_iter()
            .zip(counts)
            .for_each(|(runs, count)| print_row(fault.title, runs, fault.moves, count));
    }
}

fn main() {
    let arguments: Vec<_> = std::env::args().skip(1).filter(|it| it != "--bench").collect();
    let folder = tempfile::tempdir().unwrap();
    match &arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["--serve", trace, fault] => server::serve(trace.as_ref(), fault.parse().unwrap()),
        ["generated"] => generated(folder.path()),
        ["server"] => real(folder.path()),
        _ => {
            generated(folder.path());
            real(folder.path());
        }
    }
}
