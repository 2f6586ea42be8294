//! The open spans, tasks and frames, and which of them a flight recorder's checkpoint has room for.
//!
//! Nested tasks share a track, where an end closes whichever slice is on top. A checkpoint that had
//! an outer begin but lacked an inner one would give the outer slice a wrong end. So whatever nests
//! in a stored slice is stored too.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::hash::{BuildHasherDefault, Hasher};

use solco_format::hash::mix;

use super::open_record::{OpenRecord, number_in};
use crate::record::layout::{Kind, Tag};

/// Room for about 300,000 tasks.
const MAX_WORDS: usize = 4 << 20;

/// For keys that solco has chosen.
pub(super) type IdMap<V> = HashMap<u64, V, BuildHasherDefault<IdHasher>>;

#[derive(Default)]
pub(super) struct IdHasher(u64);

impl Hasher for IdHasher {
    fn finish(&self) -> u64 {
        self.0
    }

    fn write(&mut self, bytes: &[u8]) {
        bytes.iter().for_each(|byte| self.write_u64((*byte).into()));
    }

    #[inline]
    fn write_u64(&mut self, id: u64) {
        // A thread's ids count up, and tend to end in that order too. So runs of eight stay side by side
        // in the table, which takes its place from the low bits and its tag from the high ones.
        self.0 = mix(self.0, id >> 3) & !7 ^ id & 7 ^ id << 57;
    }
}

#[derive(Default)]
pub(super) struct OpenSpans {
    stored: IdMap<OpenRecord>,
    unstored: IdMap<OpenRecord>,
    /// By track: how many nested begins are stored.
    nested: IdMap<u32>,
    words: usize,
    stored_words: usize,
    pub room_to_store: usize,
    /// How many begins have ever been left out of the checkpoints, and how many were not kept at all.
    pub ever_unstored: u64,
    pub dropped: u64,
}

/// The track of a begin that is not the first on it.
fn track_around(id: u64, begin: &OpenRecord) -> Option<u64> {
    let track = begin.is(Kind::SpanBegin).then(|| number_in(&begin.record(), Tag::TrackId));
    track.filter(|track| *track != id)
}

impl OpenSpans {
    pub fn stored(&self) -> impl Iterator<Item = &OpenRecord> + Clone {
        self.stored.values()
    }

    pub fn unstored(&self) -> impl ExactSizeIterator<Item = &OpenRecord> + Clone {
        self.unstored.values()
    }

    pub fn ids_where(&self, is_meant: impl Fn(&OpenRecord) -> bool) -> Vec<u64> {
        let all = self.stored.iter().chain(&self.unstored);
        all.filter(|(_, record)| is_meant(record)).map(|(id, _)| *id).collect()
    }

    pub fn get_mut(&mut self, id: u64) -> Option<&mut OpenRecord> {
        self.stored.get_mut(&id).or_else(|| self.unstored.get_mut(&id))
    }

    #[inline(always)]
    pub fn insert(&mut self, id: u64, record: OpenRecord) {
        // An early end is soon gone. Without it, its begin would stay for good.
        if record.is(Kind::SpanEnd) {
            return drop(self.stored.insert(id, record));
        }
        let (around, size) = (track_around(id, &record), record.stored_words());
        let is_stored = match around {
            _ if self.nested.contains_key(&around.unwrap_or(id)) => true,
            Some(track) => !self.unstored.contains_key(&track) && self.may_be_stored(track),
            None => self.stored_words + size <= self.room_to_store,
        };
        let has_outer = || around.is_some_and(|track| self.unstored.contains_key(&track));
        if !is_stored && !has_outer() && self.words + record.words.len() > MAX_WORDS {
            self.dropped += 1;
            return;
        }
        self.words += record.words.len();
        if is_stored {
            self.stored_words += size;
            around.into_iter().for_each(|track| *self.nested.entry(track).or_default() += 1);
            self.stored.insert(id, record);
        } else {
            self.ever_unstored += 1;
            self.unstored.insert(id, record);
        }
    }

    /// An outer begin that is not here may be in a ring that is drained later, or may be dropped.
    fn may_be_stored(&self, outer: u64) -> bool {
        self.stored.contains_key(&outer) || self.words <= MAX_WORDS - MAX_WORDS / 64
    }

    #[inline(always)]
    pub fn remove(&mut self, id: u64) -> Option<OpenRecord> {
        let stored = if self.stored.is_empty() { None } else { self.stored.remove(&id) };
        let Some(record) = stored else {
            return self.unstored.remove(&id).inspect(|record| self.words -= record.words.len());
        };
        if !record.is(Kind::SpanEnd) {
            self.words -= record.words.len();
            self.stored_words -= record.stored_words();
        }
        if let Some(Entry::Occupied(mut count)) =
            track_around(id, &record).map(|track| self.nested.entry(track))
        {
            *count.get_mut() -= 1;
            if *count.get() == 0 {
                count.remove();
            }
        }
        Some(record)
    }
}
