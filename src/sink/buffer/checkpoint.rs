//! The drain's state at a moment when the history was whole.
//!
//! There are two slots, used in turn, so a crash in mid-write leaves the other. A slot holds its
//! length, a checksum, the numbers below, each ring's position, and the open slices.

use std::borrow::Cow;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::fence;

use super::layout::CHECKPOINT_NUMBER;
use super::{Buffer, checksum_of, load, store};
use crate::clock::Reading;
use crate::encode::Opening;
use crate::record::layout::Word;

const NUMBERS: usize = 9;

#[derive(Default)]
pub(super) struct Checkpoint {
    /// The end of the history, and the number of its last block.
    pub head: u64,
    pub block: u64,
    /// The clock map's latest reading and its rate.
    pub reading: Reading,
    pub rate: u64,
    /// Events that the drain lost, and open slices that it had no room for.
    pub lost: u64,
    pub not_kept: u64,
    /// How far each ring has reached the history.
    pub positions: Vec<u64>,
}

impl Buffer {
    /// Publishes a checkpoint with as many of `open` as fit. `words` is scratch space.
    pub(super) fn publish<'a>(
        &self,
        state: &Checkpoint,
        open: impl Iterator<Item = &'a Opening> + Clone,
        words: &mut Vec<Word>,
    ) {
        let number = self.header[CHECKPOINT_NUMBER].load(Relaxed) + 1;
        let slot = &self.checkpoints[number as usize % 2];
        words.clear();
        words.resize(NUMBERS, [0; 8]);
        words.extend(state.positions.iter().map(|position| position.to_ne_bytes()));
        let mut not_kept = state.not_kept;
        let is_crowded =
            words.len() + open.clone().map(Opening::stored_words).sum::<usize>() + 2 > slot.len();
        for opening in open {
            let opening =
                if is_crowded { opening.without_arguments() } else { Cow::Borrowed(opening) };
            if words.len() + opening.stored_words() + 2 <= slot.len() {
                opening.store(words);
            } else {
                not_kept += 1;
            }
        }
        let Checkpoint { head, block, reading, rate, lost, .. } = *state;
        let numbers = [
            number,
            head,
            block,
            reading.ticks,
            reading.nanos,
            rate,
            lost,
            not_kept,
            state.positions.len() as u64,
        ];
        words[..NUMBERS].copy_from_slice(&numbers.map(u64::to_ne_bytes));

        // A reader that sees any of these words also sees the number that made the slot free.
        fence(Release);
        store(slot, &[words.len() as u64, checksum_of(words)].map(u64::to_ne_bytes));
        store(&slot[2..], words);
        self.header[CHECKPOINT_NUMBER].store(number, Release);
    }

    /// The latest checkpoint and its open slices, unless it is damaged.
    pub(super) fn latest_checkpoint(&self) -> Option<(Checkpoint, Vec<Opening>)> {
        // A try fails only if the drain published twice during one copy.
        for _ in 0..10_000 {
            let number = self.header[CHECKPOINT_NUMBER].load(Acquire);
            if number == 0 {
                return Some(Default::default());
            }
            let slot = &self.checkpoints[number as usize % 2];
            let (length, sum) = (slot[0].load(Relaxed), slot[1].load(Relaxed));
            let words: Vec<Word> = load(&slot[2..]).take(length as usize).collect();
            fence(Acquire);
            if checksum_of(&words) == sum && words.first() == Some(&number.to_ne_bytes()) {
                return self.parse_checkpoint(&words);
            }
            if self.header[CHECKPOINT_NUMBER].load(Acquire) == number {
                break;
            }
        }
        None
    }

    fn parse_checkpoint(&self, words: &[Word]) -> Option<(Checkpoint, Vec<Opening>)> {
        let (numbers, rest) = words.split_first_chunk::<NUMBERS>()?;
        let [_, head, block, ticks, nanos, rate, lost, not_kept, rings] =
            numbers.map(u64::from_ne_bytes);
        let (positions, open) = rest.split_at_checked(rings as usize)?;
        let positions = positions.iter().copied().map(u64::from_ne_bytes).collect();
        let state = Checkpoint {
            head,
            block,
            reading: Reading { ticks, nanos },
            rate,
            lost,
            not_kept,
            positions,
        };
        Some((state, Opening::load_all(open, self.rings.len()).collect()))
    }
}
