//! `solco_perfetto.hpp`.

use std::sync::LazyLock;

use crate::build::{Library, Program, samples};

static PERFETTO: LazyLock<Program> =
    LazyLock::new(|| Program::build("perfetto.cpp", Library::Shared, &[]));

#[test]
#[ignore = "needs a C++ compiler"]
fn slices_nest_and_flows_keep_their_scopes_apart() {
    let trace = PERFETTO.run("slices").trace();
    let dynamic = "d".repeat(20);
    let tree =
        ["draw", &format!("  {dynamic}"), "    static", "      mark", "a", "b", "c", "d", "e"];
    assert_eq!(trace.tree(), tree);
    assert_eq!(trace.arguments("draw"), [&format!("mode={}", "m".repeat(20)), "player=3"]);
    assert_eq!(trace.arguments(&dynamic), ["first=1", "last=2"]);
    assert_eq!(trace.arrows(), ["a -> c", "a -> e", "b -> d"]);
}

#[test]
#[ignore = "needs a C++ compiler"]
fn each_track_has_a_stack_and_takes_timestamps() {
    let trace = PERFETTO.run("tracks").trace();
    let now = trace.one("now").number("now") as i64;
    let times = |name| (trace.one(name).start - now, trace.one(name).end.unwrap() - now);
    let names = ["now", "outer", "beside", "inner", "timed"];
    assert_eq!(names.map(times), [(0, 0), (10, 40), (15, 50), (20, 30), (60, 60)]);
    assert_eq!(trace.arguments("outer"), ["first=1", "last=2"]);

    let names = ["inner", "timed", "on the process", "on a long name", "by pointer", "scoped"];
    let paths =
        ["Track 7", "disk/reads", "process", &"x".repeat(255), "disk/Track 16", "disk/reads"];
    assert_eq!(names.map(|name| trace.one(name).track.path()), paths);
    assert!(trace.slices.iter().all(|slice| slice.is_finished()));

    let dynamic = format!("{}=-2", "c".repeat(20));
    assert_eq!(samples(&trace), [&dynamic, "disk/rate=59.5 fps", "memory=1024 bytes", "plain=1"]);
    assert_eq!(trace.counter("memory")[0].time - now, 70);
}

#[test]
#[ignore = "needs a C++ compiler"]
fn a_null_text_shows_as_none() {
    let trace = PERFETTO.run("nulls").trace();
    assert_eq!(
        trace.arguments("values"),
        ["dynamic=None", "empty=", "measured=None", "static=None"]
    );
    assert_eq!(trace.one("None").track.path(), "None");
}

#[test]
#[ignore = "needs a C++ compiler"]
fn an_end_follows_its_begin_and_not_the_filter() {
    let trace = PERFETTO.run("filters").trace();
    assert_eq!(
        trace.tree(),
        ["on the thread", "on a track", "  inside", "  still inside", "after"]
    );
    let around = trace.one("still inside").start..=trace.one("after").start;
    assert!(around.contains(&trace.one("on a track").end.unwrap()));
}
