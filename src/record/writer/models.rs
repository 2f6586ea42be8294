//! loom runs the real ring, writer and recorder through every interleaving and every stale
//! read that the memory model allows, up to a few preemptions.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use loom::thread;

use super::{IfLost, Need, ThreadWriter};
use crate::os::Region;
use crate::record::WhenFull;
use crate::record::chunk_pool::ChunkPool;
use crate::record::field::{Out, number};
use crate::record::layout::{Header, Kind, Tag, Word};
use crate::record::producer::Producer;
use crate::record::reader::Record;
use crate::record::recorder::{Losses, Recorder, Storage};
use crate::record::ring::Ring;
use crate::record::ring_reader::RingReader;
use crate::record::sync::{Instant, NAP_LENGTH};

fn model(run: impl Fn() + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound = Some(solco_test_support::rounds(2, 3) as usize);
    builder.max_branches = 100_000;
    builder.check(run);
}

fn ring(capacity: usize) -> Ring {
    Ring::new(Region::anonymous(Ring::region_words(capacity)).unwrap()).unwrap()
}

/// What the drain does with one ring in one pass.
fn drain(ring: &mut RingReader, seen: &mut Vec<Word>) {
    ring.mark_end();
    let words = ring.backlog();
    if words != 0 {
        seen.extend(ring.peek(words, &mut Vec::new()));
    }
    ring.advance(words);
    ring.release();
}

#[test]
fn a_ring_hands_over_exactly_what_was_written() {
    hands_over(|| (ring(2), None));
}

/// Its chunks go round through the pool, while the drain also gives their memory away.
#[test]
fn a_pooled_ring_hands_over_exactly_what_was_written() {
    hands_over(|| {
        let pool = Arc::new(ChunkPool::new(1).unwrap());
        (Ring::pooled(2, &pool).unwrap(), Some(pool))
    });
}

fn hands_over(make: fn() -> (Ring, Option<Arc<ChunkPool>>)) {
    model(move || {
        let (ring, pool) = make();
        let (mut ring, mut seen) = (RingReader::new(ring, 0), Vec::new());
        let own = ring.ring().clone();
        let producer = thread::spawn(move || {
            let producer = Producer::new();
            producer.attach(own);
            let fits = |_: &u64| producer.take(1) || producer.refill(1) && producer.take(1);
            let write = |value: &u64| producer.write(|out| out.word(*value));
            let written: Vec<_> =
                (1..=4).filter(fits).inspect(write).map(u64::to_ne_bytes).collect();
            producer.detach();
            written
        });
        (0..2).for_each(|_| drain(&mut ring, &mut seen));
        pool.iter().for_each(|pool| (0..2).for_each(|_| pool.trim()));
        let written = producer.join().unwrap();
        drain(&mut ring, &mut seen);
        assert_eq!(seen, written);
    });
}

/// A recorder with one ring for threads.
fn recorder(when_full: WhenFull) -> Arc<Recorder> {
    let (mut only, words) = (Some(ring(64)), || Region::anonymous(Storage::LOSS_WORDS).unwrap());
    let storage = Storage {
        losses: words(),
        table: words(),
        common_ring: ring(16),
        pool: None,
        next_ring: Box::new(move || only.take()),
    };
    Arc::new(Recorder::new(storage, when_full))
}

const INSTANT_WORDS: usize = 4;

fn need(recorder: &Recorder) -> Need {
    Need { generation: recorder.generation, reserve: 0, if_lost: IfLost::CountEvent }
}

/// Records an instant that holds `value`. Returns whether it could.
fn record(writer: &ThreadWriter, recorder: &Recorder, value: u64) -> bool {
    let has_room = writer.make_room(need(recorder), &|_| INSTANT_WORDS).is_some();
    if has_room {
        let header = Header::new(Kind::Instant, 1, 0).with_words(INSTANT_WORDS);
        writer.put(header, value, &number(Tag::Unsigned, value), 0);
    }
    has_room
}

/// The life of a thread that records `value` once. Returns whether it could.
fn live(recorder: &Arc<Recorder>, value: u64) -> bool {
    let writer = ThreadWriter::new();
    let has_room = writer.attach(recorder) && record(&writer, recorder, value);
    writer.exit();
    // As a later destructor would. The ring may be another thread's by now.
    assert!(writer.make_room(need(recorder), &|_| 2).is_none());
    has_room
}

/// The values of the instants, each of which must be whole and inside its own thread's records.
fn values(words: &[Word]) -> Vec<u64> {
    let records: Vec<_> = Record::all(words).collect();
    assert_eq!(records.iter().map(|record| record.header.words()).sum::<usize>(), words.len());
    let order = [Kind::ThreadStart, Kind::Instant, Kind::ThreadEnd].map(Some).into_iter().cycle();
    assert!(records.iter().zip(order).all(|(record, kind)| record.header.kind() == kind));
    let instants = records.iter().skip(1).step_by(3);
    instants
        .inspect(|it| assert_eq!(it.field(Tag::Unsigned).unwrap().number(), it.time))
        .map(|it| it.time)
        .collect()
}

fn pass(recorder: &Recorder, rings: &mut Vec<RingReader>, seen: &mut Vec<Word>) {
    recorder.new_readers(rings);
    rings.iter_mut().skip(1).for_each(|ring| drain(ring, seen));
}

