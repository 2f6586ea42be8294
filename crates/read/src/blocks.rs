//! Goes through a file once, a block at a time, whatever its format.

use std::io::{self, Read, Seek};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::contents::{Contents, Format, Refusal};
use crate::decode::{Decoder, EventSink};
use crate::json::JsonReader;
use crate::omissions::Omission;
use crate::packets::PacketReader;
use crate::window::Stop;

const BLOCK_BYTES: usize = 256 << 10;

trait Input: Read + Seek + Send {}

impl<T: Read + Seek + Send> Input for T {}

/// An input that each reading takes from its start, though a decompressor never gives it back.
#[derive(Clone)]
pub(crate) struct Rewindable(Arc<Mutex<dyn Input>>);

impl Rewindable {
    pub fn new(input: impl Read + Seek + Send + 'static) -> Self {
        Self(Arc::new(Mutex::new(input)))
    }

    fn lock(&self) -> MutexGuard<'_, dyn Input + 'static> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Read for Rewindable {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.lock().read(buffer)
    }
}

pub(crate) enum Blocks {
    Packets(PacketReader),
    Json(JsonReader),
}

impl Blocks {
    /// It stops at the offset `length`.
    pub fn open(input: &Rewindable, length: u64) -> Result<Self, Refusal> {
        input.lock().rewind().map_err(Refusal::Io)?;
        let Contents { format, bytes } = Contents::of(input.clone())?;
        let bytes = Box::new(bytes.take(length));
        Ok(match format {
            Format::Protobuf => Self::Packets(PacketReader::new(bytes)),
            Format::Json => Self::Json(JsonReader::new(bytes)),
        })
    }

    /// How many bytes have been decoded, not counting any compression of the whole file.
    pub fn offset(&self) -> u64 {
        match self {
            Self::Packets(packets) => packets.offset(),
            Self::Json(events) => events.offset(),
        }
    }

    /// Returns false if it was the last.
    #[inline]
    pub fn decode_next(
        &mut self,
        decoder: &mut Decoder,
        sink: &mut impl EventSink,
    ) -> Result<bool, Stop> {
        match self {
            Self::Packets(packets) => packets.visit(BLOCK_BYTES, |it| decoder.packet(it, sink)),
            Self::Json(events) => events.visit(BLOCK_BYTES, |it| decoder.json_event(it, sink)),
        }
    }

    /// What the file has that no decoder gets to see.
    pub fn omission(&self) -> Option<Omission> {
        matches!(self, Self::Json(it) if it.has_other_data).then_some(Omission::BesideEvents)
    }
}
