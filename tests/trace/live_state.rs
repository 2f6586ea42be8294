//! What a snapshot or a rotated file knows of the time before its first event.

use solco::prelude::*;
use solco_test_support::{Decoded, Trace, Turn, assert_between};

use crate::timed;

fn overwrite(session: &Session) {
    (0..60_000).for_each(|_| drop(trace_scope!("t", "filler")));
    session.flush().unwrap();
}

fn snapshot(turn: &Turn, session: &Session) -> Decoded {
    session.snapshot(turn.path("snapshot")).unwrap();
    Decoded::load(turn.path("snapshot"))
}

#[test]
fn late_arguments_of_scopes_that_are_open_or_have_just_ended() {
    let turn = Turn::take();
    let session = Session::builder().in_memory(512 << 10).start().unwrap();
    let overwritten = trace_scope!("t", "overwritten", first = 1);
    overwritten.arg("late", "old");
    overwrite(&session);
    let _without = trace_scope!("t", "without");
    let in_history = trace_scope!("t", "in history", list = [1]);
    in_history.arg("list", 2);
    overwritten.arg("late", "new");
    let just_ended = trace_scope!("t", "just ended");
    just_ended.arg("late", [3, 4]);
    session.flush().unwrap();
    drop(just_ended);
    let in_ring = trace_scope!("t", "in ring", first = 1);
    in_ring.arg("first", 5);

    let trace = snapshot(&turn, &session);
    assert_eq!(trace.arguments("overwritten"), ["first=1", "late=new"]);
    assert_eq!(trace.arguments("without"), [""; 0]);
    assert_eq!(trace.arguments("in history"), ["list[0]=1", "list_later=2"]);
    assert_eq!(trace.arguments("just ended"), ["late[0]=3", "late[1]=4"]);
    assert_eq!(trace.arguments("in ring"), ["first=5"]);
}

#[test]
#[ignore = "needs the trace processor"]
fn the_viewer_takes_a_late_argument_in_place_of_the_first() {
    let turn = Turn::take();
    let session = Session::builder().in_memory(512 << 10).start().unwrap();
    let scope = trace_scope!("t", "open", state = "first");
    scope.arg("state", "late");
    session.snapshot(turn.path("snapshot")).unwrap();
    let sql =
        "select display_value from slice join args using (arg_set_id) where key = 'debug.state'";
    assert_eq!(Trace::load(turn.path("snapshot")).rows::<String>(sql), ["late"]);
}

#[test]
fn a_counter_has_its_value_from_before_the_oldest_event() {
    let turn = Turn::take();
    let session = Session::builder().in_memory(512 << 10).start().unwrap();
    let sample = |name: &str, value| timed(|| trace_counter!("t", name, value)).1;
    let windows = [sample("still", 1), sample("still", 2), sample("changed", 3)];
    overwrite(&session);
    sample("changed", 4);
    session.flush().unwrap();

    let trace = snapshot(&turn, &session);
    let found: Vec<_> = trace.samples.iter().map(|it| (&*it.track.name, it.value)).collect();
    assert_eq!(found, [("still", 2.0), ("changed", 3.0), ("changed", 4.0)]);
    trace
        .samples
        .iter()
        .zip(&windows[1..])
        .for_each(|(it, window)| assert_between(it.time, *window));
}

#[test]
fn a_cut_scope_keeps_its_second_part() {
    let turn = Turn::take();
    let session = Session::builder().in_memory(512 << 10).start().unwrap();
    let (outer, inner) =
        (trace_scope!("t", "outer"), trace_scope!("t", format_args!("in{}", "ner")));
    let ((), cut) = timed(|| drop(outer));
    overwrite(&session);
    let trace = snapshot(&turn, &session);
    assert_eq!(trace.tree_where(|it| it.name != "filler" && it.category == "t"), ["inner…"]);
    assert!(
        !trace.one("inner").is_on_thread() && trace.one("inner").argument("continued").is_some()
    );

    let ((), end) = timed(|| drop(inner));
    for _ in 0..2 {
        crate::assert_times(&snapshot(&turn, &session), "inner", &[(cut, end)]);
        session.flush().unwrap();
    }
    assert_eq!(session.finish().unwrap().misnested_scopes.len(), 2);
}

#[test]
fn a_rotated_file_has_all_three() {
    let turn = Turn::take();
    let session = Session::builder().file(turn.path("part")).rotate(256 << 10, 1).start().unwrap();
    let open = trace_scope!("t", "open");
    open.arg("late", 1);
    let (outer, inner) = (trace_scope!("t", "outer"), trace_scope!("t", "inner"));
    let ((), cut) = timed(|| drop(outer));
    trace_counter!("t", "depth", 7);
    overwrite(&session);
    let ((), end) = timed(|| drop(inner));
    session.finish().unwrap();

    let last = turn.path("").read_dir().unwrap().next().unwrap().unwrap().path();
    let trace = Decoded::load(last);
    assert!(trace.named("outer").is_empty() && trace.samples.iter().map(|it| it.value).eq([7.0]));
    assert_eq!(trace.arguments("open"), ["late=1"]);
    crate::assert_times(&trace, "inner", &[(cut, end)]);
}
