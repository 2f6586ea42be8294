//! What is made from a file is no more readable than that file.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::path::Path;

use solco::{Session, Triggers};
use solco_test_support::Turn;
use tempfile::tempdir;

use crate::{fixture, recorded, snapshot, solco};

fn set_mode(path: &Path, mode: u32) {
    fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
}

fn mode(path: &Path) -> String {
    format!("{:o}", path.metadata().unwrap().mode() & 0o777)
}

/// Runs the command with a umask of 022, and returns the output's mode.
fn derive(name: &str, inputs: &[&Path], output: &Path) -> String {
    let mut command = solco();
    command.arg(name).args(inputs).arg("-o").arg(output);
    // SAFETY: `umask` is allowed between `fork` and `exec`.
    unsafe {
        command.pre_exec(|| {
            libc::umask(0o022);
            Ok(())
        })
    };
    let result = command.output().unwrap();
    assert!(result.status.success(), "{result:?}");
    mode(output)
}

#[test]
fn a_new_or_an_old_output_is_as_private_as_the_input() {
    let folder = tempdir().unwrap();
    let [buffer, output, twin] = ["buffer", "output", "twin"].map(|name| folder.path().join(name));
    fs::copy(fixture(), &buffer).unwrap();
    for (name, input) in [("merge", &snapshot(&buffer)), ("snapshot", &buffer)] {
        for (given, expected) in [(0o600, "600"), (0o640, "640"), (0o604, "600"), (0o644, "644")] {
            set_mode(input, given);
            assert_eq!(derive(name, &[input], &output), expected, "{name}, new");
            set_mode(&output, 0o644);
            assert_eq!(derive(name, &[input], &output), expected, "{name}, old");
            set_mode(&output, 0o644);
            fs::hard_link(&output, &twin).unwrap();
            assert_eq!(derive(name, &[input], &output), expected, "{name}, linked");
            [&output, &twin].into_iter().for_each(|path| fs::remove_file(path).unwrap());
        }
    }
}

#[test]
fn the_most_private_input_of_a_merge_decides() {
    let turn = Turn::take();
    let [public, private] =
        ["public", "private"].map(|name| recorded(&turn, name, Session::builder(), || ()));
    set_mode(&public, 0o644);
    set_mode(&private, 0o600);
    assert_eq!(derive("merge", &[&public, &private], &turn.path("first")), "600");
    assert_eq!(derive("merge", &[&private, &public], &turn.path("second")), "600");
}

#[test]
fn a_sessions_own_snapshots_are_as_private_as_its_buffer() {
    let turn = Turn::take();
    let builder = Session::builder().shared_memory(turn.path("buffer"), 1 << 20);
    let session = builder.triggers(Triggers::new(turn.path("dump"))).start().unwrap();
    fs::write(turn.path("old"), "old").unwrap();
    set_mode(&turn.path("old"), 0o644);
    session.snapshot(turn.path("old")).unwrap();
    session.snapshot(turn.path("new")).unwrap();
    assert!(session.trigger("now"));
    session.finish().unwrap();
    assert_eq!(["old", "new", "dump.0001"].map(|name| mode(&turn.path(name))), ["600"; 3]);
}
