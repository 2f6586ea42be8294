//! Other producers' traces must give the slices and counters that the trace processor gives.

mod compressed;
mod json;
mod producers;
mod protobuf;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use solco::read::{Item, Reader};
use solco_test_support::Trace;

use crate::fixture;

fn sample(name: &str) -> PathBuf {
    fixture().with_file_name(name)
}

/// Sorted lines of `start|duration|name` and `time|=value|name`, and the warnings.
fn read(path: &Path) -> (Vec<String>, Vec<String>) {
    let mut reader = Reader::open(path).unwrap();
    let lines = reader.by_ref().filter_map(|item| match item {
        Item::Slice(it) => {
            let nanos = it.duration().map_or(-1, |it| it.as_nanos() as i64);
            Some(format!("{}|{nanos}|{}", it.start(), it.name()))
        }
        Item::Counter(it) => Some(format!("{}|={}|{}", it.time, it.value, it.name())),
        _ => None,
    });
    let mut lines: Vec<_> = lines.collect();
    lines.sort();
    (lines, reader.warnings())
}

/// Returns the lines of `read`.
#[track_caller]
fn assert_agrees(path: &Path) -> Vec<String> {
    let mut viewer = Trace::load_foreign(path);
    let mut theirs = viewer.lines("select ts, dur, coalesce(name, '') as name from slice");
    // The reader says that it leaves out the counters that ride on other events.
    let counters: Vec<(u64, f64, String)> = viewer.rows(
        "select ts, value, coalesce(name, '') as name from counter join track on track.id = track_id
         where name is null or name not in ('thread_time', 'thread_instruction_count')",
    );
    theirs.extend(counters.iter().map(|(time, value, name)| format!("{time}|={value}|{name}")));
    let (ours, warnings) = read(path);
    let mut surplus = BTreeMap::<&str, i64>::new();
    ours.iter().for_each(|line| *surplus.entry(line).or_default() += 1);
    theirs.iter().for_each(|line| *surplus.entry(line).or_default() -= 1);
    // It drops the events of a track whose parent was never described, as when a process of Chromium's has died.
    let rejected: i64 =
        viewer.one("select value from stats where name = 'track_event_parser_errors'");
    let is_explained = surplus.values().filter(|count| **count > 0).sum::<i64>() <= rejected;
    surplus.retain(|_, count| *count < 0 || *count > 0 && !is_explained);
    let some: Vec<_> =
        surplus.iter().take(30).map(|(line, count)| format!("{count:+} {line}")).collect();
    assert!(
        surplus.is_empty(),
        "{path:?}: {} of {} differ: {some:#?} {warnings:#?}",
        surplus.len(),
        theirs.len()
    );
    ours
}

/// What follows the time, in the lines with this name.
fn named<'a>(lines: &'a [String], name: &str) -> Vec<&'a str> {
    let suffix = format!("|{name}");
    lines.iter().filter_map(|line| Some(line.strip_suffix(&suffix)?.split_once('|')?.1)).collect()
}

#[test]
fn the_samples_have_their_known_values() {
    let (lines, _) = read(&sample("perfetto-recorder-counter.pftrace"));
    assert_eq!(named(&lines, "memory"), ["=1", "=2", "=3", "=4", "=5", "=6", "=7", "=8"]);
    let (lines, _) = read(&sample("tracing-perfetto-overlapping.pftrace"));
    assert_eq!(named(&lines, "short"), ["2213806"]);
    let (lines, warnings) = read(&sample("two-processes.pftrace.zst"));
    assert_eq!((named(&lines, "launch"), warnings), (vec!["4000"], Vec::new()));
}

#[test]
#[ignore = "needs the trace processor"]
fn the_samples_agree_in_full() {
    for name in
        ["perfetto-recorder-counter.pftrace", "tracing-perfetto-overlapping.pftrace", "node.json"]
    {
        assert!(assert_agrees(&sample(name)).len() > 1);
    }
}

/// Cuts the middle out of a trace. That must have each slice that lies in it, and nothing that the whole lacks.
#[track_caller]
fn assert_cuts_well(path: &Path) {
    let folder = tempfile::tempdir().unwrap();
    let (cut, (whole, _)) = (folder.path().join("cut"), read(path));
    let time = |line: &String| line.split('|').next().unwrap().parse::<u64>().unwrap();
    let mut times: Vec<_> = whole.iter().map(time).collect();
    times.sort_unstable();
    let [from, to] = [times[times.len() / 3], times[2 * times.len() / 3] + 1];
    let start = solco_read::Reader::new(std::fs::File::open(path).unwrap(), String::new())
        .unwrap()
        .start_time();
    let [after, before] = [from, to].map(|it| format!("{}ns", it - start));
    crate::stdout(&[&"cut", &path, &"--from", &after, &"--to", &before, &"-o", &cut]);
    let lines = assert_agrees(&cut);
    let stranger = lines.iter().find(|line| whole.binary_search(line).is_err());
    let missing = whole
        .iter()
        .find(|line| (from..to).contains(&time(line)) && lines.binary_search(line).is_err());
    assert_eq!((stranger, missing), (None, None));
    assert!(
        lines.len() < whole.len()
            && read(&cut).1.iter().any(|it| it.contains("is a cut of a larger trace"))
    );
}

#[test]
#[ignore = "needs the trace processor"]
fn the_samples_can_be_cut() {
    for name in ["perfetto-recorder-counter.pftrace", "node.json", "two-processes.pftrace.zst"] {
        assert_cuts_well(&sample(name));
    }
}
