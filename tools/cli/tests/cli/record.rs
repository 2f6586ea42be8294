//! `solco record`.

use solco_test_support::Decoded;
use tempfile::tempdir;

use crate::{Running, assert_fails, run, solco, subject_path, text};

#[test]
fn one_trace_with_children_however_the_program_ends() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("trace");
    let endings = [
        ("0", 0),
        ("7", 7),
        ("segfault", if cfg!(windows) { 0xc000_0005_u32 as i32 } else { 139 }),
    ];
    for (death, status) in endings.into_iter().chain(cfg!(unix).then_some(("wait", 143))) {
        let mut command = solco();
        command.env("SOLCO_TRACE", folder.path().join("unwanted"));
        command
            .args(["record", "--size", "1 mib", "-c", "-noise", "-o"])
            .arg(&path)
            .arg("--")
            .arg(subject_path());
        let (mut running, _) = Running::start(command.args(["parent", death]));
        #[cfg(unix)]
        if death == "wait" {
            running.signal(libc::SIGTERM);
        }
        assert_eq!(running.status().code(), Some(status));

        let trace = Decoded::load(&path);
        assert_eq!(trace.tree(), ["parent…", "  send", "child"], "{death}");
        assert!(trace.processes.values().eq(["subject"; 2]));
        assert_eq!(trace.arrows(), ["send -> child"]);
        assert_eq!(folder.path().read_dir().unwrap().count(), 1);
    }
}

#[test]
fn mistakes_are_named() {
    let folder = tempdir().unwrap();
    let (path, witness) = (folder.path().join("trace"), folder.path().join("ran"));
    assert_fails(
        &[&"record", &"-o", &path, &env!("CARGO_BIN_EXE_solco"), &"--version"],
        "must call `solco::Session::from_env()`",
    );
    assert_fails(
        &[&"record", &"-o", &path.join("below"), &"touch", &witness],
        "does not exist, so create it first",
    );
    assert_eq!(
        run(&[&"record", &"-o", &path, &"--", &folder.path().join("absent")]).status.code(),
        Some(127)
    );
    assert!(
        text(&run(&[&"record", &"-s", &"64", &"-o", &path, &"true"]).stderr)
            .contains("at least 256K")
    );
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
}
