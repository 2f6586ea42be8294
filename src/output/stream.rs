//! Writes packets, in order and whole, to a file or any other writer.

use std::io::{self, Write};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use parking_lot::Mutex;

use super::Sink;
#[cfg(feature = "compress")]
use super::compress::Compressor;
use super::file::TraceFile;
use crate::Error;
use crate::encode::{Batch, Context, Encoder, Part, Tally};

/// Large enough to make system calls rare, and small enough to stay in the cache.
const WRITE_BYTES: usize = 192 << 10;
/// Kept free under a size limit, to say twice how much was lost.
const LAST_WORDS_BYTES: u64 = 256;

/// A writer, and what to call it in an error.
pub(crate) struct NamedWriter(pub Box<dyn Write + Send>, pub String);

impl NamedWriter {
    pub fn file(file: TraceFile, path: &std::path::Path) -> Self {
        Self(Box::new(file), format!("trace file {path:?}"))
    }
}

pub(crate) struct Stream {
    encoder: Encoder,
    /// Shared with the drain's other workers, each of which writes whole packets.
    output: Arc<Mutex<Result<NamedWriter, Error>>>,
    /// Whether this one describes the process and shows the losses.
    is_first: bool,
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
    lost_in_rings: u64,
    losses_shown: u64,
}

impl Stream {
    pub fn new(mut encoder: Encoder, output: NamedWriter, compress: bool) -> Self {
        encoder.name_part(Part::File(0));
        Self::sharing(encoder, Arc::new(Mutex::new(Ok(output))), compress, true)
    }

    fn sharing(
        encoder: Encoder,
        output: Arc<Mutex<Result<NamedWriter, Error>>>,
        compress: bool,
        is_first: bool,
    ) -> Self {
        Self {
            encoder,
            output,
            is_first,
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

    pub fn encoder(&self) -> &Encoder {
        &self.encoder
    }

    /// Closes the output, and goes on in `next`, after `preamble`.
    pub fn switch_to(&mut self, next: Result<NamedWriter, Error>, preamble: &[u8]) {
        self.write_out();
        if std::mem::replace(&mut *self.output.lock(), next).is_err() {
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
            if !self.is_full && attempt(&mut self.output.lock(), |writer| writer.write_all(bytes)) {
                self.bytes += bytes.len() as u64;
                self.delivered = self.encoder.tally.written - self.undelivered;
                self.needs_flush = true;
            }
        }
        self.undelivered = self.encoder.tally.written - self.delivered;
        self.encoder.out.clear();
    }

    /// Tells the viewer of the events beyond the size limit, in the room kept for that.
    fn write_last_words(&mut self, context: Context<'_>) {
        self.encoder.out.clear();
        self.encoder.loss_statistics(self.lost_in_rings + self.tally().lost, context);
        let bytes = self.encoder.out.as_bytes();
        if attempt(&mut self.output.lock(), |writer| {
            writer.write_all(bytes).and_then(|()| writer.flush())
        }) {
            self.bytes += bytes.len() as u64;
        }
        self.losses_shown = u64::MAX;
    }
}

/// Runs `work` on the writer, which is given up at its first error or panic.
fn attempt(
    output: &mut Result<NamedWriter, Error>,
    work: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> bool {
    let Ok(NamedWriter(writer, name)) = output else { return false };
    let result = catch_unwind(AssertUnwindSafe(|| work(writer)));
    if let Err(cause) = result.unwrap_or_else(|_| Err(io::Error::other("the writer panicked"))) {
        let error = Error::io(format_args!("cannot write {name}"), &cause);
        let failed = std::mem::replace(output, Err(error));
        // A buffering writer tries once more as it is dropped.
        let _ = catch_unwind(AssertUnwindSafe(|| drop(failed)));
    }
    output.is_ok()
}

impl Sink for Stream {
    fn take(&mut self, batch: Batch<'_>, context: Context<'_>) -> usize {
        self.encoder.encode(batch, context)
    }

    fn reach_possible_cut(&mut self, _: Context<'_>) {
        if self.encoder.out.len() >= self.write_bytes {
            self.write_out();
        }
    }

    fn words_between_cuts(&self) -> Option<usize> {
        self.is_cut.then_some(self.write_bytes / 4)
    }

    fn shared_encoder(&mut self) -> Option<&mut Encoder> {
        (!self.is_cut).then_some(&mut self.encoder)
    }

    fn helper(&self) -> Option<Box<dyn Sink>> {
        let (encoder, output) = (self.encoder.sibling(1), Arc::clone(&self.output));
        Some(Box::new(Self::sharing(encoder, output, self.compress, false)))
    }

    fn end_pass(&mut self, lost: u64, context: Context<'_>) {
        self.lost_in_rings = lost;
        if self.is_first {
            self.encoder.introduce(context);
        }
        let lost = lost + self.encoder.tally.lost + self.undelivered;
        if self.is_first && lost > self.losses_shown {
            self.losses_shown = lost;
            self.encoder.show_losses(lost, context);
        }
        self.write_out();
        if self.is_full && self.losses_shown != u64::MAX {
            self.write_last_words(context);
        }
        if std::mem::take(&mut self.needs_flush) {
            attempt(&mut self.output.lock(), |writer| writer.flush());
        }
    }

    fn flush(&mut self) -> Result<(), Error> {
        self.output.lock().as_ref().map(drop).map_err(Error::clone)
    }

    fn close(&mut self, context: Context<'_>) -> Result<(), Error> {
        if self.is_full {
            self.write_last_words(context);
        }
        self.flush()
    }

    fn tally(&self) -> Tally {
        let tally = self.encoder.tally.clone();
        Tally {
            written: self.delivered,
            lost: tally.lost + tally.written - self.delivered,
            ..tally
        }
    }

    fn bytes_written(&self) -> u64 {
        self.bytes
    }
}
