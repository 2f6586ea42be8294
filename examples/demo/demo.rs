//! Renders an animation on several threads, saves it through an async stage, and writes
//! demo.perfetto-trace.
//!
//! `cargo run --release --example demo`

mod archive;
mod renderer;

use solco::prelude::*;

const TRACE: &str = "demo.perfetto-trace";
const FRAMES: u32 = 8;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    // The application's whole part. The two modules know nothing of it.
    let session = Session::builder().file(TRACE).source_locations(true).start()?;

    let archive = archive::Archive::open()?;
    renderer::with_workers(3, |renderer| {
        for number in 0..FRAMES {
            trace_frame!("app", "frame", number);
            archive.save(number, renderer.render(number as f32 / FRAMES as f32));
        }
    });
    let bytes = archive.close();

    let report = session.finish()?;
    println!("Rendered {FRAMES} frames and packed them into {bytes} bytes.");
    println!("{TRACE}: {report}");
    println!("To see it, open https://ui.perfetto.dev and drop the file on the page.");
    Ok(())
}
