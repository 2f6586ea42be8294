//! What compiles, and what does not, is the same with and without the recorder.

use std::panic::{RefUnwindSafe, UnwindSafe};

use solco::prelude::*;

#[test]
fn auto_traits() {
    fn shareable<T: Send + Sync + Unpin + UnwindSafe + RefUnwindSafe + 'static>() {}
    fn sendable<T: Send + Sync>(_: T) {}
    shareable::<(Span, Track, Flow, Timestamp, solco::Task)>();
    shareable::<(Session, solco::Handle, solco::Report, solco::Error)>();
    sendable(trace_task!("t", "task").wrap(async {
        // Temporaries that are not `Send` must not live on.
        let _span = trace_span!("t", format_args!("{}", 1), shared = ?std::rc::Rc::new(1));
        trace_instant!("t", format_args!("{}", 2));
        trace_task!("t", format_args!("{}", 3)).wrap(async {}).await;
    }));
    assert_eq!(solco_test_library::instrumented(2), solco_test_library::plain(2));
}

#[test]
fn a_future_that_awaits_among_its_arguments_stays_send() {
    fn sendable<T: Send>(_: T) {}
    async fn work(text: &str, owned: String, list: &[&str], shared: std::sync::Arc<str>) {
        let (maybe, nested) = (Some(text), vec![Some(&owned)]);
        let (boxed, cow) = (Box::new(&list), std::borrow::Cow::from(text));
        let last = async { 1 };
        trace_instant!("t", text, text, owned, list, shared, maybe, nested, boxed, cow, last.await);
    }
    sendable(work("", String::new(), &[], "".into()));
    sendable(async { work("", String::new(), &[], "".into()).await });
}

/// It would not finish compiling if each argument doubled the event's type.
#[test]
fn many_arguments_compile() {
    macro_rules! with_keys {
        ($($key:ident)*) => { trace_instant!("t", "many", $($key = 1),*) };
    }
    with_keys!(a b c d e f g h i j k l m n o p q r s t u v w x y z A B C D E F);
}

#[test]
fn macros_need_no_names_from_their_surroundings() {
    #[allow(unused_macros)]
    macro_rules! stringify {
        () => {};
    }
    #[allow(dead_code)]
    struct Option;
    let (permit, callsite, result) = (1, 2, 3);
    assert!(!solco::trace_scope!("unwanted", "name", permit, callsite, result).is_recording());
}

#[test]
fn a_session_starts_either_way() {
    let builder = Session::builder().writer(std::io::sink()).categories("counted").ring_size(4096);
    let session = builder.when_full(WhenFull::Drop).source_locations(true).start().unwrap();
    trace_instant!("counted", "instant");
    assert_eq!(session.is_recording(), cfg!(feature = "record"));
    session.flush().unwrap();
    let report = session.finish().unwrap();
    assert_eq!(report.events_written, u64::from(cfg!(feature = "record")));
    assert_eq!(report.bytes_written > 0, cfg!(feature = "record"));
}

#[test]
#[ignore = "needs Rust 1.95, whose messages the snapshots hold"]
fn mistakes_do_not_compile() {
    trybuild::TestCases::new().compile_fail("tests/ui/*.rs");
    let message = std::fs::read_to_string("tests/ui/event_across_await.stderr").unwrap();
    assert!(message.contains("use_trace_span_to_cross_await_or_threads"), "{message}");
}
