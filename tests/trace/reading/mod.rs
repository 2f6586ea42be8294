//! `solco::read`.

mod foreign;
mod generated;

use std::io::Cursor;
use std::time::Duration;

use futures::executor::block_on;
use solco::prelude::*;
use solco::read::{Item, Reader, Slice, SliceKind, Value};
use solco::{ErrorKind, Output, Parent};
use solco_test_support::Turn;

/// Reads all of it, which must give no warning.
#[track_caller]
fn items(mut reader: Reader) -> Vec<Item> {
    let items = reader.by_ref().collect();
    assert_eq!(reader.warnings(), [""; 0]);
    items
}

fn slices_of(items: &[Item]) -> Vec<Slice> {
    let slices = items
        .iter()
        .filter_map(|it| if let Item::Slice(it) = it { Some(it.clone()) } else { None });
    let mut slices: Vec<_> = slices.collect();
    slices.sort_by_key(Slice::id);
    slices
}

fn read_back(work: impl FnOnce(&Session)) -> Vec<Slice> {
    let turn = Turn::take();
    let session = Session::builder().file(turn.path("trace")).start().unwrap();
    work(&session);
    session.finish().unwrap();
    slices_of(&items(Reader::open(turn.path("trace")).unwrap()))
}

/// Each slice's name after those of its ancestors.
fn paths(slices: &[Slice]) -> Vec<String> {
    let path = |slice: &Slice| {
        slice
            .ancestors()
            .fold(slice.name().to_owned(), |path, it| format!("{} > {path}", it.name()))
    };
    slices.iter().filter(|it| it.kind() != SliceKind::Instant).map(path).collect()
}

#[test]
fn parents_lead_through_tasks_spans_threads_and_the_gpu() {
    let slices = read_back(|_| {
        let queue = GpuTimeline::new("gpu", 1.0).queue("queue");
        let now = || Timestamp::now().as_boot_nanos();
        trace_frame!("t", "frame");
        trace_event!("t", "main");
        block_on(trace_task!("t", "request").wrap(async {
            let _query = trace_span!("t", "query");
            Box::pin(trace_task!("t", "boxed").wrap(async { drop(trace_scope!("t", "parse")) }))
                .await;
            trace_task!("t", "quiet"; polls = false)
                .wrap(async { drop(trace_span!("t", "wait")) })
                .await;
            let parent = Parent::current();
            let work = move || {
                trace_event!("t", "render"; parent = parent);
                trace_gpu_stage!(queue, "t", "draw").finish(now()..now()).unwrap();
            };
            std::thread::spawn(work).join().unwrap();
        }));
        let start = Timestamp::now() - Duration::from_secs(1);
        trace_slice!("t", "given"; at = start..Timestamp::now());
    });
    let expected = [
        "given",
        "frame",
        "main",
        "main > request",
        "main > request > poll request",
        "main > request > query",
        "main > request > boxed",
        "main > request > boxed > poll boxed",
        "main > request > boxed > parse",
        "main > request > quiet",
        "main > request > quiet > wait",
        "main > request > render",
        "main > request > render > draw",
    ];
    assert_eq!(paths(&slices), expected);
    let kind = |name| slices.iter().find(|it| it.name() == name).unwrap().kind();
    use SliceKind::*;
    assert_eq!(
        ["frame", "main", "request", "poll request", "query", "draw"].map(kind),
        [Frame, Scope, Task, Poll, Span, GpuStage]
    );
}

#[test]
fn a_users_argument_is_never_taken_for_one_of_solcos() {
    let slices = read_back(|_| {
        let spans = [trace_span!("t", "a", task_id = 5), trace_span!("t", "b", task_id = 5)];
        drop((trace_scope!("t", "c", task_id = 5), spans));
        block_on(trace_task!("t", "task", task_id = 5, polls = 70).wrap(async {}));
    });
    assert_eq!(paths(&slices), ["a", "b", "c", "task", "task > poll task"]);
    let task = slices.iter().find(|it| it.kind() == SliceKind::Task).unwrap();
    assert_eq!(
        (task.name(), task.polls(), task.argument("polls")),
        ("task", Some(1), Some(&Value::Signed(70)))
    );
}

