//! Tracing from odd places, and odd things to trace.

use std::cell::RefCell;
use std::fmt;
use std::io::{self, Write};

use solco::prelude::*;
use solco_test_support::Turn;

use crate::{load, record, record_with};

struct Shown(fn(&mut fmt::Formatter<'_>) -> fmt::Result);

impl fmt::Display for Shown {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0(formatter)
    }
}

#[test]
fn display_may_trace_panic_or_fail() {
    let trace = record(|| {
        let traces = Shown(|out| {
            trace_event!("t", "from display", inner = %"nested");
            out.write_str("done")
        });
        trace_instant!("t", "traces", value = %traces);
        let panics = std::panic::catch_unwind(|| {
            trace_event!("t", "unwound");
            trace_event!("t", "never", value = %Shown(|_| panic!("on purpose")));
        });
        assert!(panics.is_err());
        trace_instant!("t", "fails", value = %Shown(|_| Err(fmt::Error)));
    });
    assert_eq!(trace.tree(), ["from display", "traces", "unwound", "fails"]);
    assert_eq!(trace.arguments("traces"), ["value=done"]);
    assert_eq!(trace.arguments("fails"), ["value=<formatting failed>"]);
}

#[test]
fn thread_local_destructors_are_recorded() {
    struct Farewell(&'static str, RefCell<Option<Scope>>);
    impl Drop for Farewell {
        fn drop(&mut self) {
            drop(self.1.take());
            trace_event!("t", self.0, formatted = ?());
        }
    }
    thread_local! {
        static EARLY: Farewell = const { Farewell("early", RefCell::new(None)) };
        static LATE: Farewell = const { Farewell("late", RefCell::new(None)) };
    }
    let trace = record(|| {
        let whole_life = || {
            EARLY.with(|_| ());
            let scope = trace_scope!("t", "life", formatted = ?());
            LATE.with(|late| late.1.replace(Some(scope)));
        };
        std::thread::spawn(whole_life).join().unwrap();
        std::thread::spawn(|| EARLY.with(|_| ())).join().unwrap();
    });
    assert_eq!(trace.tree(), ["life", "late", "early", "early"]);
}

#[test]
fn a_writer_that_traces_does_not_feed_itself() {
    struct Chatty(std::fs::File);
    impl Write for Chatty {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            (0..1000).for_each(|_| drop((trace_scope!("t", "write"), trace_span!("t", "write"))));
            self.0.write(bytes)
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }
    let turn = Turn::take();
    let writer = Chatty(std::fs::File::create(turn.path("trace")).unwrap());
    let session = Session::builder().writer(writer).ring_size(4096).start().unwrap();
    trace_instant!("t", "only");
    session.flush().unwrap();
    let (trace, report) = load(&turn, session);
    assert!(report.is_clean());
    assert_eq!(trace.tree(), ["only"]);
}

#[test]
fn nesting_past_the_limit_is_counted_and_shifts_nothing() {
    let (trace, report) = record_with(Session::builder(), |_| {
        let mut scopes: Vec<_> = (0..10_000).map(|_| trace_scope!("t", "deep")).collect();
        while scopes.pop().is_some() {}
        trace_event!("t", "after");
    });
    assert_eq!((report.events_written, report.events_lost), (501, 9500));
    let deep = trace.named("deep");
    assert!(deep.iter().map(|it| it.depth).eq(0..500) && deep.iter().all(|it| it.duration() > 0));
    assert_eq!(trace.tree_where(|it| it.name == "after"), ["after"]);
}

#[test]
fn huge_arguments_and_nul_bytes() {
    let huge = "h".repeat(100 << 20);
    let trace = record(|| {
        trace_instant!("t", "huge", text = huge, shown = %huge, list = huge.as_bytes());
        trace_instant!("t\0", "a\0b", "k\0" = "v\0w");
        trace_instant!("t", format_args!("c\0{}", 1));
    });
    assert_eq!(trace.tree(), ["huge", "a␀b", "c␀1"]);
    assert_eq!(trace.arguments("a␀b"), ["k␀=v␀w"]);
    assert_eq!(trace.arguments("huge").iter().filter(|it| it.ends_with("…[cut]")).count(), 3);
}

#[test]
fn leaked_guards_stay_unfinished_and_never_block() {
    let (trace, report) = record_with(Session::builder().ring_size(4096), |_| {
        {
            trace_event!("t", "parent");
            std::mem::forget(trace_scope!("t", "leaked"));
        }
        drop(trace_scope!("t", "after"));
        (0..10_000).for_each(|_| std::mem::forget(trace_scope!("many", "leak")));
        trace_instant!("many", "instants still fit");
    });
    assert_eq!(
        trace.tree_where(|it| it.category == "t"),
        ["parent", "  leaked", "leaked…", "after"]
    );
    assert_eq!(report.events_written + report.events_lost, 10_004);
    assert_eq!(trace.count(|it| it.name == "instants still fit"), 1);
}
