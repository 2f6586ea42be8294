//! `solco.hpp`, as C++20.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use serde_json::Value;
use solco_test_support::{Slice, Trace, assert_between};

use crate::build::{Library, Program, artifact, source};

static COROUTINES: LazyLock<Program> =
    LazyLock::new(|| Program::build("coroutines.cpp", Library::Shared, &[]));

fn by<'a>(key: &str, slices: Vec<&'a Slice>) -> BTreeMap<u64, Vec<&'a Slice>> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    slices.into_iter().for_each(|slice| groups.entry(slice.number(key)).or_default().push(slice));
    groups
}

#[test]
#[ignore = "needs a C++ compiler and the trace processor"]
fn a_thousand_coroutines_that_change_threads_have_their_true_times() {
    let run = COROUTINES.run("thousand");
    let trace = run.trace();
    // A coroutine reads the clock before its task, at both ends of its four steps, and after its task.
    let mut readings = BTreeMap::<u64, Vec<i64>>::new();
    for line in run.output.lines() {
        let (id, time) = line.split_once(' ').unwrap();
        readings.entry(id.parse().unwrap()).or_default().push(time.parse().unwrap());
    }
    assert_eq!(readings.len(), 1000);

    let [bars, queries, steps] =
        ["request", "query", "step"].map(|name| by("id", trace.named(name)));
    let polls = by("task_id", trace.named("poll request"));
    for (id, times) in &readings {
        let assert_lasts = |slice: &Slice, start: usize, end: usize| {
            assert_between(slice.start, (times[start], times[start + 1]));
            assert_between(slice.end.unwrap(), (times[end], times[end + 1]));
        };
        let bar = bars[id][0];
        assert_lasts(bar, 0, 8);
        assert_eq!((bar.text("outcome"), bar.number("polls")), ("completed", 3));
        assert_lasts(queries[id][0], 2, 6);

        let polls = &polls[&bar.number("task_id")];
        let [first, second, third] = polls[..] else { panic!("{polls:?}") };
        assert_lasts(first, 0, 4);
        assert_lasts(second, 4, 6);
        assert_lasts(third, 6, 8);
        assert_ne!(first.thread(), second.thread());
        let around = steps[id].iter().map(|step| trace.parent(step).unwrap().start);
        assert_eq!(
            around.collect::<Vec<_>>(),
            [first, first, second, third].map(|poll| poll.start)
        );
    }
    assert_eq!(trace.count(|slice| slice.name == "await" && slice.is_finished()), 2000);

    let mut viewer = Trace::load(run.path("trace"));
    assert_eq!(viewer.count("slice where name = 'request' and dur >= 4 * 30000 - 10000"), 1000);
    assert_eq!(viewer.count("slice where dur < 0"), 0);
}

#[test]
#[ignore = "needs a C++ compiler"]
fn every_kind_of_awaiter_and_of_end_is_followed() {
    let trace = COROUTINES.run("kinds").trace();
    let bar = |name| (trace.one(name).text("outcome"), trace.one(name).number("polls"));
    // The awaiter that is ready at once does not end a poll.
    assert_eq!(bar("kinds"), ("completed", 6));
    assert_eq!(trace.parent(trace.one("caught")).unwrap().name, "poll kinds");
    assert_eq!(trace.arguments("results"), ["are the same=true"]);

    assert_eq!(bar("throws"), ("panicked", 2));
    assert_eq!(bar("destroyed"), ("cancelled", 1));
    assert_eq!(bar("unwinding"), ("completed", 2));
    assert_eq!([bar("outer"), bar("inner")], [("completed", 3), ("completed", 2)]);
    assert_eq!(trace.one("inner").number("parent_task_id"), trace.one("outer").number("task_id"));
    assert_eq!(bar("generator"), ("completed", 2));
    assert_eq!(trace.one("between items").depth, 0);
    assert!(trace.slices.iter().all(Slice::is_finished));
}

#[test]
#[ignore = "needs a C++ compiler"]
fn stuck_names_the_await_at_which_a_coroutine_hangs() {
    let folder = tempfile::tempdir().unwrap();
    let mut command = Command::new(&COROUTINES.0);
    command.arg("stuck").current_dir(&folder).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut program = command.spawn().unwrap();
    let has_hung = BufReader::new(program.stdout.take().unwrap())
        .lines()
        .map(Result::unwrap)
        .any(|line| line == "hung");
    let stuck = Command::new(artifact("solco"))
        .args(["stuck", "--json"])
        .arg(folder.path().join("buffer"))
        .output();
    // Waiting closes its input.
    assert!(program.wait().unwrap().success());
    assert!(has_hung);

    let report: Value = serde_json::from_slice(&stuck.unwrap().stdout).unwrap();
    let found = report["slices"].as_array().unwrap().iter().map(|task| {
        let wait = &task["inside"][0];
        format!("{} {} {} {}", task["name"], wait["name"], wait["file"], wait["line"])
    });
    let mut found: Vec<_> = found.collect();
    found.sort_by_key(String::len);

    let path = source("coroutines.cpp");
    let code = std::fs::read_to_string(&path).unwrap();
    let lines = (1..).zip(code.lines()).filter(|(_, line)| line.ends_with("It hangs here."));
    let expected = ["hangs", "hangs by hand"].iter().zip(lines);
    let expected = expected.map(|(task, (line, _))| format!("{task:?} \"await\" {path:?} {line}"));
    assert_eq!(found, expected.collect::<Vec<_>>());
}
