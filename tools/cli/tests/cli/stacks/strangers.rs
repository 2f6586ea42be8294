//! Real programs, which must give the same output and exit status with solco as without.

use std::path::Path;
use std::process::{Command, Stdio};

use tempfile::tempdir;

use super::{Perf, both_ways, load, recorder, with_guest};
use crate::text;

/// What a run leaves for a user to see, but for solco's own lines.
fn outcome(perf: Perf, command: &mut Command) -> (Option<i32>, String, String) {
    let folder = tempdir().unwrap();
    command.current_dir(folder.path()).stdin(Stdio::null()).env("HOME", folder.path());
    let output = perf.apply(command).output().unwrap();
    let errors = text(&output.stderr);
    let errors = errors.split_inclusive('\n').filter(|line| !line.starts_with("solco: "));
    (output.status.code(), text(&output.stdout), errors.collect())
}

fn has_samples(folder: &Path) -> bool {
    let traces = folder.read_dir().unwrap().map(|entry| entry.unwrap().path());
    let mut traces: Vec<_> = traces.filter(|path| path.is_file()).collect();
    traces.sort_by_key(|path| path.metadata().unwrap().len());
    traces.iter().rev().any(|path| load(path).count("perf_sample") > 0)
}

/// Runs `script` plainly, under the command, and with a session inside each of its programs. It must
/// exit with `status`, and print `expected` among its output.
fn compare(perf: Perf, script: &str, status: i32, expected: &str) {
    let words = ["-c", script];
    let plain = outcome(Perf::Allowed, Command::new("bash").args(words));
    assert!(plain.0 == Some(status) && plain.1.contains(expected), "{plain:?}");
    let (outside, inside) = (tempdir().unwrap(), tempdir().unwrap());
    let recorded = outcome(perf, recorder(outside.path()).arg("bash").args(words));
    assert_eq!(recorded, plain, "under the command, with {perf:?}");
    let hosting = outcome(perf, with_guest(Command::new("bash").args(words), inside.path()));
    assert_eq!(hosting, plain, "with a session inside, and {perf:?}");
    assert!(has_samples(outside.path()) && has_samples(inside.path()), "{perf:?}");
}

both_ways!(coreutils_and_tar);
fn coreutils_and_tar(perf: Perf) {
    let script = "dd if=/dev/urandom of=image bs=1M count=100 status=none; wc -c image
        dd if=/dev/zero bs=8M count=20 status=none | cksum
        seq 400000 | shuf | sort -n --parallel=4 -S 8M | tee numbers | sha256sum
        yes | head -c 30M | wc -l; echo ${PIPESTATUS[*]}
        timeout 0.2 sleep 60; echo $?
        tar -c --mtime=@0 numbers | gzip -n > numbers.tgz; tar -xzOf numbers.tgz | tail -1
        cat missing";
    compare(perf, script, 1, "104857600 image");
}

both_ways!(git_and_sqlite);
fn git_and_sqlite(perf: Perf) {
    let script = "export GIT_AUTHOR_DATE='@1 +0000' GIT_COMMITTER_DATE='@1 +0000'
        git init -qb main work; cd work; seq 300000 | split -l 3000; git add .
        git -c user.name=n -c user.email=e commit -qm first; git repack -adq --threads=4; git rev-parse HEAD
        sqlite3 data 'pragma journal_mode = wal; create table numbers as with recursive up(n) as
            (values (1) union all select n + 1 from up limit 400000) select n from up;
            create index sorted on numbers(n % 977); select sum(n) from numbers; select nothing'";
    compare(perf, script, 1, "80000200000");
}

both_ways!(a_parallel_make_and_a_go_program);
fn a_parallel_make_and_a_go_program(perf: Perf) {
    let script = r#"for name in a b c; do echo "int $name(void) { return 7; }" > $name.c; done
        echo 'int a(void), b(void), c(void); int main(void) { return a() + b() + c(); }' > main.c
        echo 'main: main.o a.o b.o c.o' > Makefile; make -s -j4
        seq 1000000 | fzf --filter 98765 | sort -n | tail -3
        ./main"#;
    compare(perf, script, 21, "998765");
}

mod only_with_long {
    use super::*;

    both_ways!(node);
    fn node(perf: Perf) {
        let script = r#"node -e '
        const { Worker } = require("worker_threads"), { execSync } = require("child_process");
        const hash = require("crypto").pbkdf2Sync("a", "b", 300000, 8, "sha256").toString("hex");
        const deep = (depth) => deep(depth + 1) + 1;
        try { deep(0) } catch (error) { console.log(error.name, hash, execSync("echo child") + "") }
        process.on("SIGUSR2", () => process.exit(3));
        setInterval(() => {}, 1000);
        new Worker("for (let i = 0; i < 3e8; i++);", { eval: true })
            .on("exit", () => process.kill(process.pid, "SIGUSR2"))'"#;
        compare(perf, script, 3, "RangeError");
    }

    /// The tests that fail, and how many have run.
    fn python_verdicts(perf: Perf, command: &mut Command, module: &str) -> Vec<String> {
        let (_, output, errors) = outcome(perf, command.args(["-m", "test", "-v", module]));
        let lines = output.lines().chain(errors.lines());
        let verdicts = lines
            .filter(|line| ["FAIL: ", "ERROR: ", "Ran "].iter().any(|it| line.starts_with(it)));
        verdicts.map(|line| line.split(" in ").next().unwrap().to_owned()).collect()
    }

    both_ways!(pythons_own_tests);
    fn pythons_own_tests(perf: Perf) {
        let modules =
            ["test_os", "test_signal", "test_select", "test_subprocess", "test_threading"];
        let python = "/usr/bin/python3";
        for module in modules {
            let plain = python_verdicts(Perf::Allowed, &mut Command::new(python), module);
            assert!(plain.iter().any(|line| line.starts_with("Ran ")), "{plain:?}");
            let folder = tempdir().unwrap();
            assert_eq!(
                python_verdicts(perf, recorder(folder.path()).arg(python), module),
                plain,
                "{perf:?}"
            );
            let mut command = Command::new(python);
            // Its tests list the open files of the programs that they start, and a trace is one.
            with_guest(&mut command, folder.path()).env("SOLCO_TEST_NO_HEIRS", "1");
            assert_eq!(python_verdicts(perf, &mut command, module), plain, "inside, {perf:?}");
        }
    }
}
