//! A size limit, and rotation.

use solco::prelude::*;
use solco_test_support::{Trace, Turn, assert_between};

use crate::{record_with, timed};

const LIMIT: u64 = 128 << 10;
const STEPS: &str = "select min(n), max(n), count(*), sum(depth != 1)
    from (select depth, extract_arg(arg_set_id, 'debug.n') as n from slice where name = 'step')";

fn steps() {
    (0..40_000).for_each(|n| drop(trace_scope!("t", "step", n)));
}

#[test]
#[ignore = "needs the trace processor"]
fn a_size_limit_keeps_the_start_and_counts_the_rest() {
    let (mut trace, report) = record_with(Session::builder().max_size(LIMIT), |_| {
        trace_event!("t", "run");
        steps();
    });
    assert!((LIMIT * 9 / 10..=LIMIT).contains(&report.bytes_written), "{report}");
    assert_eq!(report.events_written + report.events_lost, 40_001);
    let kept = report.events_written - 1;
    assert_eq!(trace.one::<(u64, u64, u64, u64)>(STEPS), (0, kept - 1, kept, 0));
}

#[test]
#[ignore = "needs the trace processor"]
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
        let mut trace = Trace::load(file);
        assert_eq!(
            trace.tree("name != 'step'"),
            if index == 2 { ["run", "span"] } else { ["run…", "span…"] }
        );
        trace
            .rows("select ts from slice where name != 'step'")
            .into_iter()
            .for_each(|start| assert_between(start, begin));
        let (first, last, count, misplaced): (u64, u64, u64, u64) = trace.one(STEPS);
        // A step that crosses into a file is in both.
        assert!(
            next.is_none_or(|next| first == next || first + 1 == next)
                && (count, misplaced) == (last - first + 1, 0)
        );
        next = Some(last + 1);
    }
    assert_eq!(next, Some(40_000));
}

#[test]
#[ignore = "needs the trace processor"]
fn a_rotation_that_fails_is_an_error_and_keeps_the_last_file() {
    let turn = Turn::take();
    std::fs::create_dir(turn.path("logs")).unwrap();
    let session = Session::builder().file(turn.path("logs/app")).rotate(LIMIT, 1).start().unwrap();
    std::fs::rename(turn.path("logs"), turn.path("moved")).unwrap();
    steps();
    let error = session.finish().unwrap_err().to_string();
    assert!(error.contains("app.0002") && error.contains(" lost"), "{error}");
    assert!(Trace::load(turn.path("moved/app.0001")).count("slice") > 1000);
}
