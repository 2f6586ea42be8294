//! Passes and scopes that are used as intended.

use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Duration;

use solco::{MissingCause, Session, trace_event, trace_gpu};
use solco_test_support::{Turn, assert_between, boot_nanos, eventually};

use super::api::{GpuStatus, GpuTimer, GpuTracer};
use super::rig::Rig;
use super::wgpu;
use crate::rows::{Recording, arrows, counter, missing, names, names_by_queue, stages};

#[test]
#[ignore = "needs lavapipe"]
fn each_pass_appears_once_between_its_recording_and_its_completion_with_its_arrow() {
    for (features, calibrates) in
        [(GpuTracer::FEATURES, true), (wgpu::Features::TIMESTAMP_QUERY, false)]
    {
        let (recording, rig) = (Recording::start(), Rig::with(features));
        assert_eq!(rig.gpu.status(), GpuStatus::On);
        if calibrates {
            rig.gpu.calibrate();
            assert!(rig.gpu.error_bound().is_some());
        }
        let frame = |frame: usize| {
            let (before, mut encoder) = (boot_nanos(), rig.encoder());
            let timer = trace_gpu!(rig.gpu, &encoder, "physics", "simulate", frame);
            rig.compute(&mut encoder, &timer, 2);
            let timer = trace_gpu!(rig.gpu, &encoder, "render", format_args!("draw {frame}"));
            rig.render_pass(&mut encoder, timer.render());
            rig.run(encoder);
            let seen = boot_nanos();
            rig.gpu.collect();
            (before, seen)
        };
        let windows: Vec<_> = thread::scope(|scope| {
            let render = thread::Builder::new().name("render".into());
            render.spawn_scoped(scope, || (0..30).map(frame).collect()).unwrap().join().unwrap()
        });
        rig.gpu.flush();
        let (report, trace) = recording.finish();

        assert_eq!(report.events_lost, 0);
        let names = (0..30).flat_map(|frame| ["simulate".to_owned(), format!("draw {frame}")]);
        let (stages, names) = (stages(&trace), names.collect::<Vec<_>>());
        assert_eq!(stages.iter().map(|it| it.name.clone()).collect::<Vec<_>>(), names);
        for (index, stage) in stages.iter().enumerate() {
            assert_between(stage.start, windows[index / 2]);
            assert_between(stage.end, windows[index / 2]);
        }
        let expected: Vec<_> = names.iter().map(|name| format!("render|{name}")).collect();
        assert_eq!(arrows(&trace), expected);
        let simulations = trace.stages.iter().filter(|it| it.name == "simulate");
        let frames: Vec<_> = simulations.map(|it| it.arguments["frame"].clone()).collect();
        assert_eq!(frames, (0..30).map(|frame| frame.to_string()).collect::<Vec<_>>());
        let busy: i64 = stages.iter().map(|it| it.end - it.start).sum();
        let counted = counter(&trace, "GPU busy time").last().unwrap().1;
        // A driver may overlap neighbouring passes.
        assert!(busy / 2 <= counted && counted <= busy, "{counted} of {busy}");
    }
}

#[test]
#[ignore = "needs lavapipe"]
fn far_more_work_gives_a_clearly_longer_stage() {
    let (recording, rig) = (Recording::start(), Rig::new());
    for _ in 0..20 {
        rig.run(rig.timed("light", 1));
        rig.run(rig.timed("heavy", 200));
    }
    rig.gpu.flush();
    let (_, trace) = recording.finish();

    // Load on the machine only ever adds time, so the shortest of each is nearest to its work.
    let [light, heavy] = ["light", "heavy"].map(|name| {
        let stages = trace.stages.iter().filter(|it| it.name == name);
        stages.map(|it| it.end - it.start).min().unwrap()
    });
    assert!(0 < light && 3 * light < heavy, "{light} and {heavy}");
}

fn record_scopes(rig: &Rig) {
    let mut encoder = rig.encoder();
    {
        let mut frame = trace_gpu!(rig.gpu, &encoder, "test", "frame").scope(&mut encoder);
        let timer = trace_gpu!(rig.gpu, &frame, "test", "compute pass");
        let mut pass = rig.compute_pass(&mut frame, timer.compute());
        let mut outer = trace_gpu!(rig.gpu, &pass, "test", "outer").scope(&mut pass);
        outer.dispatch_workgroups(1, 1, 1);
        trace_gpu!(rig.gpu, &outer, "test", "inner").scope(&mut outer).dispatch_workgroups(1, 1, 1);
        drop(outer);
        drop(pass);

        let timer = trace_gpu!(rig.gpu, &frame, "test", "render pass");
        let mut pass = rig.render_pass(&mut frame, timer.render());
        trace_gpu!(rig.gpu, &pass, "test", "draws").scope(&mut pass).set_stencil_reference(1);
    }
    rig.submit(encoder);
    rig.gpu.flush();
}

