//! Programs that are many processes.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::process::Command;

use solco_test_support::Decoded;
use tempfile::tempdir;

use crate::{Running, run, snapshot, solco, stdout, subject_path, text};

fn files_in(folder: &Path) -> Vec<PathBuf> {
    folder.read_dir().unwrap().map(|entry| entry.unwrap().path()).collect()
}

fn merged(traces: &[PathBuf]) -> Decoded {
    let folder = tempdir().unwrap();
    let path = folder.path().join("merged");
    assert!(solco().arg("merge").args(traces).arg("-o").arg(&path).status().unwrap().success());
    Decoded::load(path)
}

/// How many slices have `name`, and in how many processes.
fn count(trace: &Decoded, name: &str) -> (usize, usize) {
    let pids: HashSet<_> = trace.named(name).iter().map(|it| it.thread().pid).collect();
    (trace.named(name).len(), pids.len())
}

/// Its output ends only when every process of the tree has.
fn run_tree(folder: &Path, variables: &[(&str, &str)], arguments: [&str; 2]) {
    let mut command = Command::new(subject_path());
    let output =
        command.args(arguments).envs(variables.to_vec()).current_dir(folder).output().unwrap();
    assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
}

#[test]
fn children_that_inherit_a_name_write_beside_their_parent() {
    let rotating = [("SOLCO_TRACE", "app.trace"), ("SOLCO_MAX_SIZE", "1M"), ("SOLCO_ROTATE", "1")];
    let buffer = [("SOLCO_BUFFER", "./app.buffer"), ("SOLCO_BUFFER_SIZE", "256K")];
    for (variables, own) in
        [(&rotating[..1], "app.trace"), (&rotating, "app.0001.trace"), (&buffer, "app.buffer")]
    {
        let folder = tempdir().unwrap();
        run_tree(folder.path(), variables, ["tree", "5"]);
        let files = files_in(folder.path());
        let as_trace =
            |path: &PathBuf| if own == "app.buffer" { snapshot(path) } else { path.clone() };
        assert_eq!(Decoded::load(as_trace(&folder.path().join(own))).tree(), ["parent"]);
        assert_eq!(files.iter().filter(|it| it.to_str().unwrap().contains("app.pid-")).count(), 5);
        let trace = merged(&files.iter().map(as_trace).collect::<Vec<_>>());
        assert_eq!((count(&trace, "child"), trace.processes.len()), ((5, 5), 6));
    }
}

#[test]
#[cfg(unix)]
fn a_program_keeps_the_trace_from_before_its_exec_but_replaces_an_earlier_runs() {
    let folder = tempdir().unwrap();
    for _ in 0..2 {
        run_tree(folder.path(), &[("SOLCO_TRACE", "app.trace")], ["fill", "1"]);
    }
    run_tree(folder.path(), &[("SOLCO_TRACE", "app.trace")], ["exec", "1"]);
    let files = files_in(folder.path());
    assert_eq!(
        (merged(&files).tree(), files.len()),
        (vec!["before exec".to_owned(), "child".to_owned()], 2)
    );
}

#[test]
#[cfg(unix)]
fn a_daemon_is_traced_only_if_forks_are_followed() {
    for (follow, ending, expected) in
        [("0", "finish", (0, 0)), ("1", "finish", (4, 1)), ("1", "0", (4, 1))]
    {
        let folder = tempdir().unwrap();
        let variables = [("SOLCO_TRACE", "app.trace"), ("SOLCO_FOLLOW_FORKS", follow)];
        run_tree(folder.path(), &variables, ["daemonise", ending]);
        let files = files_in(folder.path());
        assert_eq!(Decoded::load(folder.path().join("app.trace")).tree(), ["starter"]);
        assert_eq!((count(&merged(&files), "daemon"), files.len()), (expected, 1 + expected.1));
    }
}

#[test]
#[cfg(unix)]
fn record_waits_for_a_daemon_however_it_ends() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("trace");
    for ending in ["finish", "abort"] {
        stdout(&[&"record", &"-o", &path, &subject_path(), &"daemonise", &ending]);
        let trace = Decoded::load(&path);
        assert_eq!([count(&trace, "starter"), count(&trace, "daemon")], [(1, 1), (4, 1)]);
    }
}

#[test]
#[cfg(unix)]
fn a_signal_ends_the_wait_and_the_trace_is_said_to_be_partial() {
    let folder = tempdir().unwrap();
    let (path, mut command) = (folder.path().join("trace"), solco());
    command.arg("record").arg("-o").arg(&path).arg(subject_path()).args(["daemonise", "wait"]);
    let said = folder.path().join("said");
    let (mut record, _) = Running::start(command.stderr(std::fs::File::create(&said).unwrap()));
    let has_said = |words| std::fs::read_to_string(&said).unwrap().contains(words);
    solco_test_support::eventually("it waits", || has_said("waiting for 1 of its processes"));
    record.signal(libc::SIGTERM);
    assert!(record.status().success() && has_said("still running"));
    assert_eq!(count(&Decoded::load(&path), "daemon"), (4, 1));
}

#[test]
#[cfg(unix)]
fn buffers_take_room_only_for_what_is_written() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("trace");
    let bytes = stdout(&[&"record", &"-o", &path, &subject_path(), &"tree", &"30"]);
    // Pages can be larger on Arm.
    let each = if cfg!(target_arch = "aarch64") { 4 << 20 } else { 1 << 20 };
    assert!(bytes.trim().parse::<u64>().unwrap() < 31 * each, "{bytes}");
    assert_eq!(count(&Decoded::load(&path), "child"), (30, 30));
}

#[test]
fn keep_all_keeps_more_than_the_buffer_holds_even_after_a_crash() {
    const SCOPES: u64 = 50_000;
    let (folder, scopes) = (tempdir().unwrap(), SCOPES.to_string());
    let path = folder.path().join("trace");
    let record = |how: &str| {
        let output = run(&[
            &"record",
            &"-s",
            &"512K",
            &how,
            &"-o",
            &path,
            &subject_path(),
            &"fill",
            &scopes,
            &"abort",
        ]);
        (Decoded::load(&path), text(&output.stderr))
    };
    let (latest, said) = record("--wait=None");
    assert!(latest.named("child").len() < 20_000 && said.contains("try --keep-all"), "{said}");
    let (all, said) = record("--keep-all");
    assert!(all.named("child").iter().map(|it| it.number("n")).eq(0..SCOPES));
    assert!(!said.contains("warning") && files_in(folder.path()) == [path], "{said}");
}
