//! The writing end of a ring.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::ptr;
use std::sync::atomic::Ordering::{Relaxed, Release};

use super::cache::{self, LINE_WORDS};
use super::field::Out;
use super::ring::{Ring, WRITTEN};
use super::sync::AtomicU64;

/// How far ahead cache lines are fetched.
const PREFETCH_WORDS: usize = 384;

/// It writes to one ring, or to none. It has no destructor, so that it can be a `const`
/// thread-local, and keeps its ring alive until `detach`.
///
/// Room is taken in two steps. `refill` turns free words into credit, an instalment at a time,
/// and `take` spends credit without touching shared memory. Words may be taken long before they
/// are written, which is how a scope keeps room for its end.
pub(crate) struct Producer {
    /// The ring's count of published words.
    written: Cell<*const AtomicU64>,
    /// The positions from `position` up to `piece_end` are in one piece of the ring, each that far from `base`.
    /// `piece_end` is 0 if there is no ring.
    base: Cell<*const AtomicU64>,
    piece_end: Cell<u64>,
    position: Cell<u64>,
    credit: Cell<usize>,
    /// The position up to which credit has been given.
    granted: Cell<u64>,
    ring: Cell<Option<ManuallyDrop<Ring>>>,
}

// SAFETY: the pointers are into `ring`, which is `Send` and moves with them.
unsafe impl Send for Producer {}

impl Producer {
    pub const fn new() -> Self {
        Self {
            written: Cell::new(ptr::null()),
            base: Cell::new(ptr::null()),
            piece_end: Cell::new(0),
            position: Cell::new(0),
            credit: Cell::new(0),
            granted: Cell::new(0),
            ring: Cell::new(None),
        }
    }

    /// Carries on where the ring's last producer stopped.
    pub fn attach(&self, ring: Ring) {
        drop(self.detach());
        self.written.set(ring.control(WRITTEN));
        self.position.set(ring.written());
        self.granted.set(ring.written());
        self.ring.set(Some(ManuallyDrop::new(ring)));
    }

    pub fn detach(&self) -> Option<Ring> {
        self.leave_piece();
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
        self.raise_credit(words, Ring::instalment, spare)
    }

    /// The same as `refill`, but it leaves no credit for later records.
    pub fn refill_exactly(&self, words: usize) -> bool {
        self.raise_credit(words, |_| 0, 0)
    }

    /// Raises the credit to `words`, and further towards `goal`. Returns whether it has reached `words`.
    fn raise_credit(&self, words: usize, goal: fn(&Ring) -> usize, spare: usize) -> bool {
        let Some(ring) = self.ring.take() else { return false };
        let (credit, granted) = (self.credit.get(), self.granted.get());
        let free = (ring.released() + ring.capacity() as u64).saturating_sub(granted);
        let usable = (free as usize).saturating_sub(spare);
        let [needed, wanted] =
            [words, words.max(goal(&ring))].map(|it| it.saturating_sub(credit).min(usable));
        let more = ring.secure(granted, needed, wanted);
        self.ring.set(Some(ring));
        self.granted.set(granted + more as u64);
        self.credit.set(credit + more);
        credit + more >= words
    }

    /// Where the next record will start.
    #[inline(always)]
    pub fn position(&self) -> u64 {
        self.position.get()
    }

    /// Whether the next `words` words are known to be in one piece. It is false without a ring.
    #[inline(always)]
    pub fn has_straight_room(&self, words: usize) -> bool {
        self.position.get() + words as u64 <= self.piece_end.get()
    }

    /// Makes `has_straight_room` false until the next `write`.
    pub fn leave_piece(&self) {
        self.piece_end.set(0);
    }

    /// The same as `write` for exactly `words` words in one piece, which is quicker.
    ///
    /// # Safety
    ///
    /// `words` is not 0, they were taken, and `has_straight_room(words)` holds. `fill` must not use this producer.
    #[inline(always)]
    pub unsafe fn write_straight(&self, words: usize, fill: impl FnOnce(&mut StraightCursor)) {
        let position = self.position.get();
        let start = self.base.get().wrapping_add(position as usize);
        // The drain read these lines last, and taking one back from another die costs several
        // records' time. So they are asked for a little before they are needed.
        cache::prefetch_to_write(start.wrapping_add(PREFETCH_WORDS));
        if words > 4 {
            cache::prefetch_to_write(start.wrapping_add(PREFETCH_WORDS + LINE_WORDS));
        }
        // SAFETY: there is straight room, so these words lie in a piece of the attached ring, which keeps it mapped.
        let slots = unsafe { std::slice::from_raw_parts(start, words) };
        fill(&mut StraightCursor { slots, at: 0 });
        self.position.set(position + words as u64);
        // SAFETY: the ring that this word belongs to is still attached.
        unsafe { &*self.written.get() }.store(position + words as u64, Release);
    }

