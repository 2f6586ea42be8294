//! GPU stages, through `track_event`, `gpu.renderstages` or both.

use solco::prelude::*;
use solco::{GpuQueue, GpuTimeline, trace_gpu_stage};
use solco_test_support::{Decoded, Stage, Trace, assert_between, boot_nanos};

use crate::daemon::{Daemon, config};

const RENDER_STAGES: &str = "data_sources { config { name: 'gpu.renderstages' } }";
const STAGES: &str = "select gpu_slice.name, track.name as queue, dur,
                             extract_arg(arg_set_id, 'lights') as lights
                      from gpu_slice join track on track.id = track_id order by ts";
const EVENTS: &str =
    "select name from slice where id not in (select id from gpu_slice) order by ts";
const ARROWS: &str = "select a.name as issue, b.name as start from flow
                      join slice a on a.id = slice_out join slice b on b.id = slice_in";

/// The boot clock plays the GPU.
fn queue() -> GpuQueue {
    GpuTimeline::new("GPU 0", 1.0).queue("graphics")
}

/// Ticks that last `nanos` and are over by the time of the return.
fn run_for(nanos: u64) -> std::ops::Range<u64> {
    let start = Timestamp::now().as_boot_nanos();
    std::thread::sleep(std::time::Duration::from_millis(1));
    start..start + nanos
}

fn frame(queue: &GpuQueue) {
    trace_event!("render", "frame");
    trace_gpu_stage!(queue, "render", "shadows", lights = 3).finish(run_for(5000)).unwrap();
    trace_gpu_stage!(queue, "debug.render", "overlay").finish(run_for(6000)).unwrap();
    let (earliest, ticks) = (Timestamp::now(), run_for(7000));
    queue.stage_at("upload", "blit", ticks, earliest..Timestamp::now()).unwrap();
}

/// What the query `STAGES` would give.
fn stages(trace: &Decoded) -> Vec<String> {
    let line = |it: &Stage| {
        let lights = it.arguments.get("lights").map_or("null", String::as_str);
        format!("{}|{}|{}|{lights}", it.name, it.queue, it.end - it.start)
    };
    trace.stages.iter().map(line).collect()
}

fn expected_stages() -> [&'static str; 2] {
    ["shadows|GPU 0: graphics|5000|3", "blit|GPU 0: graphics|7000|null"]
}

#[test]
#[ignore = "needs traced and the trace processor"]
fn stages_and_arrows_equal_those_of_a_file() {
    let daemon = Daemon::running();
    let file = Session::builder().file(daemon.turn.path("file")).start().unwrap();
    frame(&queue());
    file.finish().unwrap();
    let _session = daemon.session();
    let recording = daemon.record("system", &config(""));
    frame(&queue());

    let rows = |mut trace: Trace| [STAGES, EVENTS, ARROWS].map(|sql| trace.lines(sql));
    let system = rows(Trace::load(recording.stop()));
    assert_eq!(system, rows(Trace::load(daemon.turn.path("file"))));
    assert_eq!(system[0], expected_stages());
    assert_eq!(system[2], ["issue shadows|start shadows"]);
}

#[test]
#[ignore = "needs traced"]
fn renderstages_gets_every_stage_once_and_turns_nothing_else_on() {
    let (daemon, queue) = (Daemon::running(), queue());
    let _session = daemon.session();
    let alone = daemon.record("alone", &format!("buffers {{ size_kb: 1024 }} {RENDER_STAGES}"));
    assert!(!trace_enabled!("render"));
    let before = boot_nanos();
    frame(&queue);
    let after = boot_nanos();
    let both = format!("{RENDER_STAGES} {}", config("disabled_categories: 'upload'"));
    let both = daemon.record("both", &both);
    frame(&queue);
    let (alone, both) = (alone.stop(), both.stop());
    assert!(!trace_gpu_stage!(queue, "render", "off").is_recording());

    let alone = Decoded::load(alone);
    assert_eq!(stages(&alone), expected_stages().repeat(2));
    assert_between(alone.stages[0].start, (before, after));
    assert_eq!((alone.slices.len(), alone.samples.len()), (0, 0));
    let both = Decoded::load(both);
    assert_eq!(stages(&both), expected_stages());
    assert_eq!(both.tree(), ["frame", "  issue shadows", "start shadows"]);
}

#[test]
#[ignore = "needs traced"]
fn a_stage_that_outlives_its_recording_does_not_spoil_the_next() {
    let (daemon, queue) = (Daemon::running(), queue());
    let _session = daemon.session();
    let first = daemon.record("first", &config(""));
    let (stage, ticks) = (trace_gpu_stage!(queue, "render", "late"), run_for(1000));
    first.stop();
    let second = daemon.record("second", &config(""));
    stage.finish(ticks).unwrap();
    frame(&queue);
    let trace = Decoded::load(second.stop());
    assert_eq!(stages(&trace)[1..], expected_stages());
    assert_eq!(trace.arrows(), ["issue shadows -> start shadows"]);
}
