//! `solco summary`.

use std::io::Write;
use std::process::Stdio;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use solco::prelude::*;
use solco_test_support::{Decoded, Turn};
use tracing::Instrument;
use tracing_subscriber::layer::SubscriberExt;

use crate::{assert_fails, assert_tidy, fixture, json, recorded, rows, run, solco, stdout, text};

/// Pending for so many polls.
pub async fn yields(mut times: u32) {
    std::future::poll_fn(|_| {
        times.checked_sub(1).map_or(Poll::Ready(()), |left| {
            times = left;
            Poll::Pending
        })
    })
    .await;
}

/// Polls them in turn until all are ready.
pub fn run_all(futures: impl IntoIterator<Item = impl Future<Output = ()>>) {
    let mut futures: Vec<_> = futures.into_iter().map(Box::pin).collect();
    while !futures.is_empty() {
        futures.retain_mut(|it| {
            it.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending()
        });
    }
}

pub fn with_layer(work: impl FnOnce()) {
    tracing::subscriber::with_default(
        tracing_subscriber::registry().with(solco::tracing::layer()),
        work,
    );
}

#[test]
fn a_call_of_an_async_function_is_its_bar() {
    let turn = Turn::take();
    let path = recorded(&turn, "trace", Session::builder(), || {
        with_layer(|| {
            run_all((0..4).map(|_| yields(4).instrument(tracing::info_span!("fetch"))));
            tracing::info_span!("plain").in_scope(|| ());
        });
        run_all((0..3).map(|_| trace_task!("t", "task").wrap(yields(1))));
    });
    let (summary, trace) = (json(&[&"summary", &path]), Decoded::load(&path));
    let mut found = rows(&summary["slices"], &["name", "count", "polls", "total_ns", "busy_ns"]);
    found.sort();
    let total = |name, is_on_thread| -> i64 {
        trace
            .named(name)
            .iter()
            .filter(|it| it.is_on_thread() == is_on_thread)
            .map(|it| it.duration())
            .sum()
    };
    let busy: u64 = trace.named("task").iter().map(|it| it.number("busy_ns")).sum();
    let expected = [
        format!("fetch|4|24|{}|{}", total("fetch", false), total("fetch", true)),
        format!("plain|1|null|{}|null", total("plain", true)),
        format!("poll task|6|null|{}|null", total("poll task", true)),
        format!("task|3|6|{}|{busy}", total("task", false)),
    ];
    assert_eq!(found, expected);
    let on_thread = json(&[&"summary", &path, &"--thread", &"*", &"--name", &"FETCH"]);
    assert_eq!(rows(&on_thread["slices"], &["name", "count"]), ["poll fetch|24"]);
}

fn millis(count: u64) -> Timestamp {
    Timestamp::from_boot_nanos(1_000_000 * (1000 + count))
}

