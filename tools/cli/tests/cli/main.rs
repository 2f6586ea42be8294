//! Runs the command on real processes, and asserts on the traces that it writes.
#![cfg(any(target_os = "linux", windows))]
#![allow(unsafe_code)]
#![cfg_attr(windows, allow(dead_code, unused_imports, reason = "some are for the tests of Unix"))]

mod attach;
#[cfg(unix)]
mod attach_by_socket;
mod clashes;
mod crashes;
mod crowds;
mod cut;
mod damage;
mod deadlocks;
mod descriptions;
mod diff;
mod explain;
mod foreign;
mod formats;
mod hangs;
#[cfg(target_os = "linux")]
mod heap;
mod limits;
mod otlp;
mod paths;
#[cfg(unix)]
mod permissions;
mod record;
mod services;
#[cfg(target_os = "linux")]
mod stacks;
mod summary;
#[cfg(unix)]
mod surroundings;
mod top;
mod traces;
mod trees;

use std::ffi::OsStr;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};

use solco_test_support::Turn;

fn solco() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_solco"));
    command.env_remove("RUST_BACKTRACE");
    command
}

/// `cargo test` builds it, as an example, unless it is told to build only some targets.
fn subject_path() -> PathBuf {
    Path::new(env!("CARGO_BIN_EXE_solco")).with_file_name("examples").join("subject")
}

fn subject(buffer: &Path, size: &str) -> Command {
    let mut command = Command::new(subject_path());
    command.env("SOLCO_BUFFER", buffer).env("SOLCO_BUFFER_SIZE", size);
    command
}

/// A child process, which is killed when this is dropped.
struct Running(Child);

impl Running {
    /// Also waits for its first line.
    fn start(command: &mut Command) -> (Self, String) {
        let mut child = Self(command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap());
        let line =
            BufReader::new(child.0.stdout.as_mut().unwrap()).lines().next().unwrap().unwrap();
        (child, line)
    }

    /// With SIGKILL or `TerminateProcess`.
    fn kill(&mut self) {
        self.0.kill().unwrap();
    }

    #[cfg(unix)]
    fn signal(&self, signal: i32) {
        // SAFETY: the child is ours, and not yet waited for.
        assert_eq!(unsafe { libc::kill(self.0.id() as i32, signal) }, 0);
    }

    /// Unlike `wait`, it leaves the child's input open.
    fn status(&mut self) -> std::process::ExitStatus {
        let _input = self.0.stdin.take();
        self.0.wait().unwrap()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = (self.0.kill(), self.0.wait());
    }
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8(bytes.to_vec()).unwrap()
}

fn run(arguments: &[&dyn AsRef<OsStr>]) -> Output {
    solco().args(arguments).output().unwrap()
}

/// The output of a run that must succeed.
#[track_caller]
fn stdout(arguments: &[&dyn AsRef<OsStr>]) -> String {
    let output = run(arguments);
    assert!(output.status.success(), "{}", text(&output.stderr));
    text(&output.stdout)
}

/// The same with `--json`.
#[track_caller]
fn json(arguments: &[&dyn AsRef<OsStr>]) -> serde_json::Value {
    serde_json::from_str(&stdout(&[arguments, &[&"--json"]].concat())).unwrap()
}

/// These fields of each of a JSON list's objects, with `|` between them.
#[track_caller]
fn rows(list: &serde_json::Value, keys: &[&str]) -> Vec<String> {
    let cell = |value: &serde_json::Value| value.as_str().map_or(value.to_string(), str::to_owned);
    let row = |row: &serde_json::Value| {
        keys.iter().map(|key| cell(&row[key])).collect::<Vec<_>>().join("|")
    };
    list.as_array().unwrap().iter().map(row).collect()
}

/// Asserts that each line fits 100 columns, and could not steer a terminal.
#[track_caller]
fn assert_tidy(text: &str) {
    for line in text.lines() {
        assert!(
            unicode_width::UnicodeWidthStr::width(line) <= 100 && !line.contains(char::is_control),
            "{line:?}"
        );
    }
}

/// Records `work` in this process, to a file in the test's folder.
fn recorded(
    turn: &Turn,
    name: &str,
    builder: solco::SessionBuilder,
    work: impl FnOnce(),
) -> PathBuf {
    let session = builder.file(turn.path(name)).start().unwrap();
    work();
    session.finish().unwrap();
    turn.path(name)
}

#[track_caller]
fn assert_fails(arguments: &[&dyn AsRef<OsStr>], cause: &str) {
    let output = run(arguments);
    assert!(output.status.code() == Some(1) && text(&output.stderr).contains(cause), "{output:?}");
}

#[track_caller]
fn snapshot(buffer: &Path) -> PathBuf {
    let trace = buffer.with_extension("trace");
    stdout(&[&"snapshot", &buffer, &"-o", &trace]);
    trace
}

/// Written by format version 1, from `subject hang 30000` killed with SIGKILL. Never replace it.
fn fixture() -> &'static Path {
    Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/version-1.buffer"))
}
