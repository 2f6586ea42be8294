//! Named tracks, explicit times and flows.

use std::time::{Duration, Instant};

use solco::prelude::*;
use solco_test_support::{assert_between, spin};

use crate::{arrows, assert_times, record, record_with, timed};

#[test]
#[ignore = "needs the trace processor"]
fn overlapping_spans_on_one_track_keep_their_durations() {
    let (disk, mut windows) = (Track::new("disk"), Vec::new());
    let mut trace = record(|| {
        let begin = |id| {
            (
                timed(|| trace_span!("io", "read", id; track = &disk)),
                spin(Duration::from_micros(300)),
            )
                .0
        };
        for (span, begin) in [0, 1, 2].map(begin) {
            windows.push((begin, timed(|| drop(span)).1));
            spin(Duration::from_micros(300));
        }
    });
    assert_times(&mut trace, "read", &windows);
    let tracks = trace
        .lines("select distinct t.name, track_group_id from slice join track t on t.id = track_id");
    assert!(matches!(tracks.as_slice(), [only] if only.starts_with("disk|")), "{tracks:?}");
}

#[test]
#[ignore = "needs the trace processor"]
fn tracks_have_parents_and_an_order_in_every_session() {
    let disk = Track::new("disk");
    let (writes, reads) =
        (Track::new("writes").order(-1).parent(&disk), Track::new("reads").parent(&disk).order(2));
    for _ in 0..2 {
        let mut trace = record(|| {
            drop(trace_span!("io", "own"; track = &disk));
            drop(trace_span!("io", "read"; track = reads.clone()));
            trace_instant!("io", "sync"; track = &writes);
            trace_counter!("io", "queued", 3; track = &reads);
            futures::executor::block_on(trace_task!("io", "task"; track = &writes).wrap(async {
                drop(trace_span!("io", "in task"));
            }));
        });
        assert_eq!(
            trace.lines(
                "select e.name as event, t.name as track, p.name as parent, extract_arg(t.source_arg_set_id, 'sibling_order_rank') as rank
                 from (select name, track_id, ts from slice union all select 'sample', track_id, ts from counter) e
                 join track t on t.id = e.track_id left join track p on p.id = t.parent_id
                 where t.name is not null order by e.ts"
            ),
            ["own|disk|null|0", "read|reads|disk|2", "sync|writes|disk|-1", "sample|queued|reads|null", "task|writes|disk|-1", "in task|writes|disk|-1"]
        );
    }
}

#[test]
#[ignore = "needs the trace processor"]
fn slice_at_takes_times_from_anywhere() {
    let (dma, now) = (Track::new("dma"), Timestamp::now());
    let (instant, window) = timed(Instant::now);
    let (second, base) = (Duration::from_secs(1), now.as_boot_nanos() as i64);
    let (mut trace, report) = record_with(Session::builder().categories("-off"), |_| {
        dma.slice_at("io", "future", now + second, now + 2 * second);
        dma.slice_at("io", format_args!("past {}", 1), now - second, now);
        dma.slice_at("io", "empty", now, Timestamp::from_boot_nanos(now.as_boot_nanos()));
        dma.slice_at("clock", "instant", instant, instant + second);
        dma.slice_at("io", "reversed", now + second, now);
        dma.slice_at("off", "filtered", now, now);
        drop(trace_scope!("thread", "unmoved"));
    });
    assert_eq!((report.events_written, report.events_lost), (5, 1));
    let rows = trace.lines(&format!(
        "select name, ts - {base}, dur from slice where category = 'io' order by ts"
    ));
    assert_eq!(
        rows,
        ["past 1|-1000000000|1000000000", "empty|0|1", "future|1000000000|1000000000"]
    );
    assert_between(trace.one("select ts from slice where name = 'instant'"), window);
    assert_between(
        trace.one("select ts from slice where name = 'unmoved'"),
        (base, solco_test_support::boot_nanos()),
    );
}

#[test]
#[ignore = "needs the trace processor"]
fn flows_chain_fan_out_and_fan_in() {
    let mut trace = record(|| {
        let (chain, edges) = (Flow::new(), [Flow::new(), Flow::new()]);
        assert_eq!(Flow::from_id(chain.id()), chain);
        trace_instant!("t", "start"; flow = chain, flow = edges, flow_end = None::<Flow>);
        std::thread::spawn(move || {
            drop(trace_scope!("t", "middle"; flow = Flow::from_id(chain.id())))
        })
        .join()
        .unwrap();
        drop(trace_span!("t", "left"; flow_end = edges[0]));
        drop(trace_scope!("t", "end"; flow_end = vec![chain, edges[1]]));
    });
    assert_eq!(
        arrows(&mut trace),
        ["middle -> end", "start -> end", "start -> left", "start -> middle"]
    );
}
