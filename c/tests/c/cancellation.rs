//! `pthread_cancel` and `pthread_exit` on threads that trace.

use std::process::Command;
use std::sync::LazyLock;

use solco_test_support::Trace;

use crate::build::{Library, Program};

/// AddressSanitizer leaves a cancelled thread's frames poisoned, and then blames whichever destructor runs
/// there. ThreadSanitizer allows no thread in a forked child.
const NO_SANITIZER: &str = "-fno-sanitize=all";

static C: LazyLock<Program> =
    LazyLock::new(|| Program::build("cancellation.c", Library::Shared, &[NO_SANITIZER]));
static CPP: LazyLock<Program> =
    LazyLock::new(|| Program::build("cancellation.cpp", Library::Shared, &[NO_SANITIZER]));

const SLICES: &str = "select name || ' at depth ' || depth || iif(dur < 0, ', unfinished', '') \
                      from slice order by ts";

#[test]
#[ignore = "needs a C compiler"]
fn a_wait_for_a_full_ring_is_no_cancellation_point() {
    let run = C.run("full_ring");
    let mut trace = Trace::load(run.path("trace"));
    assert_eq!(trace.count("slice where name = 'event'"), 50_000);
    assert_ne!(trace.count("slice where name = 'solco: ring full'"), 0);
}

#[test]
#[ignore = "needs a C compiler"]
fn no_call_on_a_session_is_a_cancellation_point() {
    let run = C.run("sessions");
    assert_eq!(Trace::load(run.path("trace")).count("slice where name = 'event'"), 1);
}

#[test]
#[ignore = "needs a C compiler"]
fn a_followed_child_starts_and_finishes_its_session_uncancelled() {
    let run = C.run("followed_child");
    let mut paths = run.folder.path().read_dir().unwrap().map(|entry| entry.unwrap().path());
    let childs = paths.find(|path| *path != run.path("trace")).unwrap();
    assert_eq!(Trace::load(childs).lines(SLICES), ["in the child at depth 0"]);
}

#[test]
#[ignore = "needs a C compiler"]
fn scopes_that_a_thread_leaves_open_do_not_reach_the_next_thread() {
    let run = C.run("open_scopes");
    assert_eq!(
        Trace::load(run.path("trace")).lines(SLICES),
        ["cancelled at depth 0, unfinished", "exited at depth 0, unfinished", "next at depth 0"]
    );
}

#[test]
#[ignore = "needs a C++ compiler"]
fn unwinding_ends_the_scopes_of_cpp() {
    let run = CPP.run("open_scopes");
    assert_eq!(
        Trace::load(run.path("trace")).lines(SLICES),
        ["cancelled at depth 0", "span at depth 0", "exited at depth 0"]
    );
}

#[test]
#[ignore = "needs a C++ compiler"]
fn a_sessions_destructor_prints_its_error_uncancelled() {
    let output = Command::new(&CPP.0).arg("failed_session").output().unwrap();
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{}: {errors}", output.status);
    assert!(errors.starts_with("solco: cannot write trace file \"/dev/full\""), "{errors}");
}
