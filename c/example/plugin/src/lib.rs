//! An audio effect. It only marks what it does, and its host's session records that.

use solco::prelude::*;

/// Rounds off the peaks of a block of samples.
#[unsafe(no_mangle)]
pub extern "C" fn process(samples: &mut [f32; 256]) {
    trace_event!("effect", "soft clip", samples = samples.len());
    samples.iter_mut().for_each(|sample| *sample = sample.tanh());
    trace_counter!("effect", "peak", samples.iter().copied().fold(0.0, f32::max));
}
