//! The drain thread: moves records from the rings to the sink.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender};
use std::time::Duration;

use super::sampler::Sampler;
use super::{MisnestedScope, Report};
use crate::clock::{self, ClockMap};
use crate::encode::{Batch, Catalog, Context};
use crate::record::layout::{Header, Word};
use crate::record::recorder::{Losses, Recorder};
use crate::record::ring::Ring;
use crate::record::writer;
use crate::sink::Sink;
use crate::{Error, os};

/// The longest that an event stays in its ring while the drain keeps up. Threads wake it sooner
/// when a ring is a quarter full.
const PERIOD: Duration = Duration::from_millis(20);
/// How much is copied out of a ring at a time: little enough to stay in the cache.
const BATCH_WORDS: usize = 4096;

pub(super) enum Request {
    Flush(Sender<Result<(), Error>>),
    Finish(Sender<Result<Report, Error>>),
}

pub(super) struct Drain {
    pub recorder: Arc<Recorder>,
    pub sampler: Option<Sampler>,
    sink: Box<dyn Sink>,
    clock: ClockMap,
    catalog: Catalog,
    rings: Vec<Ring>,
    /// How far each ring was filled when this pass began.
    cut: Vec<u64>,
    copy: Vec<Word>,
}

impl Drain {
    pub fn new(recorder: Arc<Recorder>, sink: Box<dyn Sink>, clock: ClockMap) -> Self {
        Self {
            recorder,
            sampler: None,
            sink,
            clock,
            catalog: Catalog::default(),
            rings: Vec::new(),
            cut: Vec::new(),
            copy: Vec::new(),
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
                Ok(Request::Flush(reply)) => drop(reply.send(self.sink.flush())),
                Ok(Request::Finish(reply)) => return drop(reply.send(self.finish())),
                Err(_) => std::thread::park_timeout(PERIOD),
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
        let holds_records = self.sink.holds_records_until_end_of_pass();

        for (index, (ring, &end)) in self.rings.iter().zip(&self.cut).enumerate() {
            let mut position = ring.released();
            while position < end {
                let words = copy_batch(ring, position, end, &mut self.copy);
                let taken = self.sink.take(Batch { ring: index, position, words }, context);
                // Only memory damaged from outside holds no record. Skip it rather than spin.
                position = if taken == 0 { end } else { position + taken as u64 };
                if !holds_records {
                    ring.release(position);
                }
                self.recorder.note_progress();
            }
        }
        self.sink.end_pass(self.losses().events, context);
        if holds_records {
            self.rings.iter().zip(&self.cut).for_each(|(ring, end)| ring.release(*end));
        }
        self.recorder.note_progress();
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
        let closed = self.sink.close(Context { catalog: &self.catalog, clock: &self.clock });
        let (tally, losses) = (self.sink.tally(), self.losses());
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
            bytes_written: self.sink.bytes_written(),
            waits: tally.waits,
            starts_not_kept: tally.starts_not_kept,
            snapshots: Vec::new(),
            misnested_scopes: misnested.collect(),
        };
        closed.map_err(|error| error.and(format_args!("; {report}"))).map(|()| report)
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
