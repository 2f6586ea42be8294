//! One share of the drain's work: some rings, and a sink for their records.

use std::time::Duration;

use super::in_step;
use crate::encode::{Batch, Context};
use crate::os;
use crate::output::Sink;
use crate::record::layout::Word;
use crate::record::recorder::Recorder;
use crate::record::ring_reader::RingReader;

/// How much of a ring is encoded at a time: little enough to stay in the cache.
pub(super) const BATCH_WORDS: usize = 4096;
/// Rings take turns of this much, so that no waiting thread has to outlast all the other rings.
const TURN_WORDS: usize = 16 * BATCH_WORDS;

/// What the workers of one pass share.
#[derive(Clone, Copy)]
pub(super) struct Pass<'a> {
    pub recorder: &'a Recorder,
    pub context: Context<'a>,
    /// Read just before the rings' ends were marked.
    pub start_ticks: u64,
}

pub(super) struct Worker {
    pub sink: Box<dyn Sink>,
    pub rings: Vec<RingReader>,
    pub copy: Vec<Word>,
    /// The CPU time that its passes have taken on a thread of its own.
    pub cpu_time: Duration,
}

impl Worker {
    pub fn new(sink: Box<dyn Sink>) -> Self {
        Self { sink, rings: Vec::new(), copy: Vec::new(), cpu_time: Duration::ZERO }
    }

    pub fn backlog(&self) -> usize {
        self.rings.iter().map(RingReader::backlog).sum()
    }

    pub fn drain(&mut self, pass: Pass<'_>) {
        for ring in self.rings.iter().filter(|ring| ring.backlog() >= ring.ring().max_record()) {
            ring.ring().fault_in(ring.position() + ring.backlog() as u64);
        }
        if let Some(words) = self.sink.words_between_cuts() {
            return in_step::drain(self, words, pass);
        }
        while self.backlog() != 0 {
            for ring in 0..self.rings.len() {
                let left_for_later = self.rings[ring].backlog().saturating_sub(TURN_WORDS);
                while self.rings[ring].backlog() > left_for_later {
                    self.sink.reach_possible_cut(pass.context);
                    self.take(ring, BATCH_WORDS, pass);
                }
            }
        }
    }

    /// A helper's whole pass.
    pub fn drain_and_write(&mut self, pass: Pass<'_>) {
        self.drain(pass);
        self.sink.end_pass(0, pass.context);
    }

    pub fn note_cpu_time(&mut self) {
        self.cpu_time = os::thread_cpu_time().unwrap_or_default();
    }

    /// Gives the sink up to `words` words of its ring number `ring`, and returns how many it took.
    pub fn take(&mut self, ring: usize, words: usize, pass: Pass<'_>) -> usize {
        let ring = &mut self.rings[ring];
        let words = ring.peek(words, &mut self.copy);
        let batch = Batch { ring: ring.index, position: ring.position(), words };
        let taken = match self.sink.take(batch, pass.context) {
            // Only memory damaged from outside holds no record. Skip it rather than spin.
            0 => ring.backlog(),
            taken => taken,
        };
        ring.advance(taken);
        if !self.sink.holds_records_until_end_of_pass() {
            ring.release();
        }
        pass.recorder.note_progress();
        taken
    }
}

/// Moves rings from the worker with most to do to the one with least, while that is worth their
/// starting new sequences. Every worker has written out its packets.
pub(super) fn balance(workers: &mut [Worker], worth_moving: usize) {
    let mut loads: Vec<_> = workers.iter().map(Worker::backlog).collect();
    loop {
        let by_load = || (0..loads.len()).map(|at| (loads[at], at));
        let (Some((most, from)), Some((least, to))) = (by_load().max(), by_load().min()) else {
            return;
        };
        let Ok([giver, taker]) = workers.get_disjoint_mut([from, to]) else { return };
        let gap = most - least;
        // The first worker keeps the common ring, whose sequence also shows the losses.
        let movable = giver.rings.iter().enumerate().filter(|(_, ring)| ring.index != 0);
        let helpful = movable.filter(|(_, ring)| (1..=gap / 4 * 3).contains(&ring.backlog()));
        let largest = helpful.max_by_key(|(_, ring)| ring.backlog()).map(|(at, _)| at);
        let encoders = giver.sink.shared_encoder().zip(taker.sink.shared_encoder());
        let (Some(at), Some((old, new)), true) = (largest, encoders, gap >= worth_moving) else {
            return;
        };
        let ring = giver.rings.swap_remove(at);
        old.hand_over(ring.index, new);
        (loads[from], loads[to]) = (most - ring.backlog(), least + ring.backlog());
        taker.rings.push(ring);
    }
}
