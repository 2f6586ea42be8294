//! `solco explain`.

use std::sync::mpsc;
use std::time::Duration;

use serde_json::Value;
use solco::Parent;
use solco::prelude::*;
use solco_test_support::{CLOCK_SLACK, Decoded, Turn, spin};
use tracing::Instrument;

use crate::summary::{run_all, with_layer, yields};
use crate::{assert_fails, assert_tidy, json, recorded, rows, stdout};

#[track_caller]
fn nanos(report: &Value, section: &str, name: &str) -> i64 {
    let part = report[section].as_array().unwrap().iter().find(|it| it["name"] == name);
    part.unwrap_or_else(|| panic!("no {name:?} in {report:#}"))["time_ns"].as_i64().unwrap()
}

fn names(report: &Value, section: &str) -> Vec<String> {
    let mut names = rows(&report[section], &["name", "count"]);
    names.sort();
    names
}

#[test]
fn a_scopes_time_is_its_children_and_the_rest() {
    let turn = Turn::take();
    let path = recorded(&turn, "a trace", Session::builder(), || {
        for id in 0..5 {
            trace_event!("t", "request", id);
            drop((trace_scope!("t", "parse"), drop(trace_scope!("t", "grandchild"))));
            let _query = trace_scope!("t", "query");
            spin(Duration::from_millis(if id == 3 { 300 } else { 1 }));
            drop(trace_scope!("t", "request"));
        }
        drop(trace_scope!("t", "query"));
    });
    let trace = Decoded::load(&path);
    let (calls, queries) =
        (trace.slices_where(|it| it.name == "request" && it.depth == 0), trace.named("query"));
    let all = json(&[&"explain", &path, &"request"]);
    assert_eq!(rows(&Value::from([all.clone()]), &["count", "nested", "unfinished"]), ["5|5|0"]);
    assert_eq!(names(&all, "children"), ["(outside its children)|0.0", "parse|1.0", "query|1.0"]);
    assert_eq!(
        nanos(&all, "children", "query"),
        queries[..5].iter().map(|it| it.duration()).sum::<i64>() / 5
    );

    let (slowest, index) = (
        json(&[&"explain", &path, &" Request ", &"--slowest"]),
        (0..5).max_by_key(|it| calls[*it].duration()).unwrap(),
    );
    let children =
        ["parse", "query", "(outside its children)"].map(|name| nanos(&slowest, "children", name));
    assert_eq!(
        (children[1], children.iter().sum()),
        (queries[index].duration(), calls[index].duration())
    );
    assert_eq!(slowest["slowest"]["arguments"]["id"], index.to_string());
    assert_eq!(slowest["differences"][0]["name"], "query");
    let mut durations: Vec<_> = calls.iter().map(|it| it.duration()).collect();
    durations.sort();
    assert!(
        (slowest["median"]["duration_ns"].as_i64().unwrap() - durations[2]).abs()
            < durations[2] / 100
    );

    let text = stdout(&[&"explain", &path, &"request"]);
    assert_tidy(&text);
    let quote = if cfg!(windows) { '"' } else { '\'' };
    let command = format!(
        "solco open {quote}{}{quote} --at {}+{}\n",
        path.display(),
        calls[index].start,
        calls[index].duration()
    );
    for part in [
        "SOLCO_THREAD_STATES=1",
        "SOLCO_STACKS=1",
        "SOLCO_HEAP=1",
        "solco::sync",
        "child query",
        &command,
    ] {
        assert!(text.contains(part), "{part} in {text}");
    }
}

#[test]
fn a_tasks_time_is_polled_woken_or_idle_and_its_delegated_work_counts_even_after_its_end() {
    let turn = Turn::take();
    let path = recorded(&turn, "trace", Session::builder().wake_delays(true), || {
        let (send, parents) = mpsc::channel();
        let request = async {
            let _query = trace_span!("t", "query");
            std::future::poll_fn(|context| {
                context.waker().wake_by_ref();
                std::task::Poll::Ready(())
            })
            .await;
            trace_task!("t", "child")
                .wrap(async {
                    yields(1).await;
                    drop(trace_scope!("t", "grandchild"));
                })
                .await;
            send.send(Parent::current()).unwrap();
        };
        let other = async { spin(Duration::from_millis(5)) };
        run_all([
            Box::pin(trace_task!("t", "request").wrap(request))
                as std::pin::Pin<Box<dyn Future<Output = ()>>>,
            Box::pin(other),
        ]);
        let parent = parents.recv().unwrap();
        let work = move || {
            trace_event!("t", "render"; parent = parent);
            drop(trace_scope!("t", "tile"; parent = Parent::current()));
        };
        std::thread::spawn(work).join().unwrap();
        drop(trace_scope!("t", "render"));
    });
    let (report, trace) = (json(&[&"explain", &path, &"request"]), Decoded::load(&path));
    let (bar, polls) = (trace.one("request"), trace.named("poll request"));
    let phases = ["polled", "woken, and waiting to be polled", "idle, waiting to be woken"]
        .map(|it| nanos(&report, "task", it));
    assert!((phases[0] - polls[0].duration() - polls[1].duration()).abs() < CLOCK_SLACK);
    assert!(
        phases[1] >= 5_000_000 - CLOCK_SLACK
            && (phases.iter().sum::<i64>() - bar.duration()).abs() < CLOCK_SLACK
    );
    assert_eq!(
        names(&report, "children"),
        ["(outside its children)|0.0", "child|1.0", "query|1.0"]
    );
    assert_eq!(
        nanos(&report, "children", "(outside its children)"),
        bar.duration() - trace.one("query").duration()
    );
    assert_eq!(names(&report, "delegated"), ["render|1.0", "tile|1.0"]);
    assert_eq!(nanos(&report, "delegated", "render"), trace.named("render")[0].duration());
    assert_eq!(
        nanos(&report, "queued", "from its creation until its first poll"),
        bar.start - trace.one("spawn request").start
    );
}

