//! The three steps: a tracer, named passes, and `submit_frame`.

use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use solco::{MissingCause, Session, trace_gpu};
use solco_test_support::{Decoded, Trace, Turn, eventually};

use super::api::GpuTracer;
use super::rig::Rig;
use super::wgpu;
use crate::rows::{Recording, arrows, counter, missing, missing_in, names, stages};

fn frame(rig: &Rig) {
    let mut encoder = rig.encoder();
    let descriptor =
        wgpu::ComputePassDescriptor { label: Some("simulate"), timestamp_writes: None };
    rig.churn(&mut rig.gpu.begin_compute_pass(&mut encoder, &descriptor), 2);
    let descriptor =
        wgpu::RenderPassDescriptor { color_attachments: &rig.attachments(), ..Default::default() };
    drop(rig.gpu.begin_render_pass(&mut encoder, &descriptor));
    rig.gpu.submit_frame([encoder.finish()]);
}

#[test]
#[ignore = "needs lavapipe and the trace processor"]
fn three_steps_give_every_pass_with_one_arrow_and_each_frames_time() {
    let turn = Turn::take();
    let session = Session::builder().file(turn.path("trace")).start().unwrap();
    let rig = Rig::with(wgpu::Features::TIMESTAMP_QUERY);
    for _ in 0..30 {
        frame(&rig);
        thread::sleep(Duration::from_millis(10));
    }
    drop(rig);
    let report = session.finish().unwrap();
    assert!(report.is_clean() && report.missing_stages.is_empty(), "{report}");
    assert_eq!(report.events_written, 2 * 60);

    let (mut viewer, trace) = (Trace::load(turn.path("trace")), Decoded::load(turn.path("trace")));
    trace.assert_agrees_with(&mut viewer);
    assert_eq!(names(&trace), ["simulate", "render pass"].repeat(30));
    assert_eq!((arrows(&trace).len(), viewer.count("flow")), (60, 60));
    assert!(trace.stages.iter().all(|it| it.description == "gpu"));
    let stages = stages(&trace);
    let of_frames = stages.chunks(2).map(|two| {
        (two[0].start, two[0].end - two[0].start + two[1].end - two[1].start.max(two[0].end))
    });
    assert_eq!(counter(&trace, "GPU frame time"), of_frames.collect::<Vec<_>>());
    assert_eq!(
        viewer.lines("select name, unit from counter_track where name in ('GPU frame time', 'GPU utilisation') order by 1"),
        ["GPU frame time|ns", "GPU utilisation|%"]
    );
    // The area under the graph is the busy time.
    let busy: f64 = viewer.one(
        "select sum(value * dur / 100) from (select value, lead(ts) over (order by ts) - ts as dur
         from counter join counter_track on counter_track.id = track_id where name = 'GPU utilisation')",
    );
    assert!((busy - counter(&trace, "GPU busy time").last().unwrap().1 as f64).abs() < 10.0);
}

#[test]
#[ignore = "needs lavapipe"]
fn frames_alone_bring_their_passes_into_a_running_trace() {
    let (recording, rig) = (Recording::start(), Rig::new());
    eventually("a readback arrives", || {
        frame(&rig);
        rig.gpu.error_bound().is_some()
    });
    assert!(recording.finish().0.is_clean());
}

#[test]
#[ignore = "needs lavapipe"]
fn a_frame_may_have_several_submissions_and_the_one_that_a_session_cuts_gets_no_time() {
    let (turn, rig) = (Turn::take(), Rig::new());
    frame(&rig);
    let recording = Recording::start_in(turn);
    frame(&rig);
    rig.submit(rig.timed("early", 2));
    rig.gpu.flush();
    frame(&rig);
    let (_, trace) = recording.finish();

    let stages = stages(&trace);
    let busy = counter(&trace, "GPU busy time");
    let of_first = busy.iter().rfind(|(time, _)| *time <= stages[1].end).unwrap().1;
    assert_eq!(stages[2].name, "early");
    assert_eq!(
        counter(&trace, "GPU frame time"),
        [(stages[2].start, busy.last().unwrap().1 - of_first)]
    );
}

