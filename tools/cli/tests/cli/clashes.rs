//! `solco merge`, where processes or sessions share pids and tids.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::mpsc::channel;

use prost::encoding::{DecodeContext, WireType, bytes, decode_key, decode_varint};
use prost::encoding::{skip_field, uint64};
use solco::prelude::*;
use solco_test_support::{Decoded, Trace, Turn};

use crate::{solco, subject_path};

/// Where a trace has pids and tids: in processes, threads and GPU contexts.
const IDS: [&[u32]; 4] = [&[1, 60, 3, 1], &[1, 60, 4, 1], &[1, 60, 4, 2], &[1, 12, 23, 2]];

/// `message`, with each number at `path` changed.
fn changed(mut message: &[u8], path: &[u32], change: &impl Fn(u64) -> u64) -> Vec<u8> {
    let mut out = Vec::new();
    while !message.is_empty() {
        let start = message;
        let (number, wire_type) = decode_key(&mut message).unwrap();
        let mut body = message;
        skip_field(wire_type, number, &mut message, DecodeContext::default()).unwrap();
        if number != path[0] {
            out.extend(&start[..start.len() - message.len()]);
            continue;
        }
        let value = decode_varint(&mut body).unwrap();
        if wire_type == WireType::Varint {
            uint64::encode(number, &change(value), &mut out);
        } else {
            bytes::encode(number, &changed(&body[..value as usize], &path[1..], change), &mut out);
        }
    }
    out
}

/// Gives a trace the ids that a container would have, which not every machine lets a test make.
fn renumber(trace: &Path, change: impl Fn(u64) -> u64) {
    let bytes = std::fs::read(trace).unwrap();
    let bytes = IDS.iter().fold(bytes, |bytes, path| changed(&bytes, path, &change));
    std::fs::write(trace, bytes).unwrap();
}

/// A trace of another process, with slices named `scope` on its main thread.
fn other_process(turn: &Turn, name: &str, pid: u64) -> PathBuf {
    let mut subject = Command::new(subject_path());
    assert!(subject.arg("sample").env("SOLCO_TRACE", turn.path(name)).status().unwrap().success());
    renumber(&turn.path(name), |_| pid);
    turn.path(name)
}

/// A session of this process as pid 1, whose one thread has the tid 7 and the name `name`.
fn own_session(turn: &Turn, name: &'static str) -> PathBuf {
    let session = Session::builder().file(turn.path(name)).start().unwrap();
    let work = move || {
        let (gpu, ticks) = (GpuTimeline::new("gpu", 1.0), || Timestamp::now().as_boot_nanos());
        trace_event!("t", name);
        trace_gpu_stage!(gpu.queue("queue"), "t", "stage").finish(ticks()..ticks()).unwrap();
    };
    std::thread::Builder::new().name(name.into()).spawn(work).unwrap().join().unwrap();
    session.finish().unwrap();
    renumber(&turn.path(name), |id| if id == u64::from(std::process::id()) { 1 } else { 7 });
    turn.path(name)
}

fn merge(turn: &Turn, name: &str, inputs: &[&PathBuf]) -> PathBuf {
    let status = solco().arg("merge").args(inputs).arg("-o").arg(turn.path(name)).status();
    assert!(status.unwrap().success());
    turn.path(name)
}

/// The pid and tid of each thread that has a slice named `name`.
fn threads(trace: &Decoded, name: &str) -> Vec<(u32, i64)> {
    let threads = trace.named(name).into_iter().map(|it| (it.thread().pid, it.thread().tid));
    threads.collect::<BTreeSet<_>>().into_iter().collect()
}

/// Two others as pid 1, one whose pid is the tid of this process's thread, and two sessions of
/// this one.
fn crowd(turn: &Turn) -> PathBuf {
    let [a, b, c] = [("a", 1), ("b", 1), ("c", 7)].map(|it| other_process(turn, it.0, it.1));
    let [first, second] = ["first", "second"].map(|name| own_session(turn, name));
    merge(turn, "merged", &[&a, &c, &second, &b, &first])
}