#[test]
fn a_tracing_future_has_its_children_its_explicit_ones_and_a_hint_for_its_wake_ups() {
    let turn = Turn::take();
    let path = recorded(&turn, "trace", Session::builder(), || {
        with_layer(|| {
            let span = tracing::info_span!("request");
            let child = tracing::info_span!(parent: &span, "unused");
            let request = async {
                drop(child);
                yields(2).instrument(tracing::info_span!("query")).await;
                let work = tracing::info_span!(parent: &span, "blocking");
                std::thread::spawn(move || work.in_scope(|| ())).join().unwrap();
            };
            run_all([request.instrument(span.clone())]);
        });
    });
    let report = json(&[&"explain", &path, &"request"]);
    assert_eq!(
        (&report["count"], names(&report, "task")),
        (&1.into(), vec!["not polled|0.0".into(), "polled|4.0".into()])
    );
    assert_eq!(names(&report, "children"), ["(outside its children)|0.0", "query|1.0"]);
    assert_eq!(names(&report, "delegated"), ["blocking|1.0"]);
    assert!(report["missing"][0].as_str().unwrap().contains("trace_task!"));
}

#[test]
fn a_wait_for_a_lock_names_its_holder() {
    let turn = Turn::take();
    let path = recorded(&turn, "trace", Session::builder(), || {
        let (table, (held, is_held)) = (solco::sync::Mutex::named("table", ()), mpsc::channel());
        let done = std::sync::Barrier::new(2);
        std::thread::scope(|threads| {
            let hold = || {
                let _guard = table.lock();
                held.send(()).unwrap();
                done.wait();
            };
            std::thread::Builder::new().name("janitor".into()).spawn_scoped(threads, hold).unwrap();
            is_held.recv().unwrap();
            trace_event!("t", "request");
            trace_event!("t", "look up");
            assert!(table.try_lock_for(Duration::from_millis(5)).is_none());
            done.wait();
        });
    });
    let (report, trace) = (json(&[&"explain", &path, &"request"]), Decoded::load(&path));
    assert_eq!(nanos(&report, "locks", "table"), trace.one("wait for table").duration());
    assert!(
        report["locks"][0]["holder"].as_str().unwrap().starts_with("held by thread janitor (tid ")
    );
}

#[test]
fn a_frame_says_what_bounded_it() {
    let turn = Turn::take();
    let path = recorded(&turn, "trace", Session::builder(), || {
        let (queue, now) =
            (GpuTimeline::new("gpu", 1.0).queue("queue"), || Timestamp::now().as_boot_nanos());
        let mut stages = Vec::new();
        trace_event!("t", "main loop");
        for (cpu, gpu) in [(100, 100), (100, 10), (0, 10), (100, 70)] {
            trace_frame!("t", "frame");
            let (start, scope) = (now(), trace_scope!("t", "update"));
            // Two that overlap count once.
            stages.extend(
                [(); 2].map(|()| (trace_gpu_stage!(queue, "t", "draw"), now(), start, gpu)),
            );
            let _scope = (cpu != 0).then_some(scope);
            spin(Duration::from_millis(200));
            stages.iter_mut().rev().take(2).for_each(|it| it.2 = now() - start);
        }
        trace_frame!("t", "frame");
        for (stage, start, length, percent) in stages {
            stage.finish(start..start + length * percent / 100).unwrap();
        }
    });
    let report = json(&[&"explain", &path, &"frame"]);
    assert_eq!(
        report["bound_by"],
        serde_json::json!({ "gpu": 1, "cpu": 1, "neither": 1, "unsure": 1 }),
        "{report:#}"
    );
    assert_eq!(
        (names(&report, "gpu"), &report["unfinished"]),
        (vec!["draw|2.0".into()], &1.into())
    );
    assert!(report["gpu_ns"].as_i64().unwrap() < nanos(&report, "gpu", "draw") * 6 / 10);
    assert!(stdout(&[&"explain", &path, &"frame"]).contains("1 of 4 frames: bound by the GPU."));
    assert_eq!(json(&[&"explain", &path, &"GPU: draw"])["count"], 8);
}

#[test]
fn a_name_that_is_unknown_or_ambiguous_says_what_to_type() {
    let turn = Turn::take();
    let path = recorded(&turn, "trace", Session::builder(), || {
        drop((trace_scope!("db", "apply"), drop(trace_scope!("t", "parse header"))));
        drop(trace_scope!("ui", "apply"));
        std::mem::forget(trace_span!("t", "hung"));
    });
    assert_fails(
        &[&"explain", &path, &"apply"],
        r#"["db", "ui"] are named "apply": choose one with --category"#,
    );
    assert_eq!(json(&[&"explain", &path, &"apply", &"-c", &"ui"])["category"], "ui");
    assert_fails(&[&"explain", &path, &"apply", &"-c", &"net"], "in another category");
    assert_fails(&[&"explain", &path, &"header"], r#"the closest names are ["parse header"]"#);
    assert_fails(&[&"explain", &path, &"zzz"], "`solco summary` lists");
    assert!(stdout(&[&"explain", &path, &"hung"]).contains("until the end of the trace"));
}
