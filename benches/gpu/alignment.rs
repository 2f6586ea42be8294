//! Stages of a 60 Hz loop, against where lavapipe's known clock says they were.

use std::thread;
use std::time::Duration;

use crate::rig::{Rig, Witness};
use crate::rows::{Recording, stages};
use crate::{median, verdict};

const FRAMES: usize = 600;
const TARGET_ERROR_MICROS: f64 = 100.0;
const TARGET_BOUND_MICROS: f64 = 500.0;

/// The call that the loop makes in each frame.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Call {
    SubmitFrame,
    CollectBefore,
    /// It finds the queue busy, so it sends no probes.
    CollectAfter,
}

pub fn report() -> bool {
    println!("\nalignment over {FRAMES} frames at 60 Hz, in µs");
    println!("call           median error  largest  median bound  largest  outside their bound");
    let met = [Call::SubmitFrame, Call::CollectBefore, Call::CollectAfter].map(row);
    !met.contains(&false)
}

fn row(call: Call) -> bool {
    let (recording, rig) = (Recording::start(), Rig::with_known_clock());
    let mut witness = Witness::new(&rig);
    for _ in 0..FRAMES {
        let commands = [witness.stage(&rig, 8)];
        if call == Call::CollectBefore {
            rig.gpu.collect();
        }
        match call {
            Call::SubmitFrame => rig.gpu.submit_frame(commands),
            _ => rig.queue.submit(commands),
        };
        if call == Call::CollectAfter {
            rig.gpu.collect();
        }
        thread::sleep(Duration::from_micros(16_500));
    }
    rig.gpu.flush();
    let starts = witness.starts(&rig);
    let stages = stages(&recording.finish().1);
    assert_eq!(stages.len(), FRAMES);

    let (mut errors, mut bounds, mut outside) = (Vec::new(), Vec::new(), 0);
    for (stage, (earliest, latest)) in stages.iter().zip(starts) {
        // To the farther of the two timestamps around the true start.
        errors.push((stage.start - earliest).max(latest - stage.start) as f64 / 1e3);
        bounds.push(stage.bound as f64 / 1e3);
        outside += usize::from((earliest - stage.start).max(stage.start - latest) > stage.bound);
    }
    let largest = |values: &[f64]| values.iter().copied().fold(0.0, f64::max);
    let (worst_error, worst_bound) = (largest(&errors), largest(&bounds));
    let (error, bound) = (median(errors), median(bounds));
    let is_met = outside == 0
        && (call == Call::CollectAfter
            || error <= TARGET_ERROR_MICROS && worst_bound <= TARGET_BOUND_MICROS);
    println!(
        "{:<14} {error:>12.0} {worst_error:>8.0} {bound:>13.0} {worst_bound:>8.0} {outside:>20}  {}",
        format!("{call:?}"),
        verdict(is_met)
    );
    is_met
}
