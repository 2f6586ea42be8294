//! `solco.h`, used wrongly.

use std::sync::LazyLock;

use solco_test_support::Decoded;

use crate::build::{Library, Program};

static MISUSE: LazyLock<Program> =
    LazyLock::new(|| Program::build("misuse.c", Library::Shared, &[]));

#[test]
#[ignore = "needs a C compiler"]
fn null_pointers_record_nothing() {
    let trace = Decoded::load_lossy(MISUSE.run("nulls").path("trace"));
    assert_eq!(trace.tree(), ["no list", "null text"]);
    assert_eq!(trace.arguments("null text"), ["text=None"]);
    assert!(trace.counter("no value").is_empty());
    assert_eq!(trace.reported_loss, 1);
}

#[test]
#[ignore = "needs a C compiler"]
fn texts_are_copied_and_made_valid() {
    let trace = Decoded::load_lossy(MISUSE.run("texts").path("trace"));
    assert_eq!(trace.one("name�").category, "cat�");
    assert_eq!(trace.arguments("name�"), ["cut=�", "key�=text�"]);
    assert_eq!(trace.one("late�").track.name, "track�");
    assert_eq!(trace.arguments("keys"), ["a=1", "b=1"]);
    assert_eq!(trace.one("many").arguments.len(), 64);
}

#[test]
#[ignore = "needs a C compiler"]
fn keys_that_are_made_at_run_time_use_up_nothing() {
    let trace = MISUSE.run("keys").trace();
    let all = trace.named("keys");
    assert_eq!(all.len(), 140_000);
    for (index, it) in (0..).zip(all) {
        assert_eq!((it.number(&format!("k{index}")), it.text("same")), (index, "text"));
    }
    assert_eq!(trace.arguments("new site"), ["n=1"]);
}

#[test]
#[ignore = "needs a C compiler"]
fn a_wrong_end_ends_nothing() {
    let trace = MISUSE.run("ends").trace();
    let tree = [
        "outer",
        "other thread",
        "  still in its own",
        "  first",
        "  second",
        "    still in second",
    ];
    assert_eq!(trace.tree(), tree);
    assert!(trace.slices.iter().all(|slice| slice.arguments.is_empty()));
}

#[test]
#[ignore = "needs a C compiler"]
fn a_call_that_breaks_the_rule_of_tasks_does_nothing() {
    let trace = MISUSE.run("tasks").trace();
    let on_thread =
        trace.tree_where(|slice| slice.is_on_thread() && !slice.name.starts_with("spawn"));
    assert_eq!(on_thread, ["poll outer", "  poll inner", "    in both", "  in outer"]);
    assert_eq!(trace.one("outer").text("outcome"), "completed");
    assert!(trace.one("inner").is_finished());
    assert!(trace.named("await").is_empty());
}
