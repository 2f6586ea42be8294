//! A ring of words with one producer, the traced thread, and one consumer, the drain.
//!
//! ```text
//! word 0   written: how many words the producer has published, ever
//! word 1   how many events the producer has lost
//! word 16  released: how many words the consumer is done with, ever
//! word 32  the data, a power of two long; position p is at p modulo that length
//! ```
//!
//! Positions in `released..written` belong to the consumer and the rest to the producer. Each
//! side hands words over with a `Release` store of its own count, which the other loads with
//! `Acquire`. Every access is atomic, so a reader in another process sees at worst stale words.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::ptr;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::cache::{self, LINE_WORDS};
use super::field::Out;
use super::layout::{MAX_RECORD_WORDS, Word};
use super::sync::{AtomicU64, Words};
use crate::os::Region;

pub(crate) const WRITTEN: usize = 0;
const LOST: usize = 1;
/// Two cache lines on, since processors fetch lines in pairs.
pub(crate) const RELEASED: usize = 16;
const DATA: usize = 32;
/// How far ahead of the producer pages are made resident, and cache lines are fetched.
const FAULT_IN_WORDS: u64 = 512 << 10;
const PREFETCH_WORDS: usize = 384;

/// The memory of a ring. Clones share it.
#[derive(Clone)]
pub(crate) struct Ring(Words);

impl Ring {
    /// How long a region a ring of `capacity` words needs.
    pub const fn region_words(capacity: usize) -> usize {
        DATA + capacity
    }

    /// Gives `None` unless the region is as long as `region_words` of a power of two.
    #[allow(clippy::useless_conversion)]
    pub fn new(region: Region) -> Option<Self> {
        region.len().checked_sub(DATA)?.is_power_of_two().then(|| Self(Words::from(region)))
    }

    pub fn capacity(&self) -> usize {
        self.0.len() - DATA
    }

    /// The length of the longest record that it takes.
    pub fn max_record(&self) -> usize {
        (self.capacity() / 4).min(MAX_RECORD_WORDS)
    }

    #[allow(
        clippy::indexing_slicing,
        reason = "`new` has seen that the region is longer than DATA"
    )]
    fn control(&self, word: usize) -> &AtomicU64 {
        &self.0[word % DATA]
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

    /// `words` words from `position` on, in the two pieces that the wrap makes.
    fn pieces(&self, position: u64, words: usize) -> [&[AtomicU64]; 2] {
        let data = self.0.get(DATA..).unwrap_or_default();
        let (wrapped, first) = data.split_at(position as usize & (self.capacity() - 1));
        let first = first.get(..words).unwrap_or(first);
        [first, wrapped.get(..words - first.len()).unwrap_or(wrapped)]
    }

    pub(super) fn word(&self, position: u64) -> u64 {
        let [first, _] = self.pieces(position, 1);
        first.first().map_or(0, |word| word.load(Relaxed))
    }

    /// Fills `copy` with the words from `position` on.
    pub fn copy(&self, position: u64, copy: &mut [Word]) {
        let [first, wrapped] = self.pieces(position, copy.len());
        let (head, tail) = copy.split_at_mut(first.len());
        for (to, from) in [(head, first), (tail, wrapped)] {
            for (to, from) in to.iter_mut().zip(from) {
                *to = from.load(Relaxed).to_ne_bytes();
            }
        }
    }

    /// `words` words from `position` on, if they are in one piece that only this process can write.
    #[cfg(not(all(test, loom)))]
    pub(super) fn private_run(&self, position: u64, words: usize) -> Option<&[AtomicU64]> {
        let [first, _] = self.pieces(position, words);
        (self.0.is_private() && first.len() == words).then_some(first)
    }

    /// Leaves the cache lines of words that have been read to the producer.
    pub(super) fn evict(&self, position: u64, words: usize) {
        self.pieces(position, words).into_iter().for_each(cache::evict);
    }

    /// Takes the next page faults off a producer that is in its first lap, at `position`.
    pub fn fault_in(&self, position: u64) {
        let ahead = (self.capacity() as u64).saturating_sub(position).min(FAULT_IN_WORDS);
        if ahead != 0 {
            self.0.populate(DATA + position as usize, ahead as usize);
        }
    }

    /// Whether `words` words from `position` on have memory behind them, as all do after one lap.
    fn secure(&self, position: u64, words: usize) -> bool {
        let fresh = (self.capacity() as u64).saturating_sub(position).min(words as u64);
        fresh == 0 || self.0.secure(DATA + position as usize, fresh as usize)
    }

    /// Lets the producer overwrite everything before `position`.
    pub(super) fn release(&self, position: u64) {
        self.control(RELEASED).store(position, Release);
    }
}

