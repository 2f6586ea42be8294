//! A size limit, and rotation.

use std::ops::Range;

use solco::prelude::*;
use solco_test_support::{Decoded, Turn, assert_between};

use crate::{record_with, timed};

const LIMIT: u64 = 128 << 10;

/// The numbers of the trace's steps, which must follow each other inside one scope.
fn steps_in(trace: &Decoded) -> Range<u64> {
    let steps = trace.named("step");
    let numbers = steps[0].number("n")..steps[0].number("n") + steps.len() as u64;
    assert!(steps.iter().map(|it| (it.number("n"), it.depth)).eq(numbers.clone().map(|n| (n, 1))));
    numbers
}

fn steps() {
    (0..40_000).for_each(|n| drop(trace_scope!("t", "step", n)));
}

#[test]
fn a_size_limit_keeps_the_start_and_counts_the_rest() {
    let (trace, report) = record_with(Session::builder().max_size(LIMIT), |_| {
        trace_event!("t", "run");
        steps();
    });
    assert!((LIMIT * 9 / 10..=LIMIT).contains(&report.bytes_written), "{report}");
    assert_eq!(report.events_written + report.events_lost, 40_001);
    assert_eq!(steps_in(&trace), 0..report.events_written - 1);
}

#[test]
fn rotated_files_load_alone_and_only_the_latest_stay() {
    let turn = Turn::take();
    std::fs::write(turn.path("app.0002.pftrace"), "from an earlier run").unwrap();
    let session =
        Session::builder().file(turn.path("app.pftrace")).rotate(LIMIT, 3).start().unwrap();
    let (guards, begin) = timed(|| (trace_scope!("t", "run"), trace_span!("t", "span")));
    steps();
    drop(guards);
    assert!(session.finish().unwrap().is_clean());

    let mut files: Vec<_> =
        turn.path("").read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
    files.sort();
    assert_eq!(
        (files.len(), std::fs::read(files.remove(0)).unwrap().as_slice()),
        (4, &b"from an earlier run"[..])
    );
    let mut next = None;
    for (index, file) in files.iter().enumerate() {
        assert!(file.metadata().unwrap().len() < LIMIT * 11 / 10);
        let trace = Decoded::load(file);
        assert_eq!(
            trace.tree_where(|it| it.name != "step"),
            if index == 2 { ["run", "span"] } else { ["run…", "span…"] }
        );
        for slice in trace.slices_where(|it| it.name != "step") {
            assert_between(slice.start, begin);
        }
        let steps = steps_in(&trace);
        // A step that crosses into a file is in both.
        assert!(next.is_none_or(|next| steps.start == next || steps.start + 1 == next));
        next = Some(steps.end);
    }
    assert_eq!(next, Some(40_000));
}

#[test]
fn a_rotation_that_fails_is_an_error_and_keeps_the_last_file() {
    let turn = Turn::take();
    std::fs::create_dir(turn.path("logs")).unwrap();
    let session = Session::builder().file(turn.path("logs/app")).rotate(LIMIT, 1).start().unwrap();
    std::fs::rename(turn.path("logs"), turn.path("moved")).unwrap();
    steps();
    let error = session.finish().unwrap_err().to_string();
    assert!(error.contains("app.0002") && error.contains(" lost"), "{error}");
    assert!(Decoded::load(turn.path("moved/app.0001")).slices.len() > 1000);
}
