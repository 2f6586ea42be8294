//! What the recording threads of one session share with its drain.
#![cfg_attr(
    not(test),
    deny(clippy::indexing_slicing, clippy::unwrap_used, clippy::expect_used, clippy::panic),
    deny(clippy::unreachable, clippy::string_slice)
)]

mod roster;

use std::collections::VecDeque;
use std::io;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Arc, OnceLock};
use std::thread::Thread;
use std::time::Duration;

pub(super) use roster::RingOwner;
use roster::Roster;

use super::chunk_pool::{CHUNK_WORDS, ChunkPool};
use super::field::{Fields, Out, limit_to_fit};
use super::gpu::GpuAccount;
use super::layout::{BARE_WORDS, Header};
use super::producer::Producer;
use super::ring::Ring;
use super::ring_reader::RingReader;
use super::source::SessionSources;
use super::sync::{AtomicBool, AtomicU64, Instant, Mutex, sleep};
use super::table::Table;
use super::{WhenFull, generations};
use crate::os::{HAS_THREADS, Region, RegionLease};
use crate::report::Problems;

/// The longest that an event waits for room.
const PATIENCE: Duration = Duration::from_secs(1);
/// About as long as the drain takes to make room in a ring of the default size. Each nap costs the
/// thread some microseconds of CPU time.
const FIRST_NAP: Duration = Duration::from_micros(200);
/// A nap counts as no longer than this, since the whole process may have been stopped in it.
const LONGEST_NAP: Duration = Duration::from_millis(100);
/// A new thread takes over a ring that is still half full only if this many are idle.
const ENOUGH_IDLE_RINGS: usize = 8;

/// WebAssembly pays for memory that it does not touch.
const TABLE_WORDS: usize = if cfg!(target_family = "wasm") { 256 << 10 } else { 8 << 20 };

// The words of `Storage::losses`.
const EVENTS: usize = 0;
const ARGUMENTS: usize = 1;
const LACKED_RING: usize = 2;
const RINGS_OUTSIDE: usize = 3;
const GPU_STAGES: usize = 4;

/// The memory that a session records into.
pub(crate) struct Storage {
    /// [`Storage::LOSS_WORDS`] long.
    pub losses: Region,
    pub table: Region,
    /// For records that belong to no thread, and for ends that find their thread's ring full.
    pub common_ring: Ring,
    /// Gives a new ring, or `None` at the limit.
    pub next_ring: Box<dyn FnMut() -> Option<Ring> + Send>,
    /// Where those of the rings that are private have their data.
    pub pool: Option<Arc<ChunkPool>>,
}

impl Storage {
    pub const LOSS_WORDS: usize = 5;

    /// Gives threads private rings of `ring_words` once the others have run out, up to `most`.
    pub fn with_rings_outside(mut self, ring_words: usize, mut most: usize) -> io::Result<Self> {
        let pool = Arc::new(ChunkPool::new(CHUNK_WORDS)?);
        let (losses, own_pool) = (self.losses.clone(), Arc::clone(&pool));
        let mut outside = move || {
            most = most.checked_sub(1)?;
            let ring = private_ring(ring_words, &own_pool).ok()?;
            losses.get(RINGS_OUTSIDE)?.fetch_add(1, Release);
            Some(ring)
        };
        let next_ring = Box::new(move || (self.next_ring)().or_else(&mut outside));
        Ok(Self { next_ring, pool: Some(pool), ..self })
    }

    /// Memory that only this process sees. None of it is resident until it is used.
    pub fn private(ring_words: usize) -> io::Result<Self> {
        let (table, pool) =
            (Region::anonymous(TABLE_WORDS)?, Arc::new(ChunkPool::new(CHUNK_WORDS)?));
        let lease = RegionLease(table.clone());
        Ok(Self {
            losses: Region::anonymous(Self::LOSS_WORDS)?,
            table,
            common_ring: private_ring(512 << 10, &pool)?,
            pool: Some(Arc::clone(&pool)),
            next_ring: Box::new(move || {
                // It ends with this closure, as the session closes.
                let _lease = &lease;
                private_ring(ring_words, &pool).ok()
            }),
        })
    }
}

fn private_ring(words: usize, pool: &Arc<ChunkPool>) -> io::Result<Ring> {
    if words > pool.chunk_words {
        return Ring::pooled(words, pool);
    }
    Ring::new(Region::anonymous(Ring::region_words(words))?)
        .ok_or(io::ErrorKind::InvalidInput.into())
}

