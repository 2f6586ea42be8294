//! One test for each rule.

use std::num::NonZeroU32;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::{Duration, Instant};

use solco_test_support::{Decoded, Stage, Turn, eventually};

use super::api::{
    Backend, CommandEncoder, ComputePassDescriptor, Device, Features, MAX_VIEWS, PollType,
    RenderPassDescriptor,
};
use super::machine::Command;
use super::tracer::{GpuStatus, GpuTracer};
use crate::{MissingCause, Session, trace_gpu};

const BACKENDS: [Backend; 4] = [Backend::Vulkan, Backend::Metal, Backend::Dx12, Backend::Gl];
const MILLI: u64 = 1_000_000;
/// Longer than a readback is put off.
const READBACK_IS_DUE: Duration = Duration::from_millis(210);

struct Rig {
    device: Device,
    gpu: GpuTracer,
    session: Session,
    turn: Turn,
}

impl Rig {
    fn new(backend: Backend) -> Self {
        let features = match backend {
            Backend::Metal => Features::TIMESTAMP_QUERY,
            _ => GpuTracer::FEATURES,
        };
        Self::with(backend, features)
    }

    fn with(backend: Backend, features: Features) -> Self {
        let (turn, device) = (Turn::take(), Device::new(backend, features));
        let session = Session::builder().file(turn.path("trace")).start().unwrap();
        Self { gpu: GpuTracer::new(&device, &device), device, session, turn }
    }

    /// An encoder with one pass.
    fn pass(&self, name: &str, nanos: u64) -> CommandEncoder {
        let mut encoder = CommandEncoder::default();
        let descriptor = ComputePassDescriptor { label: Some(name), timestamp_writes: None };
        self.gpu.begin_compute_pass(&mut encoder, &descriptor).work(nanos);
        encoder
    }

    fn wait(&self) {
        eventually("the queue is idle", || {
            self.device.poll(PollType::Poll).unwrap().is_queue_empty()
        });
    }

    fn finish(self) -> (Vec<(MissingCause, u64)>, Decoded) {
        let missing = self.session.finish().unwrap().missing_stages;
        (
            missing.iter().map(|it| (it.cause, it.count)).collect(),
            Decoded::load_lossy(self.turn.path("trace")),
        )
    }
}

fn bound(stage: &Stage) -> u64 {
    stage.arguments["alignment_error_ns"].parse().unwrap()
}

fn names(trace: &Decoded) -> Vec<&str> {
    trace.stages.iter().map(|it| it.name.as_str()).collect()
}

/// On Metal the probes need a dispatch, and on Vulkan the copy a command buffer of its own.
#[test]
fn a_frame_loop_aligns_the_clocks_by_itself_on_each_backend() {
    for backend in BACKENDS {
        let rig = Rig::new(backend);
        let draw = || {
            let encoder = rig.pass("pass", MILLI);
            thread::sleep(Duration::from_millis(4));
            rig.gpu.submit_frame([encoder]);
            thread::sleep(Duration::from_millis(4));
        };
        (0..10).for_each(|_| draw());
        // A thread that is held up makes a probe slow, and then a later one has to do.
        eventually("the bound is far below a frame", || {
            draw();
            rig.gpu.error_bound().is_some_and(|bound| bound < Duration::from_nanos(MILLI / 2))
        });
        let truth = rig.device.machine().truth.clone();
        let (missing, trace) = rig.finish();

        assert_eq!((missing, trace.stages.len()), (vec![], truth.len()), "{backend}");
        for (stage, ran) in trace.stages.iter().zip(truth) {
            assert!(
                ran.start.abs_diff(stage.start as u64) <= bound(stage),
                "{stage:?} ran {ran:?}"
            );
        }
        let frame_times =
            trace.counter("GPU frame time").into_iter().map(|it| (it.time, it.value as i64));
        assert!(frame_times.eq(trace.stages.iter().map(|it| (it.start, it.end - it.start))));
    }
}

