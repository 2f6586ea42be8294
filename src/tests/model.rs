//! Random programs of threads, scopes, spans, flows, filter changes, full rings and restarts,
//! whose decoded traces must equal what a model says.
//!
//! The steps run one at a time, each on its own thread, so their order is known.

use std::path::PathBuf;
use std::sync::mpsc::{Sender, channel};
use std::thread::JoinHandle;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};
use solco_test_support::{Decoded, Trace, Turn, assert_between, boot_nanos, rounds, thread_id};

use crate::prelude::*;

const THREADS: usize = 3;

#[derive(Clone, Debug)]
enum Step {
    BeginPlain,
    BeginFull {
        name: String,
        number: i64,
        text: String,
        list: Vec<f64>,
    },
    LateArgument(u32),
    EndScope,
    BeginSpan,
    EndSpan(usize),
    Instant(u64),
    Counter(i32),
    /// Enough scopes to fill the ring.
    Burst(usize),
    Filter {
        plain: bool,
        other: bool,
    },
    NewThread,
    Flush,
    Restart,
}

fn step() -> impl Strategy<Value = Step> {
    let full = ("\\PC{1,12}", any::<i64>(), "\\PC{0,60}", prop::collection::vec(-1e9..1e9, 0..4));
    prop_oneof![
        8 => Just(Step::BeginPlain),
        6 => full.prop_map(|(name, number, text, list)| Step::BeginFull { name, number, text, list }),
        2 => any::<u32>().prop_map(Step::LateArgument),
        12 => Just(Step::EndScope),
        5 => Just(Step::BeginSpan),
        5 => any::<usize>().prop_map(Step::EndSpan),
        3 => any::<u64>().prop_map(Step::Instant),
        2 => any::<i32>().prop_map(Step::Counter),
        2 => (1..300_usize).prop_map(Step::Burst),
        2 => any::<(bool, bool)>().prop_map(|(plain, other)| Step::Filter { plain, other }),
        1 => Just(Step::NewThread),
        1 => Just(Step::Flush),
        1 => Just(Step::Restart),
    ]
}

type Job = Box<dyn FnOnce(&mut Vec<Scope>) + Send>;

struct Worker {
    jobs: Sender<Job>,
    thread: JoinHandle<()>,
    tid: i64,
    /// For each guard, its index among the expected events, if this session recorded it.
    open: Vec<Option<usize>>,
}

impl Worker {
    fn start() -> Self {
        let (jobs, inbox) = channel::<Job>();
        let thread = std::thread::spawn(move || {
            let mut scopes = Vec::new();
            inbox.into_iter().for_each(|job| job(&mut scopes));
            // Left open for good, as in a thread that is killed.
            std::mem::forget(scopes);
        });
        let mut worker = Self { jobs, thread, tid: 0, open: Vec::new() };
        worker.tid = worker.run(|_| thread_id()).0;
        worker
    }

    /// Also gives the times between which `job` ran.
    fn run<T: Send + 'static>(
        &self,
        job: impl FnOnce(&mut Vec<Scope>) -> T + Send + 'static,
    ) -> (T, Window) {
        let (reply, answer) = channel();
        let job = move |scopes: &mut Vec<Scope>| {
            let (before, result) = (boot_nanos(), job(scopes));
            reply.send((result, (before, boot_nanos()))).unwrap();
        };
        self.jobs.send(Box::new(job)).unwrap();
        answer.recv().unwrap()
    }

    fn place(&self) -> Option<(i64, usize)> {
        Some((self.tid, self.open.iter().flatten().count()))
    }

    fn stop(self) {
        drop(self.jobs);
        self.thread.join().unwrap();
    }
}

type Window = (i64, i64);

/// A slice, an instant or a counter sample, without its times.
#[derive(Clone, Debug, Default, PartialEq)]
struct Event {
    name: String,
    category: String,
    /// The tid and depth, on a thread's track.
    on_thread: Option<(i64, usize)>,
    arguments: Vec<String>,
    flows: Vec<u64>,
}

