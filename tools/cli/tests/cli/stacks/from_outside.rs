//! `solco record --stacks`, and the native stacks of `solco stuck`.

use std::path::Path;
use std::process::Command;

use serde_json::Value;
use solco_test_support::{Trace, eventually};
use tempfile::tempdir;

use super::{Perf, assert_mostly, both_ways, command_in, compile, count, load, sampled_path};
use crate::{Running, solco, text};

fn record(perf: Perf, path: &Path, arguments: &[&str]) -> (Trace, String) {
    let said = perf.run(solco().args(["record", "--stacks", "-o"]).arg(path).args(arguments));
    (load(path), said)
}

both_ways!(a_program_without_solco_and_its_children);
fn a_program_without_solco_and_its_children(perf: Perf) {
    let folder = tempdir().unwrap();
    let source = "#include <sys/mman.h>
        #include <time.h>
        __attribute__((noinline)) void hot(void) { for (volatile int i = 0; i < 30000000; i++); }
        __attribute__((aligned(65536))) void patched(void) {}
        int main(void) {
            mprotect(patched, 1, PROT_READ | PROT_WRITE | PROT_EXEC);
            while (clock() < CLOCKS_PER_SEC / 3) hot();
        }";
    // Its name is like those of solco's own threads, and it changes the rights of one page of its code.
    let program = compile(folder.path(), "solco-plain", source, &[]);
    let script = format!("{0} & {0}; wait; sleep 0.3", program.display());
    let (mut trace, said) =
        record(perf, &folder.path().join("trace"), &["--thread-states", "sh", "-c", &script]);
    assert!(
        said.contains(if perf == Perf::Allowed {
            "samples by perf_event_open"
        } else {
            "samples by timer and signal"
        }),
        "{said}"
    );
    assert_mostly(&mut trace, "solco-plain", "_start>*main>hot>");
    assert_eq!(
        trace.one::<u64>(
            "select count(distinct upid) as n from samples where process = 'solco-plain'"
        ),
        2
    );
    assert_eq!(
        trace.count("thread_state join thread using (utid) where name = 'solco-plain'") != 0,
        perf == Perf::Allowed
    );
}

both_ways!(a_thread_that_is_renamed_while_records_are_lost_gets_its_name);
fn a_thread_that_is_renamed_while_records_are_lost_gets_its_name(perf: Perf) {
    let folder = tempdir().unwrap();
    // It stops the recorder, and fills its CPU's ring to the last byte.
    let source = r#"#define _GNU_SOURCE
        #include <sched.h>
        #include <signal.h>
        #include <sys/prctl.h>
        #include <time.h>
        #include <unistd.h>
        void burn(void) {
            for (clock_t end = clock() + CLOCKS_PER_SEC / 2; clock() < end;)
                for (volatile int i = 0; i < 3000000; i++);
        }
        int main(int count, char **arguments) {
            cpu_set_t one = {0};
            CPU_SET(sched_getcpu(), &one);
            sched_setaffinity(0, sizeof one, &one);
            if (count > 1) kill(getppid(), SIGSTOP);
            burn();
            for (int i = 0; i < 5000; i++) prctl(PR_SET_NAME, "early");
            prctl(PR_SET_NAME, "late");
            kill(getppid(), SIGCONT);
            burn();
            sleep(1);
        }"#;
    let program = compile(folder.path(), "renamed", source, &[]);
    let stop = (perf == Perf::Allowed).then_some("stop");
    let arguments: Vec<_> = program.to_str().into_iter().chain(stop).collect();
    let (mut trace, said) = record(perf, &folder.path().join("trace"), &arguments);
    assert!(stop.is_none() || !said.contains(" 0 lost"), "{said}");
    assert_mostly(&mut trace, "late", "*main>burn>*");
}

both_ways!(a_programs_slices_and_its_samples_share_the_timeline);
fn a_programs_slices_and_its_samples_share_the_timeline(perf: Perf) {
    let (folder, program) = (tempdir().unwrap(), sampled_path());
    let (path, program) = (folder.path().join("trace"), program.to_str().unwrap());
    let (mut trace, _) =
        record(perf, &path, &["--thread-states", "env", "SOLCO_STACKS=1", program, "states"]);
    let inside = "thread = 'worker' and stack glob '*burn>*' and upid in (select upid from slice
            join thread_track on thread_track.id = track_id join thread using (utid)
            where slice.name = 'request' and samples.ts between slice.ts and slice.ts + dur)";
    let found = count(&mut trace, inside);
    // Twice as many would mean that the program had sampled itself too.
    assert!(
        (5..150).contains(&found) && trace.count("thread where name = 'worker'") == 1,
        "{perf:?}: {found}"
    );
    assert_eq!(
        trace.count("args where key = 'debug.solco_cpu_ns'"),
        u64::from(perf == Perf::Denied)
    );
    // The preloaded timers must not interrupt its calls either.
    record(Perf::Denied, &path, &[program, "guarded"]);
}

pub fn listening(perf: Perf, folder: &Path, mode: &str) -> (Running, String) {
    let mut command = Command::new(sampled_path());
    command.arg(mode).env("SOLCO_LISTEN", "1").env("SOLCO_SOCKET_DIR", folder.join("sockets"));
    let (host, _) = Running::start(perf.apply(&mut command));
    let pid = host.0.id().to_string();
    (host, pid)
}

both_ways!(a_process_is_sampled_only_while_a_client_wants_it);
fn a_process_is_sampled_only_while_a_client_wants_it(perf: Perf) {
    let folder = tempdir().unwrap();
    let (_host, pid) = listening(perf, folder.path(), "busy");
    // With a rate of its own, the command does the sampling, unless it may not.
    let own_rate = &["--stacks", "--stack-rate", "500"];
    for more in [&["--stacks"][..], &[], own_rate] {
        let arguments = [&["record", "-o", "trace", "-d", "500ms", "-p", &pid], more].concat();
        let said = perf.run(&mut command_in(folder.path(), &arguments));
        let found =
            count(&mut load(folder.path().join("trace")), "stack glob '*thread_start>*burn>*'");
        assert_eq!(
            (found > 3, said.contains(" samples by ")),
            (!more.is_empty(), !more.is_empty()),
            "{said}"
        );
    }
}

#[test]
fn both_sides_of_a_deadlock_show_the_function_that_took_the_lock() {
    let folder = tempdir().unwrap();
    let (_host, pid) = listening(Perf::Denied, folder.path(), "deadlock");
    let stuck = |more: &[&str]| {
        command_in(folder.path(), &[&["stuck", "--pid", &pid], more].concat()).output().unwrap()
    };
    eventually("both are blocked", || {
        text(&stuck(&["--all"]).stdout).matches("lock_contended").count() >= 2
    });
    let shown = text(&stuck(&[]).stdout);
    for function in ["deposit", "withdraw"] {
        let at = shown
            .lines()
            .position(|line| line.contains(&format!("from  sampled::linux::{function}  at ")))
            .expect(&shown);
        let blocked = shown.lines().nth(at - 1).unwrap();
        assert!(blocked.contains("blocked in") && blocked.contains("Mutex<T>::lock"), "{shown}");
    }
    let found: Value = serde_json::from_slice(&stuck(&["--json"]).stdout).unwrap();
    let threads = found["threads"].as_array().unwrap();
    assert!(threads.len() == 3 && !found.to_string().contains("[cut]"), "{found}");
}

#[test]
#[ignore = "needs the trace processor"]
fn so_is_one_that_perf_would_kill() {
    a_process_is_sampled_only_while_a_client_wants_it(Perf::Fatal);
}
