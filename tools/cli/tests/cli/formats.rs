//! What each release has stored still opens whole. Never replace a sample: add one for a new format.
//!
//! Each is from `subject sample`, with `SOLCO_TRACE` or with a `SOLCO_BUFFER` of 256 KiB. A buffer
//! has the first round in its history, and the second still in a ring.

use std::path::{Path, PathBuf};

use solco_test_support::{Decoded, Trace};
use tempfile::tempdir;

use crate::stdout;

/// The buffers' snapshots, and the traces after `merge` has read them.
fn samples(folder: &Path) -> Vec<PathBuf> {
    let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures");
    let kinds = [("snapshot", "buffer"), ("merge", "perfetto-trace")];
    let open = |version, (command, ending)| {
        let name = format!("sample-{version}.{ending}");
        stdout(&[&command, &fixtures.join(&name), &"-o", &folder.join(&name)]);
        folder.join(name)
    };
    (1..=2).flat_map(|version| kinds.map(|kind| open(version, kind))).collect()
}

#[test]
fn every_kind_of_event_is_there() {
    let folder = tempdir().unwrap();
    for path in samples(folder.path()) {
        let trace = Decoded::load(&path);
        let round = [
            "scope",
            "instant",
            "frame",
            "span",
            "spawn inner",
            "spawn outer",
            "outer",
            "poll outer",
            "  inner",
            "  poll inner",
            "in task",
            "spawn tracked",
            "tracked",
            "poll tracked",
            "on disk",
        ];
        let tree = trace.tree_where(|it| it.name != "whole").join("|").replace("frame…", "frame");
        assert_eq!(tree, [round, round].concat().join("|"), "{path:?}");
        assert_eq!((trace.named("whole").len(), trace.flows.len()), (1, 8));
        for (round, (scope, outer)) in
            (0..).zip(trace.named("scope").iter().zip(trace.named("outer")))
        {
            assert_eq!(
                scope.shown_arguments(),
                ["late=1.5", "list[0]=1", "list[1]=2", &format!("round={round}")]
            );
            let result = (outer.number("round"), outer.text("outcome"), outer.number("polls"));
            assert_eq!(result, (round, "completed", 1));
        }
        let [first, second] = trace.counter("counter")[..] else { panic!("not two samples") };
        assert_eq!((first.track.uuid, first.value, second.value), (second.track.uuid, 0.0, 1.0));
    }
}

#[test]
#[ignore = "needs the trace processor"]
fn the_viewer_draws_both_rounds_on_the_same_tracks() {
    let folder = tempdir().unwrap();
    for path in samples(folder.path()) {
        let mut viewer = Trace::load(&path);
        Decoded::load(&path).assert_agrees_with(&mut viewer);
        let tracks = "select slice.name || ' on ' || track.name as place, count(distinct track_id)
            from slice join track on track.id = track_id
            where slice.name in ('span', 'outer', 'in task', 'on disk') group by 1";
        let expected =
            ["in task on outer|1", "on disk on disk|1", "outer on outer|1", "span on span|1"];
        assert_eq!(viewer.lines(tracks), expected, "{path:?}");
    }
}