/// Metal would give zeros for such a query, and OpenGL would wait for it.
#[test]
fn no_query_is_read_while_its_work_is_running() {
    for backend in BACKENDS {
        let rig = Rig::new(backend);
        let [before, between, after] =
            [("before", 1000), ("between", 100 * MILLI), ("after", 1000)]
                .map(|(name, nanos)| rig.pass(name, nanos));
        rig.device.submit([before, after]);
        rig.wait();
        thread::sleep(READBACK_IS_DUE);
        rig.device.submit([between]);
        rig.gpu.collect();
        assert_eq!(rig.device.machine().stalls, 0);
        let (missing, trace) = rig.finish();
        assert_eq!(
            (missing, names(&trace)),
            (vec![], vec!["before", "after", "between"]),
            "{backend}"
        );
    }
}

#[test]
fn a_full_tracer_leaves_metal_most_of_its_query_sets() {
    let rig = Rig::new(Backend::Metal);
    let encoders: Vec<_> = (0..8200).map(|_| rig.pass("pass", 10)).collect();
    (0..28).for_each(|_| _ = rig.device.machine().create_query_set(1));
    rig.gpu.submit_frame(encoders);
    rig.gpu.flush();
    assert_eq!(rig.gpu.status(), GpuStatus::On);
    let (missing, trace) = rig.finish();
    assert_eq!((missing, trace.stages.len()), (vec![(MissingCause::NoSlot, 8)], 8192));
    assert_eq!(trace.counter("GPU frame time").len(), 0, "the frame lacks passes");
}

#[test]
fn what_metal_does_not_time_is_counted_and_moves_nothing() {
    let rig = Rig::new(Backend::Metal);
    rig.device.machine().fails_samples = true;
    rig.device.submit([rig.pass("failed", 1000)]);
    rig.device.machine().fails_samples = false;
    let mut encoder = rig.pass("timed", 1000);
    drop(rig.gpu.begin_compute_pass(&mut encoder, &ComputePassDescriptor::default()));
    drop(trace_gpu!(rig.gpu, &encoder, "test", "scope").scope(&mut encoder));
    rig.device.submit([encoder]);
    let (missing, trace) = rig.finish();
    assert_eq!(missing, [(MissingCause::BadTimestamps, 2), (MissingCause::NoScopeTimestamps, 1)]);
    assert_eq!(names(&trace), ["timed"]);
}

#[test]
fn scopes_in_a_multiview_pass_leave_their_neighbours_alone() {
    let features = GpuTracer::FEATURES | Features::MULTIVIEW | Features::PIPELINE_STATISTICS_QUERY;
    let rig = Rig::with(Backend::Vulkan, features);
    let mut encoder = CommandEncoder::default();
    let multiview_mask = NonZeroU32::new((1 << MAX_VIEWS) - 1);
    let descriptor =
        RenderPassDescriptor { label: Some("eyes"), multiview_mask, timestamp_writes: None };
    let mut pass = rig.gpu.begin_render_pass(&mut encoder, &descriptor);
    let mut outer = trace_gpu!(rig.gpu, &pass, "test", "outer").scope(&mut pass);
    for (name, nanos) in [("first", 1000), ("second", 2000)] {
        trace_gpu!(rig.gpu, &outer, "test", name).scope(&mut outer).work(nanos);
    }
    drop(outer);
    drop(pass);
    rig.gpu.submit_frame([encoder]);
    let (missing, trace) = rig.finish();

    assert_eq!((missing, names(&trace)), (vec![], vec!["eyes", "outer", "first", "second"]));
    let micros: Vec<_> = trace.stages.iter().map(|it| (it.end - it.start) / 1000).collect();
    assert_eq!(micros, [3, 3, 1, 2]);
}

