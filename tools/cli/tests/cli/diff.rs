//! `solco diff`, on slices whose times are given, so that the machine's noise has no part.

use std::path::{Path, PathBuf};

use solco::prelude::*;
use solco_test_support::Turn;

use crate::{assert_fails, assert_tidy, json, recorded, rows, run, text};

/// Each slice has a name, a number of calls and the nanoseconds of one. Calls vary by 10%, and one in 50 is
/// interrupted for long.
fn trace(turn: &Turn, name: &str, seed: u64, slices: &[(&str, u64, u64)]) -> PathBuf {
    let (mut random, mut time) = (fastrand::Rng::with_seed(seed), 1_000_000);
    recorded(turn, name, Session::builder(), || {
        for &(name, calls, nanos) in slices {
            for _ in 0..calls {
                let length = random.u64(nanos * 9 / 10..=nanos * 11 / 10)
                    * if random.u8(..50) == 0 { 30 } else { 1 };
                let times =
                    Timestamp::from_boot_nanos(time)..Timestamp::from_boot_nanos(time + length);
                trace_slice!("t", name; at = times);
                time += length + 1;
            }
        }
    })
}

fn status(before: &Path, after: &Path, limit: &str) -> Option<i32> {
    run(&[&"diff", &before, &after, &"--fail-above", &limit]).status.code()
}

#[test]
fn each_slice_gets_its_verdict_and_the_status_tells_a_regression() {
    let turn = Turn::take();
    let common =
        [("same", 200, 5000), ("slower", 200, 5000), ("faster", 200, 5000), ("once", 1, 5000)];
    let before = trace(
        &turn,
        "before",
        1,
        &[&common[..], &[("gone", 3, 900), ("more calls", 100, 700)]].concat(),
    );
    let changed = [common[0], ("slower", 200, 6000), ("faster", 200, 2500), ("once", 1, 9000)];
    let after = trace(
        &turn,
        "after",
        2,
        &[&changed[..], &[("new", 3, 900), ("more calls", 300, 700)]].concat(),
    );

    let output = run(&[&"diff", &before, &after, &"--json"]);
    let report: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
    let expected = [
        "slower|slower",
        "faster|faster",
        "new|new",
        "gone|gone",
        "once|unsure",
        "same|same",
        "more calls|same",
    ];
    assert_eq!(
        (output.status.code(), rows(&report["slices"], &["name", "verdict"])),
        (Some(0), expected.map(String::from).into())
    );
    assert!((report["slices"][0]["change"].as_f64().unwrap() - 0.2).abs() < 0.04, "{report:#}");

    let output = run(&[&"diff", &before, &after, &"--fail-above", &"10 %"]);
    assert_tidy(&text(&output.stdout));
    assert!(
        text(&output.stdout).ends_with("1 regression above 10%.\n")
            && text(&output.stdout).contains(" 100>300 "),
        "{output:?}"
    );
    assert!(text(&output.stderr).contains("1 slice above the limit had too few calls"));
    assert_eq!(
        ["10", "30%", "0.1", "-5%", "ten"].map(|it| status(&before, &after, it)),
        [3, 0, 2, 2, 2].map(Some)
    );
    assert_eq!(status(&before, &turn.path("none"), "10%"), Some(1));
    assert_eq!(
        run(&[&"diff", &before, &after, &"-f", &"10", &"--name", &"same"]).status.code(),
        Some(0)
    );
    assert_fails(
        &[&"diff", &before, &after, &"-f", &"10", &"--name", &"once"],
        "nothing can be judged",
    );
}

