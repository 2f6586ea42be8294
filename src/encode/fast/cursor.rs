//! Writes protobuf into room that was made beforehand, with no bounds check.
//!
//! Every write has a fixed size and may overshoot, since the next one overwrites the excess.

use crate::encode::wire::{Piece, put_varint, short_varint};
use crate::record::layout::{Label, Word};

/// Positions wrap at this size. They never get that far, but the compiler can see that writes fit.
pub(super) const REACH: usize = 1 << 16;
pub(super) const ROOM_BYTES: usize = REACH + 32;
pub(super) type Room = [u8; ROOM_BYTES];

pub(super) const VARINT: u32 = 0;
pub(super) const FIXED64: u32 = 1;
pub(super) const BYTES: u32 = 2;

pub(super) struct Cursor<'a> {
    pub room: &'a mut Room,
    pub at: usize,
}

impl Cursor<'_> {
    /// Writes all of `bytes`, and keeps `len` of them.
    #[inline(always)]
    pub fn put<const N: usize>(&mut self, bytes: [u8; N], len: usize) {
        self.room[self.at % REACH..][..N].copy_from_slice(&bytes);
        self.at += len;
    }

    #[inline(always)]
    pub fn piece<const N: usize>(&mut self, piece: &Piece<N>) {
        self.put(piece.bytes, piece.len.into());
    }

    pub fn raw(&mut self, bytes: &[u8]) -> Option<()> {
        self.room.get_mut(self.at..self.at + bytes.len())?.copy_from_slice(bytes);
        self.at += bytes.len();
        Some(())
    }

    #[inline(always)]
    pub fn key(&mut self, field: u32, wire_type: u32) {
        match short_varint(field << 3 | wire_type) {
            (key, 1) => self.put([key as u8], 1),
            (key, len) => self.put(key.to_le_bytes(), len),
        }
    }

    #[inline(always)]
    pub fn uint(&mut self, field: u32, value: u64) {
        let (key, key_len) = short_varint(field << 3 | VARINT);
        if value < 1 << 28 {
            let (value, len) = short_varint(value as u32);
            let both = u64::from(key) | u64::from(value) << (8 * key_len);
            self.put(both.to_le_bytes(), key_len + len);
        } else {
            self.put(key.to_le_bytes(), key_len);
            self.at += put_varint(&mut self.room[self.at % REACH..][..12], value);
        }
    }

    #[inline(always)]
    pub fn fixed64(&mut self, field: u32, value: u64) {
        self.key(field, FIXED64);
        self.put(value.to_le_bytes(), 8);
    }

    /// Writes a field's text, which is under 16 KiB, unless the viewer could not show it as it is.
    #[inline(always)]
    pub fn text(&mut self, field: u32, label: Label, body: &[Word]) -> Option<()> {
        let len = label.bytes();
        self.key(field, BYTES);
        if len < 0x80 {
            self.put([len as u8], 1);
        } else {
            self.put([len as u8 | 0x80, (len >> 7) as u8], 2);
        }
        self.plain_text(len, body)
    }

    /// The same, without the field's key and length.
    #[inline(always)]
    pub fn plain_text(&mut self, len: usize, body: &[Word]) -> Option<()> {
        const ONES: u64 = u64::MAX / 0xff;
        /// The top bits of the bytes of the last word that are not padding, by the text's length.
        const IN_LAST_WORD: [u64; 8] = {
            let (mut masks, mut len) = ([ONES << 7; 8], 1);
            while len < 8 {
                masks[len] >>= 64 - 8 * len;
                len += 1;
            }
            masks
        };
        // The top bit of a byte is set in these if it is NUL or not ASCII.
        let (end, mut earlier, mut last) = (self.at + len, 0, 0);
        for word in body {
            let bits = u64::from_le_bytes(*word);
            (earlier, last) = (earlier | last, bits.wrapping_sub(ONES) | bits);
            self.put(*word, 8);
        }
        self.at = end;
        let is_ascii = (earlier & ONES << 7) | (last & IN_LAST_WORD[len % 8]) == 0;
        (is_ascii || is_showable(body, len)).then_some(())
    }

    /// Starts a nested message, and returns where its body starts.
    #[inline(always)]
    pub fn open(&mut self, field: u32) -> usize {
        self.key(field, BYTES);
        self.at += 1;
        self.at
    }

    /// Ends the message whose body started at `start`, and is under 16 KiB long.
    #[inline(always)]
    pub fn close(&mut self, start: usize) {
        if self.at - start < 0x80 {
            self.close_short(start);
        } else {
            widen_length(self.room, start, self.at);
            self.at += 1;
        }
    }

    /// The same for one under 128 bytes.
    #[inline(always)]
    pub fn close_short(&mut self, start: usize) {
        self.room[start.wrapping_sub(1) % REACH] = (self.at - start) as u8;
    }
}

#[inline(never)]
fn is_showable(body: &[Word], len: usize) -> bool {
    let bytes = body.as_flattened().get(..len);
    bytes.is_some_and(|bytes| str::from_utf8(bytes).is_ok() && !bytes.contains(&0))
}

#[cold]
fn widen_length(room: &mut Room, start: usize, end: usize) {
    room.copy_within(start..end, start + 1);
    (room[start - 1], room[start]) = ((end - start) as u8 | 0x80, ((end - start) >> 7) as u8);
}
