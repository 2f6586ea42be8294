//! A `main` that ends in `pthread_exit`.

use std::process::Command;
use std::sync::LazyLock;

use solco_test_support::Trace;

use crate::build::{Library, Program, Run};

/// ThreadSanitizer has a thread of its own, which keeps any such program alive.
static PROGRAM: LazyLock<Program> =
    LazyLock::new(|| Program::build("last_thread.c", Library::Shared, &["-fno-sanitize=all"]));

/// A process that has only solco's threads takes no other signal.
fn scenario(name: &str) -> Command {
    let mut command = Command::new("timeout");
    command.args(["--signal=KILL", "120"]).arg(&PROGRAM.0).arg(name);
    command
}

#[track_caller]
fn assert_exits_once_after_its_last_thread(command: &mut Command) -> Run {
    let run = Run::of(command);
    assert_eq!(run.output, "exited;");
    let names = Trace::load(run.path("trace")).lines("select name from slice order by ts");
    assert_eq!(names, ["after main", "last leg", "at exit"]);
    run
}

#[test]
#[ignore = "needs a C compiler"]
fn the_process_exits_with_its_last_thread() {
    assert_exits_once_after_its_last_thread(&mut scenario("started_by_main"));
}

#[test]
#[ignore = "needs a C compiler"]
fn it_does_so_if_another_thread_started_the_session() {
    assert_exits_once_after_its_last_thread(&mut scenario("started_elsewhere"));
}

#[test]
#[ignore = "needs a C compiler"]
fn a_forked_child_does_so_too() {
    assert_exits_once_after_its_last_thread(&mut scenario("in_a_child"));
}

#[test]
#[ignore = "needs a C compiler"]
fn two_copies_of_solco_do_not_keep_each_other_alive() {
    let flags = ["-shared", "-fPIC", "-Wl,--exclude-libs,ALL", "-fno-sanitize=all"];
    let plugin = Program::build("own_session.c", Library::Static, &flags);
    let run = assert_exits_once_after_its_last_thread(
        scenario("with_two_copies").env("PLUGIN", plugin.0),
    );
    assert_eq!(Trace::load(run.path("plugin")).lines("select name from slice"), ["in the plugin"]);
}