#[test]
#[ignore = "needs lavapipe"]
fn scopes_nest_in_encoders_and_passes() {
    let recording = Recording::start();
    record_scopes(&Rig::new());
    let (report, trace) = recording.finish();

    let stages = stages(&trace);
    assert_eq!((report.events_lost, stages.len(), arrows(&trace).len()), (0, 6, 6));
    let find = |name: &str| stages.iter().find(|it| it.name == name).unwrap();
    for (parent, child) in [
        ("frame", "compute pass"),
        ("compute pass", "outer"),
        ("outer", "inner"),
        ("frame", "render pass"),
        ("render pass", "draws"),
    ] {
        let (parent, child) = (find(parent), find(child));
        assert!(parent.start <= child.start && child.end <= parent.end, "{child:?} in {parent:?}");
    }
    let frame = find("frame");
    assert_eq!(counter(&trace, "GPU busy time"), [(frame.end, frame.end - frame.start)]);
}

#[test]
#[ignore = "needs lavapipe"]
fn scopes_are_left_out_where_the_device_times_only_passes() {
    let recording = Recording::start();
    record_scopes(&Rig::with(wgpu::Features::TIMESTAMP_QUERY));
    let (report, trace) = recording.finish();
    assert_eq!(missing(&report), [(MissingCause::NoScopeTimestamps, 4)]);
    assert!(report.is_clean(), "{report}");
    assert_eq!(names(&trace), ["compute pass", "render pass"]);
}

#[test]
#[ignore = "needs lavapipe"]
fn a_device_without_timestamps_gives_the_cpu_trace_and_the_reason() {
    let (recording, rig) = (Recording::start(), Rig::with(wgpu::Features::empty()));
    let objects = rig.objects();
    rig.gpu.calibrate();
    for _ in 0..2 {
        trace_event!("test", "on the CPU");
        record_scopes(&rig);
        rig.gpu.collect();
    }
    assert_eq!((rig.gpu.status(), rig.objects()), (GpuStatus::NoTimestamps, objects));
    let (report, trace) = recording.finish();

    assert_eq!(missing(&report), [(MissingCause::NoTimestamps, 12)]);
    assert!(matches!(&report.problems[..], [it] if it.contains("GPU timing is off")), "{report}");
    assert_eq!(trace.tree(), ["on the CPU", "  solco: GPU timing is off", "on the CPU"]);
    let reason = trace.arguments("solco: GPU timing is off").concat();
    assert!(reason.contains("without `Features::TIMESTAMP_QUERY`"), "{reason}");
}

#[test]
#[ignore = "needs lavapipe"]
fn no_gpu_object_is_made_until_a_session_wants_a_pass() {
    let (turn, rig) = (Turn::take(), Rig::new());
    let objects = rig.objects();
    let unevaluated = || -> u32 { panic!("an argument was evaluated") };
    let use_it = || {
        assert!(
            !trace_gpu!(rig.gpu, &rig.encoder(), "test", "off", n = unevaluated()).is_recording()
        );
        record_scopes(&rig);
        rig.gpu.collect();
    };
    use_it();
    rig.gpu.calibrate();
    assert_eq!((rig.gpu.status(), rig.objects()), (GpuStatus::NoSession, objects));
    assert_eq!(objects.0, 0);

    let session = Session::builder().file(turn.path("trace")).categories("other").start().unwrap();
    use_it();
    assert_eq!(rig.objects(), objects);
    drop(trace_gpu!(rig.gpu, &rig.encoder(), "other", "wanted"));
    assert_eq!(rig.objects().0, 1);
    session.finish().unwrap();
}