/// What never reached a ring.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Losses {
    pub events: u64,
    /// Those of the events that are GPU stages whose timestamps never came.
    pub gpu_stages: u64,
    pub arguments: u64,
    /// Whether any thread has found no ring.
    pub lacked_ring: bool,
    /// How many rings are not in the flight recorder's buffer, and so out of its readers' reach.
    pub rings_outside: u64,
}

impl Losses {
    pub fn read<'a>(counts: &Region, rings: impl IntoIterator<Item = &'a Ring>) -> Self {
        let in_rings = rings.into_iter().map(Ring::lost).fold(0, u64::saturating_add);
        let count = |index: usize| counts.get(index).map_or(0, |count| count.load(Relaxed));
        Self {
            events: count(EVENTS).saturating_add(in_rings),
            gpu_stages: count(GPU_STAGES),
            arguments: count(ARGUMENTS),
            lacked_ring: count(LACKED_RING) != 0,
            rings_outside: count(RINGS_OUTSIDE),
        }
    }
}

/// What makes the drain's passes.
pub(crate) enum DrainRunner {
    Thread(Thread),
    /// Whoever waits for one, by calling this.
    Caller(Box<dyn Fn() + Send + Sync>),
}

/// A ring that a thread may write, with its index.
pub(super) struct LentRing {
    pub index: usize,
    pub ring: Ring,
}

struct Rings {
    /// A ring's index here is its identity. The common ring is the first.
    all: Vec<Ring>,
    /// How many of them have been given a consumer.
    discovered: usize,
    /// Those whose thread has exited, oldest first.
    idle: VecDeque<LentRing>,
    next: Box<dyn FnMut() -> Option<Ring> + Send>,
}

pub(crate) struct Recorder {
    pub generation: u32,
    pub table: Table,
    pub losses: Region,
    pub roster: Roster,
    pub gpu: GpuAccount,
    /// Whether each scope gets its thread's CPU time.
    pub times_scopes: std::sync::atomic::AtomicBool,
    /// How many stacks a heap profile may have.
    pub max_heap_stacks: usize,
    pub sources: Arc<SessionSources>,
    /// What the traces lack, besides its `problems`. The second is for those with samples.
    pub gaps: Problems,
    pub sampler_gaps: Problems,
    pub(super) when_full: WhenFull,
    /// `None` once the session has ended, so that a parked thread keeps none of them.
    rings: Mutex<Option<Rings>>,
    pool: Option<Arc<ChunkPool>>,
    common: Mutex<Producer>,
    common_ring: Ring,
    drain: OnceLock<DrainRunner>,
    progress: AtomicU64,
    /// The value of `progress` at which a thread last ran out of patience, and for how many
    /// nanoseconds it had had that value.
    stalled_at: AtomicU64,
    stalled_for: AtomicU64,
    passes: std::sync::atomic::AtomicU64,
    closed: AtomicBool,
}

impl Recorder {
    pub fn new(storage: Storage, when_full: WhenFull) -> Self {
        let common = Producer::new();
        common.attach(storage.common_ring.clone());
        let all = vec![storage.common_ring.clone()];
        Self {
            generation: generations::next(),
            table: Table(storage.table),
            losses: storage.losses,
            roster: Roster::default(),
            gpu: GpuAccount::default(),
            times_scopes: false.into(),
            max_heap_stacks: 32 << 10,
            sources: Arc::default(),
            gaps: Problems::default(),
            sampler_gaps: Problems::default(),
            when_full,
            rings: Mutex::new(Some(Rings {
                all,
                discovered: 0,
                idle: VecDeque::new(),
                next: storage.next_ring,
            })),
            pool: storage.pool,
            common: Mutex::new(common),
            common_ring: storage.common_ring,
            drain: OnceLock::new(),
            progress: AtomicU64::new(1),
            stalled_at: AtomicU64::new(0),
            stalled_for: AtomicU64::new(0),
            passes: 0.into(),
            closed: AtomicBool::new(false),
        }
    }

    /// The most words that the fields of a record in the common ring can take.
    pub(super) fn common_room(&self) -> usize {
        self.common_ring.max_record() - BARE_WORDS
    }

