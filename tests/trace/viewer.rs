//! What only the real trace processor can tell, and that the tests' decoder agrees with it.

use std::path::Path;

use solco::prelude::*;
use solco::{SessionBuilder, Triggers};
use solco_test_support::{Decoded, Trace, Turn};

use crate::{events, own_values, tasks, tracks};

/// Loads a trace both ways, and compares them.
#[track_caller]
fn load_both(path: impl AsRef<Path>) -> (Trace, Decoded) {
    let (mut trace, decoded) = (Trace::load_lossy(&path), Decoded::load_lossy(&path));
    decoded.assert_agrees_with(&mut trace);
    assert_eq!(trace.reported_loss(), decoded.reported_loss);
    (trace, decoded)
}

fn record(builder: SessionBuilder, work: impl FnOnce()) -> (Trace, Decoded) {
    let turn = Turn::take();
    let session = builder.file(turn.path("trace")).start().unwrap();
    work();
    let (report, both) = (session.finish().unwrap(), load_both(turn.path("trace")));
    assert_eq!(both.1.reported_loss, report.events_lost);
    both
}

/// Every kind of event, and one that is lost.
fn everything() {
    events::every_type_of_argument();
    events::every_sort_of_counter();
    own_values::own_types();
    tasks::a_family_of_tasks();
    tasks::requests(40);
    tracks::nested_tracks()();
    tracks::flows();
    trace_frame!("t", "frame");
    trace_instant!("t\0", "a\0b", "k\0[" = "v\0w", endless = f64::NEG_INFINITY);

    let (track, now) = (Track::new("explicit"), Timestamp::now());
    track.slice_at("t", format_args!("run-time {}", "name"), now, now);
    track.slice_at("t", "reversed", now, Timestamp::from_boot_nanos(0));
    let (queue, ticks) =
        (GpuTimeline::new("card", 1.0).queue("graphics"), || Timestamp::now().as_boot_nanos());
    trace_gpu_stage!(queue, "t", "stage", lights = 3).finish(ticks()..ticks()).unwrap();

    // The receiver starts before the sender does, and ends on another thread.
    let flow = Flow::new();
    let span = trace_span!("t", "early"; flow = flow);
    let receive = move || {
        trace_event!("t", "receive"; flow_end = flow);
        span.arg("late", [1.5]);
    };
    std::thread::Builder::new().name("receiver".into()).spawn(receive).unwrap().join().unwrap();
}

#[test]
#[ignore = "needs the trace processor"]
fn every_kind_of_event_shows_as_the_decoder_says() {
    let builder =
        Session::builder().source_locations(true).process_counters(true).metadata("commit", "abc");
    #[cfg(feature = "compress")]
    let builder = builder.compress(true);
    let (mut trace, decoded) = record(builder, || {
        (0..2).for_each(|_| everything());
    });
    assert_eq!(
        (decoded.stages.len(), decoded.reported_loss, &*decoded.metadata["commit"]),
        (2, 2, "abc")
    );
    assert!(decoded.flows.len() > 100 && decoded.samples.len() > 20);
    for name in ["numbers", "texts", "others", "late"] {
        assert_eq!(trace.arguments(name), decoded.arguments(name));
    }
    assert_eq!(trace.count("process_counter_track where name = 'depth'"), 1);
    assert_eq!(trace.lines("select value from counter join counter_track t on t.id = track_id where name in ('huge', 'odd') order by ts limit 2"), ["1.8446744073709552e+19", "null"]);
}

#[test]
#[ignore = "needs the trace processor"]
fn rotated_files_show_as_the_decoder_says() {
    let turn = Turn::take();
    let session = Session::builder().file(turn.path("part")).rotate(64 << 10, 100).start().unwrap();
    let guards = (trace_scope!("t", "run"), trace_span!("t", "whole span"));
    while !turn.path("part.0003").exists() {
        everything();
        session.flush().unwrap();
    }
    drop(guards);
    session.finish().unwrap();
    let (_, middle) = load_both(turn.path("part.0002"));
    assert_eq!(
        middle.tree_where(|it| it.name == "run" || it.name == "whole span"),
        ["run…", "whole span…"]
    );
}

#[test]
#[ignore = "needs the trace processor"]
fn a_snapshot_shows_as_the_decoder_says() {
    let turn = Turn::take();
    let session = Session::builder()
        .in_memory(256 << 10)
        .triggers(Triggers::new(turn.path("dump")))
        .start()
        .unwrap();
    let _open = trace_scope!("t", "open");
    let span = trace_span!("t", "overwritten");
    (0..50_000).for_each(|_| drop(trace_scope!("t", "filler")));
    drop(span);
    everything();
    assert!(session.trigger("asked for"));
    let (_, decoded) = load_both(&session.finish().unwrap().snapshots[0]);
    assert!(decoded.named("filler").len() < 50_000 && decoded.one("overwritten").is_finished());
    assert!(!decoded.one("open").is_finished() && decoded.stages.len() == 1);
}

#[test]
#[ignore = "needs the trace processor"]
fn tracks_merge_and_keep_their_parents_and_order() {
    let (mut trace, _) = record(Session::builder(), || {
        tasks::a_family_of_tasks();
        tracks::nested_tracks()();
        let shared = Track::new("shared");
        drop([0, 1, 2].map(|_| trace_span!("overlap", "read"; track = &shared)));
    });
    // The viewer draws tracks of one merge group as one.
    for (category, name) in [("t", "parent"), ("overlap", "shared")] {
        let groups: Vec<(String, u64)> = trace.rows(&format!(
            "select distinct name, track_group_id from track where id in
             (select track_id from slice where category = '{category}' except select id from thread_track)"
));
        assert!(matches!(&groups[..], [(only, _)] if only == name), "{groups:?}");
    }
    assert_eq!(
trace.lines(
            "select e.name as event, t.name as track, p.name as parent, extract_arg(t.source_arg_set_id, 'sibling_order_rank') as rank
             from (select name, track_id, ts from slice where category = 'io' union all select 'sample', track_id, ts from counter) e
             join track t on t.id = e.track_id left join track p on p.id = t.parent_id
             where t.name not glob 'solco: *' order by e.ts"
        ),
        ["own|disk|null|0", "read|reads|disk|2", "sync|writes|disk|-1", "sample|queued|reads|null", "task|writes|disk|-1", "in task|writes|disk|-1"]
    );
}

#[test]
#[ignore = "needs the trace processor"]
fn many_tasks_take_as_many_rows_as_were_alive() {
    let (turn, count) = (Turn::take(), solco_test_support::rounds(10_000, 100_000));
    let session = Session::builder().file(turn.path("trace")).start().unwrap();
    tasks::requests(count);
    session.finish().unwrap();
    let rows =
        "select count(distinct track_id), count(*), max(depth) from slice where name = 'request'";
    assert_eq!(Trace::load(turn.path("trace")).one::<(u64, u64, u64)>(rows), (16, count, 0));
}
