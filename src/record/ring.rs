//! A ring of words with one producer, the traced thread, and one consumer, the drain.
//!
//! ```text
//! word 0   written: how many words the producer has published, ever
//! word 1   how many events the producer has lost
//! word 16  released: how many words the consumer is done with, ever
//! word 32  the data, a power of two long; position p is at p modulo that length
//! ```
//!
//! A *pooled* ring has a table there instead. It tells which chunk of the pool has each stretch of positions, by its
//! number plus one. The producer borrows chunks as it advances, and the consumer gives them back.
//!
//! Positions in `released..written` belong to the consumer and the rest to the producer. Each
//! side hands words over with a `Release` store of its own count, which the other loads with
//! `Acquire`. Every access is atomic, so a reader in another process sees at worst stale words.

use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::cache;
use super::chunk_pool::ChunkPool;
use super::layout::{MAX_RECORD_WORDS, Word};
use super::sync::{AtomicU64, Words};
use crate::os::Region;

pub(crate) const WRITTEN: usize = 0;
const LOST: usize = 1;
/// Two cache lines on, since processors fetch lines in pairs.
pub(crate) const RELEASED: usize = 16;
const DATA: usize = 32;
/// How far ahead of the producer pages are made resident.
const FAULT_IN_WORDS: u64 = 512 << 10;

/// The memory of a ring. Clones share it.
#[derive(Clone)]
pub(crate) struct Ring {
    words: Words,
    capacity: usize,
    pool: Option<Arc<ChunkPool>>,
}

#[allow(clippy::useless_conversion)]
impl Ring {
    /// How long a region a ring of `capacity` words needs.
    pub const fn region_words(capacity: usize) -> usize {
        DATA + capacity
    }

    /// Gives `None` unless the region is as long as `region_words` of a power of two.
    pub fn new(region: Region) -> Option<Self> {
        let capacity = region.len().checked_sub(DATA).filter(|it| it.is_power_of_two())?;
        Some(Self { words: Words::from(region), capacity, pool: None })
    }

    /// One that has memory only for its backlog.
    pub fn pooled(capacity: usize, pool: &Arc<ChunkPool>) -> io::Result<Self> {
        // A full ring can start inside one chunk, and end inside another.
        let region = Region::anonymous(DATA + capacity.div_ceil(pool.chunk_words) + 1)?;
        Ok(Self { words: Words::from(region), capacity, pool: Some(Arc::clone(pool)) })
    }

    pub fn capacity(&self) -> usize {
        self.capacity
    }

    /// How much credit its producer takes at a time. Little brings it back in time to wake the drain.
    pub(super) fn instalment(&self) -> usize {
        (self.max_record() / 2).min(self.pool.as_ref().map_or(usize::MAX, |pool| pool.chunk_words))
    }

    /// The length of the longest record that it takes.
    pub fn max_record(&self) -> usize {
        (self.capacity() / 4).min(MAX_RECORD_WORDS)
    }

    #[allow(clippy::indexing_slicing, reason = "every ring's region is longer than DATA")]
    pub(super) fn control(&self, word: usize) -> &AtomicU64 {
        &self.words[word % DATA]
    }

    pub fn written(&self) -> u64 {
        self.control(WRITTEN).load(Acquire)
    }

    pub fn released(&self) -> u64 {
        self.control(RELEASED).load(Acquire)
    }

    /// How many words wait for the consumer.
    pub fn backlog(&self) -> usize {
        let released = self.released();
        self.written().saturating_sub(released) as usize
    }

    pub fn lost(&self) -> u64 {
        self.control(LOST).load(Relaxed)
    }

    /// For the producer alone, which spares it a locked instruction.
    pub fn count_lost(&self) {
        self.control(LOST).store(self.lost() + 1, Relaxed);
    }

    /// Whether the producer would get `words` words beyond the backlog, or else has nothing to wait for.
    pub(super) fn has_room(&self, words: usize) -> bool {
        let backlog = self.backlog();
        backlog.saturating_add(words) <= self.capacity
            && (backlog == 0 || self.pool.as_ref().is_none_or(|pool| !pool.is_exhausted()))
    }

