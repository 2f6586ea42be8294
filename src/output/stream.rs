//! Writes packets, in order and whole, to a file or any other writer.

use std::sync::Arc;

use parking_lot::Mutex;
use solco_format::description::Ending;

#[cfg(feature = "compress")]
use super::compress::Compressor;
use super::transport::{NamedWriter, Transport};
use crate::Error;
use crate::drain::live::unfinished_scopes;
use crate::drain::{Delivery, DrainView, Needs, Sink, StreamSink, notes};
use crate::encode::{Batch, Context, Encoder, Part, SEQUENCE_IDS, Tally};
use crate::record::layout::Tag;

/// Large enough to make system calls rare, and small enough to stay in the cache.
const WRITE_BYTES: usize = 192 << 10;
/// Kept free under a size limit, to say that it was reached, and twice how much was lost.
const LAST_WORDS_BYTES: u64 = 256;

pub(crate) struct Stream {
    encoder: Encoder,
    /// Shared with the drain's other workers, each of which writes whole packets.
    output: Arc<Mutex<Transport>>,
    /// Whether this one describes the process and shows the losses.
    is_first: bool,
    /// The number of the current file among the parts of the trace.
    pub part: u64,
    compress: bool,
    /// Made by the thread that first needs it.
    #[cfg(feature = "compress")]
    compressor: Option<Compressor>,
    write_bytes: usize,
    /// Whether the trace stops at a size, or goes on in another file.
    is_cut: bool,
    max_bytes: u64,
    /// Whether `max_bytes` has been reached, so that all later events are lost.
    is_full: bool,
    needs_flush: bool,
    /// How many events the writer has accepted.
    delivered: u64,
    /// How many it has not, because it had failed or was full.
    undelivered: u64,
    bytes: u64,
    /// Of the slices that were open when the current file began.
    pub starts_not_kept: u64,
    lost_in_rings: u64,
    losses_shown: u64,
}

impl Stream {
    pub fn new(mut encoder: Encoder, output: NamedWriter, compress: bool) -> Self {
        encoder.describe_start(Part::File(0), encoder.process().start());
        Self::sharing(encoder, Arc::new(Mutex::new(Transport::Direct(output))), compress, true)
    }

    fn sharing(
        encoder: Encoder,
        output: Arc<Mutex<Transport>>,
        compress: bool,
        is_first: bool,
    ) -> Self {
        Self {
            encoder,
            output,
            is_first,
            part: 0,
            compress,
            #[cfg(feature = "compress")]
            compressor: None,
            write_bytes: WRITE_BYTES,
            is_cut: false,
            max_bytes: u64::MAX,
            is_full: false,
            needs_flush: false,
            delivered: 0,
            undelivered: 0,
            bytes: 0,
            starts_not_kept: 0,
            lost_in_rings: 0,
            losses_shown: 0,
        }
    }

    /// Stops before the trace would be larger than `bytes`.
    pub fn limit(&mut self, bytes: u64) {
        self.max_bytes = bytes - LAST_WORDS_BYTES;
        self.suit_file_size(bytes);
    }

    /// Keeps each write a small part of `bytes`.
    pub fn suit_file_size(&mut self, bytes: u64) {
        self.write_bytes = (bytes / 32).min(WRITE_BYTES as u64) as usize;
        self.is_cut = true;
    }

    pub fn bytes_written(&self) -> u64 {
        self.bytes
    }

    pub fn encoder(&self) -> &Encoder {
        &self.encoder
    }

    /// Writes the last packet of a file that another follows.
    pub fn end_part(&mut self) {
        self.encoder.describe_end(Part::File(self.part), Ending::Rotated, None, self.own_gaps());
        self.write_out();
    }

    fn own_gaps(&self) -> Vec<String> {
        notes::about_starts_not_kept(self.starts_not_kept).into_iter().collect()
    }

    /// Closes the output, and goes on in `next`, after `preamble`.
    pub fn switch_to(&mut self, next: NamedWriter, preamble: &[u8]) {
        self.write_out();
        if std::mem::replace(&mut *self.output.lock(), Transport::Direct(next)).status().is_err() {
            self.losses_shown = 0;
        }
        self.encoder.reopen();
        self.encoder.out.raw(preamble);
        self.write_out();
    }

    pub fn write_out(&mut self) {
        let bytes = self.encoder.out.as_bytes();
        if !bytes.is_empty() && !self.is_full {
            #[cfg(feature = "compress")]
            let bytes = match self.compress {
                true => self.compressor.get_or_insert_with(Compressor::new).pack(bytes),
                false => bytes,
            };
            self.is_full = self.bytes + bytes.len() as u64 > self.max_bytes;
            let events = self.encoder.tally.written - self.undelivered - self.delivered;
            if !self.is_full && self.output.lock().send(bytes, events) {
                self.bytes += bytes.len() as u64;
                self.delivered += events;
                self.needs_flush = true;
            }
        }
        self.undelivered = self.encoder.tally.written - self.delivered;
        self.encoder.out.clear();
    }

