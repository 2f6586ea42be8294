//! Snapshots that take themselves.

use std::thread::sleep;
use std::time::Duration;

use solco::Triggers;
use solco::prelude::*;
use solco_test_support::{CLOCK_SLACK, Decoded, Slice, Turn, boot_nanos, eventually};

use crate::timed;

const MS: Duration = Duration::from_millis(1);

fn start(triggers: Triggers) -> Session {
    Session::builder().in_memory(16 << 20).triggers(triggers).start().unwrap()
}

#[test]
fn one_slow_slice_among_ten_thousand_gives_one_file_and_none_gives_none() {
    for slow_one in [Some(6000), None] {
        let (turn, track) = (Turn::take(), Track::new("simulated"));
        let triggers = Triggers::new(turn.path("hitch.pftrace")).on_slow("step *", 30 * MS);
        let (session, begin) = (start(triggers.rate_limit(Duration::ZERO, 100)), Timestamp::now());
        for number in 0..10_000 {
            let lasts = 30 * MS + Duration::from_nanos((slow_one == Some(number)).into());
            track.slice_at("t", format_args!("step {number}"), begin, begin + lasts);
        }
        let report = session.finish().unwrap();
        assert_eq!(turn.path("").read_dir().unwrap().count(), usize::from(slow_one.is_some()));
        if slow_one.is_some() {
            assert_eq!(report.snapshots, [turn.path("hitch.0001.pftrace")]);
            let trace = Decoded::load(&report.snapshots[0]);
            // The snapshot may be taken between a later step's begin and its end.
            let is_slow = |it: &Slice| it.category == "t" && it.end > Some(it.start + 30_000_000);
            assert_eq!(trace.tree_where(is_slow), ["step 6000"]);
            assert_eq!(trace.named("trigger: step 6000 took 30.000001ms").len(), 1);
        }
    }
}

#[test]
fn a_slow_frame_gives_a_file_and_quick_ones_give_none() {
    const LIMIT: i64 = 30_000_000;
    let turn = Turn::take();
    let triggers = Triggers::new(turn.path("hitch")).on_slow("frame", 30 * MS);
    let session = start(triggers.rate_limit(Duration::ZERO, 10_000));
    let mark = |number| {
        let ((), window) = timed(|| trace_frame!("t", "frame", number));
        if number == 6000 {
            sleep(40 * MS);
        }
        window
    };
    let marks: Vec<_> = (0..10_000).map(mark).collect();
    let report = session.finish().unwrap();

    let frame_that_fired = |path| {
        let trace = Decoded::load(path);
        let [note] = trace.slices_where(|it| it.name.starts_with("trigger: frame took "))[..]
        else {
            panic!("not one trigger")
        };
        // The note marks the slow frame's end, but not to the nanosecond.
        let inside = note.start - LIMIT / 2;
        let frame = trace.named("frame").into_iter().rfind(|it| it.start <= inside).unwrap();
        assert!(frame.duration() > LIMIT - 2 * CLOCK_SLACK, "{frame:?}");
        frame.number("number") as usize
    };
    let fired: Vec<_> = report.snapshots.iter().map(frame_that_fired).collect();
    assert!(fired.contains(&6000) && fired.is_sorted_by(|a, b| a < b), "{fired:?}");
    // A loaded machine can make other frames slow too. The test's own clock tells which.
    for number in fired {
        assert!(marks[number + 1].1 - marks[number].0 > LIMIT - 2 * CLOCK_SLACK, "frame {number}");
    }
}

#[test]
fn a_window_reaches_before_the_slow_slice_and_after_it() {
    let (turn, hour) = (Turn::take(), Duration::from_secs(3600));
    let session =
        start(Triggers::new(turn.path("slow")).on_slow("db.*", 100 * MS).window(600 * MS, hour));
    // The history is kept or left out in blocks of a quarter of a second.
    let end_block = || (session.flush().unwrap(), sleep(300 * MS), session.flush().unwrap());
    trace_instant!("t", "too early");
    end_block();
    let begin = Timestamp::now() + 600 * MS;
    trace_instant!("t", "before");
    end_block();
    end_block();
    Track::new("db").slice_at("t", "db.query", begin, begin + 101 * MS);
    session.flush().unwrap();
    sleep(200 * MS);
    trace_instant!("t", "after");
    assert_eq!(turn.path("").read_dir().unwrap().count(), 0);
    // The end of the session cuts the hour short.
    assert_eq!(session.finish().unwrap().snapshots, [turn.path("slow.0001")]);
    let trace = Decoded::load(turn.path("slow.0001"));
    assert_eq!(trace.tree_where(|it| it.category == "t"), ["before", "db.query", "after"]);
}

