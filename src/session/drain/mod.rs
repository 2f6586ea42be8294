//! The drain thread: moves records from the rings to the sink.

mod growth;
mod helpers;
mod in_step;
mod names;
mod worker;

use std::sync::mpsc::{Receiver, Sender};
use std::sync::{Arc, PoisonError, RwLock};
use std::time::Duration;

pub(super) use growth::MAX_WORKERS;
use growth::{Growth, Usage};
use helpers::HelperThread;
use names::NameWatch;
use worker::{Pass, Worker};

use super::sampler::Sampler;
use super::{MisnestedScope, Report, SessionBuilder};
use crate::clock::{self, ClockMap};
use crate::encode::{Catalog, Context, Tally};
use crate::output::Sink;
use crate::record::recorder::{Losses, Recorder};
use crate::record::ring_reader::RingReader;
use crate::record::writer;
use crate::{Error, os};

/// The longest that an event stays in its ring while the drain keeps up. Threads wake it sooner
/// when a ring holds 512 KiB or is a quarter full.
const PERIOD: Duration = Duration::from_millis(20);
/// A backlog, in words, that takes several times as long to encode as a thread does to wake.
const WORTH_A_THREAD: usize = 32 << 10;

pub(super) enum Request {
    Flush(Sender<Result<(), Error>>),
    /// The report comes even if the destination failed.
    Finish(Sender<(Report, Result<(), Error>)>),
}

/// What gives records their meaning. It changes only between passes.
struct Tables {
    clock: ClockMap,
    catalog: Catalog,
    start_ticks: u64,
}

impl Tables {
    fn pass<'a>(&'a self, recorder: &'a Recorder) -> Pass<'a> {
        let context = Context { catalog: &self.catalog, clock: &self.clock };
        Pass { recorder, context, start_ticks: self.start_ticks }
    }
}

pub(super) struct Drain {
    pub recorder: Arc<Recorder>,
    sampler: Option<Sampler>,
    /// The first works on this thread. It has the common ring, and shows the losses.
    workers: Vec<Worker>,
    /// For the other workers, in their order.
    helpers: Vec<HelperThread>,
    /// How many workers the session asked for. Without that, the drain adds them as it needs.
    fixed_workers: Option<usize>,
    growth: Growth,
    names: NameWatch,
    tables: Arc<RwLock<Tables>>,
}

impl Drain {
    pub fn new(
        recorder: Arc<Recorder>,
        sink: Box<dyn Sink>,
        clock: ClockMap,
        settings: &SessionBuilder,
    ) -> Self {
        let tables = Tables { clock, catalog: Catalog::default(), start_ticks: 0 };
        Self {
            sampler: settings.process_counters.then(|| Sampler::start(&recorder)),
            recorder,
            workers: vec![Worker::new(sink)],
            helpers: Vec::new(),
            fixed_workers: settings.drain_threads,
            growth: Growth::default(),
            names: NameWatch::default(),
            tables: Arc::new(tables.into()),
        }
    }

    fn sink(&mut self) -> &mut dyn Sink {
        &mut *self.workers[0].sink
    }

    fn rings(&self) -> impl Iterator<Item = &RingReader> + Clone {
        self.workers.iter().flat_map(|worker| &worker.rings)
    }

    pub fn run(mut self, requests: &Receiver<Request>) {
        writer::mute();
        (1..self.fixed_workers.unwrap_or(1)).for_each(|_| self.add_worker());
        loop {
            // Before the pass, so that the pass covers whatever preceded the request.
            let request = requests.try_recv();
            if let Some(sampler) = &mut self.sampler {
                sampler.sample_if_due(&self.recorder);
            }
            self.pass();
            match request {
                Ok(Request::Flush(reply)) => drop(reply.send(self.sink().flush())),
                Ok(Request::Finish(reply)) => return drop(reply.send(self.finish())),
                Err(_) => std::thread::park_timeout(self.sink().pause(PERIOD)),
            }
        }
    }

