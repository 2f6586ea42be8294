//! The critical path, `--what-if`, and the choice of calls.

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde_json::Value;
use solco::prelude::*;
use solco::{Parent, Session};
use solco_test_support::protobuf::{bytes, number};
use solco_test_support::{Trace, Turn};
use tracing::Instrument;
use tracing_subscriber::prelude::*;

use crate::{Running, assert_fails, assert_tidy, json, recorded, rows, solco, stdout};

fn millis(count: u64) -> Duration {
    Duration::from_millis(count)
}

/// The names of the parts that take over a twentieth, once it has asserted that all add up.
#[track_caller]
pub fn main_parts(report: &Value) -> Vec<String> {
    let (parts, whole) =
        (report["critical_path"].as_array().unwrap(), report["duration_ns"].as_u64().unwrap());
    assert_eq!(
        parts.iter().map(|it| it["time_ns"].as_u64().unwrap()).sum::<u64>(),
        whole,
        "{report:#}"
    );
    let is_main = |it: &&Value| {
        it["time_ns"].as_u64().unwrap() > whole / 20 && !it["name"].as_str().unwrap().contains(": ")
    };
    parts.iter().filter(is_main).map(|it| it["name"].as_str().unwrap().to_owned()).collect()
}

/// A trace with exact times. Each slice has a tid, a name, its times in milliseconds, a flow that starts at it and one
/// that ends there.
fn written(turn: &Turn, slices: &[(u64, &str, u64, u64, u64, u64)]) -> PathBuf {
    let packet = |body: Vec<u8>| bytes(1, [number(10, 1), body].concat());
    let thread = |tid| {
        packet(bytes(
            60,
            [number(1, tid), bytes(4, [number(1, 1), number(2, tid)].concat())].concat(),
        ))
    };
    let flow = |field: u16, id: u64| {
        let key = [(field << 3 | 1) as u8 | 0x80, (field >> 4) as u8];
        if id == 0 { Vec::new() } else { [&key[..], &id.to_le_bytes()].concat() }
    };
    let mut events = Vec::new();
    for &(tid, name, start, end, starts, ends) in slices {
        let kind = if start == end { 3 } else { 1 };
        events.push((
            start,
            1,
            [number(9, kind), number(11, tid), bytes(23, name), flow(47, starts), flow(48, ends)]
                .concat(),
        ));
        events.extend((start != end).then(|| (end, 0, [number(9, 2), number(11, tid)].concat())));
    }
    events.sort_by_key(|(time, order, _)| (*time, *order));
    let events = events.into_iter().map(|(time, _, event)| {
        packet([number(8, 1_000_000 * (1 + time)), bytes(11, event)].concat())
    });
    std::fs::write(
        turn.path("trace"),
        (1..4).map(thread).chain(events).collect::<Vec<_>>().concat(),
    )
    .unwrap();
    turn.path("trace")
}

fn path_in_millis(path: &Value) -> Vec<String> {
    let part = |it: &Value| {
        format!("{} {}", it["name"].as_str().unwrap(), it["time_ns"].as_f64().unwrap() / 1e6)
    };
    path.as_array().unwrap().iter().map(part).collect()
}

#[test]
fn a_fork_and_join_has_its_exact_path_and_predictions() {
    let turn = Turn::take();
    let trace = written(
        &turn,
        &[
            (1, "call", 0, 150, 0, 0),
            (1, "prepare", 0, 10, 0, 0),
            (1, "send", 10, 10, 1, 0),
            (1, "send", 10, 10, 2, 0),
            (2, "slow", 12, 112, 0, 1),
            (2, "inner", 20, 60, 0, 0),
            (3, "quick", 11, 81, 0, 2),
            (1, "finish", 115, 150, 0, 0),
        ],
    );
    let report = json(&[&"explain", &trace, &"call"]);
    assert_eq!(
        path_in_millis(&report["critical_path"]),
        ["prepare 10", "slow: waiting to start 2", "inner 40", "slow 60", "call 3", "finish 35"]
    );
    for (change, time, limit) in [
        ("inner=50%", 130, "slow"),
        ("slow = 50 %", 119, "quick"),
        ("quick=50%", 150, "slow"),
        ("QUICK=200%", 189, "quick"),
        ("finish=0%", 115, "slow"),
    ] {
        let prediction = &json(&[&"explain", &trace, &"call", &"--what-if", &change])["what_if"];
        assert_eq!(
            (&prediction["time_ns"], &prediction["limited_by"]),
            (&(time * 1_000_000).into(), &limit.into()),
            "{change}"
        );
        assert!(prediction["caveats"][0].as_str().unwrap().contains("thread states"));
    }
    assert_tidy(
        stdout(&[&"explain", &trace, &"call", &"--what-if", &"slow=50%"])
            .split("To see")
            .next()
            .unwrap(),
    );
    assert_fails(
        &[&"explain", &trace, &"call", &"--what-if", &"other=50%"],
        "those on its critical path are",
    );
}

