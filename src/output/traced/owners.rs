//! Which thread owns each ring. A thread says so once, and a consumer may come much later.

use crate::encode::Batch;
use crate::record::layout::{Kind, Word};
use crate::record::reader::Record;

/// By ring: its `ThreadStart` record, or nothing between owners.
#[derive(Default)]
pub(super) struct Owners(Vec<Vec<Word>>);

impl Owners {
    /// Follows the whole records of `batch`, and returns how many words they were.
    pub fn follow(&mut self, batch: Batch<'_>) -> usize {
        self.0.resize_with(self.0.len().max(batch.ring + 1), Vec::new);
        let (owner, mut done) = (&mut self.0[batch.ring], 0);
        for Record { header, .. } in Record::all(batch.words) {
            match header.kind() {
                Some(Kind::ThreadStart) => batch.words[done..][..header.words()].clone_into(owner),
                Some(Kind::ThreadEnd) => owner.clear(),
                _ => {}
            }
            done += header.words();
        }
        done
    }

    /// What a new encoder must see first.
    pub fn introductions(&self) -> impl Iterator<Item = Batch<'_>> {
        self.0.iter().enumerate().map(|(ring, words)| Batch { ring, position: 0, words })
    }
}