    /// The table's entries for the stretches with these numbers.
    fn entries(&self, stretches: Range<u64>) -> impl Iterator<Item = &AtomicU64> {
        let table = self.words.get(DATA..).unwrap_or_default();
        stretches.filter_map(|stretch| table.get(stretch.checked_rem(table.len() as u64)? as usize))
    }

    /// The words from `position` on, as far as they are in one piece.
    pub(super) fn piece(&self, position: u64) -> &[AtomicU64] {
        let in_pool = |pool: &'_ ChunkPool| {
            let stretch = position / pool.chunk_words as u64;
            let chunk = self.entries(stretch..stretch + 1).next()?.load(Relaxed).checked_sub(1)?;
            Some((chunk as usize, position as usize & (pool.chunk_words - 1)))
        };
        let piece = match &self.pool {
            Some(pool) => in_pool(pool).and_then(|(chunk, start)| pool.words(chunk)?.get(start..)),
            None => self.words.get(DATA + (position as usize & (self.capacity - 1))..),
        };
        piece.unwrap_or_default()
    }

    /// `words` words from `position` on.
    fn pieces(&self, mut position: u64, words: usize) -> impl Iterator<Item = &[AtomicU64]> {
        let end = position.saturating_add(words as u64);
        std::iter::from_fn(move || {
            let piece = self.piece(position);
            let piece = piece.get(..(end - position) as usize).unwrap_or(piece);
            position += piece.len() as u64;
            (!piece.is_empty()).then_some(piece)
        })
    }

    /// Fills `copy` with the words from `position` on.
    pub fn copy(&self, position: u64, mut copy: &mut [Word]) {
        for piece in self.pieces(position, copy.len()) {
            let head = copy.split_off_mut(..piece.len()).unwrap_or_default();
            for (to, from) in head.iter_mut().zip(piece) {
                *to = from.load(Relaxed).to_ne_bytes();
            }
        }
    }

    /// Whether only this process can write it.
    #[cfg(not(all(test, loom)))]
    pub(super) fn is_private(&self) -> bool {
        self.words.is_private()
    }

    /// Leaves the cache lines of words that have been read to the producer.
    pub(super) fn evict(&self, position: u64, words: usize) {
        self.pieces(position, words).for_each(cache::evict);
    }

    /// Takes the next page faults off a producer that is in its first lap, at `position`.
    pub fn fault_in(&self, position: u64) {
        let ahead = (self.capacity as u64).saturating_sub(position).min(FAULT_IN_WORDS);
        if ahead != 0 && self.pool.is_none() {
            self.words.populate(DATA + position as usize, ahead as usize);
        }
    }

    /// For the producer: puts memory behind `needed` words from `position` on, and behind as many of the `wanted` ones
    /// as takes no further chunk. Returns for how many there is some.
    pub(super) fn secure(&self, position: u64, needed: usize, wanted: usize) -> usize {
        let Some(pool) = &self.pool else {
            // All have after one lap.
            let fresh = (self.capacity as u64).saturating_sub(position).min(wanted as u64) as usize;
            let has_memory = fresh == 0 || self.words.secure(DATA + position as usize, fresh);
            return if has_memory { wanted } else { 0 };
        };
        let chunk_words = pool.chunk_words as u64;
        let stretches = position / chunk_words..(position + needed as u64).div_ceil(chunk_words);
        let is_for_backlog = self.backlog() >= pool.chunk_words / 2;
        for entry in self.entries(stretches.clone()).filter(|entry| entry.load(Relaxed) == 0) {
            let Some(chunk) = pool.lend(is_for_backlog) else { return 0 };
            entry.store(chunk as u64 + 1, Relaxed);
        }
        wanted.min((stretches.end * chunk_words - position) as usize)
    }

    /// Lets the producer overwrite everything before `position`.
    pub(super) fn release(&self, position: u64) {
        if let Some(pool) = &self.pool {
            let [first, end] = [self.released(), position].map(|it| it / pool.chunk_words as u64);
            let chunks =
                self.entries(first..end).filter_map(|it| it.swap(0, Relaxed).checked_sub(1));
            chunks.for_each(|chunk| pool.give_back(chunk as usize));
        }
        self.control(RELEASED).store(position, Release);
    }
}
