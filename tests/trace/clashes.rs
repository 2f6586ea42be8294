//! Things that share a name, and must all survive.

use futures::executor::block_on;
use solco::prelude::*;
use solco_test_support::{Decoded, Trace, Turn};

use crate::{record, record_with};

fn arguments(trace: &Decoded, name: &str) -> Vec<String> {
    let mut shown = trace.arguments(name);
    shown.retain(|it| !it.contains("busy_ns") && !it.contains("task_id"));
    shown
}

fn users_arguments_with_solcos_names() {
    let task = trace_task!("t", "task", task_id = "mine", polls = "many", outcome = 1, busy_ns = 2);
    block_on(task.wrap(async {
        drop(trace_span!("t", "first", task_id = "first's"));
        trace_span!("t", "late").arg("task_id", "late's");
        trace_task!("t", "child", parent_task_id = "nobody").wrap(async {}).await;
    }));
}

#[test]
fn a_users_argument_keeps_its_key_and_solcos_moves() {
    let trace = record(users_arguments_with_solcos_names);
    let (task, child) = (trace.one("task"), trace.one("child"));
    assert_eq!((task.text("task_id"), task.number("busy_ns")), ("mine", 2));
    assert_eq!(
        arguments(&trace, "task"),
        ["outcome=1", "polls=many", "solco_outcome=completed", "solco_polls=1"]
    );
    assert!(task.argument("solco_busy_ns").is_some());
    let id = task.number("solco_task_id");
    assert_eq!(trace.one("poll task").number("solco_task_id"), id);
    for name in ["first", "late"] {
        let span = trace.one(name);
        assert_eq!(
            (span.text("task_id"), span.number("solco_task_id")),
            (&*format!("{name}'s"), id)
        );
    }
    assert_eq!(
        (child.text("parent_task_id"), child.number("solco_parent_task_id")),
        ("nobody", id)
    );
}

#[test]
fn the_note_on_a_cut_scope_gives_way_too() {
    let (trace, _) = record_with(Session::builder(), |_| {
        let outer = trace_scope!("t", "outer");
        let (first, late) = (trace_scope!("t", "first", cut = 1), trace_scope!("t", "late"));
        late.arg("cut", 2);
        drop((outer, late, first));
    });
    for (name, value) in [("first", 1), ("late", 2)] {
        let on_thread = trace.named(name)[0];
        assert_eq!(on_thread.number("cut"), value);
        assert!(on_thread.text("solco_cut").contains("outlived"));
    }
}

fn lists_and_values_under_one_key() {
    macro_rules! cases {
        ($begin:ident, $name:literal) => {
            // Twice, so that the second meets the fast path.
            for _ in 0..2 {
                let guard =
                    $begin!("t", $name, a = None::<[u8; 1]>, b = [1], c = [2], d = 3, e = [4]);
                guard.arg("a", [5, 6]);
                guard.arg("b", [7]);
                guard.arg("c", None::<u8>);
                guard.arg("d", 8);
                guard.arg("f", [9]);
                drop(guard);
                drop($begin!("t", "untouched", list = [1]));
            }
        };
    }
    cases!(trace_scope, "scope");
    cases!(trace_span, "span");
}

#[test]
fn no_key_is_both_a_value_and_a_list() {
    let trace = record(lists_and_values_under_one_key);
    let expected =
        ["a=[5, 6]", "b[0]=1", "b_later[0]=7", "c[0]=2", "c_later=None", "d=8", "e[0]=4", "f[0]=9"];
    for name in ["scope", "span"] {
        assert_eq!(trace.arguments(name), [expected, expected].concat());
    }
    assert_eq!(trace.arguments("untouched"), ["list[0]=1"; 4]);
}

fn counters_of_one_name() {
    for value in 0..3 {
        trace_counter!("net", "depth", value);
        trace_counter!("disk", "depth", 10 + value);
        trace_counter!("net", format_args!("depth"), 100 + value);
    }
}

#[test]
fn counters_of_one_name_in_two_categories_are_two_graphs() {
    let trace = record(counters_of_one_name);
    let samples = trace.counter("depth");
    let with_first = samples.iter().filter(|it| it.track.uuid == samples[0].track.uuid);
    assert_eq!(with_first.map(|it| it.value).collect::<Vec<_>>(), [0., 100., 1., 101., 2., 102.]);
    assert_eq!(samples.len(), 9);
}

#[test]
#[ignore = "needs the trace processor"]
fn the_viewer_shows_them_all() {
    let turn = Turn::take();
    let session = Session::builder().file(turn.path("trace")).start().unwrap();
    users_arguments_with_solcos_names();
    lists_and_values_under_one_key();
    counters_of_one_name();
    assert!(session.finish().unwrap().is_clean());
    let mut viewer = Trace::load(turn.path("trace"));
    Decoded::load(turn.path("trace")).assert_agrees_with(&mut viewer);
    let graphs = "select extract_arg(source_arg_set_id, 'category') as category,
        extract_arg(source_arg_set_id, 'description') as description, count(*)
        from counter join track on track.id = track_id where name = 'depth' group by track_id order by 1";
    assert_eq!(viewer.lines(graphs), ["disk|Category: disk|3", "net|Category: net|6"]);
}
