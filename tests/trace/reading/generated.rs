//! Random programs. The reader must find what the real trace processor does, and the parents that the
//! program knows.

use std::collections::HashMap;
use std::pin::Pin;
use std::sync::Mutex;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};
use solco::Parent;
use solco::prelude::*;
use solco::read::{Item, Reader, Slice, SliceKind, Value};
use solco_read::SliceDetails;
use solco_test_support::{Trace, Turn, rounds};

use super::{items, slices_of};

type Task = Pin<Box<dyn Future<Output = ()> + Send>>;

/// What the threads hand to each other.
#[derive(Default)]
struct Pool {
    spans: Vec<Span>,
    tasks: Vec<Task>,
    flows: Vec<Flow>,
    /// Each with the `id` of its slice.
    parents: Vec<(Parent, u32)>,
}

struct Program<'a> {
    random: TestRng,
    pool: &'a Mutex<Pool>,
}

async fn yield_once() {
    let mut has_yielded = false;
    std::future::poll_fn(|_| {
        if std::mem::replace(&mut has_yielded, true) { Poll::Ready(()) } else { Poll::Pending }
    })
    .await;
}

/// Each slice has a random `id`, and its parent's as `of`.
async fn request(id: u32) {
    drop(trace_scope!("t", "in task", of = id));
    let _span = trace_span!("t", "span in task", of = id);
    yield_once().await;
    trace_task!("t", "child", id = id + 1, of = id)
        .wrap(async move {
            yield_once().await;
            trace_instant!("t", "in child", of = id + 1);
        })
        .await;
    Box::pin(trace_task!("t", "boxed", of = id).wrap(yield_once())).await;
}

impl Program<'_> {
    fn below(&mut self, bound: u32) -> u32 {
        self.random.next_u32() % bound
    }

    fn take<T>(&mut self, list: impl FnOnce(&mut Pool) -> &mut Vec<T>) -> Option<T> {
        let mut pool = self.pool.lock().unwrap();
        let list = list(&mut pool);
        (!list.is_empty()).then(|| list.swap_remove(self.random.next_u32() as usize % list.len()))
    }

    fn run(&mut self, steps: u32, depth: u32, of: u32) {
        for _ in 0..steps {
            let (id, pool) = (self.random.next_u32() >> 1 | 1, self.pool);
            match self.below(14) {
                0 | 1 if depth < 6 => {
                    let scope = trace_scope!(
                        "t",
                        format_args!("scope é{}", id % 5),
                        id,
                        of,
                        list = [id, 2],
                        float = 0.5
                    );
                    let steps = self.below(5);
                    self.run(steps, depth + 1, id);
                    scope.arg(["late", "float"][id as usize / 2 % 2], -i64::from(id));
                }
                2 => pool.lock().unwrap().spans.push(trace_span!(
                    "other",
                    "span",
                    of,
                    text = "a\"b",
                    flag = true
                )),
                3 => drop(self.take(|pool| &mut pool.spans)),
                4 => pool
                    .lock()
                    .unwrap()
                    .tasks
                    .push(Box::pin(trace_task!("t", "request", id).wrap(request(id)))),
                5..=8 => {
                    if let Some(mut task) = self.take(|pool| &mut pool.tasks)
                        && task.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending()
                    {
                        pool.lock().unwrap().tasks.push(task);
                    }
                }
                9 => match self.take(|pool| &mut pool.flows) {
                    Some(flow) if id % 4 == 1 => {
                        drop(trace_scope!("t", "receive", of; flow_end = flow))
                    }
                    flow => {
                        let flow = flow.unwrap_or_default();
                        trace_instant!("t", "send", of; flow = flow);
                        pool.lock().unwrap().flows.push(flow);
                    }
                },
                10 => pool.lock().unwrap().parents.push((Parent::current(), of)),
                11 => {
                    if let Some((parent, of)) = self.take(|pool| &mut pool.parents) {
                        (0..2).for_each(|_| {
                            drop(trace_scope!("t", "delegated", of; parent = parent))
                        });
                    }
                }
                12 => trace_counter!("t", format_args!("counter {}", id % 3), f64::from(id) / 4.0),
                _ if id % 8 == 1 => trace_frame!("t", "frame"),
                _ => {
                    let start = Timestamp::now() - Duration::from_micros(u64::from(id % 5000) + 1);
                    trace_slice!("t", "given", of = 0; at = start..start + Duration::from_micros(700));
                }
            }
        }
    }
}

#[track_caller]
fn assert_same<T: Ord + std::fmt::Debug>(what: &str, mut ours: Vec<T>, mut theirs: Vec<T>) {
    ours.sort();
    theirs.sort();
    assert!(!ours.is_empty());
    for index in 0..ours.len().max(theirs.len()) {
        assert_eq!(
            ours.get(index),
            theirs.get(index),
            "{what}, in the reader and the trace processor"
        );
    }
}