#[test]
fn a_ring_passes_from_an_exiting_thread_to_the_next() {
    model(|| {
        let (recorder, mut rings, mut seen) = (recorder(WhenFull::Drop), Vec::new(), Vec::new());
        let spawn = |value| {
            let recorder = Arc::clone(&recorder);
            thread::spawn(move || live(&recorder, value).then_some(value))
        };
        let threads = [1, 2].map(spawn);
        pass(&recorder, &mut rings, &mut seen);
        let recorded: Vec<_> = threads.into_iter().filter_map(|it| it.join().unwrap()).collect();
        pass(&recorder, &mut rings, &mut seen);

        let mut found = values(&seen);
        found.sort_unstable();
        assert!(!found.is_empty() && found == recorded);
        assert_eq!(Losses::read(&recorder.losses, rings.iter().map(RingReader::ring)).events, 0);
    });
}

#[test]
fn a_session_stops_under_a_thread_that_is_recording() {
    model(|| {
        let (recorder, mut rings, mut seen) = (recorder(WhenFull::Drop), Vec::new(), Vec::new());
        let returned = loom::sync::Arc::new(loom::sync::atomic::AtomicBool::new(false));
        let (own, flag) = (Arc::clone(&recorder), returned.clone());
        let late = thread::spawn(move || flag.store(live(&own, 1), Ordering::Release));

        let was_before_the_stop = returned.load(Ordering::Acquire);
        pass(&recorder, &mut rings, &mut seen);
        recorder.close();
        assert!(recorder.lend_ring().is_none());
        drop((recorder, rings));
        late.join().unwrap();
        assert!(values(&seen) == [1] || !was_before_the_stop);
    });
}

/// A thread under `WhenFull::Wait` whose ring has no room for another instant.
struct FullRing {
    recorder: Arc<Recorder>,
    writer: ThreadWriter,
    ring: Ring,
    consumer: Option<RingReader>,
    /// The instants so far hold the values below this.
    count: u64,
}

impl FullRing {
    fn new(nap_length: Duration) -> Self {
        NAP_LENGTH.set(nap_length);
        let (recorder, writer, mut rings) =
            (recorder(WhenFull::Wait), ThreadWriter::new(), Vec::new());
        assert!(writer.attach(&recorder));
        recorder.new_readers(&mut rings);
        let mut count = 0;
        while writer.producer.refill(INSTANT_WORDS) {
            assert!(record(&writer, &recorder, count));
            count += 1;
        }
        Self { recorder, writer, ring: rings[1].ring().clone(), consumer: rings.pop(), count }
    }

    fn record(&self, value: u64) -> bool {
        record(&self.writer, &self.recorder, value)
    }

    fn lost(&self) -> u64 {
        Losses::read(&self.recorder.losses, [&self.ring]).events
    }
}

impl Drop for FullRing {
    fn drop(&mut self) {
        self.writer.detach();
    }
}

#[test]
fn a_thread_that_waits_for_room_loses_nothing() {
    static HAS_WAITED: AtomicBool = AtomicBool::new(false);
    model(|| {
        let mut full = FullRing::new(Duration::ZERO);
        let (recorder, mut ring) = (Arc::clone(&full.recorder), full.consumer.take().unwrap());
        let drainer = thread::spawn(move || {
            let mut seen = Vec::new();
            for _ in 0..2 {
                drain(&mut ring, &mut seen);
                recorder.note_progress();
            }
            (ring, seen)
        });
        assert!(full.record(full.count) && full.record(full.count + 1));
        let (mut ring, mut seen) = drainer.join().unwrap();
        drain(&mut ring, &mut seen);

        let of_kind = |kind| Record::all(&seen).filter(move |it| it.header.kind() == Some(kind));
        assert!(of_kind(Kind::Instant).map(|it| it.time).eq(0..full.count + 2));
        assert_eq!(full.lost(), 0);
        HAS_WAITED.fetch_or(of_kind(Kind::Wait).count() == 1, Ordering::Relaxed);
    });
    assert!(HAS_WAITED.load(Ordering::Relaxed));
}

/// No time passes here, so loom would report an endless loop if only patience ended the wait.
#[test]
fn a_stop_frees_a_thread_that_waits_for_room() {
    model(|| {
        let full = FullRing::new(Duration::ZERO);
        let recorder = Arc::clone(&full.recorder);
        let stopper = thread::spawn(move || recorder.close());
        assert!(!full.record(full.count));
        stopper.join().unwrap();
        assert_eq!(full.lost(), 1);
    });
}

const PATIENCE: Duration = Duration::from_secs(1);

#[test]
fn a_thread_gives_up_on_a_stuck_drain_until_it_moves() {
    model(|| {
        let (full, start) = (FullRing::new(PATIENCE / 10), Instant::now());
        assert!(!full.record(full.count) && !full.record(full.count));
        assert_eq!((start.elapsed(), full.lost()), (PATIENCE, 2));
        full.recorder.note_progress();
        assert!(full.recorder.may_wait());
    });
}

#[test]
fn a_drain_that_moves_at_any_point_of_a_wait_earns_new_patience() {
    for naps in [0, 5, 9, 10] {
        model(move || {
            let full = FullRing::new(PATIENCE / 10);
            let recorder = Arc::clone(&full.recorder);
            let drainer = thread::spawn(move || {
                (0..naps).for_each(|_| thread::yield_now());
                recorder.note_progress();
                Instant::now()
            });
            assert!(!full.record(full.count));
            let moved = drainer.join().unwrap();
            assert!(full.recorder.may_wait() || moved.elapsed() >= PATIENCE);
        });
    }
}
