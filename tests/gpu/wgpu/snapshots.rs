//! A snapshot has the stages of the frame that it was taken for.

use std::time::Duration;

use solco::{Session, Triggers, trace_frame};
use solco_test_support::{Decoded, Turn, eventually};

use super::rig::Rig;
use crate::rows::names;

#[test]
fn a_snapshot_waits_for_the_stages_that_were_submitted() {
    let (turn, rig) = (Turn::take(), Rig::new());
    let session = Session::builder().in_memory(1 << 20).start().unwrap();
    rig.gpu.submit_frame([rig.timed("just now", 200).finish()]);
    let (handle, path) = (session.handle(), turn.path("snapshot"));
    std::thread::scope(|scope| _ = scope.spawn(|| handle.snapshot(&path).unwrap()));
    assert_eq!(names(&Decoded::load(path)), ["just now"]);
}

#[test]
fn the_snapshot_of_a_slow_frame_has_its_stages_while_the_frames_go_on() {
    let (turn, rig) = (Turn::take(), Rig::new());
    let triggers = Triggers::new(turn.path("hitch")).on_slow("frame", Duration::from_secs(1));
    let session = Session::builder().in_memory(1 << 20).triggers(triggers).start().unwrap();
    trace_frame!("test", "frame");
    std::thread::sleep(Duration::from_millis(1100));
    rig.gpu.submit_frame([rig.timed("of the slow frame", 200).finish()]);
    eventually("the snapshot is written", || {
        trace_frame!("test", "frame");
        rig.gpu.submit_frame([rig.timed("later", 1).finish()]);
        turn.path("hitch.0001").exists()
    });
    session.finish().unwrap();
    assert_eq!(names(&Decoded::load(turn.path("hitch.0001")))[0], "of the slow frame");
}

#[test]
fn a_stage_that_a_snapshot_cannot_have_is_issued_and_unfinished() {
    let (turn, rig) = (Turn::take(), Rig::new());
    let session = Session::builder().in_memory(1 << 20).start().unwrap();
    rig.submit(rig.timed("done", 1));
    let _unsubmitted = rig.timed("on its way", 1);
    session.snapshot(turn.path("snapshot")).unwrap();
    let trace = Decoded::load(turn.path("snapshot"));
    assert_eq!(
        (names(&trace), trace.count(|it| it.name == "issue on its way")),
        (vec!["done".to_owned()], 1)
    );
    let file = std::fs::File::open(turn.path("snapshot")).unwrap();
    let mut reader = solco_read::Reader::new(file, String::new()).unwrap();
    assert!(reader.by_ref().count() > 0);
    assert_eq!(
        reader.warnings(),
        ["GPU stages were issued and are unfinished (1), from \"on its way\" on"]
    );
}
