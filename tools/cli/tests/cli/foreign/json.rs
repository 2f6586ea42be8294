//! Chrome's JSON, in the shapes that producers give it.

use std::io::Cursor;

use solco::read::Reader;
use tempfile::tempdir;

use super::{assert_agrees, named, read};

const EVENTS: &str = r#"
    {"ph": "X", "name": "inner", "ts": 10, "dur": 1.5, "pid": 1, "tid": 2, "args": {"n": 3, "in": {"a": [true]}}},
    {"ph": "X", "name": "outer", "ts": 10, "dur": 5, "pid": 1, "tid": 2},
    {"ph": "X", "name": "overlaps", "ts": 14, "dur": 5, "pid": 1, "tid": 2},
    {"ph": "B", "name": "first", "ts": "15", "pid": 1, "tid": 2},
    {"ph": "B", "name": "second", "ts": 20, "pid": 1, "tid": 2},
    {"ph": "E", "ts": 20.0, "pid": 1, "tid": 3},
    {"ph": "E", "ts": 21.0004, "pid": 1, "tid": 2},
    {"ph": "X", "ts": 22, "dur": 0, "pid": "gpu", "tid": "queue"},
    {"ph": "X", "name": "after", "ts": 30, "dur": 1, "pid": 1, "tid": 2},
    {"ph": "E", "name": "first", "ts": 30, "pid": 1, "tid": 2},
    {"ph": "b", "name": "fetch", "cat": "net", "id": "0x1", "ts": 1, "pid": 1, "tid": 2},
    {"ph": "b", "name": "fetch", "cat": "net", "id2": {"local": "0x1"}, "ts": 2, "pid": 4, "tid": 2},
    {"ph": "e", "name": "fetch", "cat": "net", "id": "0x1", "ts": 3, "pid": 4, "tid": 9},
    {"ph": "e", "name": "fetch", "cat": "net", "id2": {"local": "0x1"}, "ts": 9, "pid": 4, "tid": 2},
    {"ph": "i", "name": "café \"noir\"", "s": "g", "ts": 40, "pid": 1, "tid": 2},
    {"ph": "C", "name": "heap", "ts": 41, "pid": 1, "args": {"used": 5, "free": "2.5"}},
    {"ph": "B", "name": "open", "ts": 50, "pid": 1, "tid": 2},
    {"ph": "M", "name": "thread_name", "pid": 1, "tid": 2, "args": {"name": "main"}}"#;

#[test]
#[ignore = "needs the trace processor"]
fn each_phase_and_tie_is_as_in_the_viewer() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("trace.json");
    std::fs::write(&path, format!("[{EVENTS}]")).unwrap();
    let lines = assert_agrees(&path);
    let values = ["outer", "first", "second", "fetch", "heap free", "open", "overlaps"]
        .map(|it| named(&lines, it).join(" "));
    assert_eq!(values, ["5000", "15000", "1000", "2000 7000", "=2.5", "-1", ""]);
    let warnings = [
        "ends whose begins the trace lacks (1)",
        "slices that overlap the end of another on their track (1)",
    ];
    assert_eq!(read(&path).1, warnings.map(|it| format!("left out: {it}")));
}

#[test]
fn brackets_may_be_missing_and_names_may_come_last() {
    let in_object = format!(r#"{{"other": [1, "]"], "n": 12, "traceEvents": [{EVENTS}"#);
    let shapes = [
        format!("[{EVENTS}"),
        format!("\n[{EVENTS},\n"),
        format!("\u{feff}[{EVENTS}, {{}}]\n"),
        format!(r#"{in_object}], "displayTimeUnit": "ns"}}"#),
        in_object,
    ];
    for shape in shapes {
        let mut reader = Reader::new(Cursor::new(shape)).unwrap();
        let slices: Vec<_> = reader.slices().collect();
        assert_eq!((slices.len(), reader.warnings().len()), (10, 2));
        let inner = slices.iter().find(|it| it.name() == "inner").unwrap();
        assert_eq!((inner.parent().unwrap().name(), inner.track()), ("outer", "main"));
        assert_eq!(inner.argument("in").unwrap().to_string(), "{a: [true]}");
        assert_eq!(slices.iter().find(|it| it.name() == "[No name]").unwrap().track(), "queue");
    }
}

#[test]
fn a_file_that_stops_anywhere_gives_what_came_before() {
    let (whole, mut most) = (format!("[{EVENTS}]"), 0);
    for length in (20..whole.len()).step_by(7) {
        let mut reader = Reader::new(Cursor::new(whole[..length].to_owned())).unwrap();
        let count = reader.by_ref().count();
        let is_between = whole[..length]
            .trim_end()
            .trim_end_matches(',')
            .lines()
            .last()
            .is_some_and(|line| line.matches('{').count() == line.matches('}').count());
        let is_warned = reader.warnings().iter().any(|it| it.contains("cut short inside an event"));
        assert!(count >= most && is_warned != is_between, "{length}: {:?}", reader.warnings());
        most = count;
    }
}

/// The viewer would leave it open, and end the slice around it too early.
#[test]
fn a_slice_that_ends_as_it_begins_has_no_length() {
    let event =
        |phase, time| format!(r#"{{"ph": "{phase}", "name": "a", "ts": {time}, "pid": 1}}"#);
    let events = [event("B", 1), event("B", 5), event("E", 5), event("E", 9)].join(",");
    let mut reader = Reader::new(Cursor::new(format!("[{events}]"))).unwrap();
    let micros: Vec<_> = reader.slices().map(|it| it.duration().unwrap().as_micros()).collect();
    assert_eq!(micros, [0, 8]);
}

#[test]
fn a_long_file_in_no_order_is_nested() {
    let mut events: Vec<_> = (0..30_000).flat_map(|call| {
        [("call", 9.5), ("part", 2.25)].map(|(name, length)| {
            format!(r#"{{"ph":"X","name":"{name}","ts":{call}0,"dur":{length},"pid":1,"args":{{"text":"{call:60}"}}}}"#)
        })
    }).collect();
    fastrand::Rng::with_seed(1).shuffle(&mut events);
    let events = events.join(",\n").replace(r#""ts":00,"#, r#""ts":0,"#);
    let mut reader = Reader::new(Cursor::new(format!("[{events}]"))).unwrap();
    let parts =
        reader.slices().filter(|it| it.parent().is_some_and(|call| call.start() == it.start()));
    assert_eq!(
        (parts.filter(|it| it.name() == "part").count(), reader.warnings()),
        (30_000, Vec::new())
    );
}
