//! Sampled stacks and thread states, as the trace processor shows them.
//!
//! Most tests run twice: with `perf_event_open`, and with that denied as Docker denies it.

mod answers;
mod faults;
mod from_outside;
mod gaps;
mod hosts;
mod in_process;
mod names;
mod preloaded;
mod privileges;
mod profile;
mod strangers;

use std::path::{Path, PathBuf};
use std::process::Command;

use solco_test_support::sampling::{Perf, SAMPLES};
use solco_test_support::{Trace, both_ways};

use crate::{solco, subject_path};

fn sampled_path() -> PathBuf {
    subject_path().with_file_name("sampled")
}

/// The library that runs a session inside whichever program loads it.
fn guest_path() -> PathBuf {
    subject_path().with_file_name("libguest.so")
}

/// Has the program of `command` run a session with everything on, which writes to `folder`.
fn with_guest<'a>(command: &'a mut Command, folder: &Path) -> &'a mut Command {
    let switches =
        ["STACKS", "THREAD_STATES", "HEAP", "PROCESS_COUNTERS", "LISTEN", "FOLLOW_FORKS"];
    command.envs(switches.map(|name| (format!("SOLCO_{name}"), "1")));
    command
        .env("SOLCO_TRACE", folder.join("trace"))
        .env("SOLCO_SOCKET_DIR", folder.join("sockets"));
    command.env("LD_PRELOAD", guest_path())
}

/// `solco record`, with stacks and thread states, into `folder`. The program's name comes next.
fn recorder(folder: &Path) -> Command {
    let mut command = solco();
    command
        .args(["record", "--stacks", "--thread-states", "-o"])
        .arg(folder.join("trace"))
        .arg("--");
    command
}

/// The command, in `folder`, where the sockets are too.
fn command_in(folder: &Path, arguments: &[&str]) -> Command {
    let mut command = solco();
    command.args(arguments).env("SOLCO_SOCKET_DIR", folder.join("sockets")).current_dir(folder);
    command
}

/// C for `burn(milliseconds)`, which takes so much of its thread's CPU time.
const BURN: &str = "#define _GNU_SOURCE
    #include <time.h>
    __attribute__((noinline)) void burn(long millis) {
        struct timespec start, now;
        clock_gettime(CLOCK_THREAD_CPUTIME_ID, &start);
        do {
            for (volatile int i = 0; i < 1000000; i++);
            clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
        } while ((now.tv_sec - start.tv_sec) * 1000 + (now.tv_nsec - start.tv_nsec) / 1000000 < millis);
    }
";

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

/// An emulator takes long for code that runs for the first time, such as a program's start.
fn is_emulated() -> bool {
    std::env::var_os("SOLCO_TEST_EMULATED").is_some()
}

/// Asserts that a thread has samples, and that most of their stacks match the glob `stack`.
#[track_caller]
fn assert_mostly(trace: &mut Trace, thread: &str, stack: &str) {
    let is_match = format!("thread = '{thread}' and stack glob '{stack}'");
    let edge = |which| format!("(select {which}(ts) from samples where {is_match})");
    let when = match is_emulated() {
        true => format!("and ts between {} and {}", edge("min"), edge("max")),
        false => String::new(),
    };
    let all = count(trace, &format!("thread = '{thread}' {when}"));
    let matching = count(trace, &is_match);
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

/// Compiles C, without frame pointers. On Arm it signs its return addresses.
fn compile(folder: &Path, name: &str, source: &str, options: &[&str]) -> PathBuf {
    let (path, file) = (folder.join(name), folder.join(name).with_extension("c"));
    std::fs::write(&file, source).unwrap();
    let mut command = Command::new("cc");
    command
        .args(["-O1", "-fomit-frame-pointer", "-Wl,--build-id"])
        .args(cfg!(target_arch = "aarch64").then_some("-mbranch-protection=standard"))
        .args(options)
        .arg(file)
        .arg("-o")
        .arg(&path);
    assert!(command.status().unwrap().success());
    path
}
