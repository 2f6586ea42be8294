//! Cuts packets into the chunks of Perfetto's shared-memory ABI.
//!
//! ```text
//! chunk     u32 chunk id | u16 writer id | 10 bits fragment count, 6 bits flags | fragment...
//! fragment  varint length | a packet, or a piece of one
//! ```
//!
//! Packets are whole before they get here, so no chunk is ever patched.

const HEADER_BYTES: usize = 8;
const MAX_FRAGMENTS: u16 = (1 << 10) - 1;
const FIRST_CONTINUES: u16 = 1 << 10;
const LAST_CONTINUES: u16 = 2 << 10;
/// Enough for the length of any fragment that fits a chunk.
const LENGTH_BYTES: usize = 3;
/// Less room than this is left empty, which spares the daemon from joining small packets.
const SMALLEST_PIECE: usize = 128;

/// Fragments up to this long, which are nearly all, are copied at this fixed size.
const SHORT_BYTES: usize = 32;

/// One of the daemon's packet sequences.
pub(super) struct ChunkWriter {
    pub id: u16,
    /// The daemon stops reading at a gap, and takes a repeated id for a rewrite.
    pub next_chunk: u32,
}

/// Splits the first packet off `framed`. Returns it with its length before it, and without.
#[inline]
fn next_packet<'a>(framed: &mut &'a [u8]) -> Option<(&'a [u8], &'a [u8])> {
    let after_tag = framed.get(1..)?;
    let mut body = after_tag;
    let length = prost::decode_length_delimiter(&mut body).ok()?;
    let (packet, rest) = body.split_at_checked(length)?;
    *framed = rest;
    Some((&after_tag[..after_tag.len() - rest.len()], packet))
}

struct Chunk<'a, F> {
    writer: &'a mut ChunkWriter,
    bytes: &'a mut [u8],
    filled: usize,
    count_and_flags: u16,
    emit: F,
}

impl<F: FnMut(&[u8])> Chunk<'_, F> {
    fn room(&self) -> usize {
        let is_full = self.count_and_flags & MAX_FRAGMENTS == MAX_FRAGMENTS;
        if is_full { 0 } else { self.bytes.len() - self.filled }
    }

    fn seal(&mut self) {
        self.bytes[..4].copy_from_slice(&self.writer.next_chunk.to_le_bytes());
        self.bytes[4..6].copy_from_slice(&self.writer.id.to_le_bytes());
        self.bytes[6..8].copy_from_slice(&self.count_and_flags.to_le_bytes());
        (self.emit)(&self.bytes[..self.filled]);
        self.writer.next_chunk = self.writer.next_chunk.wrapping_add(1);
        (self.filled, self.count_and_flags) = (HEADER_BYTES, 0);
    }

    /// Takes packets off `framed` for as long as they are short and there is plenty of room.
    fn take_short_packets(&mut self, framed: &mut &[u8]) {
        let (mut filled, mut rest) = (self.filled, *framed);
        let (mut count, bytes) = (self.count_and_flags, &mut *self.bytes);
        while count & MAX_FRAGMENTS != MAX_FRAGMENTS
            && let Some([_tag, fragment @ ..]) = rest.first_chunk::<{ SHORT_BYTES + 1 }>()
            && let length @ ..SHORT_BYTES = usize::from(fragment[0])
            && let Some(window) = bytes.get_mut(filled..).and_then(<[u8]>::first_chunk_mut)
        {
            *window = *fragment;
            (filled, count, rest) = (filled + 1 + length, count + 1, &rest[2 + length..]);
        }
        (self.filled, self.count_and_flags, *framed) = (filled, count, rest);
    }

    fn append(&mut self, bytes: &[u8]) {
        self.bytes[self.filled..][..bytes.len()].copy_from_slice(bytes);
        self.filled += bytes.len();
    }

    #[cold]
    fn overflow(&mut self, mut packet: &[u8]) {
        if self.room() < SMALLEST_PIECE {
            self.seal();
        }
        loop {
            let (piece, rest) = packet.split_at(packet.len().min(self.room() - LENGTH_BYTES));
            // It fails only for lack of room, which was left above.
            let _ =
                prost::encode_length_delimiter(piece.len(), &mut &mut self.bytes[self.filled..]);
            self.filled += prost::length_delimiter_len(piece.len());
            self.append(piece);
            self.count_and_flags += 1;
            if rest.is_empty() {
                return;
            }
            self.count_and_flags |= LAST_CONTINUES;
            self.seal();
            (self.count_and_flags, packet) = (FIRST_CONTINUES, rest);
        }
    }
}

