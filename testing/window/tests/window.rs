//! A window that presents and is resized, while a second thread calibrates and flushes. wgpu panics
//! if that thread's submission gets in the way of `Surface::configure`.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::thread;

use solco::Session;
use solco_gpu_window::{PASSES, Window, wgpu};
use solco_test_support::{Trace, Turn};
use winit::event_loop::EventLoop;

const RESIZES: u32 = 300;
const CALIBRATIONS: u32 = 20;
const MAX_FRAMES: u32 = 20_000;

fn main() {
    let mut events =
        EventLoop::new().expect("it needs a display: run it through tools/with-display");
    for backend in [wgpu::Backends::VULKAN, wgpu::Backends::GL] {
        check(&mut events, backend);
        check_traced(&mut events, backend);
    }
    println!("4 passed, 0 failed");
}

/// On a traced instance, each window's presents are its frames.
fn check_traced(events: &mut EventLoop<()>, backend: wgpu::Backends) {
    let turn = Turn::take();
    let session = Session::builder().file(turn.path("trace")).start().unwrap();
    let mut windows = [(); 2].map(|()| Window::open_traced(events, backend));
    let mut drawn = [0; 2];
    for _ in 0..60 {
        for (window, drawn) in windows.iter_mut().zip(&mut drawn) {
            *drawn += u64::from(window.frame(events).is_some());
        }
    }
    assert_eq!(session.finish().unwrap().events_lost, 0);
    let (mut trace, all) = (Trace::load(turn.path("trace")), drawn[0] + drawn[1]);
    let counts = ["presented frame", "presented frame of surface 2", "present"]
        .map(|name| trace.count(&format!("slice where name = '{name}'")));
    assert_eq!(counts, [drawn[0], drawn[1], all], "{backend:?}");
    assert_eq!(trace.count("gpu_slice"), all * PASSES.len() as u64);
    let frame_times = trace.count(
        "counter join counter_track on counter_track.id = track_id where name = 'GPU frame time'",
    );
    assert_eq!(frame_times, all, "{backend:?}");
}

/// Ends the second thread even if the first one panics.
struct SetOnDrop<'a>(&'a AtomicBool);

impl Drop for SetOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}

fn check(events: &mut EventLoop<()>, backend: wgpu::Backends) {
    let turn = Turn::take();
    let session = Session::builder().file(turn.path("trace")).start().unwrap();
    let mut window = Window::open(events, backend);
    assert!(window.gpu.status().is_on(), "{backend:?}: {}", window.gpu.status());
    let (gpu, is_over, calibrations) =
        (window.gpu.clone(), AtomicBool::new(false), AtomicU32::new(0));
    let mut drawn = 0;
    thread::scope(|scope| {
        scope.spawn(|| {
            while !is_over.load(Relaxed) {
                gpu.calibrate();
                gpu.flush();
                calibrations.fetch_add(1, Relaxed);
            }
        });
        let _over = SetOnDrop(&is_over);
        for frame in 0.. {
            if window.resizes >= RESIZES && calibrations.load(Relaxed) >= CALIBRATIONS {
                break;
            }
            assert!(
                frame < MAX_FRAMES,
                "{} resizes, {calibrations:?} calibrations",
                window.resizes
            );
            window.request_size(200 + frame % 100, 150 + frame % 70);
            drawn += u64::from(window.frame(events).is_some());
        }
    });
    let report = session.finish().unwrap();
    assert!(report.is_clean(), "{backend:?}: {report}");

    let mut trace = Trace::load(turn.path("trace"));
    assert!(drawn > 0);
    assert_eq!(
        trace.lines("select name from gpu_slice where dur > 0 order by ts"),
        PASSES.repeat(drawn as usize)
    );
    let forwards =
        "flow join slice as issue on issue.id = slice_out join slice as head on head.id = slice_in
                    where issue.name glob 'issue *' and head.name glob 'start *'";
    assert_eq!(trace.count(forwards), 2 * drawn);
    assert_eq!(trace.count("counter join counter_track on counter_track.id = track_id where name = 'GPU frame time'"), drawn);
}
