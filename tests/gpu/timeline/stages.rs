//! What a stage looks like in the trace.

use std::thread;
use std::time::Duration;

use solco::{GpuApi, GpuTimeline, MissingCause, Session, Timestamp, trace_event, trace_gpu_stage};
use solco_test_support::{Decoded, Trace, Turn, spin};

use crate::rows::{Recording, arrows, counter, missing, missing_in, names, names_by_queue, stages};

/// A counter that is the boot clock, shifted.
const SHIFT: u64 = 5_000_000_000_000;

fn ticks() -> u64 {
    spin(Duration::from_micros(10));
    Timestamp::now().as_boot_nanos() + SHIFT
}

fn aligned(name: &str) -> GpuTimeline {
    let (gpu, now) = (GpuTimeline::new(name, 1.0), Timestamp::now());
    gpu.sync(now.as_boot_nanos() + SHIFT, now..now).unwrap();
    gpu
}

/// Gives the stage's ticks.
fn record_matmul() -> (u64, u64) {
    let queue = aligned("GPU 0").api(GpuApi::Cuda).queue("stream 1");
    let issue = move || {
        trace_event!("model", "forward");
        trace_gpu_stage!(
            queue, "model", "matmul",
            rows = 4096, shift = -2, scale = 0.5, fused = true, kernel = "gemm",
            grid = [[1, 2], [3, 4]], none = None::<u8>, huge = u128::MAX, shape = ?(1, 2),
        )
    };
    let stage = thread::Builder::new().name("issuer".into()).spawn(issue).unwrap().join().unwrap();
    let (start, end) = (ticks(), ticks());
    stage.finish(start..end).unwrap();
    (start, end)
}

const MATMUL_ARGUMENTS: [(&str, &str); 9] = [
    ("rows", "4096"),
    ("shift", "-2"),
    ("scale", "0.5"),
    ("fused", "true"),
    ("kernel", "gemm"),
    ("grid", "[[1, 2], [3, 4]]"),
    ("none", "None"),
    ("huge", "340282366920938463463374607431768211455"),
    ("shape", "(1, 2)"),
];

#[test]
fn a_stage_has_its_name_queue_process_arguments_and_arrow() {
    let recording = Recording::start();
    let (start, end) = record_matmul();
    let (report, trace) = recording.finish();

    assert_eq!((report.events_written, report.events_lost), (3, 0));
    let [stage] = &stages(&trace)[..] else { panic!("not one stage") };
    assert!((stage.start - (start - SHIFT) as i64).abs() <= stage.bound, "{stage:?}");
    assert!((stage.end - (end - SHIFT) as i64).abs() <= stage.bound, "{stage:?}");
    assert_eq!(stage.name, "matmul");
    assert_eq!(arrows(&trace), ["issuer|matmul"]);
    assert_eq!(
        trace.tree_where(|it| ["forward", "issue matmul"].contains(&&*it.name)),
        ["forward", "  issue matmul"]
    );
    let stage = &trace.stages[0];
    assert_eq!(
        (&*stage.queue, stage.pid, &*stage.description),
        ("GPU 0: stream 1", std::process::id(), "model")
    );
    MATMUL_ARGUMENTS.iter().for_each(|(key, value)| assert_eq!(stage.arguments[*key], *value));
}

