//! The drain's side of a buffer.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use solco_format::vocabulary::category;

use super::Snapshots;
use super::buffer::{ArchiveWriter, Buffer, Checkpoint, HistoryWriter, Segment, VERSION_WORD};
use super::slow::SlowWatcher;
use crate::Error;
use crate::drain::live::OpenRecord;
use crate::drain::notes::{self, Topic};
use crate::drain::{DrainView, Needs, Sink};
use crate::encode::{Batch, Catalog, Context, Encoder, Options, SEQUENCE_IDS, Tally};
use crate::record::layout::Word;
use crate::record::recorder::Losses;
use crate::record::table::Table;

const MAX_BLOCK_BYTES: usize = 256 << 10;
/// Each checkpoint has them, beside the open slices.
const MAX_GAPS: usize = 4;
/// While nothing is recorded, the checkpoint's clock reading is kept this fresh.
const IDLE_NANOS: u64 = 1_000_000_000;

pub(crate) struct BufferSink {
    buffer: Arc<Buffer>,
    encoder: Encoder,
    archive: Option<ArchiveWriter>,
    watcher: Option<SlowWatcher>,
    /// The part of a checkpoint that is not the heap profile's.
    words_for_slices: usize,
    /// As the last checkpoint has them.
    notes: Vec<OpenRecord>,
    history: HistoryWriter,
    state: Checkpoint,
    scratch: Vec<Word>,
    /// A block ends at this size or age. A snapshot's window starts with a block.
    max_block_bytes: usize,
    max_block_nanos: u64,
    block_bytes: usize,
    block_start: u64,
    has_news: bool,
    /// Events in the history, and events in segments that it had no room for.
    appended: u64,
    discarded: u64,
    lost_outside: u64,
    starts_not_kept: u64,
}

impl BufferSink {
    pub fn new(
        buffer: Arc<Buffer>,
        has_heap: bool,
        snapshots: Option<&Arc<Snapshots>>,
        archive: Option<ArchiveWriter>,
    ) -> Self {
        Self {
            watcher: snapshots.and_then(SlowWatcher::of),
            words_for_slices: buffer.checkpoints[0].len() / (1 + usize::from(has_heap)),
            encoder: buffer.encoder(SEQUENCE_IDS),
            archive,
            notes: Vec::new(),
            history: HistoryWriter::default(),
            state: Checkpoint::default(),
            scratch: Vec::new(),
            max_block_bytes: (8 * buffer.history.len() / 16).min(MAX_BLOCK_BYTES),
            max_block_nanos: snapshots.and_then(|it| it.max_block_nanos()).unwrap_or(u64::MAX),
            block_bytes: 0,
            block_start: 0,
            has_news: false,
            appended: 0,
            discarded: 0,
            lost_outside: 0,
            starts_not_kept: 0,
            buffer,
        }
    }

    /// Moves what has been encoded into the history, and ends the block if it is due.
    fn append(&mut self, view: DrainView<'_>) {
        let (nanos, mut live) = (view.context.clock.latest().nanos, view.live.lock());
        self.scratch.clear();
        let closed = live.closed.drain(..).filter(|it| view.selection.has(it));
        closed.for_each(|record| record.store(&mut self.scratch));
        let block = live.block;
        drop(live);
        let (packets, openings) = (self.encoder.out.as_bytes(), self.scratch.as_slice());
        if packets.is_empty() && openings.is_empty() {
            return;
        }
        let segment =
            Segment { starts_block: self.block_bytes == 0, block, nanos, packets, openings };
        if segment.starts_block {
            self.block_start = nanos;
        }
        self.block_bytes += 8 * segment.words();
        let events = self.encoder.tally.written - self.appended - self.discarded;
        let has_room = self.history.has_room_for(&self.buffer, &segment);
        if has_room {
            self.history.append(&self.buffer, &segment);
            self.archive.iter_mut().for_each(|archive| archive.append(self.history.head, packets));
            self.appended += events;
        } else {
            // The archive would have a hole too.
            self.archive = None;
            self.history.clear(&self.buffer);
            self.discarded += events;
        }
        self.encoder.out.clear();
        if self.block_bytes >= self.max_block_bytes || !has_room {
            self.end_block(view);
        }
    }

    fn end_block(&mut self, view: DrainView<'_>) {
        self.encoder.reopen();
        view.live.lock().block += 1;
        self.block_bytes = 0;
    }

    /// Returns whether they have changed.
    fn update_notes(&mut self, view: DrainView<'_>) -> bool {
        let counters = "there are too many counters for this buffer, so some lack their last value \
                        from before its oldest event";
        let counters = view.live.lock().lacks_counters().0.then(|| Topic::Counters.note(counters));
        let filter = view.selection.categories.as_ref().map(notes::about_filter);
        let process = &self.buffer.process;
        let sampled =
            process.sampled.is_any().then(|| Topic::Sampled.note(&process.sampled.to_words()));
        let gaps = view.recorder.problems().map(str::to_owned).chain(view.noted_gaps(process));
        let gaps = gaps.take(MAX_GAPS).map(|gap| Topic::Gap.note(&gap));
        let own = filter.into_iter().chain(counters).chain(sampled).chain(gaps);
        let notes = own.chain(view.notes.iter().cloned());
        let old = std::mem::replace(&mut self.notes, notes.collect());
        !old.iter().map(|it| &it.words).eq(self.notes.iter().map(|it| &it.words))
    }

