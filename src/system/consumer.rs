//! One running instance of a data source: its encoder, and its writers into the daemon's buffer.

use std::collections::HashSet;

use super::chunks::ChunkWriter;
use super::transport::DaemonTransport;
use crate::encode::{Batch, Context, Encoder, Filter, Tally};

/// ChunkWriter ids that only a consumer without any may take, so every consumer gets one.
pub(super) const MAX_CONSUMERS: usize = 64;
/// A ring buffer overwrites the packets that later ones depend on, and the producer is not told.
/// So sequences start afresh after this much for each one in use, and little is ever unreadable.
const REOPEN_BYTES: u64 = 32 << 10;
const MAX_REOPEN_BYTES: u64 = 1 << 20;
/// A framed TracePacket with only `previous_packet_dropped`, which the viewer shows as data loss.
const LOSS_MARK: [u8; 5] = [0x0a, 3, 0xd0, 0x02, 1];
/// The ring whose sequence carries the process's own packets.
const COMMON_RING: usize = 0;

struct SharedWriter {
    writer: ChunkWriter,
    /// The ring whose sequence the writer carried last.
    ring: usize,
}

pub(super) struct Consumer {
    pub instance: u64,
    buffer: u32,
    encoder: Encoder,
    writers: Vec<SharedWriter>,
    /// By ring. Rings share writers once the writer ids run out.
    writer_of: Vec<Option<usize>>,
    pub bytes: u64,
    reopened_at: u64,
    rings_in_use: HashSet<usize>,
    /// How many events the rings had lost before this consumer came.
    earlier_losses: u64,
    losses_shown: u64,
    /// How many events were committed while the daemon was there.
    delivered: u64,
}

impl Consumer {
    pub fn new(instance: u64, buffer: u32, encoder: Encoder, earlier_losses: u64) -> Self {
        Self {
            instance,
            buffer,
            encoder,
            writers: Vec::new(),
            writer_of: Vec::new(),
            bytes: 0,
            reopened_at: 0,
            rings_in_use: HashSet::new(),
            earlier_losses,
            losses_shown: 0,
            delivered: 0,
        }
    }

    pub fn keep_bare_stages(&mut self, categories: Option<Filter>) {
        self.encoder.bare_stages = categories;
    }

    fn writer_for(&mut self, ring: usize, transport: &mut DaemonTransport) -> Option<usize> {
        self.writer_of.resize(self.writer_of.len().max(ring + 1), None);
        if self.writer_of[ring].is_none() {
            let spare = if self.writers.is_empty() { 0 } else { MAX_CONSUMERS };
            self.writer_of[ring] = match transport.take_writer(self.buffer, spare) {
                Some(writer) => {
                    self.writers.push(SharedWriter { writer, ring });
                    Some(self.writers.len() - 1)
                }
                None => ring.checked_rem(self.writers.len()),
            };
        }
        self.writer_of[ring]
    }

    /// Sends what `encode` writes on the sequence of `ring`.
    fn write(
        &mut self,
        ring: usize,
        transport: &mut DaemonTransport,
        encode: impl FnOnce(&mut Encoder),
    ) {
        let Some(shared) = self.writer_for(ring, transport) else { return };
        let shared = &mut self.writers[shared];
        if shared.ring != ring {
            self.encoder.reopen_after(ring, std::mem::replace(&mut shared.ring, ring));
        }
        encode(&mut self.encoder);
        let packets = self.encoder.out.as_bytes();
        if !packets.is_empty() {
            transport.write(&mut shared.writer, self.buffer, packets);
            self.bytes += packets.len() as u64;
            self.rings_in_use.insert(ring);
            self.encoder.out.clear();
        }
    }

    pub fn take(
        &mut self,
        batch: Batch<'_>,
        context: Context<'_>,
        transport: &mut DaemonTransport,
    ) {
        self.write(batch.ring, transport, |encoder| _ = encoder.encode(batch, context));
        let enough = (REOPEN_BYTES * self.rings_in_use.len().max(1) as u64).min(MAX_REOPEN_BYTES);
        if self.bytes - self.reopened_at >= enough {
            self.reopen();
        }
    }

    /// Makes the packets from here on independent of all earlier ones.
    pub fn reopen(&mut self) {
        self.encoder.reopen();
        self.reopened_at = self.bytes;
        self.rings_in_use.clear();
    }

    /// Describes the process, so that it shows even if it records nothing.
    pub fn introduce(&mut self, context: Context<'_>, transport: &mut DaemonTransport) {
        self.write(COMMON_RING, transport, |encoder| encoder.introduce(context));
    }

    /// Ends a pass over the rings, which have lost `lost` events in the whole session.
    pub fn end_pass(&mut self, lost: u64, context: Context<'_>, transport: &mut DaemonTransport) {
        let lost = lost.saturating_sub(self.earlier_losses) + self.encoder.tally.lost;
        if lost != std::mem::replace(&mut self.losses_shown, lost) {
            self.write(COMMON_RING, transport, |encoder| {
                // The mark voids the sequence's state.
                encoder.out.raw(&LOSS_MARK);
                encoder.reopen_after(COMMON_RING, COMMON_RING);
                encoder.show_losses(lost, context);
            });
        }
        transport.commit();
        if transport.is_open() {
            self.delivered = self.encoder.tally.written;
        }
    }

    /// Gives back the writers, and adds what this consumer got to `total`.
    pub fn finish(self, transport: &mut DaemonTransport, total: &mut Tally) {
        self.writers.into_iter().for_each(|shared| transport.return_writer(shared.writer));
        let tally = self.encoder.tally;
        let lost = tally.lost + tally.written - self.delivered;
        *total = std::mem::take(total).add(Tally { written: self.delivered, lost, ..tally });
    }
}
