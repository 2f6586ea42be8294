//! The drain: moves records from the rings to the outputs, and keeps the live state.
//!
//! ```text
//! threads' rings --+                  +--> selection --> sink: file, rotation, history or traced
//! sources ---------+--> a worker -----+--> selection --> sink
//!                                     +--> live state
//! ```

mod categories;
mod growth;
mod helpers;
mod in_step;
mod interests;
mod link;
pub(crate) mod live;
pub(crate) mod locks;
mod missing_stages;
mod names;
pub(crate) mod notes;
mod outputs;
mod process_counters;
mod selection;
mod sink;
pub(crate) mod stuck;
mod sweeper;
mod worker;
mod worker_pool;

use std::collections::BTreeSet;
use std::sync::{Arc, PoisonError, RwLock};
use std::time::Duration;

pub(crate) use categories::Categories;
pub(crate) use growth::MAX_WORKERS;
pub(crate) use interests::Interests;
pub(crate) use link::{DrainLink, Flushed, Inspection, Request, finished};
use live::{LiveState, OpenRecord, surely_within};
use locks::LockNotes;
use missing_stages::MissingStageCounters;
use names::NameWatch;
use outputs::Outputs;
pub(crate) use outputs::{ClosedOutput, NewOutput, OutputId};
use parking_lot::Mutex;
pub(crate) use process_counters::ProcessCounters;
pub(crate) use selection::Selection;
pub(crate) use sink::{Delivery, DrainView, Needs, Sink, StreamSink};
use sweeper::Sweeper;
pub(crate) use worker::Pass;
use worker_pool::WorkerPool;

use crate::Error;
use crate::clock::{self, ClockMap};
use crate::encode::{Catalog, Context};
use crate::os::Instant;
use crate::record::recorder::Recorder;
use crate::record::ring_reader::RingReader;
use crate::record::{gpu, registry, source};

/// The longest that an event stays in its ring while the drain keeps up. Threads wake it sooner
/// when a ring holds 512 KiB or is a quarter full.
const PERIOD: Duration = Duration::from_millis(20);
/// The same while there is no output.
const IDLE_PERIOD: Duration = Duration::from_secs(1);
/// Memory that the rings have not needed for between one and two of these goes back to the system.
const TRIM_PERIOD: Duration = Duration::from_secs(1);
/// How long a request waits on a thread of solco's that makes no progress.
pub(crate) const PATIENCE: Duration = Duration::from_secs(5);

/// What changes only between passes.
struct Tables {
    clock: ClockMap,
    catalog: Catalog,
    start_ticks: u64,
    quick: u64,
    notes: Vec<OpenRecord>,
    /// The count of the registry's changes that the notes are from.
    notes_from: Option<u32>,
}

/// What all workers use.
struct Shared {
    recorder: Arc<Recorder>,
    tables: RwLock<Tables>,
    live: Mutex<LiveState>,
}

impl Shared {
    fn with_pass<T>(&self, work: impl FnOnce(Pass<'_>) -> T) -> T {
        let tables = self.tables.read().unwrap_or_else(PoisonError::into_inner);
        let Tables { clock, catalog, start_ticks, quick, notes, .. } = &*tables;
        let (context, recorder, live) = (Context { catalog, clock }, &*self.recorder, &self.live);
        work(Pass { recorder, context, live, notes, start_ticks: *start_ticks, quick: *quick })
    }
}

pub(crate) struct Drain {
    pub process_counters: Option<ProcessCounters>,
    missing_stages: MissingStageCounters,
    sweeper: Option<Sweeper>,
    lock_notes: Option<LockNotes>,
    shared: Arc<Shared>,
    workers: WorkerPool,
    outputs: Outputs,
    names: NameWatch,
    trimmed: Instant,
}

impl Drain {
    /// Without a number of `workers`, it adds them as it needs.
    pub fn new(recorder: Arc<Recorder>, mut clock: ClockMap, workers: Option<usize>) -> Self {
        // A buffer's reader needs the clock's rate even if the process dies before the first pass.
        clock.add(clock::read_both());
        let (catalog, notes) = (Catalog::default(), Vec::new());
        let tables = Tables { clock, catalog, start_ticks: 0, quick: 0, notes, notes_from: None };
        let shared = Arc::new(Shared { recorder, tables: tables.into(), live: Mutex::default() });
        Self {
            process_counters: None,
            missing_stages: MissingStageCounters::default(),
            sweeper: None,
            lock_notes: None,
            workers: WorkerPool::new(workers, Arc::clone(&shared)),
            shared,
            outputs: Outputs::default(),
            names: NameWatch::default(),
            trimmed: Instant::now(),
        }
    }

    pub fn add(&mut self, output: NewOutput) {
        self.shared.with_pass(|pass| self.outputs.add(&mut self.workers, output, pass));
    }

    pub fn keep_main_from_blocking(&mut self) -> Result<(), Error> {
        let main = self.workers.workers[0].route(OutputId::MAIN);
        main.map_or(Ok(()), |main| main.sink.stop_blocking(true))
    }

    /// Gives the main output a filter of its own, for when it is not alone.
    pub fn select_for_main(&mut self, categories: Categories) -> Result<(), Error> {
        self.keep_main_from_blocking()?;
        let change = |new: &mut Selection| new.categories = Some(categories);
        self.shared
            .with_pass(|pass| Outputs::select(&mut self.workers, OutputId::MAIN, change, pass));
        Ok(())
    }