#[test]
fn spans_whose_task_is_filtered_out_do_not_adopt_each_other() {
    let turn = Turn::take();
    let builder = Session::builder().file(turn.path("all"));
    let session = builder.output(Output::file(turn.path("db")).categories("db")).start().unwrap();
    block_on(
        trace_task!("net", "request")
            .wrap(async { drop([trace_span!("db", "a"), trace_span!("db", "b")]) }),
    );
    session.finish().unwrap();
    assert_eq!(paths(&slices_of(&items(Reader::open(turn.path("db")).unwrap()))), ["a", "b"]);
}

#[test]
fn a_chain_of_delegations_is_cut_before_dropping_it_could_overflow_the_stack() {
    let turn = Turn::take();
    let session = Session::builder().file(turn.path("trace")).start().unwrap();
    (0..50_000).fold(Parent::default(), |parent, _| {
        let _step = trace_scope!("t", "step"; parent = parent);
        Parent::current()
    });
    session.finish().unwrap();
    let mut reader = Reader::open(turn.path("trace")).unwrap();
    assert_eq!(reader.slices().map(|it| it.ancestors().count()).max(), Some(1000));
    assert!(reader.warnings()[0].contains("1,000 deep"));
}

#[test]
fn a_live_buffer_gives_its_open_slices_and_its_losses() {
    let turn = Turn::take();
    let _session = Session::builder().shared_memory(turn.path("buffer"), 1 << 20).start().unwrap();
    trace_event!("t", "serve", port = 80);
    drop(trace_scope!("t", "done"));
    trace_slice!("t", "reversed"; at = Timestamp::now()..Timestamp::from_boot_nanos(0));
    let mut reader = Reader::open(turn.path("buffer")).unwrap();
    let slices: Vec<_> = reader.slices().collect();
    assert_eq!(paths(&slices), ["serve > done", "serve"]);
    assert_eq!(
        (slices[1].duration(), slices[1].argument("port").unwrap().as_u64()),
        (None, Some(80))
    );
    assert_eq!(reader.events_lost(), 1);
    assert_eq!(reader.warnings(), ["1 event was lost while the trace was recorded"]);
}

#[test]
fn what_is_cut_gives_its_start_and_what_is_no_trace_is_refused() {
    let turn = Turn::take();
    let session = Session::builder().file(turn.path("trace")).start().unwrap();
    (0..100).for_each(|_| drop(trace_scope!("t", "step")));
    session.finish().unwrap();
    let mut bytes = std::fs::read(turn.path("trace")).unwrap();
    let end_of_last_step = bytes.windows(4).rposition(|it| it == [0x5a, 2, 0x48, 2]).unwrap();
    bytes.truncate(end_of_last_step);
    let mut reader = Reader::new(Cursor::new(bytes)).unwrap();
    assert_eq!(reader.slices().filter(|it| it.duration().is_some()).count(), 99);
    assert!(reader.warnings()[0].ends_with("it is cut short inside a packet"));

    assert_eq!(Reader::new(Cursor::new("{}")).unwrap_err().kind(), ErrorKind::NotATrace);
    assert_eq!(
        Reader::open(turn.path("none")).unwrap_err().io_kind(),
        Some(std::io::ErrorKind::NotFound)
    );
}

/// Far more than the reader holds lies between these events' times and their places in the file.
#[test]
#[cfg(feature = "tracing")]
fn events_that_are_written_long_after_their_time_find_their_places() {
    use tracing_subscriber::layer::SubscriberExt;

    let _default = tracing::subscriber::set_default(
        tracing_subscriber::registry().with(solco::tracing::layer()),
    );
    let filler = "x".repeat(900);
    let slices = read_back(|_| {
        let future = tracing::info_span!("future");
        let (parent, moment) = future.in_scope(|| {
            trace_event!("t", "first");
            (Parent::current(), Timestamp::now())
        });
        for round in 0..3 {
            (0..10_000).for_each(|_| {
                drop(trace_scope!("t", "filler", filler));
                trace_instant!("t", "filler");
            });
            drop(trace_scope!("t", "child"; parent = parent));
            if round == 1 {
                future.in_scope(|| ());
                trace_instant!("t", "late"; at = moment);
            }
        }
    });
    let slices: Vec<_> =
        slices.into_iter().filter(|it| it.name() != "filler" && it.category() != "solco").collect();
    let child = "future > first > child";
    assert_eq!(
        paths(&slices),
        ["future", "future > future", "future > first", child, child, "future > future", child]
    );
    assert_eq!(slices[0].polls(), Some(2));
    assert!(slices.iter().find(|it| it.name() == "late").unwrap().is_inside("future"));
}