#[test]
fn jobs_that_queue_for_one_worker_follow_each_other_on_the_path() {
    let turn = Turn::take();
    let jobs = [
        (1, "call", 0, 50, 0, 0),
        (1, "send", 0, 0, 1, 0),
        (1, "send", 0, 0, 2, 0),
        (2, "first", 1, 31, 0, 1),
        (2, "second", 31, 50, 0, 2),
    ];
    let report = json(&[&"explain", &written(&turn, &jobs), &"call", &"--what-if", &"first=50%"]);
    assert_eq!(
        path_in_millis(&report["critical_path"]),
        ["first: waiting to start 1", "first 30", "second 19"]
    );
    assert_eq!(report["what_if"]["time_ns"], 35_000_000);
}

#[test]
fn a_prediction_says_so_if_the_workers_were_the_limit() {
    let turn = Turn::take();
    let trace = written(
        &turn,
        &[(1, "call", 0, 50, 0, 0), (1, "send", 0, 0, 1, 0), (2, "job", 30, 50, 0, 1)],
    );
    let report = json(&[&"explain", &trace, &"call", &"--what-if", &"job=50%"]);
    assert!(
        report["what_if"]["caveats"][0].as_str().unwrap().contains("were the limit"),
        "{report:#}"
    );
}

async fn nap(name: &'static str, count: u64) {
    trace_task!("t", name).wrap(async { tokio::time::sleep(millis(count)).await }).await;
}

fn on_tokio(work: impl Future<Output = ()>) {
    let runtime =
        tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build().unwrap();
    runtime.block_on(work);
}

fn tasks(turn: &Turn) -> PathBuf {
    let call = async {
        tokio::join!(nap("short", 20), nap("long", 200));
        let spawned = [("early", 20), ("late", 200)].map(|(name, count)| {
            tokio::spawn(
                trace_task!("t", name).wrap(async move { tokio::time::sleep(millis(count)).await }),
            )
        });
        for task in spawned {
            task.await.unwrap();
        }
        let parent = Parent::current();
        let blocking = move || {
            trace_event!("t", "blocking"; parent = parent);
            std::thread::sleep(millis(200));
        };
        tokio::task::spawn_blocking(blocking).await.unwrap();
    };
    recorded(turn, "trace", Session::builder().wake_delays(true), || {
        on_tokio(trace_task!("t", "call").wrap(call))
    })
}

#[test]
fn the_path_crosses_joins_spawns_and_parents() {
    let turn = Turn::take();
    assert_eq!(
        main_parts(&json(&[&"explain", &tasks(&turn), &"call"])),
        ["long", "late", "blocking"]
    );
}

#[test]
fn the_path_crosses_to_the_holder_of_a_lock() {
    let turn = Turn::take();
    let trace = recorded(&turn, "trace", Session::builder(), || {
        let lock = solco::sync::Mutex::new(());
        let (tell, told) = std::sync::mpsc::channel();
        std::thread::scope(|threads| {
            threads.spawn(|| {
                trace_event!("t", "refresh");
                let _guard = lock.lock();
                tell.send(()).unwrap();
                std::thread::sleep(millis(400));
            });
            told.recv().unwrap();
            trace_event!("t", "call");
            drop(lock.lock());
        });
    });
    assert_eq!(main_parts(&json(&[&"explain", &trace, &"call"])), ["refresh"]);
}

#[test]
fn a_frames_path_goes_through_its_slices_and_the_average_adds_up() {
    let turn = Turn::take();
    let trace = recorded(&turn, "trace", Session::builder(), || {
        for _ in 0..4 {
            trace_frame!("t", "frame");
            for name in ["update", "draw"] {
                trace_event!("t", name);
                std::thread::sleep(millis(30));
            }
        }
    });
    assert_eq!(main_parts(&json(&[&"explain", &trace, &"frame"])), ["update", "draw"]);
}