#[test]
fn processes_with_one_pid_stay_apart_and_sessions_of_one_stay_together() {
    let turn = Turn::take();
    let trace = Decoded::load(crowd(&turn));
    let own_name = &Decoded::load(turn.path("first")).processes[&1];
    let expected = [
        (1, "subject".to_owned()),
        (7, "subject".to_owned()),
        (10_000_001, format!("{own_name} (pid 1)")),
        (20_000_001, "subject (pid 1)".to_owned()),
    ];
    assert_eq!(trace.processes, BTreeMap::from(expected));
    assert_eq!(threads(&trace, "scope"), [(1, 1), (7, 7), (20_000_001, 20_000_001)]);
    for name in ["first", "second"] {
        assert_eq!(threads(&trace, name), [(10_000_001, 10_000_007)]);
        assert_eq!(trace.one(name).thread().name, name);
    }
    assert_eq!(trace.stages.iter().map(|it| it.pid).collect::<Vec<_>>(), [10_000_001; 2]);
}

#[test]
fn a_merged_trace_can_be_merged_again() {
    let turn = Turn::take();
    let [a, b] = ["a", "b"].map(|name| other_process(&turn, name, 1));
    let [first, second] = ["first", "second"].map(|name| own_session(&turn, name));
    let earlier = merge(&turn, "earlier", &[&a, &first]);
    for inputs in [[&earlier, &b, &second], [&second, &b, &earlier], [&b, &earlier, &second]] {
        let trace = Decoded::load(merge(&turn, "merged", &inputs));
        assert_eq!(trace.processes.len(), 3);
        assert_eq!(threads(&trace, "first"), threads(&trace, "second"));
        let mains = threads(&trace, "scope");
        assert!(mains.len() == 2 && mains.iter().all(|(pid, tid)| i64::from(*pid) == *tid));
        assert!(trace.processes.values().all(|name| name.matches("(pid").count() <= 1));
    }
}

#[test]
#[ignore = "needs the trace processor"]
fn the_viewer_has_each_process_once_and_each_threads_name() {
    let turn = Turn::take();
    let merged = crowd(&turn);
    let mut trace = Trace::load(&merged);
    Decoded::load(&merged).assert_agrees_with(&mut trace);
    assert_eq!(
        trace.lines(
            "select distinct pid, tid, thread.name, is_main_thread
             from slice join thread_track on thread_track.id = track_id
             join thread using (utid) join process using (upid) order by 1, 3"
        ),
        [
            "1|1|main|1",
            "7|7|main|1",
            "10000001|10000007|first|0",
            "10000001|10000007|second|0",
            "20000001|20000001|main|1"
        ]
    );
    assert_eq!(trace.count("process where pid != 0"), 4);
}

#[test]
#[ignore = "needs the trace processor"]
fn a_thread_keeps_its_name_in_sessions_that_are_merged_in_any_order() {
    let turn = Turn::take();
    let ((orders, work), (done, finished)) = (channel::<&str>(), channel());
    let serve = move || {
        for name in work {
            drop(trace_scope!("t", name));
            done.send(()).unwrap();
        }
    };
    std::thread::Builder::new().name("worker".into()).spawn(serve).unwrap();
    let [a, b, c] = ["a", "b", "c"].map(|name| {
        let session = Session::builder().file(turn.path(name)).start().unwrap();
        // Only a thread that is described after an event can lose its name.
        drop(trace_scope!("other", "before"));
        orders.send(name).unwrap();
        finished.recv().unwrap();
        session.finish().unwrap();
        turn.path(name)
    });
    for inputs in [[&a, &b, &c], [&c, &b, &a], [&b, &c, &a]] {
        let mut trace = Trace::load(merge(&turn, "merged", &inputs));
        assert_eq!(
            trace.lines(
                "select slice.name as slice, thread.name as thread
                 from slice join thread_track on thread_track.id = track_id
                 join thread using (utid) where category = 't' order by ts"
            ),
            ["a|worker", "b|worker", "c|worker"]
        );
        assert_eq!(trace.count("process where pid != 0"), 1);
    }
}

#[test]
fn gpus_with_one_id_stay_apart_and_keep_their_names() {
    let turn = Turn::take();
    // Each is the first GPU of its process.
    let inputs = [("a", "left"), ("b", "right"), ("c", "left")].map(|(file, gpu)| {
        let mut subject = Command::new(subject_path());
        assert!(
            subject
                .args(["stage", gpu])
                .env("SOLCO_TRACE", turn.path(file))
                .status()
                .unwrap()
                .success()
        );
        turn.path(file)
    });
    let trace = Decoded::load(merge(&turn, "merged", &inputs.each_ref()));
    assert_eq!(trace.gpus, BTreeMap::from([(0, "left".into()), (1, "right".into())]));
    assert_eq!(trace.stages.iter().map(|it| it.gpu_id).collect::<Vec<_>>(), [0, 1, 0]);
}