    /// Tells the viewer of the events beyond the size limit, in the room kept for that.
    fn write_last_words(&mut self, context: Context<'_>) {
        self.encoder.out.clear();
        if self.losses_shown != u64::MAX {
            self.encoder.describe_end(Part::File(self.part), Ending::Full, None, Vec::new());
        }
        self.encoder.loss_statistics(self.lost_in_rings + self.tally().lost, context);
        let bytes = self.encoder.out.as_bytes();
        let mut output = self.output.lock();
        if output.send(bytes, 0) {
            self.bytes += bytes.len() as u64;
            output.flush();
        }
        self.losses_shown = u64::MAX;
    }

    fn show_new_losses(&mut self, context: Context<'_>) {
        let lost = self.lost_in_rings + self.encoder.tally.lost + self.undelivered;
        if self.is_first && lost > self.losses_shown {
            self.losses_shown = lost;
            self.encoder.show_losses(lost, context);
        }
    }
}

/// Gives `encoder` the live state, so that its trace has each open slice from its true start.
/// Returns whether there was any.
pub(super) fn replay(encoder: &mut Encoder, view: DrainView<'_>) -> bool {
    let open = view.open_records();
    open.iter().for_each(|record| _ = encoder.encode(record.batch(), view.context));
    // The scope's end may yet replace the value, and the viewer cannot replace a list.
    let mut scopes =
        unfinished_scopes(open.iter(), |it| it.field(Tag::List).is_none(), view.context);
    if !scopes.is_empty() {
        scopes.search(encoder.out.as_bytes());
        let packets = scopes.complete(encoder.out.as_bytes()).into_owned();
        encoder.out.clear();
        encoder.out.raw(&packets);
    }
    !open.is_empty()
}

impl Sink for Stream {
    fn start(&mut self, view: DrainView<'_>) {
        self.starts_not_kept = view.live.lock().not_kept();
        self.encoder.tally.starts_not_kept = self.starts_not_kept;
        if replay(&mut self.encoder, view) {
            self.write_out();
        }
    }

    fn take(&mut self, batch: Batch<'_>, context: Context<'_>) {
        self.encoder.encode(batch, context);
    }

    fn reach_possible_cut(&mut self, _: DrainView<'_>) {
        if self.encoder.out.len() >= self.write_bytes {
            self.write_out();
        }
    }

    fn needs(&self) -> Needs {
        let words_between_cuts = if self.is_cut { self.write_bytes / 4 } else { usize::MAX };
        Needs { words_between_cuts, is_in_step: self.is_cut, ..Needs::default() }
    }

    fn as_stream(&mut self) -> Option<&mut dyn StreamSink> {
        Some(self)
    }

    fn end_pass(&mut self, lost: u64, view: DrainView<'_>) {
        self.lost_in_rings = lost;
        if self.is_first {
            self.encoder.introduce(view.context);
        }
        if !view.selection.is_paused {
            self.show_new_losses(view.context);
        }
        self.write_out();
        if self.is_full && self.losses_shown != u64::MAX {
            self.write_last_words(view.context);
        }
        if std::mem::take(&mut self.needs_flush) {
            self.output.lock().flush();
        }
    }

    fn flush(&mut self) -> Result<(), Error> {
        self.output.lock().status()
    }

    fn close(&mut self, gaps: Vec<String>, view: DrainView<'_>) -> Result<(), Error> {
        let now = view.context.clock.latest().nanos;
        let gaps = [gaps, self.own_gaps(), view.noted_gaps(self.encoder.process())].concat();
        if !self.is_full {
            self.show_new_losses(view.context);
            self.encoder.mark_end(now, view.context);
            self.encoder.describe_end(Part::File(self.part), Ending::Finished, Some(now), gaps);
            self.write_out();
            self.output.lock().flush();
        }
        if self.is_full {
            self.write_last_words(view.context);
        }
        self.flush()
    }

    fn tally(&self) -> Tally {
        let tally = self.encoder.tally.clone();
        Tally {
            written: self.delivered,
            lost: tally.lost + tally.written - self.delivered,
            bytes: self.bytes,
            ..tally
        }
    }
}

impl StreamSink for Stream {
    fn shared_encoder(&mut self) -> Option<&mut Encoder> {
        (!self.is_cut).then_some(&mut self.encoder)
    }

    fn helper(&self) -> Option<Box<dyn Sink>> {
        let (encoder, output) = (self.encoder.sibling(SEQUENCE_IDS), Arc::clone(&self.output));
        (!self.is_cut).then(|| Box::new(Self::sharing(encoder, output, self.compress, false)) as _)
    }

    fn stop_blocking(&mut self, sets_pace: bool) -> Result<(), Error> {
        self.output.lock().stop_blocking(sets_pace)
    }

    fn is_blocked(&self) -> bool {
        self.output.lock().is_blocked()
    }

    fn queue(&self) -> Option<Arc<dyn Delivery>> {
        self.output.lock().delivery()
    }
}
