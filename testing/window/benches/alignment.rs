//! The stated bound through a long frame loop in a window, with no call but `submit_frame`. It fails if
//! the target is missed.
//!
//! `tools/with-display cargo bench --manifest-path testing/window/Cargo.toml --features wgpu-30 -- [SECONDS] [gl]`

use std::process::ExitCode;
use std::time::{Duration, Instant};

use solco::Session;
use solco_gpu_window::{PASSES, Window, wgpu};
use solco_test_support::{Decoded, Turn};
use winit::event_loop::EventLoop;

const FRAME: Duration = Duration::from_micros(16_667);
const FRAMES_PER_RESIZE: u32 = 300;
const TARGET_MICROS: u64 = 500;

fn main() -> ExitCode {
    let seconds: u32 = std::env::args().find_map(|it| it.parse().ok()).unwrap_or(600);
    let backend = if std::env::args().any(|it| it == "gl") {
        wgpu::Backends::GL
    } else {
        wgpu::Backends::VULKAN
    };
    let mut events =
        EventLoop::new().expect("it needs a display: run it through tools/with-display");
    let (turn, mut window) = (Turn::take(), Window::open(&events, backend));
    let session = Session::builder().file(turn.path("trace")).start().unwrap();
    let (start, mut calls) = (Instant::now(), Vec::new());
    for frame in 0..60 * seconds {
        if frame.is_multiple_of(FRAMES_PER_RESIZE) {
            window.request_size(320 + frame / FRAMES_PER_RESIZE % 50, 240);
        }
        calls.extend(window.frame(&mut events).map(|took| took.as_micros() as u64));
        std::thread::sleep((start + FRAME * (frame + 1)).saturating_duration_since(Instant::now()));
    }
    let report = session.finish().unwrap();
    assert!(report.is_clean(), "{report}");

    let stages = Decoded::load(turn.path("trace")).stages;
    assert_eq!(stages.len(), PASSES.len() * calls.len());
    let bounds: Vec<_> = stages
        .iter()
        .map(|it| it.arguments["alignment_error_ns"].parse::<u64>().unwrap() / 1000)
        .collect();
    let over = bounds.iter().filter(|bound| **bound >= TARGET_MICROS).count();
    println!(
        "{backend:?}, {} frames and {} resizes in {seconds} s, in µs",
        calls.len(),
        window.resizes
    );
    println!("               median  99%  99.9%  largest");
    row("stated bound", bounds);
    row("submit_frame", calls);
    println!(
        "{over} stages state {TARGET_MICROS} µs or more: {}",
        if over == 0 { "met" } else { "MISSED" }
    );
    if over == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

fn row(name: &str, mut values: Vec<u64>) {
    values.sort_unstable();
    let [median, high, higher, largest] =
        [500, 990, 999, 1000].map(|it| values[(values.len() - 1) * it / 1000]);
    println!("{name:<14} {median:>6} {high:>4} {higher:>6} {largest:>8}");
}
