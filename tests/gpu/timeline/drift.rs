//! Clocks that run at different rates. `Simulator::finish` holds every stage to its stated bound.

use super::simulator::{MICRO, MILLI, SECOND, Simulator, largest};

/// From 40 to 60 ppm and back, every ten minutes.
fn wandering(second: u64) -> f64 {
    50.0 - 10.0 * (second as f64 / 600.0 * std::f64::consts::TAU).cos()
}

#[test]
fn an_hour_of_drift_is_followed_with_a_pair_every_ten_seconds() {
    for sign in [1.0, -1.0] {
        let mut gpu = Simulator::new(52.083_333);
        for second in 0..3600 {
            gpu.drift_ppm = sign * wandering(second);
            if second % 10 == 0 {
                gpu.sync();
            }
            gpu.frame();
            gpu.pass(SECOND - SECOND / 60);
        }
        let outcome = gpu.finish();
        assert_eq!(outcome.lost, 0);
        // The first two pairs show the drift. Uncorrected, it would add up to 180 ms.
        assert!(largest(&outcome.errors[10..]) < 50 * MICRO, "{}", largest(&outcome.errors[10..]));
        assert!(largest(&outcome.bounds[10..]) < 150 * MICRO, "{}", largest(&outcome.bounds[10..]));
    }
}

#[test]
fn an_hour_of_drift_is_followed_from_one_pair_and_loose_frames() {
    for sign in [1.0, -1.0] {
        let mut gpu = Simulator::new(1.0);
        gpu.sync();
        for second in (0..3600).step_by(2) {
            gpu.drift_ppm = sign * wandering(second);
            for _ in 0..8 {
                gpu.frame();
                gpu.pass(SECOND / 4 - SECOND / 60);
            }
        }
        let outcome = gpu.finish();
        assert_eq!(outcome.lost, 0);
        // Each frame by itself leaves 13 ms of room.
        assert!(largest(&outcome.errors) < 700 * MICRO, "{}", largest(&outcome.errors));
    }
}

#[test]
fn loose_frames_do_not_spoil_a_calibration_that_still_holds() {
    let mut gpu = Simulator::new(1.0);
    gpu.sync();
    gpu.frames(60 * 120);
    let outcome = gpu.finish();
    assert!(largest(&outcome.errors) < 20 * MICRO, "{}", largest(&outcome.errors));
    assert!(outcome.bounds[0] < 20 * MICRO);
    assert!(largest(&outcome.bounds) > 5 * MILLI, "the bound must own up to unseen drift");
}

#[test]
fn without_any_pair_a_stage_is_placed_soon_after_its_issue() {
    let mut gpu = Simulator::new(1.0);
    gpu.drift_ppm = 50.0;
    gpu.frames(600);
    let outcome = gpu.finish();
    assert_eq!((outcome.lost, outcome.has_overlaps), (0, false));
    // The middle of the frame would be 4.5 ms late.
    assert!(largest(&outcome.errors) < 2300 * MICRO, "{}", largest(&outcome.errors));
}
