//! Measures solco beside the floor and its peers. docs/performance.md explains the method.
//!
//! `cargo run --release --manifest-path benches/compare/Cargo.toml [-- peers | scaling]`
//!
//! Each measurement has a process of its own, since most tracers can start only once.

mod chart;
mod count;
#[allow(dead_code)]
#[path = "../../overhead/measure.rs"]
mod measure;
mod peers;
mod scaling;
mod tracers;

use std::process::Command;

/// Runs this program with `arguments`, and returns the numbers on its last line.
fn child(arguments: &[&str]) -> Vec<f64> {
    let output = Command::new(std::env::current_exe().unwrap()).args(arguments).output().unwrap();
    assert!(output.status.success(), "{arguments:?}: {}", String::from_utf8_lossy(&output.stderr));
    let text = String::from_utf8_lossy(&output.stdout);
    text.lines().last().unwrap().split_whitespace().map(|number| number.parse().unwrap()).collect()
}

fn main() {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        [] => (peers::compare(), scaling::run()).1,
        ["peers"] => peers::compare(),
        ["scaling"] => scaling::run(),
        ["--case", tracer, case] => peers::run_case(tracer, case),
        _ => panic!("give no argument, `peers` or `scaling`"),
    }
}
