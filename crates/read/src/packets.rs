//! Cuts a trace into its packets, and unpacks compressed ones.

use std::io::Read;

use solco_format::field::trace::PACKET;
use solco_format::field::trace_packet::{
    TIMESTAMP, TRACK_EVENT, TRUSTED_PACKET_SEQUENCE_ID, ZSTD_COMPRESSED_PACKETS,
};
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

/// Takes the value of a varint field, or the length of another, off the start of `bytes` if it has this key.
#[inline(always)]
pub(crate) fn expect(bytes: &mut &[u8], key: u32) -> Option<u64> {
    match **bytes {
        [first, value @ ..0x80, ..] if u32::from(first) == key => {
            *bytes = &bytes[2..];
            Some(value.into())
        }
        [first, low, high @ ..0x80, ..] if u32::from(first) == key => {
            *bytes = &bytes[3..];
            Some(u64::from(low & 0x7f) | u64::from(high) << 7)
        }
        [first, ..] if u32::from(first) == key => {
            let mut rest = &bytes[1..];
            varint(&mut rest).inspect(|_| *bytes = rest)
        }
        _ => None,
    }
}

/// A packet with only a timestamp, a sequence id and a TrackEvent, as nearly all of solco's are.
pub(crate) struct UsualPacket<'a> {
    pub timestamp: u64,
    pub event: &'a [u8],
    /// The packets after it.
    pub rest: &'a [u8],
}

impl<'a> UsualPacket<'a> {
    /// The first of `packets`, if it is whole, usual and of this sequence.
    #[inline(always)]
    pub fn first(mut packets: &'a [u8], sequence: u32) -> Option<Self> {
        let length = expect(&mut packets, PACKET_KEY.into())?;
        let (mut packet, rest) = packets.split_at_checked(length.try_into().ok()?)?;
        let timestamp = expect(&mut packet, TIMESTAMP << 3)?;
        let is_usual = expect(&mut packet, TRUSTED_PACKET_SEQUENCE_ID << 3)? == u64::from(sequence)
            && expect(&mut packet, TRACK_EVENT << 3 | 2)? == packet.len() as u64;
        is_usual.then_some(Self { timestamp, event: packet, rest })
    }
}

/// Takes a trace's packets.
pub trait PacketVisitor {
    /// Returns the packet's field with compressed packets if it has one, and then gets those, without offsets.
    fn packet<'a>(
        &mut self,
        packet: &'a [u8],
        offset: Option<u64>,
    ) -> Result<Option<Field<'a>>, Damage>;

    /// May take any number of whole packets off the start of `bytes`, if that is quicker.
    #[inline(always)]
    fn packets(&mut self, _bytes: &mut &[u8]) {}
}

/// Reads packets in bounded memory.
pub struct PacketReader {
    window: Window,
    unpacked: Vec<u8>,
    /// The bytes that have come out of compressed packets.
    growth: u64,
}

impl PacketReader {
    /// `input` must be at the start of a packet.
    pub fn new(input: Box<dyn Read + Send>) -> Self {
        Self { window: Window::new(input), unpacked: Vec::new(), growth: 0 }
    }

    /// How many bytes the packets that have been visited take in the input.
    pub fn offset(&self) -> u64 {
        self.window.offset()
    }

    pub(crate) fn unpacked_size(&self) -> u64 {
        self.offset() + self.growth
    }

    pub(crate) fn jump(&mut self, input: Box<dyn Read + Send>, offset: u64) {
        self.window.jump(input, offset);
    }

    /// Visits the next packets, until they add up to `bytes` when unpacked, or reach `end_offset`. Returns false at
    /// the end of the input.
    #[inline(always)]
    pub fn visit(
        &mut self,
        bytes: u64,
        end_offset: u64,
        visitor: &mut impl PacketVisitor,
    ) -> Result<bool, Stop> {
        let goal = self.unpacked_size().saturating_add(bytes);
        while self.offset() < end_offset && self.unpacked_size() < goal {
            let (start, unused) = (self.window.offset(), self.window.unused());
            let most = (end_offset - start).min(goal - self.unpacked_size());
            let (mut rest, mut used) = (unused, 0);
            // Whether the window has more packets.
            let result = loop {
                let mut allowed =
                    &rest[..rest.len().min((most - used as u64).try_into().unwrap_or(usize::MAX))];
                let before = allowed.len();
                visitor.packets(&mut allowed);
                used += before - allowed.len();
                rest = &unused[used..];
                if used as u64 >= most {
                    break Ok(true);
                }
                let packet = match split_packet(&mut rest) {
                    Ok(Some(packet)) => packet,
                    other => break other.map(|_| false),
                };
                let compressed = match visitor.packet(packet, Some(start + used as u64)) {
                    Ok(compressed) => compressed,
                    Err(damage) => break Err(damage),
                };
                if let Some(compressed) = compressed {
                    match visit_compressed(compressed, &mut self.unpacked, visitor) {
                        Ok(bytes) => self.growth += bytes as u64,
                        Err(damage) => break Err(damage),
                    }
                }
                used = unused.len() - rest.len();
                if used as u64 >= most || compressed.is_some() {
                    break Ok(true);
                }
            };
            self.window.consume(used);
            if !result? && !self.window.fill()? {
                return if self.window.unused().is_empty() {
                    Ok(false)
                } else {
                    Err(TRUNCATED.into())
                };
            }
        }
        Ok(true)
    }
}

/// Returns how many bytes they are.
#[inline(never)]
fn visit_compressed(
    compressed: Field<'_>,
    room: &mut Vec<u8>,
    visitor: &mut impl PacketVisitor,
) -> Result<usize, Damage> {
    let unpacked = unpack(compressed, room)?;
    let mut rest = unpacked;
    while !rest.is_empty() {
        if visitor.packet(split_packet(&mut rest)?.ok_or(TRUNCATED)?, None)?.is_some() {
            return Err(Damage("a packet is compressed twice"));
        }
        visitor.packets(&mut rest);
    }
    Ok(unpacked.len())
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