    fn checkpoint(&mut self, view: DrainView<'_>) {
        self.append(view);
        let (state, live, clock) = (&mut self.state, view.live.lock(), view.context.clock);
        (state.head, state.block) = (self.history.head, live.block);
        (state.reading, state.rate) = (clock.latest(), clock.rate());
        state.lost = self.encoder.tally.lost + self.discarded + self.lost_outside;
        (state.not_kept, self.starts_not_kept) = live.not_stored();
        let open = live.stored().filter(|it| view.selection.has(it));
        self.buffer.publish(state, self.notes.iter().chain(open), &mut self.scratch);
        self.has_news = false;
    }
}

impl Buffer {
    /// An encoder for this buffer's records, whose sequence ids start at `first_sequence_id`.
    pub(crate) fn encoder(&self, first_sequence_id: u32) -> Encoder {
        let options = Options {
            first_sequence_id: Some(first_sequence_id),
            // Blocks are lost whole, and each stands alone.
            may_lose_packets: false,
            source_locations: self.source_locations,
            continues_format_1: self.header[VERSION_WORD].load(Relaxed) == 1,
            has_thread_states: true,
            filter: None,
        };
        Encoder::new(options, self.process.clone())
    }

    /// How many stacks' totals fit into half of a checkpoint.
    pub(crate) fn room_for_heap_stacks(&self) -> usize {
        const STORED_WORDS: usize = 10;
        self.checkpoints[0].len() / 2 / STORED_WORDS
    }

    /// How many bytes of a checkpoint may say who holds which lock.
    pub(crate) fn room_for_locks(&self) -> usize {
        8 * self.checkpoints[0].len() / 16
    }

    /// Whether its session has profiled the heap.
    pub fn has_heap_profile(&self) -> bool {
        let mut catalog = Catalog::default();
        catalog.refresh(&Table(self.table.clone()));
        catalog.sites().iter().any(|site| site.category.text == category::HEAP)
    }

    /// Whether some threads record into rings that the buffer's readers cannot see.
    pub(crate) fn has_rings_outside(&self) -> bool {
        Losses::read(&self.losses, []).rings_outside != 0
    }
}

impl Sink for BufferSink {
    fn start(&mut self, view: DrainView<'_>) {
        view.live.lock().slow_nanos =
            self.watcher.as_ref().map_or(u64::MAX, SlowWatcher::min_nanos);
        view.live.lock().store_within(self.words_for_slices);
        self.checkpoint(view);
    }

    fn take(&mut self, batch: Batch<'_>, context: Context<'_>) {
        let words = self.encoder.encode(batch, context);
        let positions = &mut self.state.positions;
        positions.resize(positions.len().max(batch.ring + 1).min(self.buffer.rings.len()), 0);
        // A thread's new name comes as a second `ThreadStart`, at the place of the first.
        if let Some(position) = positions.get_mut(batch.ring).filter(|it| **it <= batch.position) {
            *position = batch.position + words as u64;
        }
        self.has_news = true;
    }

    fn reach_possible_cut(&mut self, view: DrainView<'_>) {
        let closed_words: usize =
            view.live.lock().closed.iter().map(OpenRecord::stored_words).sum();
        if self.block_bytes + self.encoder.out.len() + 8 * closed_words >= self.max_block_bytes {
            self.append(view);
        }
        // Packets that no checkpoint covers overwrite older ones, but cannot be read yet.
        if self.history.head - self.state.head > self.buffer.history.len() as u64 / 8 {
            self.checkpoint(view);
        }
    }

    /// A reader makes up for where a checkpoint cuts each ring, but only if it has all the rings.
    fn needs(&self) -> Needs {
        let is_in_step = self.buffer.has_rings_outside();
        Needs {
            words_between_cuts: self.max_block_bytes / 16,
            is_in_step,
            holds_records: true,
            ..Needs::default()
        }
    }

    /// A snapshot reads the losses from the rings that it has, and those of the others from here.
    fn end_pass(&mut self, lost: u64, view: DrainView<'_>) {
        if self.buffer.has_rings_outside() {
            let inside = Losses::read(&self.buffer.losses, &self.buffer.rings).events;
            self.lost_outside = self.lost_outside.max(lost.saturating_sub(inside));
        }
        self.has_news |= self.update_notes(view);
        let now = view.context.clock.latest().nanos;
        // The first readings are close together, so they give only a rough rate.
        let is_young =
            self.state.reading.nanos.saturating_sub(self.buffer.process.start_nanos) < IDLE_NANOS;
        if self.has_news || is_young || now.saturating_sub(self.state.reading.nanos) >= IDLE_NANOS {
            self.checkpoint(view);
        }
        if self.block_bytes != 0 && now.saturating_sub(self.block_start) >= self.max_block_nanos {
            self.end_block(view);
        }
        self.watcher.iter_mut().for_each(|watcher| watcher.look(view));
    }

    fn flush(&mut self) -> Result<(), Error> {
        Ok(())
    }

    fn close(&mut self, _: Vec<String>, view: DrainView<'_>) -> Result<(), Error> {
        self.checkpoint(view);
        self.buffer.mark_finished();
        Ok(())
    }

    fn tally(&self) -> Tally {
        let tally = self.encoder.tally.clone();
        Tally {
            written: self.appended,
            lost: tally.lost + self.discarded,
            starts_not_kept: self.starts_not_kept,
            bytes: 8 * self.history.head,
            ..tally
        }
    }
}
