//! Packs packets into one that the viewer unpacks.

use zlib_rs::{Deflate, DeflateFlush, Inflate, InflateFlush, Status};

use crate::encode::Packets;

/// Level 1 is a quarter faster, but has no Huffman tables of its own, and makes files half as
/// large again.
const LEVEL: i32 = 2;
const WINDOW_BITS: u8 = 15;

/// The first few bytes of what `packed`, or a longer stream that starts with it, holds.
pub(super) fn unpack_start(packed: &[u8]) -> Vec<u8> {
    let (mut inflate, mut start) = (Inflate::new(true, WINDOW_BITS), vec![0; 64]);
    let _ = inflate.decompress(packed, &mut start, InflateFlush::NoFlush);
    start.truncate(inflate.total_out() as usize);
    start
}

pub(super) struct Compressor {
    deflate: Deflate,
    deflated: Vec<u8>,
    packet: Packets,
}

impl Compressor {
    pub fn new() -> Self {
        let deflate = Deflate::new(LEVEL, true, WINDOW_BITS);
        Self { deflate, deflated: Vec::new(), packet: Packets::default() }
    }

    /// One packet that holds `packets`. If that fails, they serve as they are.
    pub fn pack<'a>(&'a mut self, packets: &'a [u8]) -> &'a [u8] {
        self.deflate.reset();
        self.deflated.resize(self.deflated.len().max(zlib_rs::compress_bound(packets.len())), 0);
        let status = self.deflate.compress(packets, &mut self.deflated, DeflateFlush::Finish);
        if status != Ok(Status::StreamEnd) {
            return packets;
        }
        self.packet.clear();
        self.packet.compressed(&self.deflated[..self.deflate.total_out() as usize]);
        self.packet.as_bytes()
    }
}
