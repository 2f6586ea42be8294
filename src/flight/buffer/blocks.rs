//! The ring of packets, which overwrites its oldest block.
//!
//! A block's packets need nothing from earlier blocks. It grows by a segment at each checkpoint:
//!
//! ```text
//! segment  mark, block number, time, packet bytes, opening words, body checksum, head checksum,
//!          packets padded to whole words, openings that these packets closed
//! ```
//!
//! The writer moves the tail past a block before it overwrites any of it, so a reader knows that
//! what it copied is whole if the tail has not passed it afterwards.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::atomic::{AtomicU64, fence};

use super::layout::HISTORY_TAIL;
use super::{Buffer, acquire, checksum, checksum_of, load, store};
use crate::record::layout::Word;

const FIRST_OF_BLOCK: u64 = u64::from_le_bytes(*b"solcoblk");
const CONTINUATION: u64 = u64::from_le_bytes(*b"solcoseg");
const HEAD_WORDS: usize = 7;

/// Covers the position too, so that a segment from an earlier lap does not pass.
fn head_checksum(position: u64, head: &[u64]) -> u64 {
    head.iter().copied().fold(position, checksum)
}

pub(crate) struct Segment<'a> {
    pub starts_block: bool,
    pub block: u64,
    /// Boot time when it was written.
    pub nanos: u64,
    pub packets: &'a [u8],
    pub openings: &'a [Word],
}

impl Segment<'_> {
    pub fn words(&self) -> usize {
        HEAD_WORDS + self.packets.len().div_ceil(8) + self.openings.len()
    }
}

#[derive(Default)]
pub(crate) struct HistoryWriter {
    pub head: u64,
    /// Where the blocks that are still whole start.
    blocks: VecDeque<u64>,
}

impl HistoryWriter {
    /// Whether `segment` can be appended. The file system may have no room for it.
    pub fn has_room_for(&self, buffer: &Buffer, segment: &Segment<'_>) -> bool {
        let length = buffer.history.len();
        let fresh = (length as u64).saturating_sub(self.head).min(segment.words() as u64);
        segment.words() <= length / 2 && buffer.history.secure(self.head as usize, fresh as usize)
    }

    /// Appends a segment that, with the rest of its block, is shorter than the history.
    pub fn append(&mut self, buffer: &Buffer, segment: &Segment<'_>) {
        self.blocks.extend(segment.starts_block.then_some(self.head));
        let end = self.head + segment.words() as u64;
        while self.blocks.front().is_some_and(|start| end - start > buffer.history.len() as u64) {
            self.blocks.pop_front();
        }
        self.publish_tail(buffer);

        let (whole, rest) = segment.packets.as_chunks();
        let mut last = [0; 8];
        last[..rest.len()].copy_from_slice(rest);
        let (mut position, mut sum) = (self.head + HEAD_WORDS as u64, 1);
        for part in [whole, &[last][..rest.len().min(1)], segment.openings] {
            sum = part.iter().map(|word| u64::from_ne_bytes(*word)).fold(sum, checksum);
            buffer.store_history(position, part);
            position += part.len() as u64;
        }
        let mark = if segment.starts_block { FIRST_OF_BLOCK } else { CONTINUATION };
        let mut head = [
            mark,
            segment.block,
            segment.nanos,
            segment.packets.len() as u64,
            segment.openings.len() as u64,
            sum,
            0,
        ];
        head[HEAD_WORDS - 1] = head_checksum(self.head, &head[..HEAD_WORDS - 1]);
        buffer.store_history(self.head, &head.map(u64::to_ne_bytes));
        self.head = end;
    }

    /// Gives up everything, so that a segment that was left out leaves no hole.
    pub fn clear(&mut self, buffer: &Buffer) {
        self.blocks.clear();
        self.publish_tail(buffer);
    }

    fn publish_tail(&self, buffer: &Buffer) {
        buffer.header[HISTORY_TAIL]
            .store(self.blocks.front().copied().unwrap_or(self.head), Release);
        // A reader that sees a word written after this also sees the new tail.
        fence(Release);
    }
}

/// A private copy of the history.
pub(crate) struct History {
    words: Vec<Word>,
    /// The position of `words[0]`, and the index of the first word that is sure to be whole.
    start: u64,
    skip: usize,
    /// Whether all of it was gone before the copy began.
    is_hollow: bool,
}

impl Buffer {
    /// `words` words from `position` on, in the two pieces that the wrap makes.
    fn history_at(&self, position: u64, words: usize) -> [&[AtomicU64]; 2] {
        let (wrapped, first) =
            self.history.split_at((position % self.history.len() as u64) as usize);
        let in_first = words.min(first.len());
        [&first[..in_first], &wrapped[..words - in_first]]
    }

    fn store_history(&self, position: u64, words: &[Word]) {
        let [first, wrapped] = self.history_at(position, words.len());
        store(first, words);
        store(wrapped, &words[first.len()..]);
    }

    /// Copies the history before `head`, oldest first, which keeps ahead of the writer.
    pub(crate) fn copy_history(&self, head: u64) -> std::io::Result<History> {
        const STEP: u64 = 8192;
        let tail = || acquire(&self.header[HISTORY_TAIL]).min(head);
        let start = tail().max(head.saturating_sub(self.history.len() as u64));
        let mut copy = History {
            words: crate::os::reserved((head - start) as usize)?,
            start,
            skip: 0,
            is_hollow: start == head && head != 0,
        };
        for position in (start..head).step_by(STEP as usize) {
            for piece in self.history_at(position, STEP.min(head - position) as usize) {
                copy.words.extend(load(piece));
            }
            fence(Acquire);
            if let overtaken @ 1.. = tail().saturating_sub(position) {
                copy.skip = (position - start + overtaken) as usize;
            }
        }
        Ok(copy)
    }
}

impl History {
    /// Whether the writer overwrote most of it during the copy.
    pub fn was_overtaken(&self) -> bool {
        self.skip > self.words.len() / 2 || self.is_hollow
    }

    /// The latest unbroken run of blocks, and whether damage cut it short.
    pub fn segments(&self) -> (Vec<Segment<'_>>, bool) {
        let (mut segments, mut is_damaged, mut at) = (Vec::new(), false, self.skip);
        while at < self.words.len() {
            let found = self.segment_at(at);
            at += found.as_ref().map_or(1, |(segment, _)| segment.words());
            match found {
                Some((segment, true)) if segment.starts_block || !segments.is_empty() => {
                    segments.push(segment)
                }
                _ => (segments, is_damaged) = (Vec::new(), true),
            }
        }
        (segments, is_damaged)
    }

    /// The segment whose head is at `at`, and whether its body is intact.
    fn segment_at(&self, at: usize) -> Option<(Segment<'_>, bool)> {
        let (head, rest) = self.words[at..].split_first_chunk::<HEAD_WORDS>()?;
        let head @ [mark, block, nanos, bytes, openings, sum, own_sum] =
            head.map(u64::from_ne_bytes);
        let is_head = [FIRST_OF_BLOCK, CONTINUATION].contains(&mark)
            && own_sum == head_checksum(self.start + at as u64, &head[..HEAD_WORDS - 1]);
        let packet_words = is_head.then_some(bytes as usize)?.div_ceil(8);
        let body = rest.get(..packet_words.checked_add(openings as usize)?)?;
        let (packets, openings) = (&body.as_flattened()[..bytes as usize], &body[packet_words..]);
        Some((
            Segment { starts_block: mark == FIRST_OF_BLOCK, block, nanos, packets, openings },
            checksum_of(body) == sum,
        ))
    }
}