#[test]
#[ignore = "needs lavapipe"]
fn threads_share_a_tracer_and_devices_keep_their_own_tracks() {
    let (recording, rigs) = (Recording::start(), [Rig::new(), Rig::new()]);
    thread::scope(|scope| {
        for (index, rig) in rigs.iter().cycle().take(6).enumerate() {
            let work = move || {
                for round in 0..60 {
                    rig.submit(rig.timed(&format!("{} {index} {round}", index % 2), 1));
                    match round % 30 {
                        10 => rig.gpu.calibrate(),
                        20 => rig.gpu.flush(),
                        _ => rig.gpu.collect(),
                    }
                }
            };
            thread::Builder::new().name(format!("t{index}")).spawn_scoped(scope, work).unwrap();
        }
    });
    rigs.iter().for_each(|rig| rig.gpu.flush());
    let (report, trace) = recording.finish();

    assert_eq!(report.events_lost, 0);
    let mut devices = Vec::new();
    for names in names_by_queue(&trace).values() {
        let device = &names.iter().next().unwrap()[..1];
        assert!(
            names.len() == 180 && names.iter().all(|name| name.starts_with(device)),
            "{names:?}"
        );
        devices.push(device);
    }
    assert_eq!(trace.gpus.len(), 2);
    devices.sort();
    assert_eq!(devices, ["0", "1"]);
    let arrows = arrows(&trace);
    assert_eq!(arrows.len(), 360);
    // `t3|1 3 59`
    assert!(arrows.iter().all(|arrow| arrow[1..2] == arrow[5..6]), "{arrows:?}");
}

#[test]
#[ignore = "needs lavapipe"]
fn collect_alone_brings_a_compute_job_into_the_trace() {
    let (recording, rig) = (Recording::start(), Rig::new());
    rig.submit(rig.timed("job", 4));
    eventually("the job arrives", || {
        rig.gpu.collect();
        rig.gpu.error_bound().is_some()
    });
    let (report, trace) = recording.finish();
    assert_eq!((report.events_lost, names(&trace)), (0, vec!["job".into()]));
}

#[test]
#[ignore = "needs lavapipe"]
fn collect_returns_while_the_gpu_is_busy() {
    let (recording, rig) = (Recording::start(), Rig::new());
    rig.gpu.calibrate();
    rig.run(rig.timed("due for its readback", 1));
    thread::sleep(Duration::from_millis(250));
    rig.submit(rig.timed("long", 2000));
    let asleep = nanos_asleep_in(|| (0..10).for_each(|_| rig.gpu.collect()));
    rig.wait();
    rig.gpu.flush();
    let [_, long] = &stages(&recording.finish().1)[..] else { panic!("a stage is missing") };
    assert!(asleep < (long.end - long.start) / 2, "it slept for {asleep} ns");
}

/// The time of `work` in which this thread neither ran nor waited for a CPU, so load does not add to it.
fn nanos_asleep_in(work: impl FnOnce()) -> i64 {
    let awake = || -> i64 {
        let times = std::fs::read_to_string("/proc/thread-self/schedstat").unwrap();
        times.split(' ').take(2).map(|it| it.parse::<i64>().unwrap()).sum()
    };
    let (awake_before, start) = (awake(), boot_nanos());
    work();
    (boot_nanos() - start) - (awake() - awake_before)
}

#[test]
#[ignore = "needs lavapipe"]
fn a_queue_that_is_never_idle_loses_nothing() {
    let (turn, rig) = (Turn::take(), Rig::new());
    let session = Session::builder().file(turn.path("trace")).start().unwrap();
    // More than there are slots.
    for _ in 0..50 {
        let mut encoder = rig.timed("frame", 50);
        for _ in 0..199 {
            drop(trace_gpu!(rig.gpu, &encoder, "test", "scope").scope(&mut encoder));
        }
        // As a swap chain would.
        rig.wait();
        rig.submit(encoder);
        rig.gpu.collect();
    }
    rig.gpu.flush();
    let report = session.finish().unwrap();
    assert_eq!((report.events_written, report.events_lost), (2 * 10_000, 0));
}

#[test]
#[ignore = "needs lavapipe"]
fn the_applications_callbacks_may_use_the_tracer() {
    let (recording, rig) = (Recording::start(), Arc::new(Rig::new()));
    let (sender, called) = mpsc::channel();
    let (mut encoder, inner) = (rig.timed("first", 100), Arc::clone(&rig));
    rig.compute(&mut encoder, &GpuTimer::none(), 1);
    encoder.on_submitted_work_done(move || {
        inner.submit(inner.timed("from a callback", 1));
        inner.gpu.collect();
        inner.gpu.flush();
        sender.send(()).unwrap();
    });
    rig.submit(encoder);
    rig.gpu.flush();
    called.try_recv().unwrap();
    let (_, trace) = recording.finish();
    assert_eq!(names(&trace), ["first", "from a callback"]);
}