/// The program's own events with their starts and ends: the slices, and then the samples.
fn events(trace: &Decoded) -> Vec<(Event, i64, Option<i64>)> {
    let slices = trace.slices.iter().filter(|it| it.category != "solco").map(|it| {
        let event = Event {
            name: it.name.clone(),
            category: it.category.clone(),
            on_thread: it.track.thread.as_ref().map(|thread| (thread.tid, it.depth)),
            arguments: it.arguments.iter().map(|(key, value)| format!("{key}={value}")).collect(),
            flows: it.flow_ids.clone(),
        };
        (event, it.start, it.end)
    });
    let samples = trace.samples.iter().map(|it| {
        let (name, arguments) = (it.track.name.clone(), vec![it.value.to_string()]);
        (Event { name, arguments, ..Event::default() }, it.time, Some(it.time))
    });
    slices.chain(samples).collect()
}

struct Expected {
    event: Event,
    start: Window,
    end: Option<Window>,
}

struct Model {
    path: PathBuf,
    in_processor: bool,
    session: Option<Session>,
    workers: Vec<Worker>,
    spans: Vec<(Span, Option<usize>)>,
    expected: Vec<Expected>,
    plain_is_on: bool,
    other_is_on: bool,
}

impl Model {
    fn start_session(&mut self) {
        self.session = Some(Session::builder().file(&self.path).ring_size(4096).start().unwrap());
        (self.plain_is_on, self.other_is_on) = (true, true);
        self.workers.iter_mut().for_each(|worker| worker.open.fill(None));
        self.spans.iter_mut().for_each(|(_, index)| *index = None);
    }

    fn expect(
        &mut self,
        name: &str,
        mut event: Event,
        start: Window,
        ended: bool,
    ) -> Option<usize> {
        event.name = name.to_owned();
        let is_on = if event.category == "plain" { self.plain_is_on } else { self.other_is_on };
        is_on.then(|| {
            self.expected.push(Expected { event, start, end: ended.then_some(start) });
            self.expected.len() - 1
        })
    }

    fn apply(&mut self, thread: usize, step: Step) {
        let worker = &self.workers[thread];
        let plain =
            Event { category: "plain".into(), on_thread: worker.place(), ..Event::default() };
        let other = Event { category: "other".into(), ..plain.clone() };
        match step {
            Step::BeginPlain | Step::BeginFull { .. } if worker.open.len() > 20 => {}
            Step::BeginPlain => {
                let ((), window) = worker.run(|scopes| scopes.push(trace_scope!("plain", "plain")));
                let index = self.expect("plain", plain, window, false);
                self.workers[thread].open.push(index);
            }
            Step::BeginFull { name, number, text, list } => {
                let arguments = vec![
                    format!("number={number}"),
                    format!("text={text}"),
                    format!("list={list:?}"),
                ];
                let own_name = name.clone();
                let ((), window) = worker.run(move |scopes| {
                    scopes.push(trace_scope!("other", own_name, number, text, list))
                });
                let index = self.expect(&name, Event { arguments, ..other }, window, false);
                self.workers[thread].open.push(index);
            }
            Step::LateArgument(value) => {
                worker
                    .run(move |scopes| scopes.iter().take(1).for_each(|it| it.arg("late", value)));
                if let Some(Some(index)) = worker.open.first() {
                    let arguments = &mut self.expected[*index].event.arguments;
                    arguments.retain(|argument| !argument.starts_with("late="));
                    arguments.push(format!("late={value}"));
                }
            }
            Step::EndScope => {
                let ((), window) = worker.run(|scopes| drop(scopes.pop()));
                if let Some(Some(index)) = self.workers[thread].open.pop() {
                    self.expected[index].end = Some(window);
                }
            }
            Step::BeginSpan => {
                let (span, window) = worker.run(|_| trace_span!("other", "span"));
                let index = self.expect("span", Event { on_thread: None, ..other }, window, false);
                self.spans.push((span, index));
            }
            Step::EndSpan(_) if self.spans.is_empty() => {}
            Step::EndSpan(choice) => {
                let (span, index) = self.spans.remove(choice % self.spans.len());
                let ((), window) = worker.run(move |_| drop(span));
                index.into_iter().for_each(|index| self.expected[index].end = Some(window));
            }
            Step::Instant(id) => {
                let ((), window) = worker
                    .run(move |_| trace_instant!("other", "instant", id; flow = Flow::from_id(id)));
                self.expect(
                    "instant",
                    Event { arguments: vec![format!("id={id}")], flows: vec![id], ..other },
                    window,
                    true,
                );
            }
            Step::Counter(value) => {
                let ((), window) = worker.run(move |_| trace_counter!("other", "counter", value));
                self.expect(
                    "counter",
                    Event { arguments: vec![value.to_string()], ..Event::default() },
                    window,
                    true,
                );
            }
            Step::Burst(count) => {
                let ((), window) = worker
                    .run(move |_| (0..count).for_each(|_| drop(trace_scope!("plain", "burst"))));
                (0..count).for_each(|_| _ = self.expect("burst", plain.clone(), window, true));
            }
            Step::Filter { plain, other } => {
                let sign = |on| if on { '+' } else { '-' };
                let filter = format!("{}plain,{}other", sign(plain), sign(other));
                self.session.as_ref().unwrap().set_categories(&filter).unwrap();
                (self.plain_is_on, self.other_is_on) = (plain, other);
            }
            Step::NewThread => std::mem::replace(&mut self.workers[thread], Worker::start()).stop(),
            Step::Flush => self.session.as_ref().unwrap().flush().unwrap(),
            Step::Restart => {
                self.finish_session();
                self.start_session();
            }
        }
    }

