//! The timers that `solco record` preloads where it may not use `perf_event_open`.

use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use tempfile::tempdir;

use super::{BURN, Perf, assert_mostly, compile, load, recorder};
use crate::text;

#[test]
#[ignore = "needs the trace processor"]
fn every_way_to_start_a_program_is_followed() {
    let folder = tempdir().unwrap();
    let source = r#"
        #include <spawn.h>
        #include <stdio.h>
        #include <stdlib.h>
        #include <sys/prctl.h>
        #include <sys/wait.h>
        #include <threads.h>
        #include <unistd.h>
        int work(char *name) { prctl(PR_SET_NAME, name); burn(120); return 0; }
        int main(int count, char **words) {
            if (count > 1) return work(words[1]);
            char *self = words[0], line[4096];
            pid_t child;
            thrd_t thread;
            thrd_create(&thread, (thrd_start_t)work, "thread");
            thrd_join(thread, 0);
            if (!fork()) _exit(work("fork"));
            if (!vfork()) execl(self, self, "vfork", NULL);
            if (!fork()) execle(self, self, "no-variables", NULL, (char *[]){0});
            posix_spawnp(&child, self, 0, 0, (char *[]){self, "spawn", 0}, environ);
            while (wait(0) > 0);
            sprintf(line, "'%s' system", self);
            system(line);
            sprintf(line, "'%s' popen", self);
            pclose(popen(line, "r"));
            execvp(self, (char *[]){self, "exec", 0});
        }"#;
    let program = compile(folder.path(), "starter", &[BURN, source].concat(), &["-no-pie"]);
    let many = (0..3000).map(|number| (format!("V{number}"), "1"));
    let said = Perf::Denied.run(recorder(folder.path()).arg(program).envs(many));
    assert!(!said.contains("there are no samples") && !said.contains("descriptor"), "{said}");
    let mut trace = load(folder.path().join("trace"));
    assert_mostly(&mut trace, "thread", "*>work>burn>*");
    for name in ["fork", "vfork", "no-variables", "spawn", "system", "popen", "exec"] {
        assert_mostly(&mut trace, name, "_start>*main>work>burn>*");
        let processes = format!("select distinct process from samples where thread = '{name}'");
        assert_eq!(trace.lines(&processes), [name]);
    }
}

#[test]
fn a_program_sees_none_of_the_librarys_variables() {
    let folder = tempdir().unwrap();
    for own in [None, Some("libm.so.6")] {
        let mut command = recorder(folder.path());
        command.args(["sh", "-c", "env; env env"]).envs(own.map(|it| ("LD_PRELOAD", it)));
        let seen = text(&Perf::Denied.apply(&mut command).output().unwrap().stdout);
        let found: Vec<_> = seen.lines().filter(|line| line.contains("PRELOAD")).collect();
        assert_eq!(found, own.map_or(vec![], |_| vec!["LD_PRELOAD=libm.so.6"; 2]));
    }
}

#[test]
fn a_program_that_cannot_be_reached_runs_as_ever_and_is_named() {
    let folder = tempdir().unwrap();
    let source = "#include <stdio.h>
        #include <unistd.h>
        int main(void) { burn(20); printf(\"user %d\\n\", geteuid()); return 7; }";
    let build =
        |name, options: &[&str]| compile(folder.path(), name, &[BURN, source].concat(), options);
    let (setuid, musl) = (build("setuid", &[]), build("musl", &[]));
    // Only root may give it away. It then runs as that other user.
    let _ = std::os::unix::fs::chown(&setuid, Some(65534), None);
    std::fs::set_permissions(&setuid, PermissionsExt::from_mode(0o4755)).unwrap();
    Perf::Allowed.run(Command::new("musl-gcc").arg(musl.with_extension("c")).arg("-o").arg(&musl));
    let exit = r#"void _start(void) { __asm__("int $0x80" : : "a"(1), "b"(7)); }"#;
    let mut programs = vec![
        (build("static", &["-static"]), "linked statically"),
        (setuid, "gains privileges"),
        (musl, "another C library"),
        (build("sanitized", &["-fsanitize=address"]), "with a sanitizer"),
    ];
    if cfg!(target_arch = "x86_64") {
        programs.push((
            compile(folder.path(), "narrow", exit, &["-m32", "-nostdlib", "-static"]),
            "word size",
        ));
    }
    for (program, reason) in programs {
        let path = program.to_str().unwrap();
        for words in [&[path][..], &["env", path]] {
            // A kernel may not run 32-bit programs at all.
            let Ok(plain) = Perf::Denied.apply(Command::new(words[0]).args(&words[1..])).output()
            else {
                continue;
            };
            let found = Perf::Denied.apply(recorder(folder.path()).args(words)).output().unwrap();
            let said = text(&found.stderr);
            let others: String =
                said.split_inclusive('\n').filter(|it| !it.starts_with("solco: ")).collect();
            assert_eq!(
                (found.status, found.stdout, others),
                (plain.status, plain.stdout, text(&plain.stderr))
            );
            let is_named = said.lines().any(|line| line.contains(path) && line.contains(reason));
            assert!(is_named || plain.status.code() != Some(7), "{said}");
        }
    }
}

#[test]
fn a_program_that_outlives_the_command_starts_others_as_ever() {
    let folder = tempdir().unwrap();
    let script =
        "(while [ ! -e go ]; do sleep 0.01; done; env true; mv errors done) >/dev/null 2>errors &";
    Perf::Denied.run(recorder(folder.path()).args(["sh", "-c", script]).current_dir(folder.path()));
    std::fs::write(folder.path().join("go"), "").unwrap();
    solco_test_support::eventually("it ends", || folder.path().join("done").exists());
    assert_eq!(std::fs::read_to_string(folder.path().join("done")).unwrap(), "");
}