#[test]
fn a_readback_in_a_submission_that_fails_shows_no_old_values() {
    let rig = Rig::new(Backend::Dx12);
    rig.gpu.submit_frame([rig.pass("first", 1000), rig.pass("second", 1000)]);
    rig.gpu.flush();
    // In other slots, whose own last values differ from those in the buffer.
    let _unsubmitted = [(); 3].map(|()| rig.pass("unsubmitted", 1000));
    rig.device.submit([rig.pass("unread", 1000), rig.pass("unread", 1000)]);
    rig.wait();
    thread::sleep(READBACK_IS_DUE);
    let mut invalid = CommandEncoder::default();
    invalid.commands.push(Command::Invalid);
    rig.gpu.submit_frame([invalid]);
    rig.gpu.submit_frame([rig.pass("last", 1000)]);
    let (missing, trace) = rig.finish();
    assert_eq!(missing, [(MissingCause::BadTimestamps, 2), (MissingCause::NotSubmitted, 3)]);
    assert_eq!(names(&trace), ["first", "second", "last"]);
}

/// In wgpu 30, any other thread's submission can make `Surface::configure` fail.
#[test]
fn only_the_frames_thread_submits_while_it_is_drawing() {
    let mut calls = vec![Instant::now()];
    let (rig, is_over) = (Rig::new(Backend::Vulkan), AtomicBool::new(false));
    thread::scope(|scope| {
        scope.spawn(|| {
            for _ in 0..5 {
                rig.gpu.calibrate();
                rig.gpu.flush();
            }
            is_over.store(true, Relaxed);
        });
        while !is_over.load(Relaxed) {
            rig.gpu.submit_frame([rig.pass("pass", MILLI)]);
            calls.push(Instant::now());
            thread::sleep(Duration::from_millis(2));
        }
    });
    calls.push(Instant::now());
    let submitters = rig.device.machine().submitters.clone();
    let passes = rig.device.machine().truth.len();
    let (missing, trace) = rig.finish();
    assert_eq!((missing, trace.stages.len()), (vec![], passes));
    // A frame thread that is held up for so long counts as having stopped.
    let has_paused = calls.windows(3).any(|it| it[2] - it[0] >= Duration::from_millis(250));
    assert!(has_paused || submitters.iter().all(|it| *it == thread::current().id()));
}

#[test]
fn a_session_that_finishes_under_a_running_frame_loop_loses_nothing() {
    for pause in (0..20).map(|step| Duration::from_micros(100 * step)) {
        let (Rig { device, gpu, session, turn: _turn }, is_over) =
            (Rig::new(Backend::Vulkan), AtomicBool::new(false));
        let report = thread::scope(|scope| {
            scope.spawn(|| {
                while !is_over.load(Relaxed) {
                    let mut encoder = CommandEncoder::default();
                    gpu.begin_compute_pass(&mut encoder, &ComputePassDescriptor::default())
                        .work(1000);
                    thread::sleep(pause);
                    gpu.submit_frame([encoder]);
                }
            });
            eventually("it has drawn", || device.machine().truth.len() > 2);
            let finished = session.finish();
            is_over.store(true, Relaxed);
            finished.unwrap()
        });
        assert!(report.is_clean() && report.events_written >= 6, "{report}");
    }
}

#[test]
fn another_thread_flushes_for_a_frame_thread_that_has_stopped_drawing() {
    let rig = Rig::new(Backend::Vulkan);
    rig.gpu.submit_frame([rig.pass("pass", MILLI)]);
    thread::scope(|scope| scope.spawn(|| rig.gpu.flush()).join().unwrap());
    assert!(rig.gpu.error_bound().is_some());
}

#[test]
fn a_queue_that_is_never_idle_gets_no_probe_and_no_submission_of_the_tracers_own() {
    let rig = Rig::new(Backend::Vulkan);
    rig.device.submit([rig.pass("outlasts the test", 600_000 * MILLI)]);
    for _ in 0..5 {
        rig.gpu.submit_frame([rig.pass("queued", MILLI)]);
        thread::sleep(Duration::from_millis(20));
    }
    assert_eq!(rig.device.machine().submitters.len(), 6);
    rig.device.machine().is_lost = true;
    assert_eq!(rig.finish().0, [(MissingCause::DeviceStopped, 6)]);
}
