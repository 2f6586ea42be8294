//! `follows_from`.

use solco_test_support::Trace;
use tracing::info_span;

use crate::common::*;

fn arrows(trace: &mut Trace) -> Vec<String> {
    trace.rows(
        "select cause.name || ' > ' || effect.name as arrow from flow
         join slice as cause on cause.id = slice_out join slice as effect on effect.id = slice_in
         order by arrow",
    )
}

#[test]
#[ignore = "needs the trace processor"]
fn an_entered_cause_fans_out_to_other_threads() {
    let mut trace = record(|| {
        let cause = info_span!("enqueue").entered();
        let (early, late) = (info_span!(parent: None, "early"), info_span!(parent: None, "late"));
        early.follows_from(cause.id());
        late.follows_from(cause.id());
        std::thread::spawn(move || early.in_scope(|| ())).join().unwrap();
        drop(cause);
        std::thread::spawn(move || late.in_scope(|| ())).join().unwrap();
    });
    assert_eq!(arrows(&mut trace), ["enqueue > early", "enqueue > late"]);
    assert_eq!(trace.count(&format!("slice where {IS_BAR}")), 0);
}

#[test]
#[ignore = "needs the trace processor"]
fn a_cause_that_was_exited_sends_from_its_bar() {
    let mut trace = record(|| {
        let cause = info_span!("cause");
        cause.in_scope(|| ());
        info_span!("before").follows_from(&cause).in_scope(|| ());
        info_span!("inside").entered().follows_from(&cause);
    });
    assert_eq!(arrows(&mut trace), ["cause > before", "cause > inside"]);
}

#[test]
#[ignore = "needs the trace processor"]
fn causes_that_have_not_run_yet_fan_in() {
    let mut trace = record(|| {
        let (causes, batch) = ([info_span!("a"), info_span!("b")], info_span!("batch"));
        causes.iter().for_each(|cause| _ = batch.follows_from(cause));
        causes.iter().for_each(|cause| cause.in_scope(|| ()));
        (0..2).for_each(|_| batch.in_scope(|| ()));
        // A span that has closed, or never was, is no cause.
        batch.follows_from(tracing::Id::from_u64(1 << 20));
    });
    assert_eq!(arrows(&mut trace), ["a > batch", "b > batch"]);
}

#[test]
#[ignore = "needs the trace processor"]
fn an_arrow_leaves_the_cause_even_if_the_follower_began_first() {
    let mut trace = record(|| {
        let follower = info_span!("entered").entered();
        info_span!("open").in_scope(|| follower.follows_from(tracing::Span::current().id()));
        let exited = info_span!("exited").entered().exit();
        follower.follows_from(&exited);
        let late = info_span!("late");
        follower.follows_from(&late);
        info_span!("waiting").follows_from(&late).in_scope(|| ());
        late.in_scope(|| ());

        let finished = info_span!("finished").entered().exit();
        finished.follows_from(&*info_span!("last").entered());
    });
    let expected = [
        "exited > entered",
        "last > finished",
        "late > entered",
        "late > waiting",
        "open > entered",
    ];
    assert_eq!(arrows(&mut trace), expected);
}
