//! The drain thread: moves records from the rings to the sink.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender};
use std::time::Duration;

use super::sampler::Sampler;
use super::{MisnestedScope, Report};
use crate::clock::{self, ClockMap};
use crate::encode::{Batch, Catalog, Context, Tally};
use crate::record::layout::{Header, Word};
use crate::record::recorder::{Losses, Recorder};
use crate::record::ring::Ring;
use crate::record::writer;
use crate::sink::Sink;
use crate::{Error, os};

/// The longest that an event stays in its ring while the drain keeps up. Threads wake it sooner
/// when a ring holds 512 KiB or is a quarter full.
const PERIOD: Duration = Duration::from_millis(20);
/// How much is copied out of a ring at a time: little enough to stay in the cache.
const BATCH_WORDS: usize = 4096;
/// A backlog, in words, that takes several times as long to encode as a thread does to start.
const WORTH_A_THREAD: u64 = 32 << 10;

pub(super) enum Request {
    Flush(Sender<Result<(), Error>>),
    Finish(Sender<Result<Report, Error>>),
}

pub(super) struct Drain {
    pub recorder: Arc<Recorder>,
    sampler: Option<Sampler>,
    /// It has the common ring, and shows the losses.
    first: Worker,
    helpers: Vec<Worker>,
    clock: ClockMap,
    catalog: Catalog,
    rings: Vec<Ring>,
    /// How far each ring was filled when this pass began.
    cut: Vec<u64>,
}

impl Drain {
    pub fn new(
        recorder: Arc<Recorder>,
        sink: Box<dyn Sink>,
        clock: ClockMap,
        samples_process: bool,
    ) -> Self {
        Self {
            sampler: samples_process.then(|| Sampler::start(&recorder)),
            recorder,
            first: Worker { sink, copy: Vec::new() },
            helpers: Vec::new(),
            clock,
            catalog: Catalog::default(),
            rings: Vec::new(),
            cut: Vec::new(),
        }
    }

    pub fn run(mut self, requests: &Receiver<Request>) {
        writer::mute();
        os::block_signals();
        loop {
            // Before the pass, so that the pass covers whatever preceded the request.
            let request = requests.try_recv();
            if let Some(sampler) = &mut self.sampler {
                sampler.sample_if_due(&self.recorder);
            }
            self.pass();
            match request {
                Ok(Request::Flush(reply)) => drop(reply.send(self.first.sink.flush())),
                Ok(Request::Finish(reply)) => return drop(reply.send(self.finish())),
                Err(_) => std::thread::park_timeout(self.first.sink.pause(PERIOD)),
            }
        }
    }

    fn pass(&mut self) {
        self.recorder.discover_rings(&mut self.rings);
        self.cut.clear();
        self.cut.extend(self.rings.iter().map(Ring::written));
        // After the cut, so that they cover every callsite and tick in it.
        self.catalog.refresh(&self.recorder.table);
        self.clock.add(clock::read_both());
        let context = Context { catalog: &self.catalog, clock: &self.clock };
        let workers = 1 + self.helpers.len();
        let pass = &Pass {
            recorder: &self.recorder,
            rings: &self.rings,
            cut: &self.cut,
            workers,
            context,
        };

        if workers > 1 {
            // A thread lasts one pass, so that all share the clock map without a lock.
            std::thread::scope(|scope| {
                let busy = (1..)
                    .zip(&mut self.helpers)
                    .filter(|(index, _)| pass.backlog(*index) >= WORTH_A_THREAD);
                for (index, helper) in busy {
                    let work = move || (writer::mute(), helper.drain(index, pass));
                    let _ = std::thread::Builder::new()
                        .name("solco-drain".to_owned())
                        .spawn_scoped(scope, work);
                }
                self.first.drain(0, pass);
            });
        } else {
            self.first.drain(0, pass);
        }
        let mut lost = self.losses().events;
        for (index, helper) in (1..).zip(&mut self.helpers) {
            // Whatever was too little for a thread, or could not get one.
            helper.drain(index, pass);
            helper.sink.end_pass(0, context);
            lost += helper.sink.tally().lost;
        }
        self.first.sink.end_pass(lost, context);
        if self.first.sink.holds_records_until_end_of_pass() {
            self.rings.iter().zip(&self.cut).for_each(|(ring, end)| ring.release(*end));
        }
        self.recorder.note_progress();
    }

