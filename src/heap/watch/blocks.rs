//! The addresses of the sampled blocks, so that the sampler can tell when any thread has freed one.
//!
//! ```text
//! slot  bits 0..48 address | 48..63 serial number | 63 `realloc` is at work on it
//! ```
//!
//! A free empties the slot. The same address often comes back at once, so the serial number tells the
//! blocks apart. Relaxed order is enough: whoever frees a block has got it from whoever allocated it.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU8, AtomicU16, AtomicUsize};

const EMPTY: usize = 0;
/// Linux gives out higher addresses only to a program that asks for them.
const ADDRESS_BITS: u32 = 48;
const ADDRESS: usize = (1 << ADDRESS_BITS) - 1;
const MOVING: usize = 1 << 63;

const WAYS: usize = 8;
const BUCKET_BITS: u32 = 15;
const FILTER_BYTES: usize = 256 << 10;

/// Neither takes up memory until it is written.
static SLOTS: [AtomicUsize; WAYS << BUCKET_BITS] =
    [const { AtomicUsize::new(EMPTY) }; WAYS << BUCKET_BITS];
/// How many of the blocks have each hash. Most frees look only here.
static FILTER: [AtomicU8; FILTER_BYTES] = [const { AtomicU8::new(0) }; FILTER_BYTES];

/// Neighbours in the heap are neighbours here, so it takes little of the cache.
#[inline(always)]
#[allow(clippy::indexing_slicing, reason = "the remainder is in range")]
fn filter(address: usize) -> &'static AtomicU8 {
    &FILTER[(address >> 4 ^ address >> 22) % FILTER_BYTES]
}

fn bucket(address: usize) -> impl Iterator<Item = &'static AtomicUsize> {
    let first = WAYS * (address.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - BUCKET_BITS));
    SLOTS.get(first..first + WAYS).unwrap_or_default().iter()
}

/// Changes each slot whose address and last bit are `sought`, and returns how many there were. An ended
/// profile may have left the same address behind.
fn change(sought: usize, new: impl Fn(usize) -> usize) -> u8 {
    let if_sought = |word: usize| (word & (ADDRESS | MOVING) == sought).then(|| new(word));
    let slots = bucket(sought & ADDRESS);
    slots.filter(|slot| slot.fetch_update(Relaxed, Relaxed, if_sought).is_ok()).count() as u8
}

fn empty(sought: usize) {
    if let emptied @ 1.. = change(sought, |_| EMPTY) {
        filter(sought & ADDRESS).fetch_sub(emptied, Relaxed);
    }
}

#[inline(always)]
pub(super) fn may_hold(address: usize) -> bool {
    filter(address).load(Relaxed) != 0
}

#[cold]
#[inline(never)]
pub(super) fn note_free(address: usize) {
    empty(address);
}

/// Hides the block from the frees of whoever gets its address next. Returns whether it is sampled.
#[cold]
#[inline(never)]
pub(super) fn begin_move(address: usize) -> bool {
    change(address, |word| word | MOVING) != 0
}

#[cold]
#[inline(never)]
pub(super) fn end_move(address: usize, is_freed: bool) {
    if is_freed {
        empty(address | MOVING)
    } else {
        _ = change(address | MOVING, |word| word & !MOVING)
    }
}

/// No other thread may be using the table.
pub(super) fn clear() {
    SLOTS.iter().filter(|it| it.load(Relaxed) != EMPTY).for_each(|it| it.store(EMPTY, Relaxed));
    FILTER.iter().filter(|it| it.load(Relaxed) != 0).for_each(|it| it.store(0, Relaxed));
}

/// A sampled block, which is in the table until it is freed or this is dropped.
pub(crate) struct WatchedBlock {
    slot: &'static AtomicUsize,
    word: usize,
}

impl WatchedBlock {
    pub(super) fn new(address: usize) -> Option<Self> {
        static SERIAL: AtomicU16 = AtomicU16::new(0);
        let serial = usize::from(SERIAL.fetch_add(1, Relaxed));
        let word = (address <= ADDRESS).then_some(address | serial << ADDRESS_BITS & !MOVING)?;
        filter(address).fetch_update(Relaxed, Relaxed, |count| count.checked_add(1)).ok()?;
        let found =
            bucket(address).find(|it| it.compare_exchange(EMPTY, word, Relaxed, Relaxed).is_ok());
        filter(address).fetch_sub(found.is_none().into(), Relaxed);
        found.map(|slot| Self { slot, word })
    }

    pub fn is_freed(&self) -> bool {
        self.slot.load(Relaxed) & !MOVING != self.word
    }
}

impl Drop for WatchedBlock {
    fn drop(&mut self) {
        let if_own = |word: usize| (word & !MOVING == self.word).then_some(EMPTY);
        if self.slot.fetch_update(Relaxed, Relaxed, if_own).is_ok() {
            filter(self.word & ADDRESS).fetch_sub(1, Relaxed);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Arm's mappings start there.
    #[test]
    fn a_block_at_the_top_of_48_bits_is_watched_whatever_its_serial_number() {
        const HIGH: usize = 0xffff_ffff_f000;
        for _ in 0..=u16::MAX {
            let block = WatchedBlock::new(HIGH).unwrap();
            assert!(may_hold(HIGH) && !block.is_freed());
            note_free(HIGH);
            assert!(block.is_freed());
        }
    }
}
