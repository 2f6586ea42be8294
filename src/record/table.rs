//! The session's callsite table: the text behind the ids in records.
//!
//! Word 0 holds how many words follow, and word 1 how many callsites. A callsite is a `Callsite`
//! record with the line as its time and these `Text` fields: category, name, file, module and
//! the keys. An entry is published before any record can carry its id, and never changes.
//!
//! Sampled stacks add two kinds. A `CodeText` has one text. A `CodePlace` has an address in a module as
//! its time, and numbers as its fields: the module's text, and then for each function there, from the
//! innermost out, its name's text, its file's text and the line. A module's text is its build id in
//! hexadecimal, a space and its path. The heap profile adds `CodeStack`, which lists places.
#![cfg_attr(
    not(test),
    deny(clippy::indexing_slicing, clippy::unwrap_used, clippy::expect_used, clippy::panic),
    deny(clippy::unreachable, clippy::string_slice)
)]

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU64, fence};

use super::Metadata;
use super::field::{Fields, MAX_NAME_BYTES, Out, text};
use super::layout::{BARE_WORDS, Header, Kind, MAX_CALLSITE_ID, MAX_RECORD_WORDS, Tag, Word};
use crate::os::Region;

/// The id of every callsite that the table had no room for. Their events count as lost.
pub(crate) const UNLISTED: u32 = 0;

pub(crate) struct Table(pub Region);

impl Table {
    /// Adds an entry and returns its id. The registry's lock keeps callers apart, once the
    /// recorder is active.
    pub fn add(&self, metadata: &Metadata) -> u32 {
        let fixed = [metadata.category, metadata.name, metadata.file, metadata.module];
        let keys = metadata.keys.iter().map(|key| key.trim_start_matches("r#"));
        let fields = fixed.into_iter().chain(keys).map(|it| text(Tag::Text, it));
        let Some(entries) = self.0.get(1) else { return UNLISTED };
        let id = (entries.load(Relaxed) as u32).saturating_add(1);
        let header = Header::new(Kind::Callsite, id, 0);
        if id > MAX_CALLSITE_ID || !self.append(header, metadata.line.into(), fields) {
            return UNLISTED;
        }
        entries.store(id.into(), Relaxed);
        id
    }

    /// Adds an entry of any kind, under the same lock. Returns false if there is no room.
    pub fn append(
        &self,
        header: Header,
        number: u64,
        fields: impl Iterator<Item = impl Fields> + Clone,
    ) -> bool {
        let words = BARE_WORDS + fields.clone().map(|it| it.words(MAX_NAME_BYTES)).sum::<usize>();
        let [used_words, _, data @ ..] = &*self.0 else { return false };
        let used = used_words.load(Relaxed) as usize;
        let room = data.get(used..).and_then(|free| free.get(..words));
        let Some(room) =
            room.filter(|_| words <= MAX_RECORD_WORDS && self.0.secure(2 + used, words))
        else {
            return false;
        };
        let mut out = room.iter();
        out.word(header.with_words(words).0);
        out.word(number);
        fields.for_each(|field| field.put(&mut out, MAX_NAME_BYTES));
        used_words.store((used + words) as u64, Release);
        true
    }

    pub fn used_words(&self) -> usize {
        // The table may be read-only, which rules out an `Acquire` load.
        let used = self.0.first().map_or(0, |used| used.load(Relaxed));
        fence(Acquire);
        (used as usize).min(self.0.len())
    }

    /// A copy of the entries after the first `skip` words.
    pub fn entries_after(&self, skip: usize) -> Vec<Word> {
        let [_, _, data @ ..] = &*self.0 else { return Vec::new() };
        let words = data.iter().take(self.used_words()).skip(skip);
        words.map(|word| word.load(Relaxed).to_ne_bytes()).collect()
    }
}

impl Out for std::slice::Iter<'_, AtomicU64> {
    fn word(&mut self, word: u64) {
        if let Some(slot) = self.next() {
            slot.store(word, Relaxed);
        }
    }
}

#[cfg(all(test, loom))]
mod models {
    use solco_test_atomics::{explore, spawn};

    use super::*;
    use crate::record::field::number;
    use crate::record::reader::Record;

    #[test]
    fn a_reader_sees_only_whole_entries() {
        explore(|| {
            let table = Table(Region::anonymous(16).unwrap());
            let own = Table(table.0.clone());
            let reader = spawn(move || own.entries_after(0));
            for entry in 1..=2 {
                let fields = [number(Tag::Unsigned, entry)].into_iter();
                assert!(table.append(Header::new(Kind::CodePlace, 0, 0), entry, fields));
            }
            let words = reader.join().unwrap();
            let entries: Vec<_> = Record::all(&words)
                .map(|it| (it.time, it.field(Tag::Unsigned).unwrap().number()))
                .collect();
            assert!(words.len() == 4 * entries.len() && [(1, 1), (2, 2)].starts_with(&entries));
        });
    }
}
