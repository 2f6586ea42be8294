//! Gives renamed threads their new names where a sink replays their starts.

use std::collections::BTreeMap;

use crate::encode::{Batch, OpenRecord, OpenSlices};

/// By ring: the start of its latest thread that was renamed.
#[derive(Default)]
pub(super) struct Renames(BTreeMap<usize, OpenRecord>);

impl Renames {
    /// `start` has the position of the record that it replaces.
    pub fn add(&mut self, start: Batch<'_>, open: &OpenSlices) {
        let is_replaced = |it: &&OpenRecord| (it.ring, it.position) == (start.ring, start.position);
        if let Some(old) = open.all().find(is_replaced) {
            self.0.insert(start.ring, OpenRecord { words: start.words.to_vec(), ..*old });
        }
    }

    /// All of `open`, with the new names.
    pub fn apply<'a>(
        &'a self,
        open: &'a OpenSlices,
    ) -> impl Iterator<Item = &'a OpenRecord> + Clone {
        open.all().map(|old| {
            self.0.get(&old.ring).filter(|new| new.position == old.position).unwrap_or(old)
        })
    }
}
