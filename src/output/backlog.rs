//! The pieces of trace in a queue, in mappings of their own.
//!
//! A queue can hold tens of megabytes for a moment. On the heap they would stay with the process,
//! because malloc gives back little of what a thread's arena has once held.

use std::collections::VecDeque;
use std::io;
use std::ops::Range;

use crate::os::{self, MappedBytes};

const BLOCK_BYTES: usize = 1 << 20;

/// Pieces that lie one after another.
pub(super) struct Block {
    memory: MappedBytes,
    /// Where each is, and how many events it holds.
    pieces: Vec<(Range<usize>, u64)>,
}

#[derive(Default)]
pub(super) struct Backlog {
    blocks: VecDeque<Block>,
    /// An empty one, so that a destination that keeps up costs no mappings.
    spare: Option<Block>,
}

impl Block {
    /// Each piece's packets and its count of events.
    pub fn pieces(&self) -> impl Iterator<Item = (&[u8], u64)> {
        self.pieces.iter().map(|(range, events)| (&self.memory[range.clone()], *events))
    }

    /// Returns false if there is no room.
    fn append(&mut self, packets: &[u8], events: u64) -> bool {
        let start = self.pieces.last().map_or(0, |(range, _)| range.end);
        let range = start..start + packets.len();
        let Some(room) = self.memory.get_mut(range.clone()) else { return false };
        room.copy_from_slice(packets);
        self.pieces.push((range, events));
        true
    }
}

impl Backlog {
    pub fn is_empty(&self) -> bool {
        self.blocks.is_empty()
    }

    pub fn push(&mut self, packets: &[u8], events: u64) -> io::Result<()> {
        if self.blocks.back_mut().is_some_and(|last| last.append(packets, events)) {
            return Ok(());
        }
        let mut block = match self.spare.take_if(|spare| packets.len() <= spare.memory.len()) {
            Some(spare) => spare,
            None => Block {
                memory: os::mapped_bytes(packets.len().max(BLOCK_BYTES))?,
                pieces: Vec::new(),
            },
        };
        block.append(packets, events);
        self.blocks.push_back(block);
        Ok(())
    }

    /// The oldest pieces.
    pub fn pop(&mut self) -> Option<Block> {
        self.blocks.pop_front()
    }

    /// Takes back a block that has been written.
    pub fn recycle(&mut self, mut block: Block) {
        block.pieces.clear();
        self.spare = Some(block).filter(|block| block.memory.len() == BLOCK_BYTES);
    }
}