/// The writing end of a ring, or of none. It has no destructor, so that it can be a `const`
/// thread-local, and keeps its ring alive until `detach`.
///
/// Room is taken in two steps. `refill` turns free words into credit, an instalment at a time,
/// and `take` spends credit without touching shared memory. Words may be taken long before they
/// are written, which is how a scope keeps room for its end.
pub(crate) struct Producer {
    /// The start of the ring's region. Null if there is no ring.
    region: Cell<*const AtomicU64>,
    mask: Cell<usize>,
    position: Cell<u64>,
    credit: Cell<usize>,
    /// The position up to which credit has been given.
    granted: Cell<u64>,
    ring: Cell<Option<ManuallyDrop<Ring>>>,
}

// SAFETY: the pointer is into `ring`, which is `Send` and moves with it.
unsafe impl Send for Producer {}

impl Producer {
    pub const fn new() -> Self {
        Self {
            region: Cell::new(ptr::null()),
            mask: Cell::new(0),
            position: Cell::new(0),
            credit: Cell::new(0),
            granted: Cell::new(0),
            ring: Cell::new(None),
        }
    }

    /// Carries on where the ring's last producer stopped.
    pub fn attach(&self, ring: Ring) {
        drop(self.detach());
        self.region.set(ring.0.as_ptr());
        self.mask.set(ring.capacity() - 1);
        self.position.set(ring.written());
        self.granted.set(ring.written());
        self.ring.set(Some(ManuallyDrop::new(ring)));
    }

    pub fn detach(&self) -> Option<Ring> {
        self.region.set(ptr::null());
        self.credit.set(0);
        self.ring.take().map(ManuallyDrop::into_inner)
    }

    /// How many words were taken and are not yet written.
    pub fn reserved(&self) -> usize {
        (self.granted.get() - self.position.get()) as usize - self.credit.get()
    }

    /// Takes `words` words if there is credit for them.
    #[inline(always)]
    pub fn take(&self, words: usize) -> bool {
        let (left, short) = self.credit.get().overflowing_sub(words);
        if !short {
            self.credit.set(left);
        }
        !short
    }

    /// Gets credit for at least `words` words, if the ring has them free.
    pub fn refill(&self, words: usize) -> bool {
        self.refill_sparing(words, 0)
    }

    /// The same, if that leaves `spare` words free.
    pub fn refill_sparing(&self, words: usize, spare: usize) -> bool {
        // Small instalments bring the thread back here in time to wake the drain. They also keep
        // a record that passes `take` within `max_record`.
        self.raise_credit(|ring| words.max(ring.max_record() / 2), spare) >= words
    }

    /// The same as `refill`, but it leaves no credit for later records.
    pub fn refill_exactly(&self, words: usize) -> bool {
        self.raise_credit(|_| words, 0) >= words
    }

    /// Raises the credit towards `goal`, and returns it.
    fn raise_credit(&self, goal: impl FnOnce(&Ring) -> usize, spare: usize) -> usize {
        let Some(ring) = self.ring.take() else { return 0 };
        let free = (ring.released() + ring.capacity() as u64).saturating_sub(self.granted.get());
        let usable = (free as usize).saturating_sub(spare);
        let mut more = goal(&ring).saturating_sub(self.credit.get()).min(usable);
        if !ring.secure(self.granted.get(), more) {
            more = 0;
        }
        self.ring.set(Some(ring));
        self.granted.set(self.granted.get() + more as u64);
        self.credit.set(self.credit.get() + more);
        self.credit.get()
    }

    /// Where the next record will start.
    #[inline(always)]
    pub fn position(&self) -> u64 {
        self.position.get()
    }

    /// Whether the next `words` words lie before the wrap.
    #[inline(always)]
    pub fn has_straight_room(&self, words: usize) -> bool {
        (self.position.get() as usize & self.mask.get()) + words <= self.mask.get() + 1
    }

    /// The same as `write` for exactly `words` words that lie before the wrap, which is quicker.
    ///
    /// # Safety
    ///
    /// As for `write`, and `has_straight_room(words)` must hold.
    #[inline(always)]
    pub unsafe fn write_straight(&self, words: usize, fill: impl FnOnce(&mut StraightCursor)) {
        let (region, position) = (self.region.get(), self.position.get());
        let start = region.wrapping_add(DATA + (position as usize & self.mask.get()));
        // The drain read these lines last, and taking one back from another die costs several
        // records' time. So they are asked for a little before they are needed.
        cache::prefetch_to_write(start.wrapping_add(PREFETCH_WORDS));
        if words > 4 {
            cache::prefetch_to_write(start.wrapping_add(PREFETCH_WORDS + LINE_WORDS));
        }
        // SAFETY: the caller vouches for the ring, and that these words lie inside its data.
        let slots = unsafe { std::slice::from_raw_parts(start, words) };
        fill(&mut StraightCursor { slots, at: 0 });
        self.position.set(position + words as u64);
        // SAFETY: the caller vouches for the ring, whose region starts with this word.
        unsafe { &*region.add(WRITTEN) }.store(position + words as u64, Release);
    }

