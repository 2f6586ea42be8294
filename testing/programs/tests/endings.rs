//! However a program ends, and however its environment is spelt, the trace is there.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Output, Stdio};
use std::time::Duration;

use solco_test_support::{Decoded, assert_between, boot_nanos, eventually, rounds, set_paused};
use tempfile::tempdir;

fn endings(trace: impl AsRef<Path>, ending: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_endings"));
    command.arg(ending).env("SOLCO_TRACE", trace.as_ref());
    command
}

fn stderr(output: &Output) -> String {
    String::from_utf8_lossy(&output.stderr).into_owned()
}

#[test]
fn every_ending_leaves_a_complete_file() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("trace");
    for (ending, status, outer) in [
        ("return", 0, "open"),
        ("exit", 3, "open…"),
        ("exit-on-thread", 3, "open…"),
        ("panic", 101, "open"),
        ("forget", 0, "open"),
    ] {
        let output = endings(&path, ending).output().unwrap();
        assert_eq!(output.status.code(), Some(status), "{ending}");
        assert!(!stderr(&output).contains("solco:"), "{}", stderr(&output));
        let expected = [&["thread", outer][..], &["  work"; 1000]].concat();
        assert_eq!(Decoded::load(&path).tree(), expected, "{ending}");
    }
}

#[test]
fn sigkill_costs_only_what_came_after_the_last_pass() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("trace");
    let mut child = endings(&path, "tick").stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
    let recorded: i64 = lines.nth(100).unwrap().parse().unwrap();
    // The pass that is under way may have begun earlier, and a write can be seen half done.
    let size = || path.metadata().unwrap().len();
    for _ in 0..3 {
        let before = size();
        eventually("the file grows", || size() > before);
    }
    child.kill().unwrap();
    child.wait().unwrap();

    assert!(size() < 128 << 10, "it was written only because a buffer had filled up");
    let trace = Decoded::load_excerpt(&path);
    assert!(trace.named("tick").pop().unwrap().start >= recorded);
    assert_eq!(trace.tree_where(|it| it.name == "open"), ["open…"]);
}

#[test]
fn times_stay_true_on_either_clock_and_through_a_stop() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("trace");
    for clock in ["auto", " OS "] {
        let mut child = endings(&path, "tick")
            .env("SOLCO_CLOCK", clock)
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let lines = BufReader::new(child.stdout.take().unwrap()).lines().skip(1);
        let mut times = lines.map(|line| line.unwrap().parse::<i64>().unwrap());
        let mut readings: Vec<_> = times.by_ref().take(100).collect();
        set_paused(&child, true);
        std::thread::sleep(Duration::from_secs(rounds(1, 60)));
        set_paused(&child, false);
        let resumed = boot_nanos();
        while readings[readings.len() - 100] < resumed {
            readings.push(times.next().unwrap());
        }
        drop(times);
        assert!(child.wait().unwrap().success());

        let ticks: Vec<_> = Decoded::load(&path).named("tick").iter().map(|it| it.start).collect();
        assert!(ticks.len() >= readings.len());
        // Each tick comes just before a reading, and a millisecond after the one before.
        for (tick, pair) in ticks[1..].iter().zip(readings.windows(2)) {
            assert_between(*tick, (pair[0] + 1_000_000, pair[1]));
        }
    }
}

#[test]
fn the_environment_is_read_as_people_type_it() {
    let folder = tempdir().unwrap();
    for size in ["64M", "64MiB", " 64 mb ", "4096", "0.5m"] {
        let mut command = endings(folder.path().join("100%%-%p"), "return");
        command.envs([
            ("SOLCO_CATEGORIES", " Other , "),
            ("SOLCO_RING_SIZE", size),
            ("SOLCO_WHEN_FULL", "Drop"),
            ("SOLCO_SOURCE_LOCATIONS", "Yes"),
        ]);
        let child = command.stdout(Stdio::null()).spawn().unwrap();
        let path = folder.path().join(format!("100%-{}", child.id()));
        assert!(child.wait_with_output().unwrap().status.success(), "{size}");
        assert!(path.exists());
        if size == "64M" {
            let trace = Decoded::load(path);
            assert_eq!(trace.tree(), ["thread"]);
            assert_eq!(trace.one("thread").source.as_ref().unwrap().function, "endings");
        }
    }
}

#[test]
fn a_bad_environment_is_named_and_an_empty_one_is_inert() {
    let folder = tempdir().unwrap();
    for (name, value, hint) in [
        ("SOLCO_RING_SIZE", "lots", "SOLCO_RING_SIZE=\"lots\" is not a size"),
        ("SOLCO_RING_SIZE", "64", "use at least 4096"),
        ("SOLCO_WHEN_FULL", "block", "not one of wait, drop"),
        ("SOLCO_CLOCK", "\x1b[2J", "\"\\u{1b}[2J\" is not one of auto, os"),
        ("SOLCO_CATEGORIES", "a b", "separate them with commas"),
    ] {
        let output =
            endings(folder.path().join("trace"), "return").env(name, value).output().unwrap();
        assert!(!output.status.success() && stderr(&output).contains(hint), "{}", stderr(&output));
    }
    let output = endings("", "return").current_dir(&folder).output().unwrap();
    assert_eq!(output.stdout, b"recording: false\n");
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
}

#[test]
#[cfg(unix)]
fn an_error_that_drop_or_exit_cannot_return_goes_to_stderr() {
    for (ending, status) in [("return", 0), ("exit", 3)] {
        let output = endings("/dev/full", ending).output().unwrap();
        assert_eq!(output.status.code(), Some(status));
        assert!(
            stderr(&output).starts_with("solco: cannot write trace file \"/dev/full\": No space"),
            "{}",
            stderr(&output)
        );
    }
}
