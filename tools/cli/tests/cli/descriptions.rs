//! A trace says when it ends and what it lacks, and every command repeats that.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use solco::read::Reader;
use solco_test_support::protobuf::bytes;
use solco_test_support::{Trace, eventually};
use tempfile::tempdir;

use crate::{Running, fixture, json, rows, run, snapshot, stdout, subject, subject_path, text};

/// Each command must have them all, and so must a merge of the trace.
#[track_caller]
fn warnings(path: &Path, slice: &str) -> Vec<String> {
    let mut reader = Reader::open(path).unwrap();
    reader.by_ref().for_each(drop);
    let (warnings, merged) = (reader.warnings(), path.with_extension("merged"));
    stdout(&[&"merge", &path, &"-o", &merged]);
    let outputs = [
        run(&[&"summary", &merged]),
        run(&[&"explain", &path, &slice]),
        run(&[&"diff", &path, &path]),
    ];
    for said in outputs.map(|output| text(&output.stderr)) {
        assert!(warnings.iter().all(|warning| said.contains(warning)), "{said}");
    }
    warnings
}

#[test]
fn a_file_whose_process_was_killed_says_so() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("trace");
    let (mut process, _) =
        Running::start(Command::new(subject_path()).args(["hang", "10"]).env("SOLCO_TRACE", &path));
    eventually("the events are written", || {
        Reader::open(&path).is_ok_and(|mut reader| reader.slices().any(|it| it.name() == "newest"))
    });
    process.kill();
    process.status();
    let pid = process.0.id();
    let [warning] = &warnings(&path, "filler")[..] else { panic!("not one warning") };
    assert!(
        warning.starts_with(&format!("the recording of subject (pid {pid}) has no end")),
        "{warning}"
    );

    assert!(
        Command::new(subject_path())
            .args(["fill", "9"])
            .env("SOLCO_TRACE", &path)
            .status()
            .unwrap()
            .success()
    );
    assert_eq!(warnings(&path, "child"), [""; 0]);
}

#[test]
fn a_buffer_that_has_wrapped_says_so() {
    let folder = tempdir().unwrap();
    let buffer = folder.path().join("buffer");
    for (count, has_wrapped) in [("10", false), ("30000", true)] {
        assert!(subject(&buffer, "256K").args(["fill", count]).status().unwrap().success());
        let mut said = warnings(&snapshot(&buffer), "child");
        said.retain(|it| !it.contains("lost while"));
        let is_about_it = |it: &String| it.contains("has only the latest events");
        assert!(said.len() == usize::from(has_wrapped) && said.iter().all(is_about_it), "{said:?}");
    }
}

#[test]
fn earlier_releases_traces_are_not_called_cut_off() {
    for name in
        ["sample-1.perfetto-trace", "sample-2.perfetto-trace", "sample-1.buffer", "sample-2.buffer"]
    {
        assert_eq!(
            rows(&json(&[&"summary", &fixture().with_file_name(name)])["warnings"], &[]),
            [""; 0]
        );
    }
}

#[test]
fn a_merge_remembers_that_an_input_was_damaged() {
    let folder = tempdir().unwrap();
    let [cut, merged] = ["cut", "merged"].map(|name| folder.path().join(name));
    let whole = std::fs::read(fixture().with_file_name("sample-2.perfetto-trace")).unwrap();
    std::fs::write(&cut, &whole[..whole.len() - 3]).unwrap();
    stdout(&[&"merge", &cut, &"-o", &merged]);
    assert!(
        warnings(&merged, "scope")
            .iter()
            .any(|it| it.starts_with("\"cut\" was read only up to byte"))
    );
}

#[test]
#[ignore = "needs the trace processor"]
fn a_snapshot_lasts_until_it_was_taken() {
    const HUNG: Duration = Duration::from_millis(300);
    let folder = tempdir().unwrap();
    let buffer = folder.path().join("buffer");
    let _process = Running::start(subject(&buffer, "1M").args(["hang", "0"]));
    std::thread::sleep(HUNG);
    let trace = snapshot(&buffer);
    let theirs: u64 = Trace::load(&trace)
        .one("select trace_end() - ts from slice where name = 'serve' and dur = -1");
    assert!(theirs >= HUNG.as_nanos() as u64, "{theirs}");
    let summary = json(&[&"summary", &trace, &"--name", &"serve"]);
    assert_eq!(
        rows(&summary["slices"], &["count", "unfinished", "total_ns"]),
        [format!("0|1|{theirs}")]
    );
    assert_eq!(json(&[&"explain", &trace, &"serve"])["duration_ns"], theirs);
    assert_eq!(
        (rows(&summary["counters"], &["name"]), &summary["warnings"][0]),
        (Vec::new(), &().into())
    );
}

#[test]
#[ignore = "needs the trace processor"]
fn metadata_is_written_for_old_viewers_and_for_new() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("trace");
    assert!(
        Command::new(subject_path())
            .args(["fill", "1"])
            .env("SOLCO_TRACE", &path)
            .status()
            .unwrap()
            .success()
    );
    let version: String =
        Trace::load(&path).one("select str_value from metadata where name = 'cr-solco.version'");
    let attribute = solco_test_support::message!(1; bytes(1, "solco.version"), bytes(3, version));
    assert!(
        std::fs::read(&path)
            .unwrap()
            .windows(attribute.len())
            .filter(|it| *it == attribute)
            .count()
            == 1
    );
}