#[test]
#[ignore = "needs lavapipe"]
fn passes_have_their_pipeline_statistics_where_the_device_does() {
    let recording = Recording::start();
    let rig = Rig::with(GpuTracer::FEATURES | wgpu::Features::PIPELINE_STATISTICS_QUERY);
    let triangle = rig.triangle_pipeline();
    for count in 1..=3 {
        let mut encoder = rig.encoder();
        let timer = trace_gpu!(rig.gpu, &encoder, "test", "draw", clipper_invocations = "mine");
        let descriptor = wgpu::RenderPassDescriptor {
            color_attachments: &rig.attachments(),
            ..Default::default()
        };
        let mut pass = timer.begin_render_pass(&mut encoder, &descriptor);
        pass.set_pipeline(&triangle);
        trace_gpu!(rig.gpu, &pass, "test", "scope").scope(&mut pass).draw(0..3, 0..count);
        drop(pass);
        rig.churn(&mut rig.gpu.begin_compute_pass(&mut encoder, &Default::default()), count);
        rig.gpu.submit_frame([encoder.finish(), rig.timed("plain", 1).finish()]);
    }
    let (report, trace) = recording.finish();

    assert!(report.is_clean(), "{report}");
    let values = |name: &str, key: &str| -> Vec<_> {
        let named = trace.stages.iter().filter(|it| it.name == name);
        named.filter_map(|it| it.arguments.get(key).cloned()).collect()
    };
    assert_eq!(values("draw", "vertex_shader_invocations"), ["3", "6", "9"]);
    assert_eq!(values("draw", "solco.clipper_invocations"), ["1", "2", "3"]);
    assert_eq!(values("draw", "clipper_invocations"), ["mine"; 3]);
    // Each triangle covers the target, and a driver may shade some pixels twice.
    let fragments = values("draw", "fragment_shader_invocations").into_iter();
    assert!(fragments.map(|it| it.parse::<u32>().unwrap() / (64 * 64)).eq(1..=3));
    assert_eq!(values("compute pass", "compute_shader_invocations"), ["64", "128", "192"]);
    let keys = |name| trace.stages.iter().find(|it| it.name == name).unwrap().arguments.len();
    assert_eq!(["draw", "compute pass", "scope", "plain"].map(keys), [6, 2, 1, 1]);
}

#[test]
#[ignore = "needs lavapipe"]
fn scopes_in_a_multiview_pass_are_timed() {
    let (recording, rig) =
        (Recording::start(), Rig::with(GpuTracer::FEATURES | wgpu::Features::MULTIVIEW));
    let size = wgpu::Extent3d { width: 64, height: 64, depth_or_array_layers: 2 };
    let view =
        rig.device.create_texture(&super::render_target(size)).create_view(&Default::default());
    let [attachment] = rig.attachments();
    let descriptor = wgpu::RenderPassDescriptor {
        label: Some("eyes"),
        color_attachments: &[
            attachment.map(|it| wgpu::RenderPassColorAttachment { view: &view, ..it })
        ],
        multiview_mask: std::num::NonZeroU32::new(0b11),
        ..Default::default()
    };
    let mut encoder = rig.encoder();
    let mut pass = rig.gpu.begin_render_pass(&mut encoder, &descriptor);
    let mut outer = trace_gpu!(rig.gpu, &pass, "test", "outer").scope(&mut pass);
    drop(trace_gpu!(rig.gpu, &outer, "test", "inner").scope(&mut outer));
    drop(outer);
    drop(pass);
    rig.gpu.submit_frame([encoder.finish()]);
    let (report, trace) = recording.finish();
    let mut names = names(&trace);
    names.sort();
    assert_eq!(
        (missing(&report), names),
        (vec![], ["eyes", "inner", "outer"].map(String::from).into())
    );
}

#[test]
#[ignore = "needs lavapipe"]
fn a_pass_keeps_its_own_timestamps() {
    let (recording, rig) = (Recording::start(), Rig::new());
    let mut encoder = rig.encoder();
    let own = trace_gpu!(rig.gpu, &encoder, "test", "own");
    let descriptor =
        wgpu::ComputePassDescriptor { label: Some("label"), timestamp_writes: own.compute() };
    rig.churn(&mut rig.gpu.begin_compute_pass(&mut encoder, &descriptor), 1);
    rig.gpu.submit_frame([encoder.finish()]);
    let (report, trace) = recording.finish();
    assert_eq!(
        (missing(&report), names(&trace)),
        (vec![(MissingCause::NeverFinished, 1)], vec!["own".into()])
    );
    assert_eq!(counter(&trace, "GPU frame time"), []);
}

#[test]
#[ignore = "needs lavapipe"]
fn a_session_finishes_although_a_callback_waits_for_its_threads_lock() {
    let (recording, rig) = (Recording::start(), Rig::new());
    let lock = Arc::new(Mutex::new(()));
    let (held, wanted) = (lock.lock().unwrap(), Arc::clone(&lock));
    rig.submit(rig.timed("pass", 1));
    rig.queue.on_submitted_work_done(move || drop(wanted.lock()));
    let (report, _) = recording.finish();
    drop(held);
    assert_eq!(missing(&report), [(MissingCause::Pending, 1)]);
}

#[test]
#[ignore = "needs lavapipe"]
fn a_process_that_exits_in_mid_frame_keeps_every_submitted_pass() {
    const VARIABLE: &str = "SOLCO_TEST_TRACE_OF_CHILD";
    if let Some(path) = std::env::var_os(VARIABLE) {
        // In this order, the driver's exit handlers run before the session's.
        let (_session, rig) = (Session::builder().file(path).start().unwrap(), Rig::new());
        (0..5).for_each(|_| frame(&rig));
        let _recording = rig.timed("unsubmitted", 1);
        std::process::exit(0);
    }
    let (turn, this_test) = (Turn::take(), thread::current());
    let mut child = std::process::Command::new(std::env::current_exe().unwrap());
    child
        .args(["--ignored", "--exact", this_test.name().unwrap()])
        .env(VARIABLE, turn.path("trace"));
    let output = child.output().unwrap();
    assert!(output.status.success(), "{output:?}");
    let trace = Decoded::load(turn.path("trace"));
    assert_eq!(
        (trace.stages.len(), missing_in(&trace)),
        (10, vec![(MissingCause::NotSubmitted, 1)])
    );
}