#[test]
fn rows_are_by_category_and_filters_choose_among_them() {
    let turn = Turn::take();
    let path = recorded(&turn, "trace", Session::builder(), || {
        for (start, length, table) in [(0, 1, "users"), (10, 2, "orders"), (20, 7, "users")] {
            trace_slice!("db.sql", "apply", table; at = millis(start)..millis(start + length));
        }
        trace_slice!("ui", "apply"; at = millis(30)..millis(34));
        trace_instant!("ui", "click"; at = millis(31));
        for (time, value) in [(0, 10), (30, 50), (40, 20)] {
            trace_counter!("ui", "queue", value; at = millis(time));
        }
        let work = || drop(trace_scope!("io", "read"));
        std::thread::Builder::new().name("Reader 1".into()).spawn(work).unwrap().join().unwrap();
    });
    let slices = |options: &[&str]| {
        let output = solco().args(["summary", "--json"]).arg(&path).args(options).output().unwrap();
        let summary: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
        rows(&summary["slices"], &["name", "category", "count", "group"])
    };
    assert_eq!(slices(&["--name", "a*"]), ["apply|db.sql|3|null", "apply|ui|1|null"]);
    assert_eq!(slices(&["--category", "-db.*, -io"]), ["apply|ui|1|null"]);
    // As in a recording, an exact name beats a pattern.
    assert_eq!(slices(&["-c", "db.sql,-db.*"]), ["apply|db.sql|3|null"]);
    assert_eq!(slices(&["--thread", "reader*"]), ["read|io|1|null"]);
    assert_eq!(slices(&["--from", "10ms", "--to", "30 MS"]), ["apply|db.sql|2|null"]);
    assert_eq!(
        slices(&["-c", "db*", "--group-by", "table"]),
        ["apply|db.sql|2|table=users", "apply|db.sql|1|table=orders"]
    );

    let summary = json(&[&"summary", &path, &"--slowest", &"2", &"--to", &"1s"]);
    assert_eq!(rows(&summary["instants"], &["name", "count"]), ["click|1"]);
    assert_eq!(
        rows(&summary["counters"], &["name", "count", "min", "mean", "max", "last"]),
        ["queue|3|10.0|20.0|50.0|20.0"]
    );
    let expected = [r#"1020000000|7000000|{"table":"users"}"#, "1030000000|4000000|{}"];
    assert_eq!(rows(&summary["slowest"], &["start_ns", "duration_ns", "arguments"]), expected);
    let table = stdout(&[&"summary", &path, &"--slowest", &"1"]);
    assert!(
        table.contains(" apply (ui)\n")
            && table.contains(" 1020000000+7000000  apply  table=users\n"),
        "{table}"
    );

    assert_fails(&[&"summary", &path, &"--from", &"2s", &"--to", &"1s"], "--to must be later");
    assert!(
        text(&run(&[&"summary", &path, &"--group-by", &"tabel"]).stderr)
            .contains("has the argument \"tabel\"")
    );
}

#[test]
fn the_tree_follows_tasks_and_delegated_work() {
    let turn = Turn::take();
    let path = recorded(&turn, "trace", Session::builder(), || {
        trace_event!("t", "main");
        let request = || async {
            yields(1).await;
            let parent = solco::Parent::current();
            let work = move || {
                let _render = trace_scope!("t", "render"; parent = parent);
                drop(trace_scope!("t", "parse"));
            };
            std::thread::spawn(work).join().unwrap();
        };
        run_all((0..2).map(|_| trace_task!("net", "request").wrap(request())));
    });
    let tree = |option: &str, value: &str| {
        rows(
            &json(&[&"summary", &path, &"--tree", &option, &value])["tree"],
            &["depth", "name", "count"],
        )
    };
    assert_eq!(tree("--name", "*"), ["0|main|1", "1|request|2", "2|render|2", "3|parse|2"]);
    assert_eq!(tree("--name", "render"), ["0|render|2", "1|parse|2"]);
    assert_eq!(tree("--category", "t"), ["0|main|1", "1|render|2", "2|parse|2"]);
    assert!(stdout(&[&"summary", &path, &"--tree"]).contains("        parse\n"));
}

#[test]
fn any_names_and_times_fit_and_stay_text() {
    let turn = Turn::take();
    let name = format!("start\x1b[2J\n\u{202e}{}end", "長い名前".repeat(50));
    let path = recorded(&turn, "trace", Session::builder().wake_delays(true), || {
        let long = millis(0)..millis(0) + Duration::from_secs(3_000_000);
        trace_slice!("t", &name, name; at = long);
        std::mem::forget(trace_span!("t", &name));
        trace_counter!("t", &name, -1e300; unit = Unit::Custom("\x07"));
        (0..40).for_each(|index| trace_instant!("t", format_args!("{name}{index}")));
        run_all([trace_task!("u", &name).wrap(yields(1))]);
    });
    for option in ["--tree", "--slowest=5", "--group-by=name"] {
        let table = stdout(&[&"summary", &path, &option]);
        assert_tidy(&table);
        assert!(table.contains(" sta"), "{table}");
    }
    assert_tidy(&stdout(&[&"explain", &path, &name, &"--category", &"t"]));
    assert_tidy(&stdout(&[&"diff", &path, &path]));
    assert_eq!(json(&[&"summary", &path])["slices"][0]["name"], name);
}

#[test]
#[cfg(unix)]
fn a_pipe_a_buffer_and_another_producers_packets_are_read() {
    let turn = Turn::take();
    let path = recorded(&turn, "trace", Session::builder(), || drop(trace_scope!("t", "step")));
    let kernel_events = [0x0a, 2, 0x0a, 0];
    let mut command = solco();
    command.args(["summary", "--json", "/dev/stdin"]).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut child = command.stderr(Stdio::piped()).spawn().unwrap();
    child
        .stdin
        .take()
        .unwrap()
        .write_all(&[std::fs::read(path).unwrap(), kernel_events.into()].concat())
        .unwrap();
    let output = child.wait_with_output().unwrap();
    let summary: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(rows(&summary["slices"], &["name", "count"]), ["step|1"]);
    assert_eq!(summary["warnings"][0], "left out: packets of kernel events (1)");
    assert_eq!(text(&output.stderr), "solco: warning: left out: packets of kernel events (1)\n");

    let of_buffer = json(&[&"summary", &fixture(), &"--name", &"serve"]);
    assert_eq!(rows(&of_buffer["slices"], &["name", "unfinished"]), ["serve|1"]);
}

#[test]
fn the_tasks_of_each_stored_format_are_known_as_tasks() {
    for version in [1, 2] {
        let path = fixture().with_file_name(format!("sample-{version}.perfetto-trace"));
        let (summary, trace) = (json(&[&"summary", &path]), Decoded::load_lossy(&path));
        let bars = trace.slices_where(|it| it.argument("polls").is_some());
        let tasks =
            summary["slices"].as_array().unwrap().iter().filter_map(|it| it["polls"].as_u64());
        assert!(!bars.is_empty());
        assert_eq!(tasks.sum::<u64>(), bars.iter().map(|it| it.number("polls")).sum::<u64>());
    }
}

#[test]
fn counters_under_tracks_of_one_name_stay_apart() {
    let turn = Turn::take();
    let path = recorded(&turn, "trace", Session::builder(), || {
        for (gpu, value) in [("left", 1), ("right", 2)] {
            trace_counter!("t", "load", value; track = &Track::new("queue").parent(&Track::new(gpu)));
        }
    });
    let counters = &json(&[&"summary", &path])["counters"];
    assert_eq!(rows(counters, &["track", "last"]), ["left/queue|1.0", "right/queue|2.0"]);
}
