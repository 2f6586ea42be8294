//! Tells what a file holds from its first bytes, and takes its compression off.

use std::io::{self, BufRead, BufReader, Cursor, Read};

use flate2::read::MultiGzDecoder;
use ruzstd::decoding::errors::{FrameDecoderError, ReadFrameHeaderError};
use ruzstd::decoding::{BlockDecodingStrategy, FrameDecoder};
use solco_format::vocabulary::BUFFER_MAGIC;
use solco_format::wire::Damage;

use crate::packets::PACKET_KEY;
use crate::window::Stop;

const START_BYTES: u64 = 256;
const BAD_COMPRESSION: Damage = Damage("its compression is damaged or cut short");
pub(crate) const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";

/// How a trace is written.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Format {
    /// Perfetto's packets.
    Protobuf,
    /// Chrome's trace events.
    Json,
}

/// Why a file has no trace to give.
#[derive(Debug)]
pub enum Refusal {
    /// It cannot be read.
    Io(io::Error),
    /// With the rest of a sentence about the file.
    NotATrace(String),
}

/// A trace's bytes, without any compression of the whole file.
pub struct Contents {
    /// What they are.
    pub format: Format,
    /// Whether the file has them as they are.
    pub is_plain: bool,
    /// All of them, from the first.
    pub bytes: Box<dyn Read + Send>,
}

impl Contents {
    /// It reads only the start of `input`.
    pub fn of(input: impl Read + Send + 'static) -> Result<Self, Refusal> {
        let (start, bytes) = peek(Box::new(input))?;
        let outer_start = start.clone();
        let (start, bytes) = match start[..] {
            [0x1f, 0x8b, ..] => peek(Box::new(Unpacking(MultiGzDecoder::new(bytes))))?,
            // A frame, or one that is to be skipped, with which pzstd starts.
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => {
                peek(Box::new(Unpacking(ZstdFrames::new(BufReader::new(bytes)))))?
            }
            _ => (start, bytes),
        };
        let format = format_of(&start).map_err(|why| Refusal::NotATrace(why.to_owned()))?;
        Ok(Self { format, is_plain: start == outer_start, bytes })
    }
}

fn peek(mut input: Box<dyn Read + Send>) -> Result<(Vec<u8>, Box<dyn Read + Send>), Refusal> {
    let mut start = Vec::new();
    match input.by_ref().take(START_BYTES).read_to_end(&mut start).map_err(Stop::from) {
        Ok(_) => Ok((start.clone(), Box::new(Cursor::new(start).chain(input)))),
        Err(Stop::Io(cause)) => Err(Refusal::Io(cause)),
        Err(Stop::Damage(why)) => Err(Refusal::NotATrace(format!("is not a trace: {why}"))),
    }
}

/// Fails with the rest of a sentence about the file.
fn format_of(start: &[u8]) -> Result<Format, &'static str> {
    let text = start.strip_prefix(BYTE_ORDER_MARK).unwrap_or(start);
    let signs: Vec<u8> = text.iter().copied().filter(|it| !it.is_ascii_whitespace()).collect();
    match (start, &signs[..]) {
        ([], _) => Err("is empty, so it is not a trace"),
        // A packet's key is a line break, so one sign would not be enough.
        (_, [b'{', b'"', ..] | [b'[', b'{', b'"', ..] | [b'[', b']'] | [b'[']) => Ok(Format::Json),
        ([PACKET_KEY, ..], _) => Ok(Format::Protobuf),
        (_, [b'[', b'{', ..]) => Ok(Format::Json),
        _ if start.starts_with(&BUFFER_MAGIC) => {
            Err("is a buffer: make a trace of it with `solco snapshot`")
        }
        ([b'P', b'K', 3, 4, ..], _) => Err("is a zip archive: unpack it first"),
        ([0xfd, b'7', b'z', b'X', b'Z', ..], _) => {
            Err("is compressed with xz: run unxz on it first")
        }
        _ => Err("is not a trace, in Perfetto's protobuf or in Chrome's JSON"),
    }
}

/// Tells a decompressor's own errors from those of the system.
struct Unpacking<R>(R);

impl<R: Read> Read for Unpacking<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).map_err(|error| {
            let is_of_input =
                error.raw_os_error().is_some() || error.kind() == io::ErrorKind::FileTooLarge;
            if is_of_input { error } else { io::Error::other(BAD_COMPRESSION) }
        })
    }
}

/// ruzstd's own reader stops after one frame, and a file can have any number.
pub(crate) struct ZstdFrames<R> {
    input: R,
    frame: FrameDecoder,
}

impl<R: BufRead> ZstdFrames<R> {
    pub fn new(input: R) -> Self {
        Self { input, frame: FrameDecoder::new() }
    }

    fn start_frame(&mut self) -> io::Result<()> {
        match self.frame.reset(&mut self.input) {
            Err(FrameDecoderError::ReadFrameHeaderError(ReadFrameHeaderError::SkipFrame {
                length,
                ..
            })) => {
                io::copy(&mut self.input.by_ref().take(length.into()), &mut io::sink()).map(drop)
            }
            result => result.map_err(io::Error::other),
        }
    }
}

impl<R: BufRead> Read for ZstdFrames<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.frame.can_collect() == 0 {
            let stored = self.frame.get_checksum_from_data();
            if !self.frame.is_finished() {
                let one_block = BlockDecodingStrategy::UptoBlocks(1);
                self.frame.decode_blocks(&mut self.input, one_block).map_err(io::Error::other)?;
            } else if stored.is_some() && stored != self.frame.get_calculated_checksum() {
                return Err(io::ErrorKind::InvalidData.into());
            } else if self.input.fill_buf()?.is_empty() {
                return Ok(0);
            } else {
                self.start_frame()?;
            }
        }
        self.frame.read(buffer)
    }
}