#[test]
#[ignore = "needs the trace processor"]
fn the_viewer_has_stages_in_its_gpu_tables_and_neighbours_on_one_track() {
    let turn = Turn::take();
    let session = Session::builder().file(turn.path("trace")).start().unwrap();
    record_matmul();
    let (gpu, now) = (GpuTimeline::new("GPU 1", 1.0), Timestamp::now());
    gpu.sync(SHIFT, now..now).unwrap();
    for start in [SHIFT, SHIFT + 1000, SHIFT + 5000] {
        gpu.queue("copy")
            .stage_at("io", "copy", start..start + 1000, now..now + Duration::from_millis(1))
            .unwrap();
    }
    session.finish().unwrap();
    let mut trace = Trace::load(turn.path("trace"));
    Decoded::load(turn.path("trace")).assert_agrees_with(&mut trace);
    assert_eq!(trace.count("track where type = 'gpu_render_stage'"), 2);
    assert_eq!(
        trace.lines(
            "select track.name, type, pid from gpu_slice join track on track.id = track_id
             join process on process.upid = extract_arg(gpu_slice.arg_set_id, 'upid')
             where gpu_slice.name = 'matmul'"
        ),
        [format!("GPU 0: stream 1|gpu_render_stage|{}", std::process::id())]
    );
    let arguments =
        trace.lines("select key, display_value from gpu_slice join args using (arg_set_id)");
    for (key, value) in MATMUL_ARGUMENTS.into_iter().chain([("description", "model")]) {
        let expected = format!("{key}|{value}");
        assert!(arguments.contains(&expected), "no {expected} in {arguments:?}");
    }
    // Later viewers would draw a second arrow for a `GpuCorrelation`.
    assert_eq!(
        (trace.count("flow"), trace.count("args where key glob 'gpu_correlation*'")),
        (1, 0)
    );
}

#[test]
fn utilisation_is_a_mean_over_several_frames_and_falls_to_zero_in_a_pause() {
    const MILLI: u64 = 1_000_000;
    let recording = Recording::start();
    let (gpu, now) = (GpuTimeline::new("GPU 0", 1.0), Timestamp::now());
    let after = |millis| now + Duration::from_millis(millis);
    let busy = (0..8).map(|frame| (30 * frame, 6)).chain((8..12).map(|frame| (30 * frame, 15)));
    for (start, length) in busy.chain([(1000, 10), (1002, 3)]) {
        let ticks = SHIFT + start * MILLI..SHIFT + (start + length) * MILLI;
        // A new handle each time must not end the window.
        gpu.queue("graphics")
            .stage_at("render", "pass", ticks, after(start)..after(start + length))
            .unwrap();
    }
    let (report, trace) = recording.finish();

    assert_eq!(report.events_written, 14);
    let millis = |time| (time - now.as_boot_nanos() as i64 + 500_000) / MILLI as i64;
    let samples = trace
        .counter("GPU utilisation")
        .into_iter()
        .map(|it| (millis(it.time), it.value.round() as u8));
    assert_eq!(
        samples.collect::<Vec<_>>(),
        [(0, 20), (120, 20), (240, 57), (345, 0), (1000, 100), (1010, 0)]
    );
}

#[test]
fn busy_time_counts_nested_stages_once_and_gaps_not_at_all() {
    let recording = Recording::start();
    let (gpu, now) = (GpuTimeline::new("GPU 0", 1.0), Timestamp::now());
    gpu.sync(SHIFT, now..now).unwrap();
    let (queue, between) = (gpu.queue("graphics"), now..now + Duration::from_millis(1));
    for (name, start, end) in [("outer", 100, 1100), ("inner", 200, 700), ("later", 3000, 3500)] {
        queue.stage_at("render", name, SHIFT + start..SHIFT + end, between.clone()).unwrap();
    }
    let (_, trace) = recording.finish();

    let now = now.as_boot_nanos() as i64;
    let spans: Vec<_> = stages(&trace).iter().map(|it| (it.start - now, it.end - now)).collect();
    assert_eq!(spans, [(100, 1100), (200, 700), (3000, 3500)]);
    assert_eq!(counter(&trace, "GPU busy time"), [(now + 1100, 1000), (now + 3500, 1500)]);
    assert_eq!(trace.flows.len(), 0);
}

#[test]
fn queues_and_gpus_keep_their_tracks_across_threads_and_many_names() {
    let recording = Recording::start();
    thread::scope(|scope| {
        let (first, second) = (aligned("GPU 0"), aligned("GPU 1"));
        for queue in [first.queue("copy"), first.queue("compute"), second.queue("copy")] {
            scope.spawn(move || {
                // More than a sequence remembers.
                for index in 0..4200 {
                    let stage = trace_gpu_stage!(queue, "job", format_args!("job {index}"));
                    stage.finish(ticks()..ticks()).unwrap();
                }
            });
        }
    });
    let (report, trace) = recording.finish();

    assert_eq!(report.events_lost, 0);
    let counts: Vec<_> = names_by_queue(&trace)
        .iter()
        .map(|(queue, names)| format!("{queue}|{}", names.len()))
        .collect();
    assert_eq!(counts, ["GPU 0: compute|4200", "GPU 0: copy|4200", "GPU 1: copy|4200"]);
    assert_eq!(trace.gpus.len(), 2);
    assert!(trace.stages.iter().all(|it| it.queue.starts_with(&trace.gpus[&it.gpu_id])));
}

