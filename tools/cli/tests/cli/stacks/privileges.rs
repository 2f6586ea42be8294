//! Processes that start as root, and then become another user.

use std::path::{Path, PathBuf};
use std::process::Command;

use solco_test_support::eventually;
use tempfile::tempdir;

use super::{
    BURN, Perf, assert_mostly, both_ways, command_in, compile, guest_path, load, recorder,
    with_guest,
};
use crate::{Running, text};

/// With `fork`, only a child gives up its privileges. With `stay`, it goes on until its input ends.
const SERVICE: &str = r#"
    #include <assert.h>
    #include <poll.h>
    #include <stdio.h>
    #include <string.h>
    #include <sys/wait.h>
    #include <unistd.h>
    __attribute__((weak)) void guest_trace(void);
    __attribute__((noinline)) int rest(void) { return !poll(&(struct pollfd){0, POLLHUP}, 1, 400); }
    int main(int count, char **words) {
        int status;
        if (strstr(words[1], "fork") && fork()) return wait(&status) < 0 || status;
        assert(setgid(65534) == 0 && setuid(65534) == 0);
        /* Root's mailbox, which holds other processes' stacks. */
        char line[4096];
        for (FILE *maps = fopen("/proc/self/maps", "r"); fgets(line, sizeof line, maps);) assert(!strstr(line, "/aaaaaaaa"));
        guest_trace();
        printf("%d\n", getpid());
        fflush(stdout);
        do {
            guest_trace();
            burn(150);
        } while (rest() && strstr(words[1], "stay"));
    }"#;

fn service(folder: &Path) -> PathBuf {
    // SAFETY: it has no preconditions.
    assert_eq!(unsafe { libc::geteuid() }, 0, "giving up privileges needs root");
    compile(folder, "service", &[BURN, SERVICE].concat(), &["-fPIE", "-pie"])
}

both_ways!(the_command_records_a_worker_that_has_changed_its_user);
fn the_command_records_a_worker_that_has_changed_its_user(perf: Perf) {
    let folder = tempdir().unwrap();
    let program = service(folder.path());
    let preload = format!("LD_PRELOAD={}", guest_path().display());
    let mut command = recorder(folder.path());
    let (mut running, _) =
        Running::start(perf.apply(command.args(["env", &preload]).arg(&program).arg("fork")));
    assert!(running.status().success());
    let mut trace = load(folder.path().join("trace"));
    assert_eq!(trace.count("slice where name = 'event'"), 2);
    assert_mostly(&mut trace, "main", "_start>*main>burn>*");
    assert_eq!(trace.count("slice where name = 'asleep in rest'"), 1);
}

both_ways!(a_process_that_has_changed_its_user_keeps_its_long_sleeps);
fn a_process_that_has_changed_its_user_keeps_its_long_sleeps(perf: Perf) {
    let folder = tempdir().unwrap();
    let program = service(folder.path());
    let mut command = Command::new(&program);
    with_guest(&mut command, folder.path()).env_remove("SOLCO_LISTEN").arg("once");
    assert!(Running::start(perf.apply(&mut command)).0.status().success());
    let mut trace = load(folder.path().join("trace"));
    assert_mostly(&mut trace, "main", "_start>*main>burn>*");
    assert_eq!(trace.count("slice where name = 'asleep in rest'"), 1);
}

#[test]
#[ignore = "needs the trace processor"]
fn root_attaches_to_a_process_that_has_changed_its_user() {
    let folder = tempdir().unwrap();
    let program = service(folder.path());
    for mode in ["stay", "fork and stay"] {
        let mut command = Command::new(&program);
        command.arg(mode).env("LD_PRELOAD", guest_path());
        command.envs([("SOLCO_LISTEN", "1"), ("SOLCO_FOLLOW_FORKS", "1")]);
        command.env("SOLCO_SOCKET_DIR", folder.path().join("sockets"));
        let (mut running, pid) = Running::start(Perf::Denied.apply(&mut command));
        eventually("it listens as the new user", || {
            let listed = crate::solco().arg("ps").output().unwrap();
            text(&listed.stdout).lines().any(|line| line.split_whitespace().next() == Some(&pid))
        });
        let arguments =
            ["record", "--stacks", "--thread-states", "-o", "trace", "-d", "3s", "-p", &pid];
        Perf::Allowed.run(&mut command_in(folder.path(), &arguments));
        let mut trace = load(folder.path().join("trace"));
        assert_mostly(&mut trace, "main", "_start>*main>burn>*");
        assert!(trace.count("slice where name = 'event'") > 0);
        assert!(trace.count("slice where name glob 'asleep in *'") > 0);
        assert!(running.0.wait().unwrap().success());
    }
}
