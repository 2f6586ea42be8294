//! The stated bound, against lavapipe's known clock. How narrow it is belongs to the benchmark.

use std::thread;
use std::time::Duration;

use super::rig::{Rig, Witness};
use crate::rows::{Recording, stages};

#[test]
#[ignore = "needs lavapipe"]
fn every_stage_is_within_the_bound_that_it_states() {
    let (recording, rig) = (Recording::start(), Rig::with_known_clock());
    let mut witness = Witness::new(&rig);
    for frame in 0..90 {
        if frame == 30 {
            rig.gpu.calibrate();
        }
        if frame < 60 {
            rig.queue.submit([witness.stage(&rig, 1)]);
            rig.gpu.collect();
        } else {
            rig.gpu.submit_frame([witness.stage(&rig, 1)]);
        }
        thread::sleep(Duration::from_millis(5));
    }
    rig.gpu.flush();
    let starts = witness.starts(&rig);
    let (_, trace) = recording.finish();

    let stages = stages(&trace);
    assert_eq!(stages.len(), 90);
    for (stage, (earliest, latest)) in stages.iter().zip(starts) {
        let allowed = earliest - stage.bound..=latest + stage.bound;
        assert!(allowed.contains(&stage.start), "{stage:?} began in {earliest}..{latest}");
    }
}
