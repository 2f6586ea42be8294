//! The trace processor's rules for packets, one small trace for each.

use solco::prelude::*;
use solco::read::Reader;
use solco_test_support::protobuf::{bytes, number};
use solco_test_support::{Trace, Turn, message};
use tempfile::tempdir;

use super::{assert_agrees, named, read};
use crate::{json, recorded, rows, stdout};

const BEGIN: u64 = 1;
const END: u64 = 2;
const COUNTER: u64 = 4;
const MONOTONIC: u64 = 3;
const BOOTTIME: u64 = 6;

fn packet(sequence: u64, fields: &[Vec<u8>]) -> Vec<u8> {
    message!(1; number(10, sequence), fields.concat())
}

fn opening(sequence: u64) -> Vec<u8> {
    packet(sequence, &[number(13, 1)])
}

fn thread(uuid: u64, pid: u64, tid: u64) -> Vec<u8> {
    message!(60; number(1, uuid), message!(4; number(1, pid), number(2, tid), bytes(5, format!("thread {tid}"))))
}

fn event(time: u64, kind: u64, track: u64, name: &str) -> Vec<u8> {
    let name = if name.is_empty() { Vec::new() } else { bytes(23, name) };
    [number(8, time), message!(11; number(9, kind), number(11, track), name)].concat()
}

fn snapshot(clocks: &[(u64, u64)], more: Vec<u8>) -> Vec<u8> {
    let clocks = clocks.iter().flat_map(|(id, time)| message!(1; number(1, *id), number(2, *time)));
    message!(6; clocks.collect::<Vec<_>>(), more)
}

/// Each of `fields` is a packet of the first sequence.
fn one_sequence(fields: &[Vec<u8>]) -> Vec<u8> {
    let packets = fields.iter().flat_map(|it| packet(1, std::slice::from_ref(it)));
    opening(1).into_iter().chain(packets).collect()
}

#[track_caller]
fn agreed(trace: &[u8]) -> Vec<String> {
    let folder = tempdir().unwrap();
    std::fs::write(folder.path().join("trace"), trace).unwrap();
    assert_agrees(&folder.path().join("trace"))
}

#[test]
#[ignore = "needs the trace processor"]
fn named_ends_close_their_own_slices() {
    let lines = agreed(&one_sequence(&[
        thread(5, 40, 41),
        event(10, BEGIN, 5, "outer"),
        event(20, BEGIN, 5, "short"),
        event(30, BEGIN, 5, "long"),
        event(35, END, 5, "stranger"),
        event(40, END, 5, "short"),
        event(50, END, 5, "long"),
        event(60, BEGIN, 5, "a"),
        event(61, BEGIN, 5, "b"),
        event(70, END, 5, "a"),
        event(70, END, 5, "b"),
        event(70, BEGIN, 5, "next"),
        event(80, END, 5, ""),
        event(90, END, 5, ""),
    ]));
    assert_eq!(
        lines,
        ["10|80|outer", "20|20|short", "30|10|long", "60|10|a", "61|9|b", "70|10|next"]
    );
}

#[test]
#[ignore = "needs the trace processor"]
fn an_event_without_a_track_is_on_its_sequences_thread() {
    let unplaced =
        |time, kind| [number(8, time), message!(11; number(9, kind), bytes(23, "own"))].concat();
    let trace = [
        one_sequence(&[thread(5, 40, 41), unplaced(10, BEGIN)]),
        opening(2),
        packet(2, &[thread(6, 50, 51)]),
        packet(2, &[unplaced(20, BEGIN)]),
        packet(1, &[unplaced(30, END)]),
        packet(2, &[unplaced(60, END)]),
    ];
    assert_eq!(agreed(&trace.concat()), ["10|20|own", "20|40|own"]);
}

fn counter(uuid: u64, name: &str, multiplier: u64) -> Vec<u8> {
    message!(60; number(1, uuid), bytes(2, name), message!(8; number(4, multiplier)))
}

fn seven(time: u64, uuid: u64) -> Vec<u8> {
    [number(8, time), message!(11; number(9, COUNTER), number(11, uuid), number(30, 7))].concat()
}

fn on(clock: u64, event: Vec<u8>) -> Vec<u8> {
    [number(58, clock), event].concat()
}

