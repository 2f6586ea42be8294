//! `examples/gpu.rs`, as a user runs it.

use std::process::Command;

use solco_test_support::{Decoded, Turn};

use crate::rows::{arrows, stages};

fn example(turn: &Turn) -> Command {
    let path = std::env::current_exe().unwrap().with_file_name("../examples/gpu");
    assert!(path.exists(), "build it first: cargo build --example gpu --features wgpu-31");
    let mut command = Command::new(path);
    command.current_dir(turn.path(""));
    command
}

#[test]
#[ignore = "needs lavapipe"]
fn its_trace_has_threads_a_task_and_every_pass() {
    let turn = Turn::take();
    let output = example(&turn).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    let trace = Decoded::load(turn.path("gpu.perfetto-trace"));

    let passes = ["simulate", "particles", "glow"].repeat(12);
    assert_eq!(stages(&trace).iter().map(|it| &it.name).collect::<Vec<_>>(), passes);
    let expected: Vec<_> = passes.iter().map(|pass| format!("render|{pass}")).collect();
    assert_eq!(arrows(&trace), expected);
    assert_eq!(trace.count(|it| it.name == "develop"), 12);
    let picture = std::fs::read(turn.path("gpu.ppm")).unwrap();
    assert!(picture.iter().filter(|byte| **byte > 128).count() > 1000, "nothing was drawn");
}

#[test]
#[ignore = "needs the example to be built"]
fn without_an_adapter_it_says_what_to_install() {
    let turn = Turn::take();
    let output = example(&turn).env("WGPU_BACKEND", "noop").output().unwrap();
    let message = String::from_utf8_lossy(&output.stderr);
    assert!(!output.status.success() && message.contains("mesa-vulkan-drivers"), "{output:?}");
}