    /// Gives the drain another worker, for a destination that several sinks share.
    pub fn add_helper(&mut self, sink: Box<dyn Sink>) {
        self.helpers.push(Worker { sink, copy: Vec::new() });
    }

    fn losses(&self) -> Losses {
        Losses::read(&self.recorder.losses, &self.rings)
    }

    /// Takes `self`, so that the destination is closed by the time of the reply.
    fn finish(mut self) -> Result<Report, Error> {
        self.recorder.give_up_expected_events();
        if let Some(sampler) = &mut self.sampler {
            sampler.sample(&self.recorder);
        }
        // Threads that had passed their check, or were waiting for room, may have written since.
        self.pass();
        self.recorder.close();
        let closed = self.first.sink.close(Context { catalog: &self.catalog, clock: &self.clock });
        let sinks = || std::iter::once(&self.first).chain(&self.helpers).map(|worker| &worker.sink);
        let (tally, losses) =
            (sinks().map(|sink| sink.tally()).fold(Tally::default(), Tally::add), self.losses());
        let misnested = tally.misnested.iter().filter_map(|(&id, &count)| {
            let site = self.catalog.site(id)?;
            Some(MisnestedScope {
                name: site.title().to_owned(),
                file: site.file.clone(),
                line: site.line,
                count,
            })
        });
        let report = Report {
            events_written: tally.written,
            events_lost: tally.lost + losses.events,
            arguments_lost: tally.lost_arguments + losses.arguments,
            bytes_written: sinks().map(|sink| sink.bytes_written()).sum(),
            waits: tally.waits,
            starts_not_kept: tally.starts_not_kept,
            snapshots: Vec::new(),
            misnested_scopes: misnested.collect(),
        };
        closed.map_err(|error| error.and(format_args!("; {report}"))).map(|()| report)
    }
}

/// What the workers of one pass share. Of n workers, each has every nth ring.
struct Pass<'a> {
    recorder: &'a Recorder,
    rings: &'a [Ring],
    cut: &'a [u64],
    workers: usize,
    context: Context<'a>,
}

impl Pass<'_> {
    /// Each of a worker's rings, with its index and the end of its part of this pass.
    fn rings_of(&self, worker: usize) -> impl Iterator<Item = (usize, (&Ring, &u64))> {
        self.rings.iter().zip(self.cut).enumerate().skip(worker).step_by(self.workers)
    }

    fn backlog(&self, worker: usize) -> u64 {
        self.rings_of(worker).map(|(_, (ring, end))| end.saturating_sub(ring.released())).sum()
    }
}

struct Worker {
    sink: Box<dyn Sink>,
    copy: Vec<Word>,
}

impl Worker {
    fn drain(&mut self, own_index: usize, pass: &Pass<'_>) {
        let holds_records = self.sink.holds_records_until_end_of_pass();
        for (index, (ring, &end)) in pass.rings_of(own_index) {
            let mut position = ring.released();
            if end.saturating_sub(position) >= ring.max_record() as u64 {
                ring.fault_in(end);
            }
            while position < end {
                let words = copy_batch(ring, position, end, &mut self.copy);
                let taken = self.sink.take(Batch { ring: index, position, words }, pass.context);
                // Only memory damaged from outside holds no record. Skip it rather than spin.
                position = if taken == 0 { end } else { position + taken as u64 };
                if !holds_records {
                    ring.release(position);
                }
                pass.recorder.note_progress();
            }
        }
    }
}

/// Copies a batch from `position..end` that holds at least one whole record.
fn copy_batch<'a>(ring: &Ring, position: u64, end: u64, copy: &'a mut Vec<Word>) -> &'a [Word] {
    let mut header = [[0; 8]];
    ring.copy(position, &mut header);
    let words = Header(u64::from_ne_bytes(header[0]))
        .words()
        .max(BATCH_WORDS)
        .min((end - position) as usize);
    copy.resize(copy.len().max(words), [0; 8]);
    ring.copy(position, &mut copy[..words]);
    &copy[..words]
}