/// Gives `emit` the chunks for packets that are framed as in a file. It builds each in `space`.
pub(super) fn cut(
    mut framed: &[u8],
    writer: &mut ChunkWriter,
    space: &mut [u8],
    emit: impl FnMut(&[u8]),
) {
    let mut chunk = Chunk { writer, bytes: space, filled: HEADER_BYTES, count_and_flags: 0, emit };
    loop {
        chunk.take_short_packets(&mut framed);
        let Some((fragment, packet)) = next_packet(&mut framed) else { break };
        if fragment.len() <= chunk.room() {
            chunk.append(fragment);
            chunk.count_and_flags += 1;
        } else {
            chunk.overflow(packet);
        }
    }
    if chunk.count_and_flags != 0 {
        chunk.seal();
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// Reads chunks as the daemon does.
    fn join(chunks: &[Vec<u8>], first_id: u32) -> Vec<Vec<u8>> {
        let (mut packets, mut is_unfinished) = (Vec::<Vec<u8>>::new(), false);
        for (index, chunk) in chunks.iter().enumerate() {
            assert_eq!(chunk[..4], first_id.wrapping_add(index as u32).to_le_bytes());
            assert_eq!(chunk[4..6], [7, 0]);
            let word = u16::from_le_bytes([chunk[6], chunk[7]]);
            let (count, flags, mut rest) = (word % 1024, word / 1024, &chunk[8..]);
            assert!(count > 0 && flags < 4);
            assert_eq!(flags & 1 != 0, is_unfinished);
            for fragment in 0..count {
                let length = prost::decode_length_delimiter(&mut rest).unwrap();
                if fragment > 0 || !is_unfinished {
                    packets.push(Vec::new());
                }
                packets.last_mut().unwrap().extend(rest.split_off(..length).unwrap());
            }
            assert!(rest.is_empty());
            is_unfinished = flags & 2 != 0;
        }
        assert!(!is_unfinished);
        packets
    }

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(64))]
        #[test]
        fn chunks_join_into_the_same_packets(
            runs in prop::collection::vec(
                prop_oneof![(1..40_usize, 1..2500_usize), (3900..4200_usize, 1..4_usize), (1..100_000_usize, 1..2_usize)],
                0..6,
            ),
            capacity in prop::sample::select(vec![4088, 32_760, 65_528]),
        ) {
            let lengths = runs.iter().flat_map(|&(length, count)| std::iter::repeat_n(length, count));
            let packets: Vec<Vec<u8>> = (0..).zip(lengths)
                .map(|(seed, length)| (seed..seed + length).map(|it| (it % 251) as u8).collect())
                .collect();
            let mut framed = Vec::new();
            packets.iter().for_each(|it| prost::encoding::bytes::encode(1, it, &mut framed));
            let (mut writer, mut chunks) = (ChunkWriter { id: 7, next_chunk: u32::MAX - 1 }, Vec::new());
            cut(&framed, &mut writer, &mut vec![0; capacity], |it| chunks.push(it.to_vec()));
            prop_assert!(chunks.iter().all(|chunk| chunk.len() <= capacity));
            prop_assert!(join(&chunks, u32::MAX - 1) == packets);
        }
    }
}