#[test]
fn several_runs_judge_a_single_call_and_show_noise_that_one_run_cannot() {
    let turn = Turn::take();
    let sides = [("before", [1000, 1300, 800, 1100]), ("after", [1400, 900, 1150, 1000])];
    for (side, (folder, levels)) in (0..).zip(sides) {
        std::fs::create_dir(turn.path(folder)).unwrap();
        for (run, level) in (0..).zip(levels) {
            trace(
                &turn,
                &format!("{folder}/{run}"),
                10 * side + run,
                &[("main", 1, 1_000_000 << side), ("drifts", 100, level)],
            );
        }
    }
    let [before, after, old, older, new] =
        ["before", "after", "before/0", "before/1", "after/0"].map(|it| turn.path(it));
    let report = json(&[&"diff", &before, &after]);
    assert_eq!(rows(&report["slices"], &["name", "verdict"]), ["main|slower", "drifts|same"]);
    assert_eq!(
        json(&[&"diff", &old, &new, &"--name", &"drifts"])["slices"][0]["verdict"],
        "slower"
    );
    let listed = json(&[&"diff", &old, &older, &"--after", &new]);
    assert_eq!(
        (&listed["runs_before"], &listed["runs_after"], &report["runs_after"]),
        (&2.into(), &1.into(), &4.into())
    );
    assert_fails(&[&"diff", &old, &older, &new], "behind --after");
}

#[test]
fn lost_events_are_warned_of() {
    let turn = Turn::take();
    let whole = trace(&turn, "whole", 1, &[("a", 10, 1000)]);
    let lossy = recorded(&turn, "lossy", Session::builder(), || {
        trace_slice!("t", "reversed"; at = Timestamp::now()..Timestamp::from_boot_nanos(0));
    });
    let warning = format!("in {lossy:?}, 1 event was lost while the trace was recorded");
    assert!(text(&run(&[&"diff", &whole, &lossy]).stderr).contains(&warning));
    assert_eq!(json(&[&"diff", &whole, &lossy])["warnings"][0], warning);
}

#[test]
fn the_change_is_that_of_the_times_beside_it_and_says_what_moved() {
    let turn = Turn::take();
    let [before, after] = [("before", 0), ("after", 10_000_000)].map(|(name, stall)| {
        recorded(&turn, name, Session::builder(), || {
            for call in 1..=1000 {
                let start = 20_000_000 * call;
                let end = start + 100_000 + call % 7 * 1000 + if call % 50 == 0 { stall } else { 0 };
                trace_slice!("t", "call"; at = Timestamp::from_boot_nanos(start)..Timestamp::from_boot_nanos(end));
            }
        })
    });
    assert_eq!(status(&before, &after, "10%"), Some(3));
    let row = &json(&[&"diff", &before, &after])["slices"][0];
    assert_eq!(row["moved"], serde_json::json!(["total", "p99"]));
    let [old, new] = ["before", "after"].map(|side| row[side]["time_ns"].as_f64().unwrap());
    assert!(
        (new / old - 1.0 - row["change"].as_f64().unwrap()).abs() < 1e-9 && new > 2.9 * old,
        "{row:#}"
    );
}

#[test]
fn a_slice_is_judged_after_any_number_of_other_names() {
    let turn = Turn::take();
    let names: Vec<_> = (0..12_000).map(|number| format!("other {number}")).collect();
    let [before, after] = [("before", 5000), ("after", 8000)].map(|(file, nanos)| {
        let others = names.iter().map(|name| (name.as_str(), 1, 100));
        trace(&turn, file, nanos, &others.chain([("last", 300, nanos)]).collect::<Vec<_>>())
    });
    assert_eq!(status(&before, &after, "10%"), Some(3));
}

#[test]
fn a_call_that_never_ends_is_a_regression() {
    let turn = Turn::take();
    let before = trace(&turn, "before", 1, &[("job", 3, 1000)]);
    let after = recorded(&turn, "after", Session::builder(), || {
        std::mem::forget(trace_span!("t", "job"));
        std::thread::sleep(std::time::Duration::from_millis(5));
    });
    assert_eq!(status(&before, &after, "10%"), Some(3));
    assert!(
        json(&[&"diff", &before, &after])["slices"][0]["moved"].to_string().contains("unfinished")
    );
}
