//! `solco cut`, and `open` on a trace that is too large.

use std::io::{BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::task::{Context, Waker};
use std::time::Duration;

use solco::Parent;
use solco::prelude::*;
use solco::read::Reader;
use solco_test_support::{Trace, Turn, spin};

use crate::{Running, assert_fails, json, recorded, rows, run, solco, stdout, text};

const MILLI: u64 = 1_000_000;

fn at(millis: u64) -> Timestamp {
    Timestamp::from_boot_nanos(millis * MILLI)
}

fn cut(trace: &Path, options: &[&str]) -> PathBuf {
    let output = trace.with_extension("cut");
    let result =
        solco().arg("cut").arg(trace).args(options).arg("-o").arg(&output).output().unwrap();
    assert!(result.status.success(), "{result:?}");
    output
}

const ARROWS: &str =
    "select a.name as source, b.name as target from flow join slice a on a.id = slice_out
    join slice b on b.id = slice_in order by b.ts";

#[test]
#[ignore = "needs the trace processor"]
fn a_stretch_has_whole_slices_first_values_and_only_true_arrows() {
    let turn = Turn::take();
    let trace = recorded(&turn, "trace", Session::builder(), || {
        let (chain, inside) = (Flow::new(), Flow::new());
        trace_slice!("t", "long"; at = at(0)..at(100), flow = chain);
        trace_slice!("t", "before"; at = at(10)..at(20), flow = chain);
        trace_slice!("t", "crosses in", n = 7; at = at(30)..at(45), flow = chain, flow = inside);
        trace_slice!("t", "crosses out"; at = at(55)..at(70), flow_end = inside);
        trace_slice!("t", "after"; at = at(60)..at(61));
        trace_instant!("t", "inside"; at = at(50));
        [(5, 1), (35, 2), (50, 3), (65, 4)]
            .into_iter()
            .for_each(|(time, value)| trace_counter!("t", "level", value; at = at(time)));
    });
    let part = cut(&trace, &["--from", "40ms", "--to", "60 ms"]);
    let mut viewer = Trace::load(&part);
    assert_eq!(
        viewer.lines(
            "select name, ts / 1000000 as start, dur / 1000000 as length from slice order by ts"
        ),
        ["long|0|100", "crosses in|30|15", "inside|50|0", "crosses out|55|15"]
    );
    assert_eq!(viewer.arguments("crosses in"), ["n=7"]);
    assert_eq!(
        viewer.lines("select ts / 1000000 as time, cast(value as int) from counter order by ts"),
        ["35|2", "50|3"]
    );
    assert_eq!(viewer.lines(ARROWS), ["crosses in|crosses out"]);
    assert_eq!(viewer.count("track where name in ('before', 'after')"), 0);
    let warnings = &json(&[&"summary", &part])["warnings"];
    assert_eq!(
        *warnings,
        serde_json::json!([
            "this is a cut of a larger trace, from 40.00ms to 60.00ms after its start"
        ])
    );
    let uuid = "select str_value from metadata where name = 'trace_uuid'";
    assert_ne!(viewer.lines(uuid), Trace::load(&trace).lines(uuid));
}

/// Many short requests, and in their midst a slow one that waits for a task and for another thread.
fn requests(turn: &Turn, compress: bool) -> PathBuf {
    recorded(turn, "trace", Session::builder().compress(compress), || {
        std::mem::forget(trace_span!("t", "never ends"));
        for index in 0..6000 {
            trace_event!("t", "request", index);
            trace_counter!("t", "served", index);
            let (is_slow, parent) = (index == 3000, Parent::current());
            let task = trace_task!("t", "task")
                .wrap(async { spin(Duration::from_micros(if is_slow { 150_000 } else { 20 })) });
            assert!(std::pin::pin!(task).poll(&mut Context::from_waker(Waker::noop())).is_ready());
            if is_slow {
                let work = move || {
                    trace_event!("t", "helper"; parent = parent);
                    spin(Duration::from_millis(150));
                };
                std::thread::spawn(work).join().unwrap();
            }
        }
    })
}

#[test]
#[ignore = "needs the trace processor"]
fn a_slow_call_is_explained_in_a_cut_as_in_the_whole() {
    let turn = Turn::take();
    for compress in [false, true] {
        let trace = requests(&turn, compress);
        let whole = json(&[&"explain", &trace, &"request", &"--slowest"]);
        for options in [
            &["--around", "request", "--max-size", "100K"][..],
            &["--min-duration", "140ms"],
            &["--max-size", "0.1MB"],
        ] {
            let part = cut(&trace, options);
            let answer = json(&[&"explain", &part, &"request", &"--slowest"]);
            for key in ["slowest", "children", "delegated", "queued"] {
                assert_eq!(answer[key], whole[key], "{options:?}");
            }
            assert!(
                options.len() == 2 && options[0] == "--min-duration"
                    || part.metadata().unwrap().len() <= 104_858
            );
            let mut viewer = Trace::load(&part);
            assert!(viewer.lines(ARROWS).contains(&"delegate helper|helper".to_owned()));
            assert_eq!(viewer.count("slice where name = 'never ends' and dur = -1"), 1);
            assert!(viewer.count("slice where name = 'request'") < 3000, "{options:?}");
        }
    }
}

#[test]
fn what_cannot_be_cut_says_why() {
    let turn = Turn::take();
    let (trace, output) = (
        recorded(&turn, "trace", Session::builder(), || drop(trace_scope!("t", "a"))),
        turn.path("out"),
    );
    assert_fails(&[&"cut", &trace, &"-o", &output], "say what to keep");
    assert_fails(&[&"cut", &trace, &"--around", &"b", &"-o", &output], "has no slice named \"b\"");
    assert_fails(
        &[&"cut", &trace, &"--from", &"2s", &"--to", &"1s", &"-o", &output],
        "--to must be later",
    );
    assert_fails(&[&"cut", &trace, &"--max-size", &"100", &"-o", &output], "does not fit in 100 B");
    assert_fails(&[&"cut", &trace, &"--to", &"1s", &"-o", &trace], "is also an input");
    assert!(!output.exists());
    let said = text(
        &run(&[&"cut", &trace, &"--min-duration", &"10 µs", &"--from", &"1h", &"-o", &output])
            .stderr,
    );
    assert!(said.contains("with 0 slices and without 1"), "{said}");
    assert!(rows(&json(&[&"summary", &output])["slices"], &["name"]).is_empty());
}

#[test]
fn open_cuts_around_the_place_that_explain_prints() {
    let turn = Turn::take();
    let trace = requests(&turn, true);
    let explanation = stdout(&[&"explain", &trace, &"request"]);
    let place = explanation.trim_end().rsplit(' ').next().unwrap();
    let mut open = solco();
    open.arg("open").arg(&trace).args([
        "--at",
        place,
        "--max-size",
        "300K",
        "--no-browser",
        "--port",
        "0",
    ]);
    let (mut server, address) = Running::start(open.stderr(Stdio::piped()));
    let (host, path) = address
        .split_once("url=http://")
        .unwrap()
        .1
        .split_once('&')
        .unwrap()
        .0
        .split_once('/')
        .unwrap();
    let mut stream = std::net::TcpStream::connect(host).unwrap();
    write!(stream, "GET /{path} HTTP/1.0\r\n\r\n").unwrap();
    let (mut response, mut body) = (BufReader::new(stream), Vec::new());
    response.by_ref().lines().take_while(|line| !line.as_ref().unwrap().is_empty()).for_each(drop);
    response.read_to_end(&mut body).unwrap();
    assert!(body.len() <= 300 << 10);
    let mut reader = Reader::new(std::io::Cursor::new(body)).unwrap();
    let places: Vec<_> = reader
        .slices()
        .filter_map(|it| Some(format!("{}+{}", it.start(), it.duration()?.as_nanos())))
        .collect();
    assert!(places.contains(&place.to_owned()) && places.len() > 100);
    let said = std::io::read_to_string(server.0.stderr.take().unwrap()).unwrap();
    assert!(said.contains("too large for the viewer"), "{said}");
}
