//! `examples/scene.rs` in a window, as a user runs it. It needs a display, lavapipe and the trace processor.

use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use solco_test_support::{Trace, Turn, eventually};

const FRAMES: u64 = 60;

fn scene() -> Command {
    let path = std::env::current_exe().unwrap().with_file_name("../examples/scene");
    assert!(path.exists(), "build it first: cargo build --example scene");
    let mut command = Command::new(path);
    command.env("WGPU_BACKEND", "vulkan").env("WGPU_ADAPTER_NAME", "llvmpipe");
    command
}

fn solco(arguments: &[&str], output: &Path) -> bool {
    let path: PathBuf = std::env::var_os("SOLCO_COMMAND")
        .expect("SOLCO_COMMAND must name the `solco` command")
        .into();
    let mut command = Command::new(path);
    command.args(arguments).arg("-o").arg(output).stdout(Stdio::null()).stderr(Stdio::null());
    command.status().unwrap().success()
}

struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        let _ = (self.0.kill(), self.0.wait());
    }
}

fn stages(trace: &mut Trace, name: &str) -> u64 {
    trace.count(&format!("gpu_slice where name = '{name}'"))
}

#[test]
fn the_trace_has_systems_frames_gpu_work_with_arrows_and_diagnostics() {
    let turn = Turn::take();
    let output =
        scene().arg(FRAMES.to_string()).env("SOLCO_TRACE", turn.path("trace")).output().unwrap();
    let log = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success() && !log.contains("solco") && !log.contains("ERROR"), "{log}");
    let mut trace = Trace::load(turn.path("trace"));

    let frames = trace.count("slice where name = 'frame'");
    assert!(frames >= FRAMES, "{frames}");
    assert_eq!(
        trace.count(
            "slice join thread_track on thread_track.id = track_id where slice.name = 'spin'"
        ),
        frames
    );
    let threads = trace.lines("select distinct thread.name from slice join thread_track on thread_track.id = track_id join thread using (utid)");
    assert!(
        threads.iter().any(|it| it == "Render thread")
            && threads.iter().any(|it| it.starts_with("Compute Task")),
        "{threads:?}"
    );

    // The last frame's passes, in the order in which bevy runs them.
    let last = trace.lines("select name from gpu_slice where ts >= (select max(ts) from counter join counter_track on counter_track.id = track_id where name = 'GPU frame time') order by ts");
    let mut rest = last.iter();
    for name in ["early prepass", "main_opaque_pass_3d", "main_transparent_pass_3d", "upscaling"] {
        assert!(rest.any(|it| it == name), "no {name} in its place in {last:?}");
    }
    let cascades: std::collections::HashSet<_> =
        last.iter().filter(|it| it.contains("cascade")).collect();
    assert!(cascades.len() >= 4, "{last:?}");
    // On lavapipe, shading the pixels is most of the work.
    let heaviest =
        trace.lines("select name from gpu_slice group by name order by sum(dur) desc limit 1");
    assert_eq!(heaviest, ["main_opaque_pass_3d"]);

    let arrows = "gpu_slice as stage join slice as head on head.ts = stage.ts and head.name = 'start ' || stage.name
                  join flow on slice_in = head.id join slice as issue on issue.id = slice_out
                  where issue.name = 'issue ' || stage.name and issue.ts <= stage.ts";
    assert_eq!(trace.count(arrows), trace.count("gpu_slice"));
    let mut samples = |name| {
        trace.count(&format!(
            "counter join counter_track on counter_track.id = track_id where name = '{name}'"
        ))
    };
    assert!(samples("frame_time (ms)") >= FRAMES - 2 && samples("GPU utilisation") > 0);
    assert_eq!(samples("GPU frame time"), stages(&mut trace, "main_opaque_pass_3d"));
}

#[test]
fn a_flight_recorder_has_the_gpu_work_of_an_app_that_is_running() {
    let turn = Turn::take();
    let buffer = turn.path("buffer");
    let _scene =
        Running(scene().env("SOLCO_BUFFER", &buffer).stderr(Stdio::null()).spawn().unwrap());
    eventually("a snapshot has a pass", || {
        std::thread::sleep(std::time::Duration::from_secs(2));
        solco(&["snapshot", buffer.to_str().unwrap()], &turn.path("trace"))
            && stages(&mut Trace::load_overwritten(turn.path("trace")), "main_opaque_pass_3d") > 0
    });
}

#[test]
fn attaching_gives_frames_systems_and_gpu_work_each_time() {
    let turn = Turn::take();
    let scene = Running(scene().env("SOLCO_LISTEN", "1").stderr(Stdio::null()).spawn().unwrap());
    for _ in 0..2 {
        eventually("a recording has a pass", || {
            solco(
                &["record", "--pid", &scene.0.id().to_string(), "--duration", "3s"],
                &turn.path("trace"),
            ) && stages(&mut Trace::load(turn.path("trace")), "main_opaque_pass_3d") > 1
        });
        let mut trace = Trace::load(turn.path("trace"));
        assert!(
            trace.count("slice where name = 'frame'") > 1
                && trace.count("slice where name = 'spin'") > 1
        );
    }
}
