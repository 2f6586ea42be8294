//! A trace tells no more than it was asked to.
#![cfg(unix)]

use std::os::unix::process::CommandExt;
use std::process::Command;

use solco_test_support::Trace;
use tempfile::tempdir;

const PROGRAM: &str = env!("CARGO_BIN_EXE_endings");
const SECRET: &str = "--password=a/hunter2";
const NAMES: &str =
    "select name, (select str_value from metadata where name = 'cr-solco.command_line')
                     as line from process where pid != 0";

#[test]
#[ignore = "needs the trace processor"]
fn a_trace_or_a_buffer_has_the_programs_name_and_no_arguments() {
    let folder = tempdir().unwrap();
    let [trace, buffer] = ["trace", "buffer"].map(|name| folder.path().join(name));
    // The second is what `setproctitle` leaves.
    for title in [PROGRAM, &format!("endings: worker {SECRET}")] {
        for (variable, path) in [("SOLCO_TRACE", &trace), ("SOLCO_BUFFER", &buffer)] {
            let mut command = Command::new(PROGRAM);
            command.arg0(title).args(["return", SECRET]);
            command.env(variable, path).env("SOLCO_BUFFER_SIZE", "1M");
            assert!(command.output().unwrap().status.success());
            let bytes = std::fs::read(path).unwrap();
            assert!(!String::from_utf8_lossy(&bytes).contains("hunter2"), "{variable}, {title}");
        }
        assert_eq!(Trace::load(&trace).lines(NAMES), ["endings|endings"]);
    }
}

#[test]
#[ignore = "needs the trace processor"]
fn arguments_come_on_request_and_a_name_may_have_spaces() {
    let folder = tempdir().unwrap();
    let [trace, program] = ["trace", "My Game"].map(|name| folder.path().join(name));
    std::os::unix::fs::symlink(PROGRAM, &program).unwrap();
    let mut command = Command::new(&program);
    command.args(["return", SECRET]).env("SOLCO_TRACE", &trace).env("SOLCO_COMMAND_LINE", "1");
    assert!(command.output().unwrap().status.success());
    assert_eq!(Trace::load(&trace).lines(NAMES), [format!("My Game|{program:?} return {SECRET}")]);
}
