//! What a traced instance adds to recording draws while no session runs.

use std::time::Instant;

use crate::rig::Rig;
use crate::{median, verdict, wgpu};

const DRAWS: u32 = 10_000;
const PASSES: u32 = 10;
const ROUNDS: usize = 301;
const TARGET: f64 = 1.02;

fn record(rig: &Rig, pipeline: &wgpu::RenderPipeline) -> f64 {
    let (start, mut encoder) = (Instant::now(), rig.encoder());
    for _ in 0..PASSES {
        let mut pass = rig.render_pass(&mut encoder, None);
        pass.set_pipeline(pipeline);
        (0..DRAWS / PASSES).for_each(|index| pass.draw(0..3, index..index + 1));
    }
    let _commands = encoder.finish();
    start.elapsed().as_secs_f64()
}

pub fn report() -> bool {
    let rigs = [Rig::with(wgpu::Features::empty()), Rig::traced(wgpu::Features::empty())];
    let pipelines = rigs.each_ref().map(Rig::triangle_pipeline);
    let round = |round: usize| {
        let mut times = [0.0; 2];
        for index in [round % 2, 1 - round % 2] {
            times[index] = record(&rigs[index], &pipelines[index]);
        }
        times[1] / times[0]
    };
    let ratio = median((0..ROUNDS).map(round).collect());
    println!(
        "\n{DRAWS} draws without a session, traced over plain: {ratio:.3}  {}",
        verdict(ratio <= TARGET)
    );
    ratio <= TARGET
}
