//! Named tracks, explicit times and flows.

use std::time::{Duration, Instant};

use solco::prelude::*;
use solco_test_support::{assert_between, spin};

use crate::{assert_times, record, record_with, timed};

#[test]
fn overlapping_spans_on_one_track_keep_their_durations() {
    let (disk, mut windows) = (Track::new("disk"), Vec::new());
    let trace = record(|| {
        let begin = |id| {
            let begun = timed(|| trace_span!("io", "read", id; track = &disk));
            spin(Duration::from_micros(300));
            begun
        };
        for (span, begin) in [0, 1, 2].map(begin) {
            windows.push((begin, timed(|| drop(span)).1));
            spin(Duration::from_micros(300));
        }
    });
    assert_times(&trace, "read", &windows);
    assert_eq!(trace.count(|it| it.track.path() == "disk"), 3);
}

/// Makes tracks, and gives a workload that uses them.
pub fn nested_tracks() -> impl Fn() {
    let disk = Track::new("disk");
    let (writes, reads) =
        (Track::new("writes").order(-1).parent(&disk), Track::new("reads").parent(&disk).order(2));
    move || {
        drop(trace_span!("io", "own"; track = &disk));
        drop(trace_span!("io", "read"; track = reads.clone()));
        trace_instant!("io", "sync"; track = &writes);
        trace_counter!("io", "queued", 3; track = &reads);
        futures::executor::block_on(trace_task!("io", "task"; track = &writes).wrap(async {
            drop(trace_span!("io", "in task"));
        }));
    }
}

#[test]
fn tracks_have_parents_and_an_order_in_every_session() {
    let work = nested_tracks();
    for _ in 0..2 {
        let trace = record(&work);
        let slices = trace.slices_where(|it| !it.is_on_thread());
        let places = slices
            .iter()
            .map(|it| format!("{}|{}|{}", it.name, it.track.path(), it.track.rank.unwrap_or(0)));
        assert_eq!(
            places.collect::<Vec<_>>(),
            [
                "own|disk|0",
                "read|disk/reads|2",
                "sync|disk/writes|-1",
                "task|disk/writes|-1",
                "in task|disk/writes|-1"
            ]
        );
        let [sample] = &trace.samples[..] else { panic!("not one sample") };
        assert_eq!((&*sample.track.path(), sample.track.rank), ("disk/reads/queued", None));
    }
}

#[test]
fn slice_at_takes_times_from_anywhere() {
    let (dma, now) = (Track::new("dma"), Timestamp::now());
    let (instant, window) = timed(Instant::now);
    let (second, base) = (Duration::from_secs(1), now.as_boot_nanos() as i64);
    let (trace, report) = record_with(Session::builder().categories("-off"), |_| {
        dma.slice_at("io", "future", now + second, now + 2 * second);
        dma.slice_at("io", format_args!("past {}", 1), now - second, now);
        dma.slice_at("io", "empty", now, Timestamp::from_boot_nanos(now.as_boot_nanos()));
        dma.slice_at("clock", "instant", instant, instant + second);
        dma.slice_at("io", "reversed", now + second, now);
        dma.slice_at("off", "filtered", now, now);
        drop(trace_scope!("thread", "unmoved"));
    });
    assert_eq!((report.events_written, report.events_lost), (5, 1));
    let slices = trace.slices_where(|it| it.category == "io");
    let rows: Vec<_> = slices
        .iter()
        .map(|it| format!("{}|{}|{}", it.name, it.start - base, it.duration()))
        .collect();
    assert_eq!(
        rows,
        ["past 1|-1000000000|1000000000", "empty|0|1", "future|1000000000|1000000000"]
    );
    assert_between(trace.one("instant").start, window);
    assert_between(trace.one("unmoved").start, (base, solco_test_support::boot_nanos()));
}

pub fn flows() {
    let (chain, edges) = (Flow::new(), [Flow::new(), Flow::new()]);
    assert_eq!(Flow::from_id(chain.id()), chain);
    trace_instant!("t", "start"; flow = chain, flow = edges, flow_end = None::<Flow>);
    std::thread::spawn(move || drop(trace_scope!("t", "middle"; flow = Flow::from_id(chain.id()))))
        .join()
        .unwrap();
    drop(trace_span!("t", "left"; flow_end = edges[0]));
    drop(trace_scope!("t", "end"; flow_end = vec![chain, edges[1]]));
}

#[test]
fn flows_chain_fan_out_and_fan_in() {
    let trace = record(flows);
    assert_eq!(
        trace.arrows(),
        ["middle -> end", "start -> end", "start -> left", "start -> middle"]
    );
}
