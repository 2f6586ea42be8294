//! One share of the drain's work: some rings, and a sink of each output for their records.

use std::time::Duration;

use parking_lot::Mutex;

use super::live::{LiveState, OpenRecord, Scanner};
use super::sink::{DrainView, Needs, Sink};
use super::{OutputId, Selection, in_step};
use crate::encode::{Batch, Context};
use crate::os;
use crate::record::layout::Word;
use crate::record::recorder::Recorder;
use crate::record::ring_reader::RingReader;

/// How much of a ring is encoded at a time: little enough to stay in the cache.
pub(super) const BATCH_WORDS: usize = 4096;
/// Rings take turns of this much, so that no waiting thread has to outlast all the other rings.
const TURN_WORDS: usize = 16 * BATCH_WORDS;

/// What the workers of one pass share.
#[derive(Clone, Copy)]
pub(crate) struct Pass<'a> {
    pub recorder: &'a Recorder,
    pub context: Context<'a>,
    pub live: &'a Mutex<LiveState>,
    pub notes: &'a [OpenRecord],
    /// Read just before the rings' ends were marked.
    pub start_ticks: u64,
    /// No trigger asks about a slice that is shorter.
    pub quick: u64,
}

impl<'a> Pass<'a> {
    pub fn view(&self, selection: &'a Selection) -> DrainView<'a> {
        let Self { recorder, context, live, notes, start_ticks, .. } = *self;
        DrainView { recorder, context, live, selection, notes, start_ticks }
    }
}

/// One worker's way to one output.
pub(super) struct Route {
    pub output: OutputId,
    pub selection: Selection,
    pub sink: Box<dyn Sink>,
}

#[derive(Default)]
pub(super) struct Worker {
    pub routes: Vec<Route>,
    pub rings: Vec<RingReader>,
    /// For a batch that cannot be read in its ring, and for an output's part of it.
    pub copy: Vec<Word>,
    part: Vec<Word>,
    scanner: Scanner,
    pub needs: Needs,
    /// The CPU time that its passes have taken on a thread of its own.
    pub cpu_time: Duration,
}

impl Worker {
    pub fn backlog(&self) -> usize {
        self.rings.iter().map(RingReader::backlog).sum()
    }

    pub fn route(&mut self, output: OutputId) -> Option<&mut Route> {
        self.routes.iter_mut().find(|route| route.output == output)
    }

    pub fn drain(&mut self, pass: Pass<'_>) {
        for ring in self.rings.iter().filter(|ring| ring.backlog() >= ring.ring().max_record()) {
            ring.ring().fault_in(ring.position() + ring.backlog() as u64);
        }
        self.routes.iter_mut().for_each(|route| route.selection.refresh(pass.context.catalog));
        self.needs =
            self.routes.iter().map(|it| it.sink.needs()).fold(Needs::default(), Needs::and);
        if self.needs.is_in_step {
            return in_step::drain(self, pass);
        }
        while self.backlog() != 0 {
            for ring in 0..self.rings.len() {
                let left_for_later = self.rings[ring].backlog().saturating_sub(TURN_WORDS);
                while self.rings[ring].backlog() > left_for_later {
                    self.reach_possible_cut(pass);
                    self.take(ring, BATCH_WORDS.min(self.needs.words_between_cuts), pass);
                }
            }
        }
    }

    /// A helper's whole pass.
    pub fn drain_and_write(&mut self, pass: Pass<'_>) {
        self.drain(pass);
        self.routes.iter_mut().for_each(|it| it.sink.end_pass(0, pass.view(&it.selection)));
    }

    pub fn reach_possible_cut(&mut self, pass: Pass<'_>) {
        self.routes.iter_mut().for_each(|it| it.sink.reach_possible_cut(pass.view(&it.selection)));
    }

    pub fn note_cpu_time(&mut self) {
        self.cpu_time = os::thread_cpu_time().unwrap_or_default();
    }

    /// Passes on up to `words` words of its ring number `ring`, and returns how many they were.
    pub fn take(&mut self, ring: usize, words: usize, pass: Pass<'_>) -> usize {
        let ring = &mut self.rings[ring];
        let words = ring.peek(ring.in_one_piece(words), &mut self.copy);
        let batch = Batch { ring: ring.index, position: ring.position(), words };
        for Route { selection, sink, .. } in &mut self.routes {
            sink.take(selection.apply(batch, &mut self.part), pass.context);
        }
        // After the sinks, whose work hides the wait for the ring's cache lines.
        let whole = self.scanner.scan(words, batch.position, pass.quick);
        if self.scanner.has_found_any() {
            pass.live.lock().follow(batch, &self.scanner, pass.context);
        }
        // Only memory damaged from outside holds no record. Skip it rather than spin.
        let taken = if whole == 0 { ring.backlog() } else { whole };
        ring.advance(taken);
        if !self.needs.holds_records {
            ring.release();
        }
        pass.recorder.note_progress();
        taken
    }

    /// Takes a `ThreadStart` that is in no ring.
    pub fn rename_thread(&mut self, start: Batch<'_>, pass: Pass<'_>) {
        self.routes.iter_mut().for_each(|route| route.sink.take(start, pass.context));
        pass.live.lock().scan_and_follow(start, &mut self.scanner, pass.context);
    }

    /// Gives `taker` its ring number `ring`. Both have written out their packets.
    pub fn hand_over(&mut self, ring: usize, taker: &mut Self) {
        let ring = self.rings.swap_remove(ring);
        for route in &mut self.routes {
            let new = taker.route(route.output).and_then(|route| route.sink.shared_encoder());
            if let Some((old, new)) = route.sink.shared_encoder().zip(new) {
                old.hand_over(ring.index, new);
            }
        }
        taker.rings.push(ring);
    }
}
