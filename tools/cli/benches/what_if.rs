//! How well `explain --what-if` predicts: for generated graphs of work, it really halves one part, and compares.
//!
//! `cargo build --release --package solco-cli --example graphs && cargo bench --package solco-cli --bench what_if`

use std::path::Path;
use std::process::Command;

const SOLCO: &str = env!("CARGO_BIN_EXE_solco");
const GRAPHS: u64 = 60;

/// Returns how many parts the graph has.
fn record(trace: &Path, numbers: &[u64], has_states: bool) -> u64 {
    let mut command = Command::new(Path::new(SOLCO).with_file_name("examples").join("graphs"));
    command.args(numbers.iter().map(u64::to_string)).env("SOLCO_TRACE", trace);
    let output = command
        .env("SOLCO_THREAD_STATES", u8::from(has_states).to_string())
        .output()
        .expect("build the example first");
    String::from_utf8_lossy(&output.stdout).trim().parse().unwrap()
}

fn explain(trace: &Path, part: u64) -> serde_json::Value {
    let output = Command::new(SOLCO)
        .arg("explain")
        .arg(trace)
        .args(["job", "--json", "--what-if", &format!("part {part}=50%")])
        .output();
    serde_json::from_slice(&output.unwrap().stdout).unwrap()
}

fn main() {
    let folder = tempfile::tempdir().unwrap();
    let trace = folder.path().join("trace");
    for has_states in [false, true] {
        let (mut errors, mut unchanged) = (Vec::new(), 0);
        for seed in 0..GRAPHS {
            let parts = record(&trace, &[seed], has_states);
            let part = fastrand::Rng::with_seed(seed).u64(1..=parts);
            let before = explain(&trace, part);
            record(&trace, &[seed, part], has_states);
            let [old, predicted, real] = [
                &before["duration_ns"],
                &before["what_if"]["time_ns"],
                &explain(&trace, part)["duration_ns"],
            ]
            .map(|it| it.as_f64().unwrap());
            let error = (predicted / real - 1.0).abs();
            if error > 0.1 {
                println!(
                    "  graph {seed}, part {part}: {:.0} ms became {:.0}, not {:.0}",
                    old / 1e6,
                    real / 1e6,
                    predicted / 1e6
                );
            }
            errors.push(error);
            unchanged += u64::from((old / real - 1.0).abs() <= 0.1);
        }
        errors.sort_by(f64::total_cmp);
        println!(
            "{} thread states: {} of {GRAPHS} within 10%, with a median error of {:.1}% (guessing no change: {unchanged})",
            if has_states { "with" } else { "without" },
            errors.partition_point(|it| *it <= 0.1),
            100.0 * errors[errors.len() / 2]
        );
    }
}
