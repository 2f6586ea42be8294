//! For each fault that `examples/faults.rs` has, one command names the line in its first five lines.

use std::path::{Path, PathBuf};
use std::process::Command;

use solco_test_support::eventually;
use tempfile::tempdir;

use super::{Perf, both_ways, command_in, load};
use crate::{Running, assert_tidy, json, rows, solco, stdout, subject_path, text};

/// `--long` also runs these on an optimised build with `tokio_unstable`.
pub fn faults_path() -> PathBuf {
    std::env::var_os("SOLCO_TEST_FAULTS")
        .map_or(subject_path().with_file_name("faults"), PathBuf::from)
}

pub fn lines_of(fault: &str) -> Vec<usize> {
    let source = include_str!("../../../examples/faults.rs").lines().zip(1..);
    let marked = source.filter(|(line, _)| {
        line.split_once(" // ").is_some_and(|(_, names)| names.split(", ").any(|it| it == fault))
    });
    marked.map(|(_, number)| number).collect()
}

fn names_line(output: &str, fault: &str) -> bool {
    let is_place = |line: &str| {
        lines_of(fault).iter().any(|number| line.ends_with(&format!("faults.rs:{number}")))
    };
    output.lines().take(5).any(is_place)
}

pub fn record(perf: Perf, folder: &Path, fault: &str) -> PathBuf {
    let trace = folder.join(fault);
    perf.run(
        solco()
            .args(["record", "--stacks", "--thread-states", "--heap", "-o"])
            .arg(&trace)
            .arg(faults_path())
            .arg(fault),
    );
    trace
}

#[track_caller]
fn assert_explains(perf: Perf, fault: &str, words: &str) {
    let folder = tempdir().unwrap();
    let output = stdout(&[&"explain", &record(perf, folder.path(), fault), &"request"]);
    let opening = output.split("\n\n").next().unwrap().replace('\n', " ");
    assert!(names_line(&output, fault) && opening.contains(words), "{fault}: {output}");
    assert_tidy(output.split("To see").next().unwrap());
}

both_ways!(hot_code_is_found_on_any_thread);
fn hot_code_is_found_on_any_thread(perf: Perf) {
    ["hot", "storm", "rayon", "offloaded"]
        .iter()
        .for_each(|fault| assert_explains(perf, fault, "on the CPU"));
}

both_ways!(blocking_calls_are_found);
fn blocking_calls_are_found(perf: Perf) {
    ["naps", "blocking", "std-lock"]
        .iter()
        .for_each(|fault| assert_explains(perf, fault, "blocked in"));
    assert_explains(perf, "lock", "held by thread");
}

both_ways!(awaits_are_found_with_what_they_are_for);
fn awaits_are_found_with_what_they_are_for(perf: Perf) {
    let all = [
        ("timer", "a timer"),
        ("channel", "a channel"),
        ("async-lock", "a lock"),
        ("peer", "a socket"),
        ("child", "a timer"),
    ];
    all.iter()
        .for_each(|(fault, what)| assert_explains(perf, fault, &format!("awaiting {what} in")));
}

both_ways!(a_starved_task_is_told_by_whom);
fn a_starved_task_is_told_by_whom(perf: Perf) {
    let is_unstable = std::env::var_os("SOLCO_TEST_FAULTS").is_some();
    assert_explains(perf, "starved", "starved by task");
    let spawn = format!("faults.rs:{}", lines_of("spawn")[0]);
    assert_explains(
        perf,
        "untraced",
        if is_unstable { &spawn } else { "starved by a task that is not traced" },
    );
}

