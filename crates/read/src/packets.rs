//! Cuts a trace into its packets, and unpacks compressed ones.

use std::io::Read;

use solco_format::field::trace::PACKET;
use solco_format::field::trace_packet::ZSTD_COMPRESSED_PACKETS;
use solco_format::wire::{Damage, Field, varint};
use zlib_rs::{Inflate, InflateFlush, Status};

use crate::contents::ZstdFrames;
use crate::window::{Stop, Window};

/// The most that one packet may take, compressed or not. solco's stay under 2 MiB.
pub(crate) const MAX_PACKET_BYTES: usize = 64 << 20;
pub(crate) const PACKET_KEY: u8 = (PACKET << 3 | 2) as u8;
const FIRST_ROOM: usize = 256 << 10;
/// Has zlib tell a gzip header from its own.
const ANY_HEADER: u8 = 32 + 15;
const TRUNCATED: Damage = Damage("it is cut short inside a packet");
const BAD_COMPRESSION: Damage = Damage("a compressed packet is malformed or over 64 MiB");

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
pub struct PacketReader {
    window: Window,
    unpacked: Vec<u8>,
}

impl PacketReader {
    /// `input` must be at the start of a packet.
    pub fn new(input: Box<dyn Read + Send>) -> Self {
        Self { window: Window::new(input), unpacked: Vec::new() }
    }

    /// How many bytes the packets that have been visited take in the input.
    pub fn offset(&self) -> u64 {
        self.window.offset()
    }

    /// Visits the next packets, until they add up to `bytes` when unpacked. Returns false at the end.
    ///
    /// `visit` returns a packet's field with compressed packets if it has one, and then gets those.
    #[inline]
    pub fn visit(
        &mut self,
        bytes: usize,
        mut visit: impl FnMut(&[u8]) -> Result<Option<Field<'_>>, Damage>,
    ) -> Result<bool, Stop> {
        let mut visited = 0;
        while visited < bytes {
            let mut rest = self.window.unused();
            let Some(packet) = split_packet(&mut rest)? else {
                match self.window.fill()? {
                    true => continue,
                    false if self.window.unused().is_empty() => return Ok(false),
                    false => return Err(TRUNCATED.into()),
                }
            };
            if let Some(compressed) = visit(packet)? {
                let mut inner = unpack(compressed, &mut self.unpacked)?;
                visited += inner.len();
                while !inner.is_empty() {
                    if visit(split_packet(&mut inner)?.ok_or(TRUNCATED)?)?.is_some() {
                        return Err(Damage("a packet is compressed twice").into());
                    }
                }
            }
            let size = self.window.unused().len() - rest.len();
            self.window.consume(size);
            visited += size;
        }
        Ok(true)
    }
}

#[inline(never)]
fn unpack<'a>(compressed: Field<'_>, room: &'a mut Vec<u8>) -> Result<&'a [u8], Damage> {
    if compressed.number == ZSTD_COMPRESSED_PACKETS {
        room.clear();
        let mut frames = ZstdFrames::new(compressed.body).take(MAX_PACKET_BYTES as u64 + 1);
        return match frames.read_to_end(room) {
            Ok(..=MAX_PACKET_BYTES) => Ok(room),
            _ => Err(BAD_COMPRESSION),
        };
    }
    let mut inflate = Inflate::new(true, ANY_HEADER);
    loop {
        let (taken, made) = (inflate.total_in() as usize, inflate.total_out() as usize);
        if made == room.len() && made < MAX_PACKET_BYTES {
            room.resize((2 * made).clamp(FIRST_ROOM, MAX_PACKET_BYTES), 0);
        }
        let rest = &compressed.body[taken..];
        match inflate.decompress(rest, &mut room[made..], InflateFlush::NoFlush) {
            Ok(Status::StreamEnd) => return Ok(&room[..inflate.total_out() as usize]),
            Ok(_) if inflate.total_out() as usize > made => {}
            _ => return Err(BAD_COMPRESSION),
        }
    }
}
