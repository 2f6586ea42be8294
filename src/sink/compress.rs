//! Packs packets into one that the viewer unpacks.

use zlib_rs::{Deflate, DeflateFlush, Status};

use crate::encode::Packets;

/// Level 1 is a quarter faster, but has no Huffman tables of its own, and makes files half as
/// large again.
const LEVEL: i32 = 2;
const WINDOW_BITS: u8 = 15;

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