#[test]
fn a_call_is_chosen_by_its_percentile_or_an_argument() {
    let turn = Turn::take();
    let trace = recorded(&turn, "trace", Session::builder(), || {
        for id in 1..=100 {
            let start = Timestamp::from_boot_nanos(id * 1_000_000_000);
            trace_slice!("t", "call", id, kind = ["even", "odd"][id as usize % 2]; at = start..start + millis(id));
        }
    });
    let chosen = |options: &[&str]| {
        let output = solco()
            .arg("explain")
            .arg(&trace)
            .args(["call", "--json"])
            .args(options)
            .output()
            .unwrap();
        serde_json::from_slice::<Value>(&output.stdout).unwrap()["duration_ns"].as_u64().unwrap()
            / 1_000_000
    };
    assert_eq!(
        [chosen(&["--percentile", "90"]), chosen(&["-p", "p99.9"]), chosen(&["-p", "1%"])],
        [90, 100, 1]
    );
    assert_eq!(
        [
            chosen(&["--where", "id=7"]),
            chosen(&["--where", "kind = odd"]),
            chosen(&["-w", "kind=odd", "--slowest"])
        ],
        [7, 50, 99]
    );
    assert_fails(
        &[&"explain", &trace, &"call", &"--where", &"id=0"],
        "100 calls of \"call\", but none that matches",
    );
}

#[test]
fn a_tracing_span_stays_under_its_nearest_visible_ancestor() {
    let turn = Turn::take();
    for hides_by_layer in [false, true] {
        let is_shown = move |it: &tracing::Metadata<'_>| !hides_by_layer || it.target() != "hidden";
        let layer =
            solco::tracing::layer().with_filter(tracing_subscriber::filter::filter_fn(is_shown));
        // A span that no layer wants is never made, so there is another layer.
        let other = tracing_subscriber::layer::Identity::new();
        let dispatch =
            tracing::Dispatch::new(tracing_subscriber::registry().with(other).with(layer));
        let trace = recorded(&turn, "trace", Session::builder().categories("-hidden"), || {
            let mut builder = tokio::runtime::Builder::new_multi_thread();
            let for_threads = dispatch.clone();
            builder.on_thread_start(move || {
                std::mem::forget(tracing::dispatcher::set_default(&for_threads))
            });
            let runtime = builder.worker_threads(1).build().unwrap();
            let _default = tracing::dispatcher::set_default(&dispatch);
            let request = async {
                tokio::spawn(async {}.instrument(tracing::info_span!("spawned"))).await.unwrap();
                let span = tracing::info_span!("blocking");
                tokio::task::spawn_blocking(move || span.in_scope(|| ())).await.unwrap();
                let inner = async { tracing::info_span!("below hidden").in_scope(|| ()) };
                tokio::spawn(inner.instrument(tracing::info_span!(target: "hidden", "hidden")))
                    .await
                    .unwrap();
            };
            runtime.block_on(request.instrument(tracing::info_span!("request")));
        });
        let mut tree = rows(&json(&[&"summary", &trace, &"--tree"])["tree"], &["depth", "name"]);
        tree.sort();
        assert_eq!(
            tree,
            ["0|request", "1|below hidden", "1|blocking", "1|spawned"],
            "{hides_by_layer}"
        );
        assert_eq!(
            json(&[&"explain", &trace, &"request"])["delegated"].as_array().unwrap().len(),
            3
        );
    }
}

fn fetch_from_open(trace: &Path, options: &[&str]) -> Vec<u8> {
    let (_open, address) = Running::start(
        solco().arg("open").arg(trace).args(["--no-browser", "--port", "0"]).args(options),
    );
    let url = address.split("url=").nth(1).unwrap().split('&').next().unwrap();
    ureq::Agent::config_builder()
        .proxy(None)
        .build()
        .new_agent()
        .get(url)
        .call()
        .unwrap()
        .body_mut()
        .read_to_vec()
        .unwrap()
}

#[test]
#[ignore = "needs the trace processor"]
fn open_shows_the_path_as_a_track() {
    let turn = Turn::take();
    let path = tasks(&turn);
    std::fs::write(turn.path("served"), fetch_from_open(&path, &["--critical-path", "call"]))
        .unwrap();
    let mut trace = Trace::load(turn.path("served"));
    let on_track =
        "from slice join track on track.id = track_id where track.name = 'critical path of call'";
    let whole: i64 = trace.one(&format!("select sum(dur) {on_track}"));
    assert_eq!(json(&[&"explain", &path, &"call"])["duration_ns"], whole);
    assert_eq!(
        trace.lines(&format!("select slice.name {on_track} and dur > 1e8 order by ts")),
        ["long", "late", "blocking"]
    );
}
