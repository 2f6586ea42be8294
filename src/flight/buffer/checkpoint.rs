//! The drain's state at a moment when the history was whole.
//!
//! There are two slots, used in turn, so a crash in mid-write leaves the other. A slot holds its
//! length, a checksum, the numbers below, each ring's position, and the open slices.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::fence;

use super::layout::{CHECKPOINT_NUMBER, MAX_RINGS};
use super::{Buffer, acquire, checksum_of, load, store};
use crate::clock::Reading;
use crate::drain::live::OpenRecord;
use crate::record::layout::{Kind, Tag, Word};

const NUMBERS: usize = 9;

#[derive(Default)]
pub(crate) struct Checkpoint {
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

/// How much of a slot of `slot_words` is always safe to write, in a buffer with so many rings.
pub(crate) fn least_checkpoint_words(rings: usize, slot_words: usize) -> usize {
    (512 + rings).min(slot_words)
}

/// Stores as many of `open` as fit into `room` words, and returns how many did not.
///
/// Nested tasks share a track, where an end closes whichever slice is on top. A track that lacked
/// one begin would give another slice a wrong end, so each is kept whole or not at all.
fn store_some<'a>(
    open: impl Iterator<Item = &'a OpenRecord>,
    room: usize,
    words: &mut Vec<Word>,
) -> u64 {
    let mut not_kept = 0;
    let mut store = |together: &[&OpenRecord]| {
        let before = words.len();
        for record in together {
            match record.is(Kind::ScopeBegin) {
                true => record.with_only(|_| false).store(words),
                false => record.store(words),
            }
        }
        if words.len() > room {
            words.truncate(before);
            let values = [Kind::ScopeArgs, Kind::Counter, Kind::HeapStack];
            let is_slice = |it: &&&OpenRecord| !values.iter().any(|kind| it.is(*kind));
            not_kept += together.iter().filter(is_slice).count() as u64;
        }
    };
    let mut tracks = BTreeMap::<u64, Vec<&OpenRecord>>::new();
    for opening in open {
        match opening.record().field(Tag::TrackId) {
            Some(track_id) => tracks.entry(track_id.number()).or_default().push(opening),
            None => store(&[opening]),
        }
    }
    let mut tracks: Vec<_> = tracks.into_values().collect();
    // An end that came before its begin goes first, since that begin will be in the trace.
    tracks.sort_by_cached_key(|track| !track.iter().any(|opening| opening.is(Kind::SpanEnd)));
    tracks.iter().for_each(|track| store(track));
    not_kept
}

impl Buffer {
    /// Publishes a checkpoint with as many of `open` as fit. `words` is scratch space.
    pub(crate) fn publish<'a>(
        &self,
        state: &Checkpoint,
        open: impl Iterator<Item = &'a OpenRecord> + Clone,
        words: &mut Vec<Word>,
    ) {
        let number = self.header[CHECKPOINT_NUMBER].load(Relaxed) + 1;
        let slot = &self.checkpoints[number as usize % 2];
        words.clear();
        words.resize(NUMBERS, [0; 8]);
        words.extend(state.positions.iter().map(|position| position.to_ne_bytes()));
        let mut not_kept = state.not_kept;
        let (fixed, room) = (words.len(), slot.len() - 2);
        open.clone().for_each(|record| record.store(words));
        let has_memory = slot.secure(0, 2 + words.len().min(room));
        if words.len() > room || !has_memory {
            words.truncate(fixed);
            let room = if has_memory {
                room
            } else {
                least_checkpoint_words(self.rings.len(), slot.len()) - 2
            };
            not_kept += store_some(open, room, words);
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

    pub(crate) fn checkpoint_number(&self) -> u64 {
        acquire(&self.header[CHECKPOINT_NUMBER])
    }

    /// About how long a checkpoint is at present.
    pub(crate) fn checkpoint_words(&self) -> usize {
        let length = |slot: &crate::os::Region| (slot[0].load(Relaxed) as usize).min(slot.len());
        self.checkpoints.iter().map(length).max().unwrap_or(0)
    }

    /// The latest checkpoint and its open slices, unless it is damaged.
    pub(crate) fn latest_checkpoint(&self) -> Option<(Checkpoint, Vec<OpenRecord>)> {
        // A try fails only if the drain published twice during one copy.
        for _ in 0..10_000 {
            let number = self.checkpoint_number();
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
            if self.checkpoint_number() == number {
                break;
            }
        }
        None
    }

    fn parse_checkpoint(&self, words: &[Word]) -> Option<(Checkpoint, Vec<OpenRecord>)> {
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
        Some((state, OpenRecord::load_all(open, MAX_RINGS).collect()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::field::{Fields, NO_LIMIT, number};
    use crate::record::layout::Header;

    fn bar(track_id: u64) -> OpenRecord {
        let header = Header::new(Kind::SpanBegin, 1, 0).with_words(4);
        let mut bytes = [header.0, 0].map(u64::to_ne_bytes).concat();
        number(Tag::TrackId, track_id).put(&mut bytes, NO_LIMIT);
        OpenRecord { ring: 0, position: track_id, block: 0, words: bytes.as_chunks().0.to_vec() }
    }

    #[test]
    fn a_crowded_checkpoint_keeps_a_track_whole_or_not_at_all() {
        let (open, mut words) = ([1, 2, 3, 1, 2, 1, 2].map(bar), Vec::new());
        assert_eq!(store_some(open.iter(), 5 * open[0].stored_words(), &mut words), 3);
        assert!(OpenRecord::load_all(&words, 1).map(|it| it.position).eq([1, 1, 1, 3]));
    }
}
