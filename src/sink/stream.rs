//! Writes packets, in order and whole, to a file or any other writer.

use std::io::{self, Write};
use std::panic::{AssertUnwindSafe, catch_unwind};

use super::Sink;
use crate::Error;
use crate::encode::{Batch, Context, Encoder, Tally};

/// Large enough to make system calls rare, and small enough to stay in the cache.
const WRITE_BYTES: usize = 192 << 10;

pub(crate) struct Stream {
    encoder: Encoder,
    writer: Result<Box<dyn Write + Send>, Error>,
    /// What to call the writer in an error.
    name: String,
    compress: bool,
    needs_flush: bool,
    /// How many events the writer has accepted.
    delivered: u64,
    bytes: u64,
    losses_shown: u64,
}

impl Stream {
    pub fn new(
        encoder: Encoder,
        writer: Box<dyn Write + Send>,
        name: String,
        compress: bool,
    ) -> Self {
        let writer = Ok(writer);
        Self {
            encoder,
            writer,
            name,
            compress,
            needs_flush: false,
            delivered: 0,
            bytes: 0,
            losses_shown: 0,
        }
    }

    /// Runs `work` on the writer, which is given up at its first error or panic.
    fn attempt(&mut self, work: impl FnOnce(&mut dyn Write, &[u8]) -> io::Result<usize>) {
        let Ok(writer) = &mut self.writer else { return };
        let work = AssertUnwindSafe(|| work(writer, self.encoder.out.as_bytes()));
        match catch_unwind(work).unwrap_or_else(|_| Err(io::Error::other("the writer panicked"))) {
            Ok(bytes) => self.bytes += bytes as u64,
            Err(cause) => {
                self.writer = Err(Error::io(format_args!("cannot write {}", self.name), &cause))
            }
        }
    }

    fn write_out(&mut self) {
        if self.encoder.out.len() == 0 {
            return;
        }
        let compress = self.compress;
        self.attempt(|writer, packets| {
            let compressed = compress.then(|| compressed(packets));
            let bytes = compressed.as_deref().unwrap_or(packets);
            writer.write_all(bytes).map(|()| bytes.len())
        });
        if self.writer.is_ok() {
            self.delivered = self.encoder.tally.written;
        }
        self.encoder.out.clear();
        self.needs_flush = true;
    }
}

/// One packet that holds `packets`.
#[cfg(feature = "compress")]
fn compressed(packets: &[u8]) -> Vec<u8> {
    use crate::encode::proto::{Trace, TracePacket};

    let compressed_packets = Some(miniz_oxide::deflate::compress_to_vec_zlib(packets, 1));
    prost::Message::encode_to_vec(&Trace {
        packet: vec![TracePacket { compressed_packets, ..Default::default() }],
    })
}

/// The builder cannot ask for compression without the feature.
#[cfg(not(feature = "compress"))]
fn compressed(packets: &[u8]) -> Vec<u8> {
    packets.to_vec()
}

impl Sink for Stream {
    fn take(&mut self, batch: Batch<'_>, context: Context<'_>) -> usize {
        let words = self.encoder.encode(batch, context);
        if self.encoder.out.len() >= WRITE_BYTES {
            self.write_out();
        }
        words
    }

    fn end_pass(&mut self, lost: u64, context: Context<'_>) {
        self.encoder.introduce(context);
        let lost = lost + self.encoder.tally.lost;
        if lost != self.losses_shown {
            self.losses_shown = lost;
            self.encoder.show_losses(lost, context);
        }
        self.write_out();
        if std::mem::take(&mut self.needs_flush) {
            self.attempt(|writer, _| writer.flush().map(|()| 0));
        }
    }

    fn flush(&mut self) -> Result<(), Error> {
        self.writer.as_ref().map(drop).map_err(|error| error.and(""))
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