    /// Publishes what `fill` writes, which must be no more than was taken for it.
    ///
    /// # Safety
    ///
    /// A ring must be attached, and must stay so while `fill` runs.
    #[inline(always)]
    pub unsafe fn write(&self, fill: impl FnOnce(&mut Cursor)) {
        let (region, mask) = (self.region.get(), self.mask.get());
        let mut cursor = Cursor { region, mask, position: self.position.get() };
        fill(&mut cursor);
        self.position.set(cursor.position);
        // SAFETY: the caller vouches for the ring, whose region starts with this word.
        unsafe { &*region.add(WRITTEN) }.store(cursor.position, Release);
    }
}

/// Appends to the record that a [`Producer`] is writing.
pub(crate) struct Cursor {
    region: *const AtomicU64,
    mask: usize,
    position: u64,
}

impl Out for Cursor {
    #[inline(always)]
    fn word(&mut self, word: u64) {
        // SAFETY: a cursor exists only inside `Producer::write`, which keeps the ring attached,
        // and the mask keeps the index inside the ring's data.
        let slot = unsafe { &*self.region.add(DATA + (self.position as usize & self.mask)) };
        slot.store(word, Relaxed);
        self.position += 1;
    }
}

/// The same, for a record that does not wrap.
pub(crate) struct StraightCursor<'a> {
    slots: &'a [AtomicU64],
    at: usize,
}

impl Out for StraightCursor<'_> {
    #[inline(always)]
    fn word(&mut self, word: u64) {
        if let Some(slot) = self.slots.get(self.at) {
            slot.store(word, Relaxed);
        }
        self.at += 1;
    }
}

#[cfg(test)]
mod tests {
    use std::collections::VecDeque;

    use proptest::prelude::*;

    use super::*;

    const CAPACITY: usize = 64;

    #[derive(Clone, Debug)]
    enum Step {
        Write { words: usize, reserve: usize },
        WriteReserved,
        Consume(usize),
        ChangeOwner,
    }

    fn step() -> impl Strategy<Value = Step> {
        prop_oneof![
            6 => (1..=14_usize, 0..=2_usize).prop_map(|(words, reserve)| Step::Write { words, reserve }),
            4 => Just(Step::WriteReserved),
            3 => (0..CAPACITY).prop_map(Step::Consume),
            1 => Just(Step::ChangeOwner),
        ]
    }

    proptest! {
        #[test]
        fn behaves_like_a_bounded_queue(steps in prop::collection::vec(step(), 0..300)) {
            let ring = Ring::new(Region::anonymous(Ring::region_words(CAPACITY)).unwrap()).unwrap();
            let producer = Producer::new();
            producer.attach(ring.clone());
            let (mut queue, mut reserved, mut numbers) = (VecDeque::new(), 0, 1_u64..);
            let mut write = |queue: &mut VecDeque<u64>, words| {
                let values: Vec<_> = numbers.by_ref().take(words).collect();
                // SAFETY: the ring is attached between steps.
                unsafe {
                    if producer.has_straight_room(words) {
                        producer.write_straight(words, |out| values.iter().for_each(|it| out.word(*it)));
                    } else {
                        producer.write(|out| values.iter().for_each(|it| out.word(*it)));
                    }
                }
                queue.extend(values);
            };
            for step in steps {
                match step {
                    Step::Write { words, reserve } => {
                        let need = words + reserve;
                        let taken = producer.take(need) || producer.refill(need) && producer.take(need);
                        prop_assert_eq!(taken, queue.len() + reserved + need <= CAPACITY);
                        if taken {
                            write(&mut queue, words);
                            reserved += reserve;
                        }
                    }
                    Step::WriteReserved => write(&mut queue, std::mem::take(&mut reserved)),
                    Step::Consume(most) => {
                        let mut copy = vec![[0; 8]; most.min(ring.backlog())];
                        ring.copy(ring.released(), &mut copy);
                        ring.release(ring.released() + copy.len() as u64);
                        for word in copy {
                            prop_assert_eq!(Some(u64::from_ne_bytes(word)), queue.pop_front());
                        }
                    }
                    Step::ChangeOwner => {
                        producer.attach(producer.detach().unwrap());
                        reserved = 0;
                    }
                }
                prop_assert_eq!((ring.backlog(), producer.reserved()), (queue.len(), reserved));
            }
            producer.detach();
        }
    }
}