    /// Publishes what `fill` writes, which must be no more than was taken for it.
    #[inline(always)]
    pub fn write(&self, mut fill: impl FnMut(&mut Cursor<'_>)) {
        self.write_anywhere(&mut fill);
    }

    #[inline(never)]
    fn write_anywhere(&self, fill: &mut dyn FnMut(&mut Cursor<'_>)) {
        let Some(ring) = self.ring.take() else { return };
        let position = self.position.get();
        let piece = if self.has_straight_room(1) { ring.piece(position) } else { &[] };
        let mut cursor = Cursor { ring: &ring, piece, position };
        fill(&mut cursor);
        let Cursor { piece, position, .. } = cursor;
        self.base.set(piece.as_ptr().wrapping_sub(position as usize));
        self.piece_end.set(position + piece.len() as u64);
        self.position.set(position);
        ring.control(WRITTEN).store(position, Release);
        self.ring.set(Some(ring));
    }
}

/// Appends to the record that a [`Producer`] is writing.
pub(crate) struct Cursor<'a> {
    ring: &'a Ring,
    /// From `position` on.
    piece: &'a [AtomicU64],
    position: u64,
}

impl Cursor<'_> {
    #[cold]
    #[inline(never)]
    fn go_to_next_piece(&mut self) {
        self.piece = self.ring.piece(self.position);
        for line in self.piece.chunks(LINE_WORDS).take(PREFETCH_WORDS / LINE_WORDS) {
            cache::prefetch_to_write(line.as_ptr());
        }
    }
}

impl Out for Cursor<'_> {
    #[inline]
    fn word(&mut self, word: u64) {
        if self.piece.is_empty() {
            self.go_to_next_piece();
        }
        if let Some(slot) = self.piece.split_off_first() {
            slot.store(word, Relaxed);
        }
        self.position += 1;
    }
}

/// The same, for a record in one piece.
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

    #[inline(always)]
    fn words(&mut self, words: &[[u8; 8]]) {
        for (slot, word) in self.slots.get(self.at..).unwrap_or_default().iter().zip(words) {
            slot.store(u64::from_ne_bytes(*word), Relaxed);
        }
        self.at += words.len();
    }
}

#[cfg(test)]
mod tests {
    use std::collections::VecDeque;

    use proptest::prelude::*;

    use super::*;
    use crate::os::Region;
    use crate::record::chunk_pool::ChunkPool;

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
        fn behaves_like_a_bounded_queue(steps in prop::collection::vec(step(), 0..300), chunk_bits in 1..7_usize) {
            let pool = std::sync::Arc::new(ChunkPool::new(1_usize << chunk_bits).unwrap());
            let ring = match chunk_bits {
                6 => Ring::new(Region::anonymous(Ring::region_words(CAPACITY)).unwrap()).unwrap(),
                _ => Ring::pooled(CAPACITY, &pool).unwrap(),
            };
            let producer = Producer::new();
            producer.attach(ring.clone());
            let (mut queue, mut reserved, mut numbers) = (VecDeque::new(), 0, 1_u64..);
            let mut write = |queue: &mut VecDeque<u64>, words| {
                let values: Vec<_> = numbers.by_ref().take(words).collect();
                if words != 0 && producer.has_straight_room(words) {
                    // SAFETY: that was just checked, and each step takes its words first.
                    unsafe { producer.write_straight(words, |out| values.iter().for_each(|it| out.word(*it))) };
                } else {
                    producer.write(|out| values.iter().for_each(|it| out.word(*it)));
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
            // Only the chunks with the reserved words and the credit stay with it.
            ring.release(ring.written());
            let lent = 64 - std::iter::from_fn(|| pool.lend(true)).take_while(|chunk| *chunk < 64).count();
            prop_assert!(lent <= 2 + (CAPACITY >> chunk_bits).min(14 + reserved));
            producer.detach();
        }
    }
}