fn assert_agrees(items: &[Item], trace: &mut Trace) {
    let slices = slices_of(items);
    let row = |it: &Slice| {
        let nanos = |time: Option<Duration>| time.map_or(-1, |it| it.as_nanos() as i64);
        let thread = it.thread().map(|it| (it.tid, it.name.clone())).unzip();
        (
            it.start(),
            it.name().to_owned(),
            it.category().to_owned(),
            nanos(it.duration()),
            nanos(it.self_time()),
            it.depth(),
            thread.0,
            thread.1,
        )
    };
    let theirs = trace.rows(
        "with inside as materialized (select parent_id as id, sum(dur) as nanos from slice where dur > 0 group by 1)
         select ts, slice.name, category, dur, iif(dur < 0, -1, dur - coalesce(nanos, 0)) as own, depth, tid, thread.name as thread
         from slice left join inside using (id)
         left join thread_track on thread_track.id = track_id left join thread using (utid)",
    );
    assert_same("slices", slices.iter().map(row).collect(), theirs);

    let mut arguments = Vec::new();
    for (slice, (key, value)) in
        slices.iter().flat_map(|it| it.arguments().map(move |pair| (it, pair)))
    {
        let mut add = |key: String, value: &Value| {
            arguments.push((slice.start(), slice.name().to_owned(), key, value.to_string()))
        };
        match value {
            Value::List(items) => {
                items.iter().enumerate().for_each(|(at, it)| add(format!("{key}[{at}]"), it))
            }
            _ => add(key.to_owned(), value),
        }
    }
    let theirs = "select ts, name, substr(key, 7) as key, display_value from slice join args using (arg_set_id) where key glob 'debug.*'";
    assert_same("arguments", arguments, trace.rows(theirs));

    let arrow = |item: &Item| match item {
        Item::Flow { from, to } => {
            Some((from.start(), from.name().to_owned(), to.start(), to.name().to_owned()))
        }
        _ => None,
    };
    let theirs = "select a.ts, a.name, b.ts as ts2, b.name as name2 from flow join slice a on a.id = slice_out join slice b on b.id = slice_in";
    assert_same("arrows", items.iter().filter_map(arrow).collect(), trace.rows(theirs));

    let sample = |item: &Item| match item {
        Item::Counter(it) => Some((it.time, it.name().to_owned(), (4.0 * it.value) as i64)),
        _ => None,
    };
    let theirs = "select ts, name, cast(4 * value as int) as quarters from counter join counter_track t on t.id = track_id where name not glob 'solco: *'";
    assert_same("samples", items.iter().filter_map(sample).collect(), trace.rows(theirs));
}

#[test]
#[ignore = "needs the trace processor"]
fn the_reader_agrees_with_the_trace_processor_and_with_the_program() {
    let turn = Turn::take();
    for seed in 0..rounds(2, 40) as u8 {
        let builder = Session::builder()
            .file(turn.path("trace"))
            .ring_size([64 << 10, 4 << 20][usize::from(seed % 2)]);
        #[cfg(feature = "compress")]
        let builder = builder.compress(seed % 3 == 1);
        let (session, pool) = (builder.start().unwrap(), Mutex::default());
        std::thread::scope(|threads| {
            for thread in 0..3 {
                let random = TestRng::from_seed(RngAlgorithm::ChaCha, &[seed * 3 + thread; 32]);
                let mut program = Program { random, pool: &pool };
                let run = move || {
                    trace_event!("t", "thread", id = 2);
                    program.run(if seed % 10 == 9 { 30_000 } else { 2500 }, 0, 2);
                };
                std::thread::Builder::new()
                    .name(format!("worker {thread}"))
                    .spawn_scoped(threads, run)
                    .unwrap();
            }
        });
        // What is in the pool stays unfinished.
        assert!(session.finish().unwrap().is_clean());

        let items = items(Reader::open(turn.path("trace")).unwrap());
        assert_agrees(&items, &mut Trace::load(turn.path("trace")));
        let (number, mut checked) = (|it: &Slice, key| it.argument(key)?.as_u64(), HashMap::new());
        for slice in slices_of(&items).iter().filter(|it| number(it, "of").is_some()) {
            let parent = slice.parent().map_or(Some(0), |parent| number(parent, "id"));
            assert_eq!(parent, number(slice, "of"), "seed {seed}: {slice:?}");
            checked.insert(slice.name().to_owned(), slice.kind());
        }
        assert_eq!((checked.len(), checked["boxed"]), (15, SliceKind::Task), "{checked:?}");
    }
}
