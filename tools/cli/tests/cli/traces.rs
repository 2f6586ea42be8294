//! `solco merge` and `open`, and `summary` against the decoder.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::Path;
use std::task::{Context, Waker};
use std::time::Duration;

use serde_json::Value;
use solco::SessionBuilder;
use solco::prelude::*;
use solco_test_support::{Decoded, Trace, Turn, spin};

use crate::{Running, assert_fails, run, solco, stdout, text};

fn record(builder: SessionBuilder, work: impl FnOnce()) -> solco::Report {
    let session = builder.start().unwrap();
    work();
    session.finish().unwrap()
}

fn workload() {
    let (gpu, ticks) = (GpuTimeline::new("gpu", 1.0), || Timestamp::now().as_boot_nanos());
    let (sender, spans) = std::sync::mpsc::channel();
    std::thread::spawn(move || {
        (0..500).for_each(|_| sender.send(trace_span!("t", "sent")).unwrap())
    });
    for (index, span) in spans.into_iter().enumerate() {
        trace_frame!("t", "frame");
        trace_event!("t", "outer");
        spin(Duration::from_micros(index as u64 % 50));
        drop((trace_scope!("t", format_args!("inner \x1b[2J\"{}", index % 2)), span));
        let task = trace_task!("t", "parent").wrap(trace_task!("t", "child").wrap(async {}));
        let _ = std::pin::pin!(task).poll(&mut Context::from_waker(Waker::noop()));
        trace_gpu_stage!(gpu.queue("queue"), "t", "stage").finish(ticks()..ticks()).unwrap();
    }
}

fn summary(path: &Path) -> Value {
    serde_json::from_str(&stdout(&[&"summary", &"--json", &path])).unwrap()
}

#[test]
fn summary_agrees_with_the_decoder() {
    let turn = Turn::take();
    let path = turn.path("trace");
    for compress in [false, true] {
        record(Session::builder().file(&path).compress(compress), workload);
        let (summary, trace) = (summary(&path), Decoded::load(&path));
        let mut inside = vec![0; trace.slices.len()];
        for slice in &trace.slices {
            slice.parent.into_iter().for_each(|parent| inside[parent] += slice.duration());
        }
        let rows = summary["slices"].as_array().unwrap();
        assert_eq!(rows.len(), 10, "{summary:#}");
        for row in rows {
            let (name, number) =
                (row["name"].as_str().unwrap().trim_start_matches("GPU: "), |key: &str| {
                    row[key].as_u64().unwrap()
                });
            // Each one's duration, and the part of it outside its children.
            let stages = trace
                .stages
                .iter()
                .filter(|it| it.name == name)
                .map(|it| (it.end - it.start, it.end - it.start));
            let slices = trace
                .slices
                .iter()
                .zip(&inside)
                .filter(|(it, _)| it.name == name && it.is_finished());
            let times =
                slices.map(|(it, inside)| (it.duration(), it.duration() - inside)).chain(stages);
            let (mut durations, own): (Vec<_>, Vec<_>) =
                times.map(|(all, own)| (all as u64, own as u64)).unzip();
            durations.sort();
            let unfinished = trace.count(|it| it.name == name && !it.is_finished());
            assert_eq!(
                ["count", "unfinished", "total_ns", "max_ns", "self_ns"].map(number),
                [
                    durations.len() as u64,
                    unfinished,
                    durations.iter().sum(),
                    *durations.last().unwrap(),
                    own.iter().sum()
                ],
                "{name}"
            );
            for percent in [50, 90, 99] {
                let exact = durations[(durations.len() * percent).div_ceil(100) - 1];
                assert!(
                    number(&format!("p{percent}_ns")).abs_diff(exact) <= exact / 250,
                    "{name} p{percent}"
                );
            }
        }
    }
    let table = stdout(&[&"summary", &path]);
    assert!(
        table.contains(" inner \\u{1b}[2J\"0\n")
            && table.contains(" frame  (and 1 unfinished)\n")
            && table.ends_with("\n0 events lost\n"),
        "{table}"
    );
}

