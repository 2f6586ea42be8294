//! Decodes stretches of a file, whatever its format.

use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::contents::{Contents, Format, Refusal};
use crate::decode::{Decoder, Decoding, EventSink};
use crate::json::JsonReader;
use crate::omissions::Omission;
use crate::packets::PacketReader;
use crate::window::Stop;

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

pub(crate) enum Reading {
    Packets(PacketReader),
    Json(JsonReader),
}

pub(crate) struct Blocks {
    pub reading: Reading,
    /// The input, if reading can go on at any packet of it.
    plain: Option<Rewindable>,
}

impl Blocks {
    pub fn open(input: &Rewindable) -> Result<Self, Refusal> {
        input.lock().rewind().map_err(Refusal::Io)?;
        let Contents { format, is_plain, bytes } = Contents::of(input.clone())?;
        let reading = match format {
            Format::Protobuf => Reading::Packets(PacketReader::new(bytes)),
            Format::Json => Reading::Json(JsonReader::new(bytes)),
        };
        Ok(Self { reading, plain: (is_plain && format == Format::Protobuf).then(|| input.clone()) })
    }

    pub fn can_jump(&self) -> bool {
        self.plain.is_some()
    }

    /// How many bytes come before the next packet, not counting any compression of the whole file.
    pub fn offset(&self) -> u64 {
        match &self.reading {
            Reading::Packets(packets) => packets.offset(),
            Reading::Json(events) => events.offset(),
        }
    }

    /// The same, with what compressed packets hold.
    pub fn unpacked_size(&self) -> u64 {
        match &self.reading {
            Reading::Packets(packets) => packets.unpacked_size(),
            Reading::Json(events) => events.offset(),
        }
    }

    /// Makes these bytes the next ones. If it cannot jump, they must be so already.
    pub fn go_to(&mut self, offsets: Range<u64>) -> io::Result<()> {
        if let (Reading::Packets(packets), Some(input)) = (&mut self.reading, &self.plain) {
            input.lock().seek(SeekFrom::Start(offsets.start))?;
            packets.jump(Box::new(input.clone().take(offsets.end - offsets.start)), offsets.start);
        }
        Ok(())
    }

    /// Decodes about so many `bytes`, up to `end_offset`. Returns false at the end of the input.
    #[inline]
    pub fn decode(
        &mut self,
        bytes: u64,
        end_offset: u64,
        decoder: &mut Decoder,
        sink: &mut impl EventSink,
    ) -> Result<bool, Stop> {
        match &mut self.reading {
            Reading::Packets(packets) => {
                packets.visit(bytes, end_offset, &mut Decoding { decoder, sink })
            }
            Reading::Json(events) => {
                let until = end_offset.min(events.offset().saturating_add(bytes));
                events.visit(until, |event| decoder.json_event(event, sink))
            }
        }
    }

    /// What the file has that no decoder gets to see.
    pub fn omission(&self) -> Option<Omission> {
        matches!(&self.reading, Reading::Json(it) if it.has_other_data)
            .then_some(Omission::BesideEvents)
    }
}
