//! solco in a real browser and under WASI. `testing/web` has the programs, and `tools/test web` builds them.
#![cfg(all(unix, not(target_env = "musl"), feature = "read"))]

use std::path::{Path, PathBuf};
use std::process::Command;

use solco_test_support::{Trace, Turn};

fn built(name: &str) -> PathBuf {
    Path::new(&std::env::var("SOLCO_TEST_WEB").expect("run this with `tools/test web`")).join(name)
}

fn runner(name: &str) -> Command {
    Command::new(Path::new(env!("CARGO_MANIFEST_DIR")).join("testing/web").join(name))
}

/// The file with what `script` has given in a page.
fn in_page(turn: &Turn, wgpu: &str, script: &str, options: &[&str]) -> PathBuf {
    let status = runner("in-browser")
        .arg(built(wgpu))
        .arg(turn.path("out"))
        .arg(script)
        .args(options)
        .status();
    assert!(status.unwrap().success());
    turn.path("out")
}

fn trace_of(script: &str) -> Trace {
    Trace::load(in_page(&Turn::take(), "wgpu-31", script, &[]))
}

fn text_of(script: &str, options: &[&str]) -> String {
    std::fs::read_to_string(in_page(&Turn::take(), "wgpu-31", script, options)).unwrap()
}

fn clock_step(trace: &mut Trace) -> i64 {
    trace.one(
        "select cast(str_value as int) as step from metadata where name = 'cr-solco.clock_step_ns'",
    )
}

const ONE_SLICE: &str =
    "const recording = new solco.Recording(); recording.send(); const trace = recording.finish();";

#[test]
#[ignore = "needs Chromium and the trace processor"]
fn every_kind_of_event_keeps_its_order_under_a_coarse_clock() {
    let mut trace = trace_of("return solco.every_kind()");
    let rounds = trace.tree("name in ('round', 'decode', 'expand')");
    assert_eq!(rounds, ["round", "  decode", "    expand"].repeat(50));
    let tasks = trace.tree("name in ('request', 'first', 'second', 'query') and track_id not in (select id from thread_track)");
    assert_eq!(tasks, ["request", "first", "second", "  query"].repeat(2));
    assert_eq!(trace.count("slice where name = 'query' and dur between 29e6 and 5e9"), 2);
    assert_eq!(trace.count("slice where name = 'load' and dur between 299e6 and 5e9"), 1);
    assert_eq!(
        trace.count(
            "slice join slice parent on slice.parent_id = parent.id where parent.name = 'parse'"
        ),
        1
    );
    let values = "select cast(value as int) as n from counter join track on track.id = track_id where name = 'rounds' order by ts";
    assert_eq!(trace.rows::<i64>(values), Vec::from_iter(0..50));
    assert!(
        trace.count("counter join track on track.id = track_id where name = 'resident memory'") > 2
    );
    assert_eq!(trace.lines("select process.name as page, thread.name from thread join process using (upid) where tid != 0"), ["game.html|main"]);
    assert_eq!(trace.count("metadata where str_value glob '*secret*'"), 0);
}

#[test]
#[ignore = "needs Chromium and the trace processor"]
fn the_trace_says_how_coarse_the_clock_was() {
    for (options, micros) in [(&[][..], 100), (&["--isolated"], 5)] {
        let turn = Turn::take();
        let path = in_page(&turn, "wgpu-31", &format!("{ONE_SLICE} return trace"), options);
        assert_eq!((clock_step(&mut Trace::load(&path)) + 500) / 1000, micros);
        let mut reader = solco::read::Reader::open(path).unwrap();
        assert_eq!(reader.slices().count(), 1);
        let warnings = reader.warnings();
        assert!(
            warnings.len() == 1 && warnings[0].contains(&format!("steps of {micros}µs")),
            "{warnings:?}"
        );
    }
}

#[test]
#[ignore = "needs Chromium and the trace processor"]
fn a_page_that_never_yields_loses_nothing_and_does_not_grow() {
    let mut trace = trace_of("return solco.flat_out()");
    let steps: Vec<i64> = trace.rows("select extract_arg(arg_set_id, 'debug.n') as n from slice where name = 'step' and depth = 1 order by ts");
    assert!(
        steps.len() > 10_000
            && steps.iter().rev().zip((0..1_000_000).rev()).all(|(n, expected)| *n == expected)
    );
    assert_eq!(trace.tree("depth = 0"), ["life…"]);
    // The drain's work is not taken for the program's.
    assert!(trace.count("slice where name = 'solco: ring full'") > 0);
    let (warm, growth): (u64, u64) = trace.one(
        "select extract_arg(arg_set_id, 'debug.warm') as warm, extract_arg(arg_set_id, 'debug.growth') as growth
         from slice where name = 'memory'",
    );
    assert!(warm < 8 << 20 && growth < 512 << 10, "{warm} and {growth}");
}

#[test]
#[ignore = "needs Chromium and the trace processor"]
fn a_writer_gets_the_events_unasked_and_does_not_feed_itself() {
    let mut trace = trace_of("return solco.unasked()");
    assert_eq!(trace.count("slice where name = 'step' and dur > 0"), 1000);
    assert_eq!(trace.count("slice where name = 'inside the writer'"), 0);
}

