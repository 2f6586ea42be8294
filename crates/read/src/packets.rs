//! Cuts a trace into its packets, and unpacks compressed ones.

use std::io::{self, Read};

use solco_format::field::trace::PACKET;
use solco_format::vocabulary::BUFFER_MAGIC;
use solco_format::wire::{Damage, varint};
use zlib_rs::{Inflate, InflateFlush, Status};

/// The most that one packet may take, compressed or not. solco's stay under 2 MiB.
const MAX_PACKET_BYTES: usize = 64 << 20;
const PACKET_KEY: u8 = (PACKET << 3 | 2) as u8;
const READ_BYTES: usize = 256 << 10;
/// Has zlib tell a gzip header from its own.
const ANY_HEADER: u8 = 32 + 15;
const TRUNCATED: Damage = Damage("it is cut short inside a packet");

/// Why a trace cannot be read any further.
#[derive(Debug)]
pub enum Stop {
    /// Its bytes make no sense from here on.
    Damage(Damage),
    /// They cannot be had.
    Io(io::Error),
}

impl From<Damage> for Stop {
    fn from(damage: Damage) -> Self {
        Self::Damage(damage)
    }
}

/// Fails with the rest of a sentence about the file, unless its first bytes are a trace's.
pub fn check_start(start: &[u8]) -> Result<(), &'static str> {
    match start {
        [] => Err("is empty, so it is not a trace"),
        [PACKET_KEY, ..] => Ok(()),
        [0x1f, 0x8b, ..] => Err("is compressed with gzip: run gunzip on it first"),
        _ if start.starts_with(&BUFFER_MAGIC) => {
            Err("is a buffer: make a trace of it with `solco snapshot`")
        }
        _ => Err("is not a Perfetto protobuf trace"),
    }
}

/// Takes the first packet off `bytes`, if all of it is there.
#[inline(always)]
pub(crate) fn split_packet<'a>(bytes: &mut &'a [u8]) -> Result<Option<&'a [u8]>, Damage> {
    let Some((&key, mut rest)) = bytes.split_first() else { return Ok(None) };
    if key != PACKET_KEY {
        return Err(Damage("there is no packet where one should start"));
    }
    match varint(&mut rest) {
        None if rest.len() < 10 => Ok(None),
        Some(length) if length <= MAX_PACKET_BYTES as u64 => {
            Ok(rest.split_off(..length as usize).inspect(|_| *bytes = rest))
        }
        _ => Err(Damage("a packet claims to be over 64 MiB")),
    }
}

/// Reads packets in bounded memory.
pub struct PacketReader<R> {
    input: R,
    /// Its part from `start` on has yet to be visited.
    bytes: Vec<u8>,
    start: usize,
    unpacked: Vec<u8>,
    offset: u64,
}

impl<R: Read> PacketReader<R> {
    /// `input` must be at the start of a packet.
    pub fn new(input: R) -> Self {
        Self { input, bytes: Vec::new(), start: 0, unpacked: Vec::new(), offset: 0 }
    }

    /// How many bytes the packets that have been visited take in the file.
    pub fn offset(&self) -> u64 {
        self.offset
    }

    pub(crate) fn into_input(self) -> R {
        self.input
    }

    /// Visits the next packets, until they add up to `bytes` when unpacked. Returns false at the end.
    ///
    /// `visit` returns the field `compressed_packets` if there is one, and then gets what that holds.
    #[inline]
    pub fn visit(
        &mut self,
        bytes: usize,
        mut visit: impl FnMut(&[u8]) -> Result<Option<&[u8]>, Damage>,
    ) -> Result<bool, Stop> {
        let mut visited = 0;
        loop {
            let mut rest = &self.bytes[self.start..];
            while let Some(packet) = split_packet(&mut rest)? {
                if let Some(compressed) = visit(packet)? {
                    let mut inner = unpack(compressed, &mut self.unpacked)?;
                    visited += inner.len();
                    while !inner.is_empty() {
                        if visit(split_packet(&mut inner)?.ok_or(TRUNCATED)?)?.is_some() {
                            return Err(Damage("a packet is compressed twice").into());
                        }
                    }
                }
                let size = self.bytes.len() - rest.len() - self.start;
                (self.start, self.offset, visited) =
                    (self.start + size, self.offset + size as u64, visited + size);
                if visited >= bytes {
                    return Ok(true);
                }
            }
            self.bytes.drain(..std::mem::take(&mut self.start));
            let mut more = self.input.by_ref().take(READ_BYTES as u64);
            if more.read_to_end(&mut self.bytes).map_err(Stop::Io)? == 0 {
                return if self.bytes.is_empty() { Ok(false) } else { Err(TRUNCATED.into()) };
            }
        }
    }
}

#[inline(never)]
fn unpack<'a>(compressed: &[u8], room: &'a mut Vec<u8>) -> Result<&'a [u8], Damage> {
    let mut inflate = Inflate::new(true, ANY_HEADER);
    loop {
        let (taken, made) = (inflate.total_in() as usize, inflate.total_out() as usize);
        if made == room.len() && made < MAX_PACKET_BYTES {
            room.resize((2 * made).clamp(READ_BYTES, MAX_PACKET_BYTES), 0);
        }
        match inflate.decompress(&compressed[taken..], &mut room[made..], InflateFlush::NoFlush) {
            Ok(Status::StreamEnd) => return Ok(&room[..inflate.total_out() as usize]),
            Ok(_) if inflate.total_out() as usize > made => {}
            _ => return Err(Damage("a compressed packet is malformed or over 64 MiB")),
        }
    }
}
