//! Snapshots that take themselves.

use std::thread::sleep;
use std::time::Duration;

use solco::Triggers;
use solco::prelude::*;
use solco_test_support::{Trace, Turn};

use crate::timed;

const MS: Duration = Duration::from_millis(1);

fn start(triggers: Triggers) -> Session {
    Session::builder().in_memory(16 << 20).triggers(triggers).start().unwrap()
}

#[test]
#[ignore = "needs the trace processor"]
fn one_slow_frame_among_ten_thousand_gives_one_file_and_none_gives_none() {
    for slow_frame in [Some(6000), None] {
        // A loaded machine can make another frame slow. The test's own clock tells.
        let undisturbed = (0..20).find_map(|_| {
            let turn = Turn::take();
            let session =
                start(Triggers::new(turn.path("hitch.pftrace")).on_slow("frame", 30 * MS));
            let frame = |number| {
                trace_frame!("t", "frame", number);
                (slow_frame == Some(number)).then(|| sleep(80 * MS));
            };
            let windows: Vec<_> = (0..10_000).map(|number| timed(|| frame(number)).1).collect();
            let long = windows.windows(2).filter(|pair| pair[1].1 - pair[0].0 > 29_000_000).count();
            let report = session.finish().unwrap();
            (long == if slow_frame.is_some() { 2 } else { 0 }).then_some((turn, report))
        });
        let (turn, report) = undisturbed.unwrap();
        assert_eq!(turn.path("").read_dir().unwrap().count(), usize::from(slow_frame.is_some()));
        if slow_frame.is_some() {
            assert_eq!(report.snapshots, [turn.path("hitch.0001.pftrace")]);
            let mut trace = Trace::load(&report.snapshots[0]);
            assert_eq!(
                trace.lines(
                    "select extract_arg(arg_set_id, 'debug.number') from slice where dur >= 80e6"
                ),
                ["6000"]
            );
            assert_eq!(trace.count("slice where name glob 'trigger: frame took *s'"), 1);
        }
    }
}

#[test]
#[ignore = "needs the trace processor"]
fn a_window_reaches_before_the_slow_slice_and_after_it() {
    let turn = Turn::take();
    let session = start(
        Triggers::new(turn.path("slow")).on_slow("db.*", 100 * MS).window(300 * MS, 1000 * MS),
    );
    trace_instant!("t", "too early");
    for _ in 0..3 {
        session.flush().unwrap();
        sleep(300 * MS);
    }
    let span = (trace_instant!("t", "before"), trace_span!("t", format_args!("db.{}", "query"))).1;
    let other = trace_scope!("t", "slow but not chosen");
    sleep(400 * MS);
    drop((other, span));
    session.flush().unwrap();
    trace_instant!("t", "after");
    let path = turn.path("slow.0001");
    assert!((0..3000).any(|_| (sleep(10 * MS), path.exists()).1));
    trace_instant!("t", "too late");
    assert_eq!(session.finish().unwrap().snapshots, std::slice::from_ref(&path));
    assert_eq!(
        Trace::load(path).tree("category = 't'"),
        ["before", "db.query", "slow but not chosen", "after"]
    );
}

#[test]
#[ignore = "needs the trace processor"]
fn code_and_panics_fire_within_their_limits() {
    let turn = Turn::take();
    std::fs::write(turn.path("dump.0007"), "from an earlier run").unwrap();
    let session =
        start(Triggers::new(turn.path("dump")).on_panic().rate_limit(Duration::from_secs(3600), 9));
    let fails = || {
        trace_event!("t", "doomed");
        panic!("on purpose");
    };
    (0..2).for_each(|_| assert!(std::thread::spawn(fails).join().is_err()));
    assert!(session.handle().trigger("asked for") && !session.trigger("too soon"));
    let report = session.finish().unwrap();
    assert_eq!(report.snapshots, [turn.path("dump.0008"), turn.path("dump.0009")]);
    let at_panic = Trace::load(&report.snapshots[0]).tree("true");
    assert!(
        matches!(&at_panic[..], [open, note] if open == "doomed…" && note.starts_with("trigger: panic at tests/")),
        "{at_panic:?}"
    );
    assert_eq!(
        Trace::load(&report.snapshots[1]).tree("true"),
        ["doomed", "doomed", "trigger: asked for"]
    );

    let session =
        start(Triggers::new(turn.path("few")).on_slow("scope", MS).rate_limit(Duration::ZERO, 2));
    (0..5).for_each(|_| drop((trace_scope!("t", "scope"), sleep(2 * MS))));
    assert_eq!(session.finish().unwrap().snapshots.len(), 2);

    let nowhere =
        Session::builder().in_memory(1 << 20).triggers(Triggers::new(turn.path("absent/dump")));
    assert!(
        nowhere.start().unwrap_err().to_string().contains("does not exist, so create it first")
    );
}
