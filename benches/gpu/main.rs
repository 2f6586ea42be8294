//! What a timed pass costs beside wgpu-profiler, and how well it is aligned. It needs lavapipe and
//! the trace processor, and fails if a target is missed.
//!
//! `cargo bench --bench gpu --features wgpu-30`

mod alignment;
mod cost;
mod idle;
#[allow(dead_code)]
#[path = "../../tests/gpu/wgpu/rig.rs"]
mod rig;
#[allow(dead_code)]
#[path = "../../tests/gpu/rows.rs"]
mod rows;
#[macro_use]
#[path = "../../tests/gpu/versions.rs"]
mod versions;

use std::process::ExitCode;

use {solco::wgpu30 as api, wgpu30 as wgpu};

render_target!(wgpu);

fn main() -> ExitCode {
    let wanted = std::env::args().skip(1).find(|argument| !argument.starts_with('-'));
    let parts = [
        ("cost", cost::report as fn() -> bool),
        ("idle", idle::report),
        ("alignment", alignment::report),
    ];
    let chosen = parts.iter().filter(|(name, _)| wanted.as_ref().is_none_or(|it| it == name));
    let met: Vec<bool> = chosen.map(|(_, report)| report()).collect();
    if met.is_empty() {
        eprintln!("name `cost`, `idle`, `alignment`, or nothing for all");
    }
    if !met.is_empty() && !met.contains(&false) { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

fn verdict(is_met: bool) -> &'static str {
    if is_met { "met" } else { "MISSED" }
}