#[test]
#[ignore = "needs Chromium"]
fn what_a_browser_cannot_do_is_named() {
    let said = text_of("return solco.refusals()", &[]);
    for cause in
        ["has no files", "no file can be mapped", "no socket", "need a thread", "only on Linux"]
    {
        assert!(said.contains(cause), "{said}");
    }
    let open = format!(
        "{ONE_SLICE} try {{ solco.open_in(viewer, trace) }} catch (error) {{ return error.message }}"
    );
    assert!(text_of(&open, &["--isolated"]).contains("cross-origin isolated"));
}

#[test]
#[ignore = "needs Chromium and the trace processor"]
fn a_page_and_its_workers_merge_into_one_timeline() {
    let mut trace = trace_of(
        "const recording = new solco.Recording(), traces = [];
         for (const name of ['physics', 'audio']) {
           const worker = new Worker('worker.js', {type: 'module', name});
           worker.postMessage(recording.send());
           traces.push(await new Promise(resolve => worker.onmessage = event => resolve(event.data)));
         }
         recording.send();
         return solco.merge(recording.finish(), ...traces);",
    );
    let slices = trace.lines(
        "select slice.name, process.name as who from slice join thread_track on thread_track.id = track_id
         join thread using (utid) join process using (upid) order by ts",
    );
    assert_eq!(
        slices,
        ["send|game.html", "receive|physics", "send|game.html", "receive|audio", "send|game.html"]
    );
    assert_eq!(trace.count("flow"), 2);
}

#[test]
#[ignore = "needs Chromium and the trace processor"]
fn a_trace_is_downloaded_or_opened_in_the_viewer() {
    assert_eq!(trace_of(&format!("{ONE_SLICE} solco.download(trace)")).tree("1"), ["send"]);
    let shown = text_of(&format!("{ONE_SLICE} solco.open_in(viewer, trace)"), &[]);
    assert!(shown.starts_with("[\"my page") && shown.ends_with(",\"send\"]"), "{shown}");
}

#[test]
#[ignore = "needs Chromium and the trace processor"]
fn webgpus_passes_are_timed_by_a_tracer_and_by_an_instance() {
    // Chromium does this too, but not with the flag that allows a software GPU.
    let coarsen = "const get = GPUBuffer.prototype.getMappedRange;
        GPUBuffer.prototype.getMappedRange = function (...range) {
          const bytes = get.apply(this, range);
          if (this.label == 'solco: readback') new BigUint64Array(bytes).forEach((it, at, all) => all[at] = it & ~0xffffn);
          return bytes;
        };";
    let cases = [
        ("wgpu-30", "tracer", ""),
        ("wgpu-30", "instance", coarsen),
        ("wgpu-31", "tracer", coarsen),
        ("wgpu-31", "instance", ""),
    ];
    for (wgpu, way, first) in cases {
        let turn = Turn::take();
        let mut trace =
            Trace::load(in_page(&turn, wgpu, &format!("{first} return solco.by_{way}()"), &[]));
        assert_eq!(trace.count("gpu_track where name = 'WebGPU: queue'"), 1);
        assert_eq!(
            trace.lines("select name from gpu_slice order by ts, id"),
            ["stir", "clear"].repeat(13),
            "{wgpu} {way}"
        );
        assert_eq!(trace.count("gpu_slice where name = 'stir' and dur between 2e5 and 1e9"), 13);
        let arrows =
            "flow join slice issue on issue.id = slice_out join slice start on start.id = slice_in
                      where issue.name glob 'issue *' and start.ts >= issue.ts";
        assert_eq!(trace.count(arrows), 26);
        // The bound must own up to both coarse clocks.
        let bounds: (i64, i64) = trace.one(
            "select min(bound) as least, max(bound) as most from
             (select cast(extract_arg(arg_set_id, 'alignment_error_ns') as int) as bound from gpu_slice)",
        );
        assert!(bounds.0 >= clock_step(&mut trace) && bounds.1 < 1_000_000_000, "{bounds:?}");
        assert_eq!(trace.count("slice where name = 'presented frame'") > 0, way == "instance");
    }
}

#[test]
#[ignore = "needs Node.js and the trace processor"]
fn wasi_writes_a_whole_file_however_it_ends() {
    for (ending, life) in [("return", "life"), ("exit", "life…"), ("panic", "life…")] {
        let (turn, mut command) = (Turn::take(), runner("in-wasi"));
        command.arg(built("wasm32-wasip1/debug/wasi.wasm")).arg(ending);
        let output =
            command.current_dir(turn.path("")).env("SOLCO_TRACE", "trace").output().unwrap();
        assert_eq!(output.status.success(), ending == "return", "{output:?}");
        let mut trace = Trace::load(turn.path("trace"));
        assert_eq!(trace.tree("name = 'life'"), [life]);
        assert_eq!(trace.count("slice where name in ('span', 'task') and dur > 0"), 2);
        assert_eq!(
            trace.count(
                "counter join track on track.id = track_id where name = 'count' and value = 7"
            ),
            1
        );
        assert_eq!(trace.count("slice where name = 'decode' and depth = 1 and dur > 0"), 100_000);
    }
}
