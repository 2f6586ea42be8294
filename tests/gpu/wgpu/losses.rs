//! Timers that come to nothing: each is counted, shows no stage, and gives its slot back.

use std::panic::{AssertUnwindSafe, catch_unwind};

use solco::MissingCause::{
    BadTimestamps, DeviceStopped, NeverFinished, NoSlot, NotSubmitted, Pending,
};
use solco::trace_gpu;

use super::api::GpuStatus;
use super::rig::Rig;
use crate::rows::{Recording, missing};

const SLOTS: u64 = 8192;
const SLOTS_PER_SET: u64 = 64;

/// How many stages have each name, as sorted `name|count`.
fn names(trace: &solco_test_support::Decoded) -> Vec<String> {
    let mut names = crate::rows::names(trace);
    names.sort();
    names.chunk_by(String::eq).map(|same| format!("{}|{}", same[0], same.len())).collect()
}

/// One encoder with `count` timers for empty scopes.
fn many(rig: &Rig, name: &str, count: u64) {
    let mut encoder = rig.encoder();
    for _ in 0..count {
        drop(trace_gpu!(rig.gpu, &encoder, "test", name).scope(&mut encoder));
    }
    rig.run(encoder);
}

#[test]
#[ignore = "needs lavapipe"]
fn encoders_that_are_never_submitted_give_their_slots_back() {
    let (recording, rig) = (Recording::start(), Rig::new());
    for index in 0..3000 {
        let encoder = rig.timed("dropped", 1);
        if index % 100 == 0 {
            drop(encoder.finish());
        }
    }
    rig.submit(rig.timed("kept", 1));
    rig.gpu.flush();
    assert_eq!(rig.objects().0, 1);
    let (report, trace) = recording.finish();
    assert_eq!(
        (missing(&report), names(&trace)),
        (vec![(NotSubmitted, 3000)], vec!["kept|1".into()])
    );
    assert!(report.is_clean() && trace.reported_loss == 0, "{report}");
}

#[test]
#[ignore = "needs lavapipe"]
fn each_pass_shares_the_fate_of_its_own_encoder() {
    let (recording, rig) = (Recording::start(), Rig::new());
    let add = |encoder: &mut _, name: &str| {
        let timer = trace_gpu!(rig.gpu, &*encoder, "test", name);
        rig.compute(encoder, &timer, 1);
    };
    for _ in 0..50 {
        // Each of these is likely to get the address or the index of the one before.
        let finished = rig.timed("dropped", 1).finish();
        let (mut kept, mut dropped) = (rig.timed("kept", 1), rig.timed("dropped", 1));
        (0..2).for_each(|_| add(&mut kept, "kept"));
        (0..2).for_each(|_| add(&mut dropped, "dropped"));
        drop((finished, dropped));
        rig.submit(kept);
        rig.submit(rig.timed("kept", 1));
    }
    let (report, trace) = recording.finish();
    assert_eq!(
        (missing(&report), names(&trace)),
        (vec![(NotSubmitted, 200)], vec!["kept|200".into()])
    );
}

#[test]
#[ignore = "needs lavapipe"]
fn timers_that_reach_no_pass_show_nothing_even_in_reused_slots() {
    let (recording, rig) = (Recording::start(), Rig::new());
    let misuse = || {
        let mut encoder = rig.encoder();
        for _ in 0..10 {
            let _untouched = trace_gpu!(rig.gpu, &encoder, "test", "untouched");
            assert!(trace_gpu!(rig.gpu, &encoder, "test", "asked for").compute().is_some());
            std::mem::forget(trace_gpu!(rig.gpu, &encoder, "test", "unended").scope(&mut encoder));
        }
        let late = trace_gpu!(rig.gpu, &encoder, "test", "late");
        rig.run(encoder);
        assert!(late.compute().is_none(), "its slot may be another timer's by now");
        rig.gpu.flush();
    };
    misuse();
    many(&rig, "written", SLOTS_PER_SET);
    rig.gpu.flush();
    (0..5).for_each(|_| misuse());
    assert_eq!(rig.objects().0, 1, "the slots were to be reused");

    let (report, trace) = recording.finish();
    assert_eq!(missing(&report), [(BadTimestamps, 6 * 10), (NeverFinished, 6 * 21)]);
    assert_eq!(names(&trace), ["written|64"]);
}