#[test]
fn merge_keeps_every_time_and_adds_up_losses() {
    let turn = Turn::take();
    let [first, second, merged, cut] =
        ["first", "second", "merged", "cut"].map(|name| turn.path(name));
    let lose = |count| {
        (0..count).for_each(|_| {
            Track::new("t").slice_at(
                "t",
                "reversed",
                Timestamp::now(),
                Timestamp::from_boot_nanos(0),
            )
        })
    };
    record(Session::builder().file(&first).compress(true), || {
        workload();
        lose(2);
    });
    record(Session::builder().file(&second), || {
        workload();
        lose(3);
    });
    // The later one first, which goes wrong if they share a sequence id.
    stdout(&[&"merge", &second, &first, &"-o", &merged]);
    let slices = |path: &Path| {
        let trace = Decoded::load_lossy(path);
        let slices = trace.slices.into_iter().map(|it| (it.start, it.end, it.name, it.depth));
        let stages = trace.stages.into_iter().map(|it| (it.start, Some(it.end), it.name, 0));
        let mut all: Vec<_> = slices.chain(stages).collect();
        all.sort();
        all
    };
    assert_eq!(slices(&merged), [slices(&first), slices(&second)].concat());
    assert_eq!(
        (Decoded::load_lossy(&merged).reported_loss, summary(&merged)["events_lost"].as_u64()),
        (5, Some(5))
    );

    assert_fails(&[&"merge", &first, &first, &"-o", &merged], "would show its events twice");
    assert_fails(&[&"merge", &first, &second, &"-o", &first], "is also an input");

    // A trace that ends inside a packet must not spoil the one after it.
    let bytes = std::fs::read(&second).unwrap();
    std::fs::write(&cut, &bytes[..bytes.len() - 1]).unwrap();
    assert!(
        text(&run(&[&"merge", &cut, &first, &"-o", &merged]).stderr)
            .contains("cut short inside a packet")
    );
    assert_eq!(slices(&merged)[..100], slices(&first)[..100]);
    assert_eq!(summary(&cut)["read_to_end"], false);
}

#[test]
#[ignore = "needs the trace processor"]
fn the_viewer_shows_a_merged_trace_as_the_decoder_says() {
    let turn = Turn::take();
    let [first, second, merged] = ["first", "second", "merged"].map(|name| turn.path(name));
    record(Session::builder().file(&first).compress(true), workload);
    record(Session::builder().file(&second), workload);
    stdout(&[&"merge", &second, &first, &"-o", &merged]);
    Decoded::load(&merged).assert_agrees_with(&mut Trace::load(&merged));
}

#[test]
fn rotated_files_merge_into_the_whole_recording() {
    let turn = Turn::take();
    record(Session::builder().file(turn.path("part")).rotate(64 << 10, 100), || {
        trace_event!("t", "whole run");
        let _span = trace_span!("t", "whole span");
        (0..20_000).for_each(|_| drop(trace_scope!("t", "step")));
    });
    let parts: Vec<_> = (1..)
        .map(|number| turn.path(&format!("part.{number:04}")))
        .take_while(|path| path.exists())
        .collect();
    assert!(parts.len() > 4);
    assert!(
        solco()
            .arg("merge")
            .args(&parts)
            .arg("-o")
            .arg(turn.path("all"))
            .status()
            .unwrap()
            .success()
    );
    let expected = [&["whole run", "whole span"][..], &["  step"; 20_000]].concat();
    assert_eq!(Decoded::load(turn.path("all")).tree(), expected);
    assert_fails(
        &[&"merge", &parts[0], &parts[2], &"-o", &turn.path("all")],
        "in order with none left out",
    );
}

#[test]
fn open_serves_one_file_once_to_the_ui_alone() {
    let turn = Turn::take();
    let path = turn.path("my trace #1&x=é.pftrace");
    record(Session::builder().file(&path), || trace_instant!("t", "served"));
    let (mut server, address) = Running::start(
        solco().args(["open", "--no-browser", "--port", "0", "--at", "70 + 5"]).arg(&path),
    );
    let url = address
        .strip_prefix("https://ui.perfetto.dev/#!/?url=http://")
        .unwrap()
        .strip_suffix("&referrer=open_trace_in_ui&ts=70&dur=5&visStart=70&visEnd=75")
        .unwrap();
    let (host, route) = url.split_at(url.find('/').unwrap());
    assert!(
        host.starts_with("127.0.0.1:") && route.ends_with("/my_trace__1_x__.pftrace"),
        "{address}"
    );

    let get = |route: &str| {
        let (mut socket, mut reply) = (TcpStream::connect(host).unwrap(), Vec::new());
        write!(socket, "GET {route} HTTP/1.1\r\nHost: {host}\r\nConnection: close\r\n\r\n")
            .unwrap();
        socket.read_to_end(&mut reply).unwrap();
        reply
    };
    assert!(get("/my_trace__1_x__.pftrace").starts_with(b"HTTP/1.1 404"));
    assert_fails(
        &[&"open", &"-n", &"--port", &host.rsplit(':').next().unwrap(), &path],
        "cannot listen on",
    );
    let reply = get(route);
    assert!(
        String::from_utf8_lossy(&reply)
            .contains("Access-Control-Allow-Origin: https://ui.perfetto.dev\r\n")
    );
    assert!(reply.ends_with(&std::fs::read(&path).unwrap()));
    assert!(server.status().success());
}
