//! Appends protobuf straight to a buffer, with no message tree in between.

use bytes::BytesMut;
use prost::Message;
use solco_format::field::trace;
use solco_format::proto::TracePacket;

/// The low 28 bits of `value`, seven to a byte.
#[inline(always)]
pub(super) const fn spread(value: u32) -> u32 {
    // Adding the bits above a point moves them up by one.
    let value = value & 0xfff_ffff;
    let value = value + (value & !0x7f);
    let value = value + (value & !0x7fff);
    value + (value & !0x7f_ffff)
}

/// A value below 2^28 as a varint in the low bytes, and its length.
#[inline(always)]
pub(super) const fn short_varint(value: u32) -> (u32, usize) {
    // Time deltas vary at random around 128 ns, where a branch would often be mispredicted.
    if value < 1 << 14 {
        let more = (value >= 0x80) as u32;
        (value + (value & !0x7f) + (more << 7), 1 + more as usize)
    } else {
        let more = (value >= 1 << 21) as u32;
        (spread(value) | 0x8080 | more << 23, 3 + more as usize)
    }
}

/// Writes a varint into at least 12 bytes, all of which it may overwrite, and returns its length.
#[inline(always)]
pub(super) fn put_varint(room: &mut [u8], mut value: u64) -> usize {
    let mut at = 0;
    for _ in 0..2 {
        if value < 1 << 28 {
            break;
        }
        room[at..at + 4].copy_from_slice(&(spread(value as u32) | 0x8080_8080).to_le_bytes());
        (at, value) = (at + 4, value >> 28);
    }
    let (last, len) = short_varint(value as u32);
    room[at..at + 4].copy_from_slice(&last.to_le_bytes());
    at + len
}

/// Prepared bytes, padded so that they are copied at a fixed size.
#[derive(Clone, Copy)]
pub(super) struct Piece<const N: usize> {
    pub bytes: [u8; N],
    pub len: u8,
}

impl<const N: usize> Default for Piece<N> {
    fn default() -> Self {
        Self { bytes: [0; N], len: 0 }
    }
}

impl<const N: usize> Piece<N> {
    /// What `write` writes, unless that is too long.
    pub fn new(out: &mut Packets, write: impl FnOnce(&mut Packets)) -> Option<Self> {
        out.render(write, |bytes| {
            let mut piece = Self { len: bytes.len() as u8, ..Self::default() };
            piece.bytes.get_mut(..bytes.len())?.copy_from_slice(bytes);
            Some(piece)
        })
    }
}

/// Whole packets, framed as a trace file frames them.
#[derive(Default)]
pub(crate) struct Packets {
    /// Longer than `len`, so that writes can be of a fixed size and overshoot.
    buffer: BytesMut,
    len: usize,
}

impl Packets {
    #[inline(always)]
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.buffer[..self.len]
    }

    /// Borrows the end of the buffer to show `keep` what `write` writes.
    pub fn render<T>(&mut self, write: impl FnOnce(&mut Self), keep: impl FnOnce(&[u8]) -> T) -> T {
        let start = self.len;
        write(self);
        let end = std::mem::replace(&mut self.len, start);
        keep(&self.buffer[start..end])
    }

    pub fn clear(&mut self) {
        self.len = 0;
    }

    /// At least `bytes` bytes after the end, to be followed by `advance`.
    #[inline(always)]
    pub fn room(&mut self, bytes: usize) -> &mut [u8] {
        if self.buffer.len() < self.len + bytes {
            self.grow(bytes);
        }
        &mut self.buffer[self.len..]
    }

    #[cold]
    fn grow(&mut self, bytes: usize) {
        self.buffer.resize((self.len + bytes + self.len / 4).next_multiple_of(4096), 0);
    }

    #[inline(always)]
    pub fn advance(&mut self, bytes: usize) {
        self.len += bytes;
    }

    #[inline]
    pub fn raw(&mut self, bytes: &[u8]) {
        self.room(bytes.len())[..bytes.len()].copy_from_slice(bytes);
        self.len += bytes.len();
    }

    /// Writes a field's key and then `value` as a varint. No field here needs over three bytes.
    #[inline]
    fn key_and_varint(&mut self, field: u32, wire_type: u32, value: u64) {
        let (key, key_len) = short_varint(field << 3 | wire_type);
        let room = &mut self.room(16)[..16];
        room[..4].copy_from_slice(&key.to_le_bytes());
        self.len += key_len + put_varint(&mut room[key_len..], value);
    }

    #[inline]
    pub fn uint(&mut self, field: u32, value: u64) {
        self.key_and_varint(field, 0, value);
    }

    #[inline]
    pub fn fixed64(&mut self, field: u32, value: u64) {
        self.key_and_varint(field, 1, 0);
        self.len -= 1;
        self.raw(&value.to_le_bytes());
    }

    #[inline]
    pub fn bytes(&mut self, field: u32, bytes: impl AsRef<[u8]>) {
        self.key_and_varint(field, 2, bytes.as_ref().len() as u64);
        self.raw(bytes.as_ref());
    }

    /// Writes a nested message. Its length gets one byte, and the body moves if that is too few.
    #[inline]
    pub fn message(&mut self, field: u32, body: impl FnOnce(&mut Self)) {
        self.key_and_varint(field, 2, 0);
        let start = self.len;
        body(self);
        match self.len - start {
            length @ ..0x80 => self.buffer[start - 1] = length as u8,
            _ => self.widen_length(start),
        }
    }

    #[cold]
    fn widen_length(&mut self, start: usize) {
        let (end, length) = (self.len, self.len - start);
        let mut varint = [0; 12];
        let varint_len = put_varint(&mut varint, length as u64);
        self.room(varint_len);
        self.buffer.copy_within(start..end, start - 1 + varint_len);
        self.buffer[start - 1..][..varint_len].copy_from_slice(&varint[..varint_len]);
        self.len += varint_len - 1;
    }

    /// Writes a packet that holds others, as a zlib stream.
    #[cfg(feature = "compress")]
    pub fn compressed(&mut self, stream: &[u8]) {
        use solco_format::field::trace_packet::COMPRESSED_PACKETS;
        self.message(trace::PACKET, |out| out.bytes(COMPRESSED_PACKETS, stream));
    }

    /// Writes a packet that is too rare to be worth writing by hand.
    pub fn packet(&mut self, packet: &TracePacket) {
        let length = packet.encoded_len();
        self.key_and_varint(trace::PACKET, 2, length as u64);
        if packet.encode(&mut self.room(length)).is_ok() {
            self.len += length;
        }
    }
}
