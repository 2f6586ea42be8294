//! The reading end of a ring. There is one for each ring, so nothing else can release its words.
#![allow(unsafe_code)]

use std::sync::atomic::Ordering::Relaxed;

use super::layout::{Header, Word};
use super::ring::Ring;

pub(crate) struct RingReader {
    ring: Ring,
    /// The ring's place among the session's.
    pub index: usize,
    /// Where the next record starts.
    position: u64,
    /// How far the ring was filled at the last two calls of `mark_end`.
    end: u64,
    pub earlier_end: u64,
}

impl RingReader {
    /// Only the recorder calls this, once for each ring.
    pub(super) fn new(ring: Ring, index: usize) -> Self {
        let position = ring.released();
        Self { ring, index, position, end: position, earlier_end: position }
    }

    pub fn ring(&self) -> &Ring {
        &self.ring
    }

    pub fn position(&self) -> u64 {
        self.position
    }

    /// Makes everything that has been written so far readable.
    pub fn mark_end(&mut self) {
        let most = self.position + self.ring.capacity() as u64;
        let written = self.ring.written().clamp(self.position, most);
        self.earlier_end = std::mem::replace(&mut self.end, written);
    }

    /// Leaves all but the next `words` words for after the next `mark_end`.
    pub fn shorten_to(&mut self, words: usize) {
        self.end = self.end.min(self.position + words as u64);
    }

    /// How many words are readable.
    pub fn backlog(&self) -> usize {
        (self.end - self.position) as usize
    }

    /// How many of the next `words` words to `peek` at, so that as few as possible are copied.
    pub fn in_one_piece(&self, words: usize) -> usize {
        words.min(self.ring.piece(self.position).len())
    }

    /// The next `words` words, or the whole first record if that is longer, as far as they are
    /// readable. They are put into `copy` if they cannot be read where they are.
    pub fn peek<'a>(&'a self, words: usize, copy: &'a mut Vec<Word>) -> &'a [Word] {
        let piece = self.ring.piece(self.position);
        let first = piece.first().map_or(0, |header| Header(header.load(Relaxed)).words());
        let words = words.max(first).min(self.backlog());
        #[cfg(not(all(test, loom)))]
        if let Some(atomics) = piece.get(..words).filter(|_| self.ring.is_private()) {
            // SAFETY: an atomic word is as large as a `Word`. These were published before the
            // `Acquire` load in `mark_end`, and no other process can reach them. They are written
            // or discarded again only after `release`, which needs this borrow to have ended.
            return unsafe { std::slice::from_raw_parts(atomics.as_ptr().cast(), atomics.len()) };
        }
        copy.resize(copy.len().max(words), [0; 8]);
        let copy = copy.get_mut(..words).unwrap_or_default();
        self.ring.copy(self.position, copy);
        copy
    }

    /// Moves past `words` words.
    pub fn advance(&mut self, words: usize) {
        let words = words.min(self.backlog());
        self.ring.evict(self.position, words);
        self.position += words as u64;
    }

    /// Lets the producer overwrite what has been moved past.
    pub fn release(&mut self) {
        self.ring.release(self.position);
    }
}
