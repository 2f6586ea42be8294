//! The drain's side of a buffer.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::Buffer;
use super::blocks::{HistoryWriter, Segment};
use super::checkpoint::Checkpoint;
use super::layout::VERSION_WORD;
use crate::Error;
use crate::encode::{Batch, Context, Encoder, OpenSlices, Options, Tally, Watch};
use crate::output::Sink;
use crate::output::renames::Renames;
use crate::record::layout::Word;

const MAX_BLOCK_BYTES: usize = 256 << 10;
/// While nothing is recorded, the checkpoint's clock reading is kept this fresh.
const IDLE_NANOS: u64 = 1_000_000_000;

pub(crate) struct BufferSink {
    buffer: Arc<Buffer>,
    encoder: Encoder,
    open: OpenSlices,
    renames: Renames,
    history: HistoryWriter,
    state: Checkpoint,
    scratch: Vec<Word>,
    /// A block ends at this size or age. A snapshot's window starts with a block.
    max_block_bytes: usize,
    max_block_nanos: u64,
    block_bytes: usize,
    block_start: u64,
    has_news: bool,
    /// Events in the history, and events in segments too large for it.
    appended: u64,
    discarded: u64,
}

impl BufferSink {
    pub fn new(
        buffer: Arc<Buffer>,
        watch: Option<Watch>,
        max_block_nanos: u64,
        context: Context<'_>,
    ) -> Self {
        // The other half of a checkpoint is for threads and their scopes.
        let mut open = OpenSlices::new(buffer.checkpoints[0].len() / 2);
        open.watch = watch;
        let mut sink = Self {
            encoder: buffer.encoder(1),
            open,
            renames: Renames::default(),
            history: HistoryWriter::default(),
            state: Checkpoint::default(),
            scratch: Vec::new(),
            max_block_bytes: (8 * buffer.history.len() / 16).min(MAX_BLOCK_BYTES),
            max_block_nanos,
            block_bytes: 0,
            block_start: 0,
            has_news: false,
            appended: 0,
            discarded: 0,
            buffer,
        };
        sink.checkpoint(context);
        sink
    }

    /// Moves what has been encoded into the history, and ends the block if it is due.
    fn append(&mut self, context: Context<'_>) {
        let nanos = context.clock.latest().nanos;
        let (packets, openings) = (self.encoder.out.as_bytes(), self.open.closed.as_slice());
        if packets.is_empty() && openings.is_empty() {
            return;
        }
        let segment = Segment {
            starts_block: self.block_bytes == 0,
            block: self.open.block,
            nanos,
            packets,
            openings,
        };
        if segment.starts_block {
            self.block_start = nanos;
        }
        self.block_bytes += 8 * segment.words();
        let events = self.encoder.tally.written - self.appended - self.discarded;
        if segment.words() <= self.buffer.history.len() / 2 {
            self.history.append(&self.buffer, &segment);
            self.appended += events;
        } else {
            self.history.clear(&self.buffer);
            self.discarded += events;
        }
        self.encoder.out.clear();
        self.open.closed.clear();
        if self.block_bytes >= self.max_block_bytes {
            self.end_block();
        }
    }

    fn end_block(&mut self) {
        self.encoder.reopen();
        self.open.block += 1;
        self.block_bytes = 0;
    }

    fn checkpoint(&mut self, context: Context<'_>) {
        self.append(context);
        let state = &mut self.state;
        (state.head, state.block) = (self.history.head, self.open.block);
        (state.reading, state.rate) = (context.clock.latest(), context.clock.rate());
        (state.lost, state.not_kept) =
            (self.encoder.tally.lost + self.discarded, self.open.not_kept);
        self.buffer.publish(state, self.renames.apply(&self.open), &mut self.scratch);
        self.has_news = false;
    }
}

impl Buffer {
    /// An encoder for this buffer's records, whose sequence ids start at `first_sequence_id`.
    pub(super) fn encoder(&self, first_sequence_id: u32) -> Encoder {
        let options = Options {
            first_sequence_id: Some(first_sequence_id),
            // Blocks are lost whole, and each stands alone.
            may_lose_packets: false,
            source_locations: self.source_locations,
            continues_format_1: self.header[VERSION_WORD].load(Relaxed) == 1,
            filter: None,
        };
        Encoder::new(options, self.process.clone())
    }
}

impl Sink for BufferSink {
    fn take(&mut self, batch: Batch<'_>, context: Context<'_>) -> usize {
        let words = self.encoder.encode(batch.at_most(self.max_block_bytes / 16), context);
        self.open.track(Batch { words: &batch.words[..words], ..batch }, context);
        let positions = &mut self.state.positions;
        positions.resize(positions.len().max(batch.ring + 1), 0);
        positions[batch.ring] = batch.position + words as u64;
        self.has_news = true;

        if self.block_bytes + self.encoder.out.len() + 8 * self.open.closed.len()
            >= self.max_block_bytes
        {
            self.append(context);
        }
        // Packets that no checkpoint covers overwrite older ones, but cannot be read yet.
        if self.history.head - self.state.head > self.buffer.history.len() as u64 / 8 {
            self.checkpoint(context);
        }
        words
    }

    fn rename_thread(&mut self, start: Batch<'_>, context: Context<'_>) {
        self.encoder.encode(start, context);
        self.renames.add(start, &self.open);
        self.has_news = true;
    }

    fn holds_records_until_end_of_pass(&self) -> bool {
        true
    }

    /// A snapshot reads the losses from the rings.
    fn end_pass(&mut self, _lost: u64, context: Context<'_>) {
        self.open.end_pass();
        let now = context.clock.latest().nanos;
        // The first readings are close together, so they give only a rough rate.
        let is_young =
            self.state.reading.nanos.saturating_sub(self.buffer.process.start_nanos) < IDLE_NANOS;
        if self.has_news || is_young || now.saturating_sub(self.state.reading.nanos) >= IDLE_NANOS {
            self.checkpoint(context);
        }
        if self.block_bytes != 0 && now.saturating_sub(self.block_start) >= self.max_block_nanos {
            self.end_block();
        }
    }

    fn flush(&mut self) -> Result<(), Error> {
        Ok(())
    }

    fn close(&mut self, context: Context<'_>) -> Result<(), Error> {
        self.checkpoint(context);
        self.buffer.mark_finished();
        Ok(())
    }

    fn tally(&self) -> Tally {
        let tally = self.encoder.tally.clone();
        Tally {
            written: self.appended,
            lost: tally.lost + self.discarded,
            starts_not_kept: self.open.not_kept,
            ..tally
        }
    }

    fn bytes_written(&self) -> u64 {
        8 * self.history.head
    }
}
