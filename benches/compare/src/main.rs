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
use std::time::Duration;

/// Runs this program with `arguments`, and returns the numbers on its last line.
fn child(arguments: &[&str]) -> Vec<f64> {
    let output = Command::new(std::env::current_exe().unwrap()).args(arguments).output().unwrap();
    assert!(output.status.success(), "{arguments:?}: {}", String::from_utf8_lossy(&output.stderr));
    let text = String::from_utf8_lossy(&output.stdout);
    text.lines().last().unwrap().split_whitespace().map(|number| number.parse().unwrap()).collect()
}

/// Tracy starts before `main` in any program that links it, and reads the kernel's symbols on a
/// thread of its own. That time and memory must not count against the tracer being measured.
fn wait_until_idle() {
    loop {
        let before = measure::process_cpu();
        std::thread::sleep(Duration::from_millis(50));
        if measure::process_cpu() - before < Duration::from_millis(2) {
            break;
        }
    }
    // Sets the peak of resident memory back to its present size.
    std::fs::write("/proc/self/clear_refs", "5").expect("peak memory needs Linux");
}

fn main() {
    wait_until_idle();
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        [] => {
            peers::compare();
            scaling::run()
        }
        ["peers"] => peers::compare(),
        ["scaling"] => scaling::run(),
        ["--case", tracer, case] => peers::run_case(tracer, case),
        _ => panic!("give no argument, `peers` or `scaling`"),
    }
}
