//! Random programs of threads, scopes, spans, flows, filter changes, outputs that come and go, full
//! rings and restarts, whose decoded traces must equal what a model says.
//!
//! The steps run one at a time, each on its own thread, so their order is known.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{Sender, channel};
use std::thread::JoinHandle;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};
use solco_test_support::{Decoded, Trace, Turn, assert_between, boot_nanos, rounds, thread_id};

use crate::prelude::*;
use crate::{Capture, Output, Report};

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
    Filter(Filter),
    AddOutput(Filter),
    FinishOutput(usize),
    NewThread,
    Flush,
    Restart,
}

/// Which of the two categories are on.
#[derive(Clone, Copy, Debug)]
struct Filter {
    plain: bool,
    other: bool,
}

impl Filter {
    fn text(self) -> String {
        let sign = |on| if on { '+' } else { '-' };
        format!("{}plain,{}other", sign(self.plain), sign(self.other))
    }

    fn wants(self, event: &Event) -> bool {
        if event.category == "plain" { self.plain } else { self.other }
    }
}

fn step() -> impl Strategy<Value = Step> {
    let full = ("\\PC{1,12}", any::<i64>(), "\\PC{0,60}", prop::collection::vec(-1e9..1e9, 0..4));
    let filter = || any::<(bool, bool)>().prop_map(|(plain, other)| Filter { plain, other });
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
        2 => filter().prop_map(Step::Filter),
        3 => filter().prop_map(Step::AddOutput),
        2 => any::<usize>().prop_map(Step::FinishOutput),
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

/// An event that some output wanted.
struct Expected {
    /// Its depth depends on the output.
    event: Event,
    start: Window,
    end: Option<Window>,
    /// The scopes that it began in.
    inside: Vec<usize>,
    late: Option<u32>,
}

/// What one output must hold.
struct View {
    path: PathBuf,
    filter: Filter,
    /// By index among the expected events, with the late argument that each had when the output came.
    events: BTreeMap<usize, Option<u32>>,
}

impl View {
    fn check(&self, report: &Report, all: &[Expected], in_processor: bool) {
        assert!(report.is_clean(), "{report}");
        assert_eq!(report.events_written, self.events.len() as u64);
        let trace = Decoded::from_bytes(&std::fs::read(&self.path).unwrap());
        let decoded = events(&trace);
        assert_eq!(decoded.len(), self.events.len());

        let mut expected: Vec<_> =
            self.events.iter().map(|(at, late)| (&all[*at], *late)).collect();
        // Only samples have no category.
        expected.sort_by_key(|(it, _)| it.event.category.is_empty());
        for ((found, start, end), (expected, first_late)) in decoded.into_iter().zip(expected) {
            let mut event = expected.event.clone();
            let depth = expected.inside.iter().filter(|at| self.events.contains_key(at)).count();
            event.on_thread = event.on_thread.map(|(tid, _)| (tid, depth));
            // A late argument is written with the end, or with the begin if the output came after it.
            let late = if expected.end.is_some() { expected.late } else { first_late };
            event.arguments.extend(late.map(|value| format!("late={value}")));
            assert_eq!(found, event);
            assert_between(start, expected.start);
            assert_eq!(end.is_some(), expected.end.is_some(), "{found:?}");
            end.zip(expected.end).inspect(|(end, window)| assert_between(*end, *window));
        }
        if in_processor {
            trace.assert_agrees_with(&mut Trace::load(&self.path));
        }
    }
}

struct Model {
    in_processor: bool,
    session: Option<Session>,
    workers: Vec<Worker>,
    spans: Vec<(Span, Option<usize>)>,
    expected: Vec<Expected>,
    main: View,
    captures: Vec<(Capture, View)>,
    captures_made: usize,
    /// Its index among the expected events.
    last_sample: Option<usize>,
}

impl Model {
    fn new(path: &Path, in_processor: bool) -> Self {
        let filter = Filter { plain: true, other: true };
        Self {
            in_processor,
            session: None,
            workers: (0..THREADS).map(|_| Worker::start()).collect(),
            spans: Vec::new(),
            expected: Vec::new(),
            main: View { path: path.to_owned(), filter, events: BTreeMap::new() },
            captures: Vec::new(),
            captures_made: 0,
            last_sample: None,
        }
    }

    fn start_session(&mut self) {
        let builder = Session::builder().file(&self.main.path).ring_size(4096);
        self.session = Some(builder.start().unwrap());
        (self.main.filter, self.main.events) =
            (Filter { plain: true, other: true }, BTreeMap::new());
        self.workers.iter_mut().for_each(|worker| worker.open.fill(None));
        self.spans.iter_mut().for_each(|(_, index)| *index = None);
    }

    fn expect(
        &mut self,
        (thread, name): (usize, &str),
        mut event: Event,
        start: Window,
        ended: bool,
    ) -> Option<usize> {
        event.name = name.to_owned();
        let (index, inside) = (self.expected.len(), self.workers[thread].open.iter().flatten());
        let views = self.captures.iter_mut().map(|(_, view)| view).chain([&mut self.main]);
        let wanting = views.filter(|view| view.filter.wants(&event));
        (wanting.map(|view| view.events.insert(index, None)).count() != 0).then(|| {
            let (end, inside) = (ended.then_some(start), inside.copied().collect());
            self.expected.push(Expected { event, start, end, inside, late: None });
            index
        })
    }

    /// The output starts with what is open, and with the counter's last sample.
    fn add_output(&mut self, filter: Filter) {
        let scopes = self.workers.iter().flat_map(|worker| &worker.open);
        let open = scopes.chain(self.spans.iter().map(|(_, index)| index)).flatten().copied();
        let wanted =
            open.chain(self.last_sample).filter(|at| filter.wants(&self.expected[*at].event));
        let events = wanted.map(|at| (at, self.expected[at].late)).collect();
        self.captures_made += 1;
        let path = self.main.path.with_extension(self.captures_made.to_string());
        let output = Output::file(&path).categories(filter.text());
        let capture = self.session.as_ref().unwrap().add_output(output).unwrap();
        self.captures.push((capture, View { path, filter, events }));
    }

    fn finish_output(&mut self, index: usize) {
        let (capture, view) = self.captures.remove(index);
        view.check(&capture.finish().unwrap(), &self.expected, self.in_processor);
        std::fs::remove_file(view.path).unwrap();
    }

    fn apply(&mut self, thread: usize, step: Step) {
        let worker = &self.workers[thread];
        let on_thread = Some((worker.tid, 0));
        let plain = Event { category: "plain".into(), on_thread, ..Event::default() };
        let other = Event { category: "other".into(), ..plain.clone() };
        match step {
            Step::BeginPlain | Step::BeginFull { .. } if worker.open.len() > 20 => {}
            Step::BeginPlain => {
                let ((), window) = worker.run(|scopes| scopes.push(trace_scope!("plain", "plain")));
                let index = self.expect((thread, "plain"), plain, window, false);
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
                let index =
                    self.expect((thread, &name), Event { arguments, ..other }, window, false);
                self.workers[thread].open.push(index);
            }
            Step::LateArgument(value) => {
                worker
                    .run(move |scopes| scopes.iter().take(1).for_each(|it| it.arg("late", value)));
                if let Some(Some(index)) = worker.open.first() {
                    self.expected[*index].late = Some(value);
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
                let index = self.expect(
                    (thread, "span"),
                    Event { on_thread: None, ..other },
                    window,
                    false,
                );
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
                    (thread, "instant"),
                    Event { arguments: vec![format!("id={id}")], flows: vec![id], ..other },
                    window,
                    true,
                );
            }
            Step::Counter(value) => {
                let ((), window) = worker.run(move |_| trace_counter!("other", "counter", value));
                self.last_sample = self.expect(
                    (thread, "counter"),
                    Event { arguments: vec![value.to_string()], ..Event::default() },
                    window,
                    true,
                );
            }
            Step::Burst(count) => {
                let ((), window) = worker
                    .run(move |_| (0..count).for_each(|_| drop(trace_scope!("plain", "burst"))));
                (0..count)
                    .for_each(|_| _ = self.expect((thread, "burst"), plain.clone(), window, true));
            }
            Step::Filter(filter) => {
                self.session.as_ref().unwrap().set_categories(&filter.text()).unwrap();
                self.main.filter = filter;
            }
            Step::AddOutput(_) if self.captures.len() == 3 => {}
            Step::AddOutput(filter) => self.add_output(filter),
            Step::FinishOutput(_) if self.captures.is_empty() => {}
            Step::FinishOutput(choice) => self.finish_output(choice % self.captures.len()),
            Step::NewThread => std::mem::replace(&mut self.workers[thread], Worker::start()).stop(),
            Step::Flush => self.session.as_ref().unwrap().flush().unwrap(),
            Step::Restart => {
                self.finish_session();
                self.start_session();
            }
        }
        // Once no output wants the counter, it could change unseen.
        let views = self.captures.iter().map(|(_, view)| view).chain([&self.main]);
        if !views.into_iter().any(|view| view.filter.other) {
            self.last_sample = None;
        }
    }

    fn finish_session(&mut self) {
        let report = self.session.take().unwrap().finish().unwrap();
        self.main.check(&report, &self.expected, self.in_processor);
        (0..self.captures.len()).for_each(|_| self.finish_output(0));
        self.expected.clear();
        self.last_sample = None;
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
        let mut model = Model::new(&turn.path("model"), in_processor);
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