#[test]
fn stages_that_never_finish_are_lost_once_and_stay_out_of_the_next_session() {
    let queue = aligned("GPU 0").queue("graphics");
    let recording = Recording::start();
    drop(trace_gpu_stage!(queue, "render", "dropped"));
    let late = trace_gpu_stage!(queue, "render", "late");
    let (report, trace) = recording.finish();
    assert_eq!(missing(&report), [(MissingCause::Pending, 1), (MissingCause::NeverFinished, 1)]);
    assert_eq!(trace.stages.len(), 0);

    let recording = Recording::start();
    late.finish(ticks()..ticks()).unwrap();
    trace_gpu_stage!(queue, "render", "fresh").finish(ticks()..ticks()).unwrap();
    let (report, trace) = recording.finish();
    assert_eq!(report.events_lost, 0);
    assert_eq!(names(&trace), ["fresh"]);
}

#[test]
fn each_output_reports_the_stages_that_it_missed_and_a_snapshot_has_their_causes() {
    let (turn, queue) = (Turn::take(), aligned("GPU 0").queue("graphics"));
    let session = Session::builder().in_memory(8 << 20).categories("render").start().unwrap();
    drop(trace_gpu_stage!(queue, "render", "dropped"));
    let capture = session.add_output(solco::Output::file(turn.path("late"))).unwrap();
    assert!(trace_gpu_stage!(queue, "render", "unwritten").finish(0..0).is_err());
    assert_eq!(missing(&capture.finish().unwrap()), [(MissingCause::BadTimestamps, 1)]);
    let handle = session.handle();
    let all = missing(&session.finish().unwrap());
    assert_eq!(all, [(MissingCause::BadTimestamps, 1), (MissingCause::NeverFinished, 1)]);
    handle.snapshot(turn.path("snapshot")).unwrap();
    assert_eq!(missing_in(&Decoded::load_lossy(turn.path("snapshot"))), all);
}

#[test]
fn a_better_alignment_does_not_make_neighbours_overlap() {
    let recording = Recording::start();
    let (gpu, now) = (GpuTimeline::new("GPU 0", 1.0), Timestamp::now());
    let (queue, after) = (gpu.queue("graphics"), |micros| now + Duration::from_micros(micros));
    gpu.sync(SHIFT, now..after(400)).unwrap();
    queue.stage_at("render", "first", SHIFT + 1000..SHIFT + 2000, now..after(900)).unwrap();
    // The middle of what is known moves back by 50 µs.
    gpu.sync(SHIFT, now..after(300)).unwrap();
    queue.stage_at("render", "second", SHIFT + 2000..SHIFT + 3000, now..after(900)).unwrap();
    let (_, trace) = recording.finish();

    let [first, second] = &stages(&trace)[..] else { panic!("not two stages") };
    assert_eq!((&*second.name, second.start), ("second", first.end));
    let stated = counter(&trace, "GPU alignment error");
    assert!(matches!(stated[..], [(at, bound)] if at == first.start && bound >= first.bound));
}

#[test]
fn the_alignment_error_makes_way_for_a_users_argument() {
    let (queue, recording) = (aligned("GPU 0").queue("graphics"), Recording::start());
    let stage = trace_gpu_stage!(queue, "render", "pass", alignment_error_ns = 0.5);
    stage.finish(ticks()..ticks()).unwrap();
    let (_, trace) = recording.finish();
    assert_eq!(trace.stages[0].arguments["alignment_error_ns"], "0.5");
    assert!(stages(&trace)[0].bound > 0);
}