#[test]
fn a_snapshot_is_taken_once_its_window_has_passed() {
    let turn = Turn::take();
    let session = start(
        Triggers::new(turn.path("slow"))
            .on_slow("db.*", 10 * MS)
            .window(300 * MS, 200 * MS)
            .rate_limit(Duration::ZERO, 100),
    );
    let span = trace_span!("t", format_args!("db.{}", "query"));
    let other = trace_scope!("t", "slow but not chosen");
    sleep(20 * MS);
    let ((), end) = timed(|| drop((other, span)));
    let path = turn.path("slow.0001");
    eventually("the snapshot is written", || path.exists());
    assert!(boot_nanos() >= end.0 + 200_000_000 - CLOCK_SLACK);
    trace_instant!("t", "too late");
    assert_eq!(session.finish().unwrap().snapshots, std::slice::from_ref(&path));
    assert_eq!(
        Decoded::load(path).tree_where(|it| it.category == "t"),
        ["db.query", "slow but not chosen"]
    );
}

#[test]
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
    let at_panic = Decoded::load(&report.snapshots[0]).tree();
    assert!(
        matches!(&at_panic[..], [open, note] if open == "doomed…" && note.starts_with("trigger: panic at tests/")),
        "{at_panic:?}"
    );
    assert_eq!(
        Decoded::load(&report.snapshots[1]).tree(),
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

fn notes(report: &solco::Report) -> Vec<String> {
    let note =
        |path| Decoded::load(path).tree_where(|it| it.name.starts_with("trigger: ")).concat();
    let without_time = |note: String| note.rsplit_once(' ').unwrap().0.to_owned();
    report.snapshots.iter().map(note).map(without_time).collect()
}

#[test]
fn a_slow_poll_fires_once_even_if_it_never_returns() {
    let turn = Turn::take();
    let triggers = Triggers::new(turn.path("poll")).on_slow_poll("b*", 5 * MS);
    let session = start(triggers.rate_limit(Duration::ZERO, 9));
    let _not_a_poll = trace_scope!("t", "busy");
    futures::executor::block_on(async {
        trace_task!("t", "blocks briefly").wrap(async { sleep(6 * MS) }).await;
        let until_seen = || eventually("the open poll fires", || turn.path("poll.0002").exists());
        trace_task!("t", "blocks for good").wrap(async { until_seen() }).await;
    });
    let found = notes(&session.finish().unwrap());
    assert!(
        found.len() == 2 && found[0].starts_with("trigger: a poll of blocks briefly "),
        "{found:?}"
    );
    assert_eq!(found[1], "trigger: a poll of blocks for good is still open after");
}

#[test]
fn a_slice_that_stays_open_fires_once() {
    let turn = Turn::take();
    let triggers = Triggers::new(turn.path("hang")).on_still_open("request", 50 * MS);
    let session = start(triggers.rate_limit(Duration::ZERO, 9));
    let ((_other, request), begin) =
        timed(|| (trace_span!("t", "other"), trace_span!("t", "request")));
    eventually("it fires", || turn.path("hang.0001").exists());
    assert!(boot_nanos() >= begin.0 + 50_000_000 - CLOCK_SLACK);
    sleep(500 * MS);
    drop(request);
    assert_eq!(notes(&session.finish().unwrap()), ["trigger: request is still open after"]);
}

#[test]
fn a_hang_that_the_rate_limit_refuses_fires_later() {
    let turn = Turn::take();
    let triggers = Triggers::new(turn.path("hang")).on_still_open("request", MS);
    let session = start(triggers.rate_limit(700 * MS, 9));
    assert!(session.trigger("a hiccup"));
    let _requests = [trace_span!("t", "request"), trace_span!("t", "request")];
    eventually("it fires", || turn.path("hang.0002").exists());
    assert_eq!(notes(&session.finish().unwrap())[1..], ["trigger: request is still open after"]);
}

#[test]
fn more_open_tasks_than_the_buffer_has_room_for_hide_no_slow_one() {
    let turn = Turn::take();
    let session = start(Triggers::new(turn.path("slow")).on_slow("last", 5 * MS));
    let _open: Vec<_> = (0..12_000).map(|id| trace_span!("t", "idle", id)).collect();
    let last = trace_span!("t", "last");
    session.flush().unwrap();
    sleep(6 * MS);
    drop(last);
    let report = session.finish().unwrap();
    assert!(report.starts_not_kept > 0);
    assert_eq!(notes(&report), ["trigger: last took"]);
}
