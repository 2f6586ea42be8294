//! Sampled stacks and thread states, as the trace processor shows them.
//!
//! Each test runs twice: as the machine allows, and with `perf_event_open` denied as Docker denies it.

mod answers;
mod from_outside;
mod in_process;

use std::path::{Path, PathBuf};
use std::process::Command;

use solco_test_support::Trace;
use solco_test_support::sampling::{Perf, SAMPLES, both_ways};

use crate::subject_path;

fn sampled_path() -> PathBuf {
    subject_path().with_file_name("sampled")
}

/// Loads a trace, and makes the table `samples`.
#[track_caller]
fn load(path: impl AsRef<Path>) -> Trace {
    let mut trace = Trace::load_sampled(path);
    trace.lines(&format!("create perfetto table samples as select * from {SAMPLES}"));
    trace
}

fn count(trace: &mut Trace, condition: &str) -> u64 {
    trace.count(&format!("samples where {condition}"))
}

/// Asserts that a thread has samples, and that most of their stacks match the glob `stack`.
#[track_caller]
fn assert_mostly(trace: &mut Trace, thread: &str, stack: &str) {
    let all = count(trace, &format!("thread = '{thread}'"));
    let matching = count(trace, &format!("thread = '{thread}' and stack glob '{stack}'"));
    let mut some = || {
        trace.lines(&format!(
            "select substr(stack, -300) from samples where thread = '{thread}' limit 3"
        ))
    };
    assert!(
        matching >= 3 && matching * 4 >= all * 3,
        "{matching} of {all} in {thread}: {:?}",
        some()
    );
}

/// Compiles C, without frame pointers.
fn compile(folder: &Path, name: &str, source: &str, options: &[&str]) -> PathBuf {
    let (path, file) = (folder.join(name), folder.join(name).with_extension("c"));
    std::fs::write(&file, source).unwrap();
    let mut command = Command::new("cc");
    command
        .args(["-O1", "-fomit-frame-pointer", "-Wl,--build-id"])
        .args(options)
        .arg(file)
        .arg("-o")
        .arg(&path);
    assert!(command.status().unwrap().success());
    path
}
