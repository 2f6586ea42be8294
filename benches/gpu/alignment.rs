//! Stages of a 60 Hz loop, against where lavapipe's known clock says they were.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use crate::rig::{Rig, Witness};
use crate::rows::{Recording, stages};
use crate::{median, verdict};

const FRAMES: usize = 240;
const TARGET_MICROS: f64 = 100.0;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Calibration {
    Never,
    Once,
    EverySecond,
}

pub fn report() -> bool {
    println!("\nalignment over {FRAMES} frames at 60 Hz, in µs");
    println!("calibration  median error  largest  median bound  largest  outside their bound");
    let met = [Calibration::Once, Calibration::EverySecond, Calibration::Never].map(row);
    !met.contains(&false)
}

fn row(calibration: Calibration) -> bool {
    let (recording, rig) = (Recording::start(), Rig::with_known_clock());
    let (mut witness, is_over) = (Witness::new(&rig), AtomicBool::new(false));
    if calibration != Calibration::Never {
        rig.gpu.calibrate();
    }
    thread::scope(|scope| {
        scope.spawn(|| {
            while calibration == Calibration::EverySecond && !is_over.load(Relaxed) {
                thread::sleep(Duration::from_secs(1));
                rig.gpu.calibrate();
            }
        });
        for _ in 0..FRAMES {
            witness.stage(&rig, 8);
            rig.gpu.collect();
            thread::sleep(Duration::from_micros(16_500));
        }
        is_over.store(true, Relaxed);
    });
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
    let is_met = outside == 0 && (calibration == Calibration::Never || error <= TARGET_MICROS);
    println!(
        "{:<12} {error:>12.0} {worst_error:>8.0} {bound:>13.0} {worst_bound:>8.0} {outside:>20}  {}",
        format!("{calibration:?}"),
        verdict(is_met)
    );
    is_met
}