    pub(super) fn lend_ring(&self) -> Option<LentRing> {
        let mut rings = self.rings.lock();
        let rings = rings.as_mut()?;
        let has_room = |LentRing { ring, .. }: &LentRing| ring.backlog() <= ring.capacity() / 2;
        let reuse =
            rings.idle.front().is_some_and(has_room) || rings.idle.len() >= ENOUGH_IDLE_RINGS;
        if !reuse && let Some(ring) = (rings.next)() {
            rings.all.push(ring.clone());
            return Some(LentRing { index: rings.all.len() - 1, ring });
        }
        let ring = rings.idle.pop_front();
        self.losses.get(LACKED_RING).map(|it| it.fetch_or(ring.is_none().into(), Relaxed));
        ring
    }

    pub(super) fn return_ring(&self, ring: LentRing) {
        if let Some(rings) = self.rings.lock().as_mut() {
            rings.idle.push_back(ring);
        }
    }

    /// Extends `known` with the consumers of the rings made since the last call.
    pub fn new_readers(&self, known: &mut Vec<RingReader>) {
        if let Some(rings) = self.rings.lock().as_mut() {
            let new = rings.all.iter().enumerate().skip(rings.discovered);
            known.extend(new.map(|(index, ring)| RingReader::new(ring.clone(), index)));
            rings.discovered = rings.all.len();
        }
    }

    pub fn count_lost_events(&self, events: u64) {
        self.losses.get(EVENTS).map(|count| count.fetch_add(events, Relaxed));
    }

    pub(super) fn count_lost_stages(&self, stages: u64) {
        self.count_lost_events(stages);
        self.losses.get(GPU_STAGES).map(|count| count.fetch_add(stages, Relaxed));
    }

    pub(super) fn count_lost_argument(&self) {
        self.losses.get(ARGUMENTS).map(|count| count.fetch_add(1, Relaxed));
    }

    /// Writes to the common ring, or else counts the record as lost and returns false.
    pub fn write_common(&self, header: Header, time: u64, fields: &impl Fields) -> bool {
        let Some(limit) = limit_to_fit(&|limit| fields.words(limit), self.common_room()) else {
            self.count_lost_events(1);
            return false;
        };
        let words = BARE_WORDS + fields.words(limit);
        let common = self.common.lock();
        let has_room = common.refill(words) && common.take(words);
        if has_room {
            common.write(|out| {
                out.word(header.with_words(words).0);
                out.word(time);
                fields.put(out, limit);
            });
        } else {
            self.count_lost_events(1);
        }
        self.wake_drain_for(&self.common_ring);
        has_room
    }

    #[cfg_attr(not(has_stacks), allow(dead_code))]
    pub fn wait_for_room_in_common_ring(&self) {
        if !self.common_ring_has_room()
            && self.stalled_since(self.progress.load(Relaxed)) < PATIENCE
        {
            self.wait_for_room(|| self.common_ring_has_room());
        }
    }

    pub fn common_ring_has_room(&self) -> bool {
        self.common_ring.has_room(self.common_ring.capacity() / 2)
    }

    pub fn set_drain(&self, runner: DrainRunner) {
        self.drain.get_or_init(|| runner);
    }

    pub fn wake_drain(&self) {
        if let Some(DrainRunner::Thread(drain)) = self.drain.get() {
            drain.unpark();
        }
    }

    /// Makes a pass if the drain has no thread, and returns whether that is so.
    pub fn run_drain_here(&self) -> bool {
        if let Some(DrainRunner::Caller(run)) = self.drain.get().filter(|_| !HAS_THREADS) {
            run();
        }
        !HAS_THREADS
    }

    /// Gives the drain time to work.
    fn nap(&self, duration: Duration) {
        if !self.run_drain_here() {
            sleep(duration);
        }
    }

    /// Wakes the drain if `ring` holds enough to be worth it.
    pub(super) fn wake_drain_for(&self, ring: &Ring) {
        if ring.backlog() >= ring.max_record() {
            self.wake_drain();
        }
    }

    /// Called by the drain to show that it is not stuck.
    pub fn note_progress(&self) {
        self.progress.fetch_add(1, Relaxed);
    }

    pub fn note_end_of_pass(&self) {
        self.passes.fetch_add(1, Release);
        self.note_progress();
    }

    /// Waits until the drain has passed all that was recorded before this call, unless it is stuck.
    pub fn let_drain_catch_up(&self) {
        self.wait_for_pass(self.next_whole_pass(), PATIENCE);
    }

