//! loom's models of a buffer that is read while its writer runs on.

use std::rc::Rc;

use solco_test_atomics::{explore, spawn};

use super::{Buffer, Checkpoint, HistoryWriter, Segment};
use crate::os::{Region, RegionLease};

/// Its history holds two of the segments below.
fn buffer() -> Rc<Buffer> {
    let words = |count| Region::anonymous(count).unwrap();
    Rc::new(Buffer {
        header: words(512),
        losses: words(1),
        table: words(1),
        checkpoints: [words(16), words(16)],
        rings: Vec::new(),
        ring_regions: Vec::new(),
        history: words(16),
        process: Default::default(),
        source_locations: false,
        file: None,
        _lease: RegionLease(words(1)),
    })
}

#[test]
fn what_is_overwritten_during_a_copy_is_never_taken_for_damage() {
    explore(|| {
        let (buffer, mut writer) = (buffer(), HistoryWriter::default());
        let own = Rc::clone(&buffer);
        let mut append = move |block| {
            writer.append(
                &own,
                &Segment { starts_block: true, block, nanos: 0, packets: &[1], openings: &[] },
            );
        };
        (0..2).for_each(&mut append);
        let drain = spawn(move || append(2));
        let history = buffer.copy_history(16).unwrap();
        let (segments, is_damaged) = history.segments();
        assert!(!is_damaged && segments.last().unwrap().block == 1);
        drain.join().unwrap();
    });
}

#[test]
fn a_checkpoint_that_is_announced_is_whole() {
    explore(|| {
        let buffer = buffer();
        let own = Rc::clone(&buffer);
        let state = Checkpoint { head: 5, ..Checkpoint::default() };
        let reader = spawn(move || own.latest_checkpoint().unwrap().0.head);
        buffer.publish(&state, [].iter(), &mut Vec::new());
        assert!([0, 5].contains(&reader.join().unwrap()));
    });
}