    fn finish_session(&mut self) {
        let (report, mut expected) =
            (self.session.take().unwrap().finish().unwrap(), std::mem::take(&mut self.expected));
        assert!(report.is_clean(), "{report}");
        assert_eq!(report.events_written, expected.len() as u64);

        let trace = Decoded::from_bytes(&std::fs::read(&self.path).unwrap());
        let decoded = events(&trace);
        assert_eq!(decoded.len(), expected.len());
        // Only samples have no category.
        expected.sort_by_key(|it| it.event.category.is_empty());
        for ((found, start, end), mut expected) in decoded.into_iter().zip(expected) {
            // Late arguments are written with the end.
            expected
                .event
                .arguments
                .retain(|it| expected.end.is_some() || !it.starts_with("late="));
            assert_eq!(found, expected.event);
            assert_between(start, expected.start);
            assert_eq!(end.is_some(), expected.end.is_some(), "{found:?}");
            end.zip(expected.end).inspect(|(end, window)| assert_between(*end, *window));
        }
        if self.in_processor {
            trace.assert_agrees_with(&mut Trace::load(&self.path));
        }
    }
}

fn run_programs(cases: u64, in_processor: bool) {
    let turn = Turn::take();
    let config = Config {
        cases: cases as u32,
        failure_persistence: None,
        max_shrink_iters: 200,
        ..Config::default()
    };
    let mut runner =
        TestRunner::new_with_rng(config, TestRng::deterministic_rng(RngAlgorithm::default()));
    let result = runner.run(&prop::collection::vec((0..THREADS, step()), 20..120), |steps| {
        let mut model = Model {
            path: turn.path("model"),
            in_processor,
            session: None,
            workers: (0..THREADS).map(|_| Worker::start()).collect(),
            spans: Vec::new(),
            expected: Vec::new(),
            plain_is_on: true,
            other_is_on: true,
        };
        model.start_session();
        steps.into_iter().for_each(|(thread, step)| model.apply(thread, step));
        model.finish_session();
        model.workers.into_iter().for_each(Worker::stop);
        Ok(())
    });
    result.unwrap_or_else(|error| panic!("{error}"));
}

#[test]
fn random_programs_decode_to_the_model() {
    run_programs(rounds(200, 20_000), false);
}

#[test]
#[ignore = "needs the trace processor"]
fn the_trace_processor_agrees_on_a_sample() {
    run_programs(rounds(3, 100), true);
}