    fn pass(&mut self) {
        self.mark_ends();
        let is_behind = self.rings().any(|it| it.backlog() >= it.ring().capacity() / 2);
        let busy_rings =
            self.rings().filter(|it| it.backlog() >= it.ring().capacity() / 64).count();
        if self.workers.len() > 1 {
            worker::balance(&mut self.workers, WORTH_A_THREAD);
        }

        let tables = Arc::clone(&self.tables);
        let tables = tables.read().unwrap_or_else(PoisonError::into_inner);
        let recorder = Arc::clone(&self.recorder);
        let pass = tables.pass(&recorder);
        self.names.look(&mut self.workers, pass);
        let lend = |(worker, helper): (Worker, &HelperThread)| {
            if worker.backlog() < WORTH_A_THREAD {
                return Some(worker);
            }
            helper.start_pass(worker);
            None
        };
        let kept: Vec<_> = self.workers.drain(1..).zip(&self.helpers).map(lend).collect();
        self.workers[0].drain(pass);
        for (mut kept, helper) in kept.into_iter().zip(&self.helpers) {
            kept.iter_mut().for_each(|worker| worker.drain_and_write(pass));
            self.workers.push(kept.unwrap_or_else(|| helper.end_pass()));
        }

        let lost_by_helpers: u64 = self.workers[1..].iter().map(|it| it.sink.tally().lost).sum();
        let lost = self.losses().events + lost_by_helpers;
        self.sink().end_pass(lost, pass.context);
        if self.sink().holds_records_until_end_of_pass() {
            self.workers[0].rings.iter_mut().for_each(RingReader::release);
        }
        recorder.note_progress();

        if is_behind && busy_rings > self.workers.len() && self.fixed_workers.is_none() {
            self.grow_if_it_helps();
        } else {
            self.growth.note_keeping_up();
        }
    }

    /// Fixes how much of each ring this pass takes, and reads what those records need.
    fn mark_ends(&mut self) {
        let mut tables = self.tables.write().unwrap_or_else(PoisonError::into_inner);
        tables.start_ticks = clock::ticks();
        self.recorder.new_readers(&mut self.workers[0].rings);
        self.workers.iter_mut().flat_map(|it| &mut it.rings).for_each(RingReader::mark_end);
        // After the marks, so that they cover every callsite and tick before them.
        tables.catalog.refresh(&self.recorder.table);
        tables.clock.add(clock::read_both());
    }

    fn grow_if_it_helps(&mut self) {
        self.workers[0].note_cpu_time();
        let usage = Usage {
            wall: Duration::from_nanos(clock::boot_nanos()),
            process_cpu: os::cpu_time().unwrap_or_default(),
            drain_cpu: self.workers.iter().map(|worker| worker.cpu_time).sum(),
        };
        let cores = || std::thread::available_parallelism().map_or(1, usize::from);
        let is_shared = self.sink().shared_encoder().is_some();
        if is_shared && self.growth.wants_worker(usage, self.workers.len(), cores) {
            self.add_worker();
        }
    }

    fn add_worker(&mut self) {
        if let Some(sink) = self.sink().helper()
            && let Some(helper) =
                HelperThread::spawn(Arc::clone(&self.recorder), Arc::clone(&self.tables))
        {
            self.workers.push(Worker::new(sink));
            self.helpers.push(helper);
        }
    }

    fn losses(&self) -> Losses {
        Losses::read(&self.recorder.losses, self.rings().map(RingReader::ring))
    }

    /// Takes `self`, so that the destination is closed by the time of the reply.
    fn finish(mut self) -> (Report, Result<(), Error>) {
        self.recorder.give_up_expected_events();
        if let Some(sampler) = &mut self.sampler {
            sampler.sample(&self.recorder);
        }
        self.names.look_at_all();
        // Threads that had passed their check, or were waiting for room, may have written since.
        self.pass();
        let losses = self.losses();
        self.recorder.close();
        let tables = self.tables.read().unwrap_or_else(PoisonError::into_inner);
        let closed = self.workers[0].sink.close(tables.pass(&self.recorder).context);
        let sinks = || self.workers.iter().map(|worker| &worker.sink);
        let tally = sinks().map(|sink| sink.tally()).fold(Tally::default(), Tally::add);
        let misnested = tally.misnested.iter().filter_map(|(&id, &count)| {
            let site = tables.catalog.site(id)?;
            Some(MisnestedScope {
                name: site.title().to_owned(),
                file: site.file.clone(),
                line: site.line,
                count,
            })
        });
        let causes = self.recorder.problems();
        let report = Report {
            events_written: tally.written,
            events_lost: tally.lost + losses.events,
            arguments_lost: tally.lost_arguments + losses.arguments,
            bytes_written: sinks().map(|sink| sink.bytes_written()).sum(),
            waits: tally.waits,
            starts_not_kept: tally.starts_not_kept,
            snapshots: Vec::new(),
            misnested_scopes: misnested.collect(),
            problems: causes.map(str::to_owned).collect(),
        };
        (report, closed)
    }
}
