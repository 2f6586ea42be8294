//! Each counter's last sample, and which of those a flight recorder's checkpoint has room for.

use super::open_record::OpenRecord;
use super::spans::IdMap;
use crate::encode::counter_key;

/// Room for about 10,000 counters.
const MAX_WORDS: usize = 1 << 17;

#[derive(Default)]
pub(super) struct LastSamples {
    stored: IdMap<OpenRecord>,
    unstored: IdMap<OpenRecord>,
    words: usize,
    pub room_to_store: usize,
    /// Whether a counter has found no room at all.
    pub has_dropped: bool,
}

impl LastSamples {
    pub fn stored(&self) -> impl Iterator<Item = &OpenRecord> + Clone {
        self.stored.values()
    }

    pub fn unstored(&self) -> impl ExactSizeIterator<Item = &OpenRecord> + Clone {
        self.unstored.values()
    }

    /// Returns the sample that it replaces.
    pub fn insert(&mut self, sample: OpenRecord) -> Option<OpenRecord> {
        let (record, size) = (sample.record(), sample.stored_words());
        let key = counter_key(record.header, record.fields.0);
        if let Some(kept) = self.stored.get_mut(&key).or(self.unstored.get_mut(&key)) {
            return (kept.record().time <= record.time).then(|| std::mem::replace(kept, sample));
        }
        if self.words + size > MAX_WORDS {
            self.has_dropped = true;
            return None;
        }
        self.words += size;
        let room = self.room_to_store.checked_sub(size).inspect(|left| self.room_to_store = *left);
        if room.is_some() { &mut self.stored } else { &mut self.unstored }.insert(key, sample)
    }

    pub fn remove_if(&mut self, is_meant: impl Fn(&OpenRecord) -> bool) -> Vec<OpenRecord> {
        let words =
            |samples: &[OpenRecord]| samples.iter().map(OpenRecord::stored_words).sum::<usize>();
        let mut removed: Vec<_> =
            self.stored.extract_if(|_, it| is_meant(it)).map(|it| it.1).collect();
        self.room_to_store += words(&removed);
        removed.extend(self.unstored.extract_if(|_, it| is_meant(it)).map(|it| it.1));
        self.words = self.words.saturating_sub(words(&removed));
        removed
    }
}