    fn remove(&mut self, id: OutputId) -> Option<ClosedOutput> {
        self.shared.with_pass(|pass| self.outputs.remove(&mut self.workers, id, pass))
    }

    fn ask_sources(&mut self, is_ending: bool) {
        self.shared.with_pass(|pass| {
            self.missing_stages.write_changes(pass.recorder);
            self.process_counters
                .iter_mut()
                .for_each(|it| it.sample_if_due(pass.recorder, is_ending));
            source::of_drain().iter().for_each(|source| source.before_pass(pass.recorder));
            self.sweeper.iter_mut().for_each(|sweeper| sweeper.sweep(pass, false));
        });
    }

    /// From now on, the live state also has the begins that an API holds back for long.
    pub fn start_sweeping(&mut self) {
        self.sweeper.get_or_insert_default();
    }

    /// Brings all of those into the live state now.
    fn sweep_all(&mut self) {
        self.shared.with_pass(|pass| self.sweeper.get_or_insert_default().sweep(pass, true));
        self.pass(false);
    }

    /// From now on, its notes say who holds the locks that are waited for, in up to `max_bytes`.
    pub fn note_locks(&mut self, max_bytes: usize) {
        self.lock_notes = Some(LockNotes::new(max_bytes));
    }

    /// Drains every ring once. Before an output leaves, the pass must end `at_one_moment`.
    fn pass(&mut self, at_one_moment: bool) {
        let are_off = self.mark_ends();
        self.shared.with_pass(|pass| {
            if at_one_moment {
                self.workers.workers.iter_mut().for_each(|it| in_step::end_at_start(it, pass));
            }
            self.names.look(&mut self.workers.workers, pass);
            self.workers.drain(pass);
            let mut live = pass.live.lock();
            live.end_pass();
            if !are_off.is_empty() {
                let category =
                    |callsite| Some(pass.context.catalog.site(callsite)?.category.text.as_str());
                live.forget_last_values(|callsite| {
                    category(callsite).is_some_and(|it| are_off.contains(it))
                });
            }
            drop(live);
            self.outputs.end_pass(&mut self.workers, pass);
            let first = &mut self.workers.workers[0];
            if first.needs.holds_records {
                first.rings.iter_mut().for_each(RingReader::release);
            }
            pass.recorder.note_end_of_pass();
        });
        if self.trimmed.elapsed() >= TRIM_PERIOD {
            self.trimmed = Instant::now();
            self.shared.recorder.trim();
        }
    }

    /// Fixes how much of each ring this pass takes, and reads what those records need. If callsites
    /// have gone off since the last pass, it returns the categories that are off.
    fn mark_ends(&mut self) -> BTreeSet<&'static str> {
        let Shared { recorder, tables, live } = &*self.shared;
        let mut tables = tables.write().unwrap_or_else(PoisonError::into_inner);
        // Before the marks, so that a change counts as seen only once all records before it are drained.
        let changes = Some(registry::changes());
        tables.start_ticks = clock::ticks();
        recorder.new_readers(&mut self.workers.workers[0].rings);
        self.workers.workers.iter_mut().flat_map(|it| &mut it.rings).for_each(RingReader::mark_end);
        // After the marks, so that they cover every callsite and tick before them.
        tables.catalog.refresh(&recorder.table);
        tables.clock.add(clock::read_both());
        tables.quick = surely_within(live.lock().slow_nanos, &tables.clock);
        let mut are_off = BTreeSet::new();
        if std::mem::replace(&mut tables.notes_from, changes) != changes {
            let found = (notes::about_categories(), notes::categories_left_out(true));
            // Every category is off for the last pass, which leaves out nothing.
            if registry::recorder(recorder.generation).is_some() {
                (tables.notes, are_off) = found;
            }
            self.lock_notes.iter_mut().for_each(LockNotes::hurry);
        }
        let now = tables.clock.latest().nanos;
        self.lock_notes.iter_mut().for_each(|locks| locks.update(&mut tables.notes, now));
        are_off
    }

    fn pause(&self) -> Duration {
        let pauses = self.workers.workers[0].routes.iter().map(|route| route.sink.needs().pause);
        pauses.min().unwrap_or(IDLE_PERIOD)
    }

    fn flush(&mut self) -> Vec<Flushed> {
        let routes = self.workers.workers[0].routes.iter_mut();
        routes
            .map(|it| Flushed { id: it.output, result: it.sink.flush(), queue: it.sink.queue() })
            .collect()
    }

    fn inspect(&self) -> Inspection {
        self.shared.with_pass(|pass| {
            let live = pass.live.lock();
            let mut records = live.all().chain(pass.notes).cloned().collect();
            LockNotes::new(usize::MAX).update(&mut records, 0);
            Inspection { records, not_kept: live.not_kept(), losses: self.workers.losses(pass) }
        })
    }

    /// Takes `self`, so that its threads have ended by the time of the reply.
    fn finish(mut self) -> Vec<ClosedOutput> {
        gpu::give_up_expected_stages(&self.shared.recorder);
        self.ask_sources(true);
        self.names.look_at_all();
        // Threads that had passed their check, or were waiting for room, may have written since.
        self.pass(false);
        let closed = self.outputs.ids().into_iter().filter_map(|id| self.remove(id)).collect();
        self.shared.recorder.close();
        closed
    }
}