#[test]
#[ignore = "needs the trace processor"]
fn a_multiplier_counts_only_above_zero() {
    let trace = [counter(8, "once", 0), counter(9, "thrice", 3), seven(11, 8), seven(12, 9)];
    assert_eq!(agreed(&one_sequence(&trace)), ["11|=7|once", "12|=21|thrice"]);
}

/// The processor of the tests drops these events.
#[test]
fn tracks_and_clocks_may_be_described_late() {
    let folder = tempdir().unwrap();
    let trace = one_sequence(&[
        on(MONOTONIC, event(100, BEGIN, 5, "early")),
        on(BOOTTIME, event(1500, END, 5, "")),
        seven(2000, 8),
        snapshot(&[(BOOTTIME, 1000), (MONOTONIC, 0)], Vec::new()),
        thread(5, 40, 41),
        counter(8, "late", 1),
    ]);
    std::fs::write(folder.path().join("trace"), trace).unwrap();
    let (lines, warnings) = read(&folder.path().join("trace"));
    assert_eq!((lines.join(" "), warnings.len()), ("1100|400|early 2000|=7|late".into(), 0));
}

#[test]
#[ignore = "needs the trace processor"]
fn times_go_by_the_snapshot_before_them_to_the_primary_clock() {
    let suspended = one_sequence(&[
        snapshot(&[(BOOTTIME, 1000), (MONOTONIC, 0)], Vec::new()),
        snapshot(&[(BOOTTIME, 9000), (MONOTONIC, 500)], Vec::new()),
        snapshot(&[(200, 70), (MONOTONIC, 600)], Vec::new()),
        thread(5, 40, 41),
        on(MONOTONIC, event(100, BEGIN, 5, "sleep")),
        on(200, event(80, END, 5, "")),
    ]);
    assert_eq!(agreed(&suspended), ["1100|8010|sleep"]);
    let primary = one_sequence(&[
        snapshot(&[(BOOTTIME, 1000), (MONOTONIC, 10)], number(2, MONOTONIC)),
        thread(5, 40, 41),
        event(100, BEGIN, 5, "mixed"),
        on(BOOTTIME, event(1500, END, 5, "")),
    ]);
    assert_eq!(agreed(&primary), ["100|410|mixed"]);
}

#[test]
#[ignore = "needs the trace processor"]
fn machines_share_neither_sequences_nor_tracks() {
    let from = |machine: u64, field: Vec<u8>| {
        packet(1, &[field, if machine == 0 { Vec::new() } else { number(98, machine) }])
    };
    let name = |text| message!(12; message!(2; number(1, 1), bytes(2, text)));
    let begin = |time| {
        [number(8, time), message!(11; number(9, BEGIN), number(11, 5), number(10, 1))].concat()
    };
    let trace = [
        from(0, [number(13, 1), name("here"), thread(5, 40, 41)].concat()),
        from(7, [number(13, 1), name("there"), thread(5, 40, 41)].concat()),
        from(0, begin(10)),
        from(7, begin(20)),
        from(0, event(30, END, 5, "")),
        from(7, event(70, END, 5, "")),
    ];
    assert_eq!(agreed(&trace.concat()), ["10|20|here", "20|50|there"]);
}

#[test]
#[ignore = "needs the trace processor"]
fn chromes_older_events_are_slices() {
    let legacy = |delta, phase: u8, name, more: Vec<u8>| message!(11; number(1, delta), bytes(23, name), bytes(22, "c"), message!(6; number(2, phase.into()), more));
    let lines = agreed(&one_sequence(&[
        message!(44; number(1, 40), number(2, 41), number(6, 1000)),
        legacy(1, b'X', "whole", number(3, 50)),
        legacy(1, b'b', "one", number(6, 1)),
        legacy(1, b'b', "two", number(10, 1)),
        legacy(1, b'B', "elsewhere", number(19, 42)),
        legacy(1, b'e', "one", number(6, 1)),
        legacy(1, b'I', "mark", number(14, 1)),
        legacy(1, b'e', "two", number(10, 1)),
        legacy(90, b'E', "elsewhere", number(19, 42)),
    ]));
    let durations = ["whole", "one", "two", "elsewhere", "mark"].map(|name| named(&lines, name)[0]);
    assert_eq!(durations, ["50000", "3000", "4000", "93000", "0"]);
}