    /// The number of a pass that begins after this call. The one before it may be running.
    pub fn next_whole_pass(&self) -> u64 {
        self.passes.load(Acquire) + 2
    }

    /// Waits until pass `number` has ended, or the drain has made no progress for `patience`.
    pub fn wait_for_pass(&self, number: u64, patience: Duration) {
        let is_done = || self.passes.load(Acquire) >= number || self.is_closed();
        if !is_done() {
            self.wait_on_drain(patience, || {
                if is_done() {
                    return Some(());
                }
                self.nap(FIRST_NAP);
                None
            });
        }
    }

    /// Calls `done`, which may block briefly, until it succeeds or the drain has made no
    /// progress for `patience`.
    pub fn wait_on_drain<T>(
        &self,
        patience: Duration,
        mut done: impl FnMut() -> Option<T>,
    ) -> Option<T> {
        let (mut progress, mut stuck) = (self.progress.load(Relaxed), Duration::ZERO);
        while stuck < patience {
            self.wake_drain();
            let start = Instant::now();
            if let Some(result) = done() {
                return Some(result);
            }
            stuck += start.elapsed().min(LONGEST_NAP);
            let latest = self.progress.load(Relaxed);
            if latest != progress {
                (progress, stuck) = (latest, Duration::ZERO);
            }
        }
        None
    }

    pub(super) fn may_wait(&self) -> bool {
        self.when_full == WhenFull::Wait
            && !self.is_closed()
            && self.stalled_since(self.progress.load(Relaxed)) < PATIENCE
    }

    /// For how long the drain is known to have been at `progress`.
    fn stalled_since(&self, progress: u64) -> Duration {
        let is_known = self.stalled_at.load(Relaxed) == progress;
        Duration::from_nanos(if is_known { self.stalled_for.load(Relaxed) } else { 0 })
    }

    /// Sleeps until `has_room` or the end of the session, for `PATIENCE` at most. Once the drain has
    /// stood still for that long, no thread waits until it moves.
    pub(super) fn wait_for_room(&self, has_room: impl Fn() -> bool) {
        let mut progress = self.progress.load(Relaxed);
        let (mut waited, mut stalled) = (Duration::ZERO, self.stalled_since(progress));
        let mut nap = FIRST_NAP;
        while waited.max(stalled) < PATIENCE {
            self.wake_drain();
            let start = Instant::now();
            self.nap(nap);
            nap = (nap + nap / 2).min(Duration::from_millis(10));
            if has_room() || !self.may_wait() {
                return;
            }
            let napped = start.elapsed().min(LONGEST_NAP);
            (waited, stalled) = (waited + napped, stalled + napped);
            let latest = self.progress.load(Relaxed);
            if latest != progress {
                (progress, stalled) = (latest, Duration::ZERO);
            }
        }
        self.stalled_for.store(stalled.as_nanos() as u64, Relaxed);
        self.stalled_at.store(progress, Relaxed);
    }

    /// The causes of trouble that only the recorder knows, in words.
    pub fn problems(&self) -> impl Iterator<Item = &'static str> {
        let no_ring = "a thread got no ring, so its events were lost: there was no memory for \
                       one, or a flight recorder's `max_threads` was reached";
        let slow = "a thread stopped waiting for its full ring after a second: the destination is too slow or blocked";
        let has_timed_out = self.stalled_at.load(Relaxed) != 0;
        let problems =
            [(Losses::read(&self.losses, []).lacked_ring, no_ring), (has_timed_out, slow)];
        problems.into_iter().filter_map(|(is_so, text)| is_so.then_some(text))
    }

    /// Gives the system the memory that the rings have not used since the last call.
    pub fn trim(&self) {
        self.pool.iter().for_each(|pool| pool.trim());
    }

    pub fn is_closed(&self) -> bool {
        self.closed.load(Relaxed)
    }

    /// Called once the drain will read no more.
    pub fn close(&self) {
        self.closed.store(true, Relaxed);
        let _rings = self.rings.lock().take();
        self.pool.iter().for_each(|pool| pool.discard());
    }
}

impl Drop for Recorder {
    fn drop(&mut self) {
        // A thread of the host's can be the last to have it, and descriptors may close with it.
        let _uncancellable = crate::os::Uncancellable::begin();
        drop(self.rings.get_mut().take());
        self.common.get_mut().detach();
    }
}
