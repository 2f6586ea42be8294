//! `TraceContext`: its header, and which slices share a trace.

use futures::executor::block_on;
use solco::prelude::*;
use solco::{Parent, TraceContext};
use solco_test_support::{Decoded, Turn};

const TRACE: &str = "12345678901234567890123456789012";
const SPAN: &str = "1234567890123456";

fn header(text: &str) -> String {
    text.replace('T', TRACE).replace('S', SPAN)
}

/// The cases follow the W3C's specification and its test suite.
#[test]
fn a_header_is_taken_or_refused_as_the_specification_says() {
    let valid = [
        ("00-T-S-01", "00-T-S-01"),
        ("00-T-S-00", "00-T-S-00"),
        (" \t00-T-S-01\t ", "00-T-S-01"),
        ("00-T-S-ff", "00-T-S-03"),
        ("cc-T-S-01", "00-T-S-01"),
        ("cc-T-S-01-what-the-future-will-be-like", "00-T-S-01"),
    ];
    for (given, passed_on) in valid {
        assert_eq!(header(given).parse::<TraceContext>().unwrap().to_string(), header(passed_on));
    }
    let invalid = [
        ("", "it is empty"),
        ("ff-T-S-01", "version ff"),
        (".0-T-S-01", "its version"),
        ("000-T-S-01", "its version"),
        ("0-T-S-01", "its version"),
        ("+0-T-S-01", "its version"),
        ("00-T-S-01-more", "nothing after"),
        ("00-T-S-01.", "its flags"),
        ("cc-T-S-01.what-the-future-will-be-like", "its flags"),
        ("00-00000000000000000000000000000000-S-01", "trace id is all zeros"),
        ("00-T3-S-01", "its trace id"),
        ("00-1234567890123456789012345678901-S-01", "its trace id"),
        ("00-1234567890123456789012345678901A-S-01", "lowercase"),
        ("00-123456789012345678901234567890é-S-01", "its trace id"),
        ("00-T-0000000000000000-01", "parent id is all zeros"),
        ("00-T-S7-01", "its parent id"),
        ("00-T-.234567890123456-01", "its parent id"),
        ("00-T-S", "its flags"),
        ("00-T-S-1", "its flags"),
        ("00-T-S-001", "its flags"),
    ];
    for (given, cause) in invalid {
        let error = header(given).parse::<TraceContext>().unwrap_err().to_string();
        assert!(error.contains(cause), "{given}: {error}");
    }
}

fn id() -> u128 {
    TraceContext::current().trace_id()
}

fn on_thread<R: Send>(work: impl FnOnce() -> R + Send) -> R {
    std::thread::scope(|threads| threads.spawn(work).join().unwrap())
}

/// Asserts that all that is done for this thread's slice is in its trace, and returns that.
#[track_caller]
fn id_everywhere() -> u128 {
    let parent = Parent::current();
    let task = trace_task!("t", "spawned").wrap(async { id() });
    let ids = [
        on_thread(|| {
            trace_event!("t", "delegated"; parent = parent);
            id()
        }),
        on_thread(|| block_on(task)),
        {
            trace_event!("t", "inner");
            id()
        },
        id(),
    ];
    assert_eq!(ids, [ids[0]; 4]);
    ids[0]
}

#[test]
fn a_trace_lasts_as_long_as_its_outermost_slice() {
    let turn = Turn::take();
    let _session = Session::builder().file(turn.path("trace")).start().unwrap();
    let caller: TraceContext = header("00-T-S-01").parse().unwrap();
    let mut own = Vec::new();
    for _ in 0..2 {
        trace_event!("t", "outermost");
        let first = {
            trace_event!("t", "first child");
            id()
        };
        {
            trace_event!("t", "serve"; parent = caller);
            assert_eq!(id_everywhere(), caller.trace_id());
        }
        assert_eq!(
            block_on(trace_task!("t", "serve"; parent = caller).wrap(async { id_everywhere() })),
            caller.trace_id()
        );
        {
            trace_event!("t", "fresh"; parent = TraceContext::root());
            own.push(id_everywhere());
        }
        assert_eq!(id_everywhere(), first);
        own.push(first);
    }
    own.push(block_on(trace_task!("t", "task").wrap(async { id_everywhere() })));
    own.extend([id(), id(), caller.trace_id()]);
    assert_eq!(own.iter().collect::<std::collections::HashSet<_>>().len(), own.len());
}

#[test]
fn a_context_draws_an_arrow_in_its_process_and_is_noted_where_it_leaves_whatever_the_filter() {
    let turn = Turn::take();
    let session = Session::builder().file(turn.path("trace")).categories("t").start().unwrap();
    let sent = {
        trace_event!("t", "client");
        let context = TraceContext::current();
        on_thread(|| drop(trace_scope!("t", "local"; parent = context)));
        context.to_string()
    };
    drop(trace_span!("t", "remote"; parent = sent.parse::<TraceContext>().unwrap()));
    session.finish().unwrap();
    let trace = Decoded::load(turn.path("trace"));
    assert_eq!(trace.arrows(), ["delegate local -> local"]);
    // The viewer writes the keys' dots as underscores.
    assert_eq!(trace.one("send context").text("solco_sent_traceparent"), sent);
    assert_eq!(trace.parent(trace.one("send context")).unwrap().name, "client");
    assert_eq!(trace.one("remote").text("solco_traceparent"), sent);
}

#[test]
fn without_a_session_a_context_is_valid_and_not_sampled() {
    let _turn = Turn::take();
    let header = TraceContext::current().to_string();
    assert!(header.ends_with("-00") && header.parse::<TraceContext>().is_ok(), "{header}");
    assert_ne!(header, TraceContext::current().to_string());
}