both_ways!(short_waits_get_their_share_in_the_slowest_call_too);
fn short_waits_get_their_share_in_the_slowest_call_too(perf: Perf) {
    let folder = tempdir().unwrap();
    let trace = record(perf, folder.path(), "naps");
    let line = lines_of("naps")[0] as u64;
    // Three quarters of the time, less what the sampler misses while other tests have the cores.
    for (choice, least) in [("--where=id=3", 0.2), ("--slowest", 0.2), ("--category=app", 0.35)] {
        let report = json(&[&"explain", &trace, &"request", &choice]);
        let time = |line: u64| {
            let sleep = report["sleeps"].as_array().unwrap().iter().find(|it| it["line"] == line);
            sleep.map_or(0.0, |it| it["time_ns"].as_f64().unwrap())
        };
        let share = time(line) / report["duration_ns"].as_f64().unwrap();
        assert!(
            share > least && time(line) + time(line + 1) <= report["duration_ns"].as_f64().unwrap(),
            "{report:#}"
        );
    }
    assert!(names_line(&stdout(&[&"profile", &trace, &"--waits", &"--slice", &"request"]), "naps"));
    let summary = json(&[&"summary", &trace]);
    assert!(!rows(&summary["instants"], &["name"]).contains(&"wait".to_owned()), "{summary:#}");
}

both_ways!(an_await_lies_in_its_task_and_has_its_stack);
fn an_await_lies_in_its_task_and_has_its_stack(perf: Perf) {
    let folder = tempdir().unwrap();
    let mut trace = load(record(perf, folder.path(), "async-lock"));
    let found = trace.count(&format!(
        "slice wait join slice bar on bar.name = 'request' and wait.ts >= bar.ts and wait.ts + wait.dur <= bar.ts + bar.dur
         where wait.name = 'await a lock' and extract_arg(wait.arg_set_id, 'debug.stack') glob '*in_awaits at *faults.rs:{}*'",
        lines_of("async-lock")[0]
    ));
    assert_eq!(found, 4);
    assert_eq!(
        trace
            .count("args where key = 'debug.stack' and string_value glob '*{async_fn#*faults.rs*'"),
        0
    );
}

both_ways!(what_is_not_freed_is_found);
fn what_is_not_freed_is_found(perf: Perf) {
    let folder = tempdir().unwrap();
    for (fault, measure) in [("leak", "--live"), ("storm", "--heap")] {
        let output = stdout(&[&"profile", &record(perf, folder.path(), fault), &measure]);
        assert!(names_line(&output, fault), "{output}");
    }
}

both_ways!(hangs_are_found);
fn hangs_are_found(perf: Perf) {
    for (fault, words) in [
        ("hang-reply", "awaited a channel"),
        ("hang-poll", "is blocked in"),
        ("hang-locks", "deadlock"),
    ] {
        let folder = tempdir().unwrap();
        let mut command = Command::new(faults_path());
        command.arg(fault).envs([("SOLCO_LISTEN", "1"), ("SOLCO_THREAD_STATES", "1")]);
        command
            .env("SOLCO_BUFFER", folder.path().join("buffer"))
            .env("SOLCO_SOCKET_DIR", folder.path().join("sockets"));
        let (program, _) = Running::start(perf.apply(&mut command));
        let pid = program.0.id().to_string();
        eventually(fault, || {
            let output = text(
                &command_in(folder.path(), &["stuck", "--pid", &pid]).output().unwrap().stdout,
            );
            println!("{output}");
            names_line(&output, fault)
                && output.split("\n\n").next().unwrap().replace('\n', " ").contains(words)
        });
    }
}

#[test]
fn a_tracing_span_has_the_awaits_of_the_task_around_it() {
    use tracing::Instrument;
    use tracing_subscriber::prelude::*;
    let turn = solco_test_support::Turn::take();
    let session = solco::Session::builder()
        .file(turn.path("trace"))
        .thread_states(true)
        .wake_delays(true)
        .start()
        .unwrap();
    let _default = tracing_subscriber::registry().with(solco::tracing::layer()).set_default();
    let nap = |millis| tokio::time::sleep(std::time::Duration::from_millis(millis));
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
    runtime.block_on(solco::trace_task!("t", "connection").wrap(async {
        nap(5).await;
        for _ in 0..2 {
            async { nap(40).await }.instrument(tracing::info_span!("command")).await;
            nap(100).await;
        }
    }));
    session.finish().unwrap();
    let report = json(&[&"explain", &turn.path("trace"), &"command"]);
    let awaits = report["awaits"].as_array().unwrap();
    let nanos: u64 = awaits.iter().map(|it| it["time_ns"].as_u64().unwrap()).sum();
    assert!((30_000_000..=report["duration_ns"].as_u64().unwrap()).contains(&nanos), "{report:#}");
}
