//! The memory of a session's private rings, which borrow it in chunks for as long as records lie there.
//!
//! The lowest free chunk is lent first. So few are ever touched, and those stay in the cache.

use std::io;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::sync::{AtomicBool, AtomicU64, Words};
use crate::os::{self, Region};

pub(crate) const CHUNK_WORDS: usize = 8 << 10;
/// One for each bit of a word.
const SLAB_CHUNKS: usize = 64;
const MAX_SLABS: usize = 4096;
/// Backlogs may take up this part of a limit on the address space. The rest is the host's.
const SHARE_OF_LIMIT: u64 = 8;

/// One mapping, with a bit for each of its chunks in each mask.
struct Slab {
    words: Words,
    /// Whoever sets a bit has that chunk to itself.
    lent: AtomicU64,
    resident: AtomicU64,
    /// Those that have come back since the last `trim`.
    recent: AtomicU64,
}

pub(crate) struct ChunkPool {
    /// A power of two.
    pub chunk_words: usize,
    /// Those that exist come first.
    slabs: Box<[OnceLock<Box<Slab>>]>,
    /// Further ones are only for rings that have no backlog to wait for.
    slabs_for_backlogs: usize,
    lacks_memory: AtomicBool,
}

impl ChunkPool {
    pub fn new(chunk_words: usize) -> io::Result<Self> {
        let slab_bytes = (8 * SLAB_CHUNKS * chunk_words) as u64;
        let allowed = os::address_space_limit() / SHARE_OF_LIMIT / slab_bytes;
        let pool = Self {
            chunk_words,
            slabs: std::iter::repeat_with(OnceLock::new).take(MAX_SLABS).collect(),
            slabs_for_backlogs: allowed.clamp(1, MAX_SLABS as u64) as usize,
            lacks_memory: AtomicBool::new(false),
        };
        // Now, so that a lack of memory is an error at the start.
        pool.slabs.iter().take(1).try_for_each(|first| pool.fill(first))?;
        Ok(pool)
    }

    #[allow(clippy::useless_conversion)]
    fn fill(&self, slot: &OnceLock<Box<Slab>>) -> io::Result<()> {
        let region = Region::anonymous(SLAB_CHUNKS * self.chunk_words);
        self.lacks_memory.store(region.is_err(), Relaxed);
        let [lent, resident, recent] = [0; 3].map(AtomicU64::new);
        // The loser of a race drops its own.
        let _ = slot.set(Box::new(Slab { words: Words::from(region?), lent, resident, recent }));
        Ok(())
    }

    fn existing(&self) -> impl Iterator<Item = &Slab> {
        self.slabs.iter().map_while(|slot| slot.get().map(Box::as_ref))
    }

    /// Returns the number of a chunk. It may allocate.
    pub fn lend(&self, is_for_backlog: bool) -> Option<usize> {
        let most = if is_for_backlog { self.slabs_for_backlogs } else { MAX_SLABS };
        for (index, slot) in self.slabs.iter().enumerate() {
            if slot.get().is_none() && (index >= most || self.fill(slot).is_err()) {
                break;
            }
            let slab = slot.get()?;
            let take_lowest = |lent: u64| lent.checked_add(1).map(|next| lent | next);
            let Ok(before) = slab.lent.fetch_update(Acquire, Relaxed, take_lowest) else {
                continue;
            };
            let chunk = before.trailing_ones() as usize;
            // One call costs less than its page faults. A thread that records little needs only one page.
            if slab.resident.fetch_or(1 << chunk, Relaxed) >> chunk & 1 == 0 && is_for_backlog {
                slab.words.populate(chunk * self.chunk_words, self.chunk_words);
            }
            return Some(index * SLAB_CHUNKS + chunk);
        }
        None
    }

    /// Whether `lend` would have nothing for a backlog.
    pub fn is_exhausted(&self) -> bool {
        (self.existing().count() >= self.slabs_for_backlogs || self.lacks_memory.load(Relaxed))
            && self.existing().all(|slab| slab.lent.load(Relaxed) == u64::MAX)
    }

    fn slab_of(&self, chunk: usize) -> Option<&Slab> {
        Some(self.slabs.get(chunk / SLAB_CHUNKS)?.get()?)
    }

    pub fn words(&self, chunk: usize) -> Option<&[AtomicU64]> {
        self.slab_of(chunk)?
            .words
            .get(chunk % SLAB_CHUNKS * self.chunk_words..)?
            .get(..self.chunk_words)
    }

    pub fn give_back(&self, chunk: usize) {
        if let Some(slab) = self.slab_of(chunk) {
            slab.recent.fetch_or(1 << (chunk % SLAB_CHUNKS), Relaxed);
            slab.lent.fetch_and(!(1 << (chunk % SLAB_CHUNKS)), Release);
        }
    }

    /// Gives the system the memory of the chunks that have been free since the last call.
    pub fn trim(&self) {
        for slab in self.existing() {
            let idle = slab.resident.load(Relaxed) & !slab.recent.swap(0, Relaxed);
            for chunk in (0..SLAB_CHUNKS).filter(|chunk| idle >> chunk & 1 != 0) {
                if slab.lent.fetch_or(1 << chunk, Acquire) >> chunk & 1 == 0 {
                    slab.words.discard(chunk * self.chunk_words, self.chunk_words);
                    slab.resident.fetch_and(!(1 << chunk), Relaxed);
                    slab.lent.fetch_and(!(1 << chunk), Release);
                }
            }
        }
    }

    /// Gives the system all of it, once nothing will be read any more. Idle threads still have their chunks.
    pub fn discard(&self) {
        self.existing().for_each(|slab| slab.words.discard(0, slab.words.len()));
    }
}

#[cfg(all(test, not(loom), target_os = "linux"))]
mod tests {
    use super::*;

    #[test]
    fn only_chunks_that_stay_free_go_back_to_the_system() {
        let pool = ChunkPool::new(CHUNK_WORDS).unwrap();
        let chunks = [0; 70].map(|_| pool.lend(true).unwrap());
        assert!(chunks.into_iter().eq(0..70));
        chunks.iter().for_each(|chunk| pool.words(*chunk).unwrap()[5].store(7, Relaxed));
        let is_kept = |chunk| pool.words(chunk).unwrap()[5].load(Relaxed) == 7;
        [69, 3, 2].into_iter().for_each(|chunk| pool.give_back(chunk));
        pool.trim();
        assert!(chunks.into_iter().all(is_kept));
        assert_eq!(pool.lend(true), Some(2));
        pool.trim();
        assert_eq!(chunks.into_iter().filter(|it| !is_kept(*it)).collect::<Vec<_>>(), [3, 69]);
        assert_eq!(pool.lend(true), Some(3));
    }

    #[test]
    fn past_its_limit_it_lends_only_to_rings_without_a_backlog() {
        let pool = ChunkPool { slabs_for_backlogs: 1, ..ChunkPool::new(CHUNK_WORDS).unwrap() };
        assert_eq!(std::iter::from_fn(|| pool.lend(true)).count(), SLAB_CHUNKS);
        assert!(pool.is_exhausted());
        assert_eq!(pool.lend(false), Some(SLAB_CHUNKS));
    }
}
