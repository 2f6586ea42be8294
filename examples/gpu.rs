//! Renders a swirl of particles without a window, three frames in flight, and writes
//! gpu.perfetto-trace and the last frame, gpu.ppm.
//!
//! `cargo run --release --example gpu --features wgpu-31`

#[path = "gpu/renderer.rs"]
mod renderer;

use std::error::Error;
use std::process::ExitCode;
use std::sync::mpsc;
use std::thread;

use futures::executor::block_on;
use renderer::{FRAMES_IN_FLIGHT, Renderer, SIZE};
use solco::prelude::*;
use solco::wgpu31::GpuTracer;
use wgpu31 as wgpu;

const TRACE: &str = "gpu.perfetto-trace";
const PICTURE: &str = "gpu.ppm";
const FRAMES: u32 = 12;

fn main() -> ExitCode {
    run().map_or_else(
        |error| {
            eprintln!("{error}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

fn run() -> Result<(), Box<dyn Error>> {
    let (device, queue) = open_device()?;
    let gpu = GpuTracer::new(&device, &queue);
    let renderer = Renderer::new(&device, &gpu);

    let session = Session::builder().file(TRACE).start()?;
    println!("{}: {}", device.adapter_info().name, gpu.status());
    let pixels = animate(&renderer)?;
    let report = session.finish()?;

    std::fs::write(PICTURE, [format!("P6 {SIZE} {SIZE} 255\n").into_bytes(), pixels].concat())?;
    println!("Rendered {FRAMES} frames; the last is {PICTURE}.");
    println!("{TRACE}: {report}");
    println!("To see it, open https://ui.perfetto.dev and drop the file on the page.");
    Ok(())
}

fn open_device() -> Result<(wgpu::Device, wgpu::Queue), Box<dyn Error>> {
    let descriptor = wgpu::InstanceDescriptor::new_without_display_handle_from_env();
    let adapter = block_on(wgpu::Instance::new(descriptor).request_adapter(&Default::default()));
    let adapter = adapter.map_err(|error| {
        format!(
            "There is no GPU adapter ({error}).\nInstall your GPU's Vulkan driver, or one that runs \
             on the CPU: on Debian and Ubuntu, `apt install mesa-vulkan-drivers`."
        )
    })?;
    let wanted = GpuTracer::FEATURES | wgpu::Features::PIPELINE_STATISTICS_QUERY;
    let required_features = adapter.features() & wanted;
    let descriptor = wgpu::DeviceDescriptor { required_features, ..Default::default() };
    Ok(block_on(adapter.request_device(&descriptor))?)
}

/// One thread records frames. Async tasks await their pixels, and hand their buffers back.
fn animate(renderer: &Renderer) -> Result<Vec<u8>, Box<dyn Error>> {
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(1)
        .thread_name("darkroom")
        .build()?;
    let (hand_back, free_buffers) = mpsc::channel();
    for _ in 0..FRAMES_IN_FLIGHT {
        hand_back.send(renderer.pixel_buffer())?;
    }
    let executor = runtime.handle();
    let render = move || {
        let mut last = None;
        for number in 0..FRAMES {
            trace_frame!("app", "frame", number);
            let buffer = renderer.wait_for(|| free_buffers.try_recv().ok());
            let arrival = renderer.render(number, &buffer);

            let hand_back = hand_back.clone();
            let read = async move {
                let pixels = arrival.await.ok().and_then(|_| develop(&buffer));
                let _ = hand_back.send(buffer);
                pixels
            };
            last = Some(executor.spawn(trace_task!("app", "read frame", number).wrap(read)));
        }
        let last = last?;
        renderer.wait_for(|| last.is_finished().then_some(()));
        block_on(last).ok()?
    };
    let pixels = thread::scope(|scope| {
        let thread = thread::Builder::new().name("render".into()).spawn_scoped(scope, render)?;
        std::io::Result::Ok(thread.join().ok().flatten())
    })?;
    Ok(pixels.ok_or("the last frame could not be read back")?)
}

/// Turns a mapped frame into RGB, and unmaps it.
fn develop(buffer: &wgpu::Buffer) -> Option<Vec<u8>> {
    trace_event!("app", "develop", bytes = buffer.size());
    let rgba = buffer.get_mapped_range(..).ok()?;
    let rgb = rgba.chunks(4).flat_map(|pixel| &pixel[..3]).copied().collect();
    drop(rgba);
    buffer.unmap();
    Some(rgb)
}