#[test]
#[ignore = "needs lavapipe"]
fn passes_beyond_the_slots_are_lost_until_the_slots_are_read() {
    let (recording, rig) = (Recording::start(), Rig::new());
    let buffers = rig.objects().1;
    many(&rig, "at once", SLOTS + 100);
    // `collect` is never called.
    (0..10).for_each(|_| many(&rig, "uncollected", 50));
    assert_eq!(rig.objects(), (128, buffers));
    rig.gpu.flush();
    for _ in 0..20 {
        many(&rig, "afterwards", 5);
        rig.gpu.flush();
    }
    assert_eq!(rig.objects(), (128, buffers + 2));

    let (report, trace) = recording.finish();
    assert_eq!(missing(&report), [(NoSlot, 600)]);
    assert_eq!(names(&trace), ["afterwards|100", "at once|8192"]);
}

#[test]
#[ignore = "needs lavapipe"]
fn a_session_that_finishes_gets_every_submitted_pass_and_the_next_gets_none_of_them() {
    let (recording, rig) = (Recording::start(), Rig::new());
    rig.run(rig.timed("read", 1));
    rig.gpu.flush();
    rig.run(rig.timed("completed", 1));
    rig.submit(rig.timed("running", 200));
    let recorded = rig.timed("recorded", 1);
    let (report, trace) = recording.finish();
    assert_eq!(missing(&report), [(NotSubmitted, 1)]);
    assert_eq!(names(&trace), ["completed|1", "read|1", "running|1"]);

    let recording = Recording::start();
    rig.submit(recorded);
    rig.submit(rig.timed("next", 1));
    rig.gpu.flush();
    let (report, trace) = recording.finish();
    assert_eq!((report.events_lost, names(&trace)), (0, vec!["next|1".into()]));
}

#[test]
#[ignore = "needs lavapipe"]
fn a_dropped_tracer_flushes_frees_its_objects_and_counts_later_passes() {
    let (recording, mut rig) = (Recording::start(), Rig::new());
    let objects = rig.objects();
    rig.gpu.calibrate();
    rig.run(rig.timed("completed", 1));
    let (recorded, dropped) = (rig.timed("recorded", 1), rig.timed("dropped", 1));
    rig.gpu = super::api::GpuTracer::new(&rig.device, &rig.queue);
    drop(dropped);
    rig.run(recorded);
    assert_eq!(rig.objects(), objects);
    let (report, trace) = recording.finish();
    assert_eq!(missing(&report), [(Pending, 1), (NotSubmitted, 1)]);
    assert_eq!(names(&trace), ["completed|1"]);
}

#[test]
#[ignore = "needs lavapipe"]
fn a_lost_device_stops_the_tracer_whatever_it_was_doing() {
    let recording = Recording::start();
    let mut issued = 0;
    for progress in 0..5 {
        let rig = Rig::new();
        let mut submit = |name| {
            rig.submit(rig.timed(name, 20));
            issued += 1;
        };
        if progress >= 1 {
            submit("read");
            rig.gpu.flush();
        }
        if progress >= 2 {
            submit("pending");
        }
        if progress >= 3 {
            rig.wait();
            std::thread::sleep(std::time::Duration::from_millis(250));
        }
        if progress >= 4 {
            rig.gpu.collect();
        }
        rig.device.destroy();
        for _ in 0..3 {
            submit("too late");
            rig.gpu.collect();
        }
        rig.gpu.calibrate();
        rig.gpu.flush();
        assert_eq!(rig.gpu.status(), GpuStatus::DeviceLost, "at step {progress}");
    }
    let (report, trace) = recording.finish();
    let count = |name| trace.stages.iter().filter(|it| it.name == name).count();
    assert_eq!((count("read"), count("too late")), (4, 0));
    assert_eq!(missing(&report), [(DeviceStopped, issued - trace.stages.len() as u64)]);
}

#[test]
#[ignore = "needs lavapipe"]
fn the_applications_own_errors_and_panics_reach_it_and_stop_nothing() {
    let (recording, rig) = (Recording::start(), Rig::new());
    let errors = rig.device.push_error_scope(super::wgpu::ErrorFilter::Validation);
    rig.submit(rig.timed("invalid", u32::MAX));
    rig.gpu.flush();
    assert!(futures::executor::block_on(errors.pop()).is_some());

    let encoder = rig.timed("valid", 100);
    encoder.on_submitted_work_done(|| panic!("in the application's callback"));
    // If this thread is held up for as long as the pass runs, `submit` already calls back.
    assert!(catch_unwind(AssertUnwindSafe(|| (rig.submit(encoder), rig.gpu.flush()))).is_err());
    rig.gpu.flush();
    assert_eq!(rig.gpu.status(), GpuStatus::On);
    let (report, trace) = recording.finish();
    assert_eq!(
        (missing(&report), names(&trace)),
        (vec![(BadTimestamps, 1)], vec!["valid|1".into()])
    );
}