#[test]
fn beside_solcos_events_others_keep_their_meaning() {
    let turn = Turn::take();
    let own = recorded(&turn, "own", Session::builder(), || drop(trace_scope!("t", "own")));
    let (other, merged) = (turn.path("other"), turn.path("merged"));
    let events = [thread(5, 40, 41), event(10, BEGIN, 5, "theirs"), event(30, END, 5, "")];
    std::fs::write(&other, one_sequence(&events)).unwrap();
    stdout(&[&"merge", &own, &other, &"-o", &merged]);
    let (lines, warnings) = read(&merged);
    assert_eq!(
        (named(&lines, "theirs"), named(&lines, "own").len(), warnings.len()),
        (vec!["20"], 1, 0)
    );
    let theirs = Reader::open(&merged).unwrap().slices().find(|it| it.name() == "theirs").unwrap();
    assert_eq!((theirs.pid(), theirs.track()), (40, "thread 41"));
    assert!(rows(&json(&[&"summary", &merged])["slices"], &["name"]).contains(&"theirs".into()));
}

#[test]
#[ignore = "needs the trace processor"]
fn a_merge_keeps_each_thread_of_a_process_tree() {
    let folder = tempdir().unwrap();
    let inputs = [1, 2].map(|input| {
        let member = |tid| message!(2; number(1, tid), bytes(2, format!("t{input}-{tid}")), number(3, 40));
        let tree = message!(2; message!(1; number(1, 40), bytes(3, format!("p{input}"))), member(41), member(42), member(43));
        let path = folder.path().join(input.to_string());
        std::fs::write(&path, one_sequence(&[message!(60; number(1, input), message!(3; number(1, 40))), tree])).unwrap();
        path
    });
    let merged = folder.path().join("merged");
    stdout(&[&"merge", &inputs[0], &inputs[1], &"-o", &merged]);
    let threads = Trace::load_sampled(merged).lines(
        "select process.name as process, thread.name from thread join process using (upid) where thread.name glob 't*' order by 2",
    );
    assert_eq!(threads, ["p1|t1-41", "p1|t1-42", "p1|t1-43", "p2|t2-41", "p2|t2-42", "p2|t2-43"]);
}

#[test]
#[ignore = "needs the trace processor"]
fn beside_the_kernels_states_a_merge_has_no_others() {
    let folder = tempdir().unwrap();
    let state = |time, state| {
        [number(8, time), message!(117; number(1, 0), bytes(2, "t"), number(3, 41), number(4, state), number(5, 120))].concat()
    };
    let switch = |time, from, to| message!(2; number(1, time), number(2, from), message!(4; bytes(1, "t"), number(2, from), number(4, 1), bytes(5, "t"), number(6, to)));
    let [ours, kernels, merged] =
        ["ours", "kernels", "merged"].map(|name| folder.path().join(name));
    std::fs::write(&ours, one_sequence(&[state(100, 3), state(200, 4)])).unwrap();
    std::fs::write(
        &kernels,
        one_sequence(&[message!(1; number(1, 0), switch(100, 0, 41), switch(200, 41, 0))]),
    )
    .unwrap();
    let running = "select sum(dur) from thread_state join thread using (utid) where tid = 41 and state = 'Running'";
    for inputs in [&[&ours][..], &[&ours, &kernels]] {
        assert!(
            crate::solco()
                .arg("merge")
                .args(inputs)
                .arg("-o")
                .arg(&merged)
                .output()
                .unwrap()
                .status
                .success()
        );
        assert_eq!(Trace::load_foreign(&merged).one::<u64>(running), 100, "{inputs:?}");
    }
}

#[test]
#[ignore = "needs the trace processor"]
fn a_cut_keeps_the_sums_of_times_and_of_counters() {
    let folder = tempdir().unwrap();
    let step = |index: u64| {
        let whole = message!(11; number(1, 10), bytes(23, format!("step {index}")), message!(6; number(2, b'X'.into()), number(3, 5)));
        [whole, seven(1_010_000 + 10_000 * index, 8)]
    };
    let opening = [
        message!(44; number(1, 40), number(2, 41), number(6, 1000)),
        message!(60; number(1, 8), bytes(2, "sum"), message!(8; number(5, 1))),
    ];
    let packets: Vec<_> = opening.into_iter().chain((0..30).flat_map(step)).collect();
    std::fs::write(folder.path().join("trace"), one_sequence(&packets)).unwrap();
    super::assert_cuts_well(&folder.path().join("trace"));
}
