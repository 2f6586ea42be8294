//! Each stack's latest totals in the heap profile.

use super::open_record::OpenRecord;
use super::spans::IdMap;
use crate::record::layout::{Kind, Tag};

#[derive(Default)]
pub(super) struct HeapProfile(IdMap<OpenRecord>);

impl HeapProfile {
    pub fn all(&self) -> impl Iterator<Item = &OpenRecord> + Clone {
        self.0.values()
    }

    /// Returns the records that it replaces: all of them, if it ends the profile.
    pub fn insert(&mut self, totals: OpenRecord) -> Vec<OpenRecord> {
        let is_same = |old: &OpenRecord| old.record().fields.0 == totals.record().fields.0;
        match totals.record().field(Tag::HeapTotals).map(|field| field.label.extra()) {
            Some(stack) if self.0.get(&stack.into()).is_some_and(is_same) => Vec::new(),
            Some(stack) => self.0.insert(stack.into(), totals).into_iter().collect(),
            None => std::mem::take(&mut self.0).into_values().collect(),
        }
    }
}

/// Makes one dump of the heap's `records`, at the time of the latest or at `nanos` if that is later.
///
/// Each has the time of its stack's last change, but only all of them together are a true profile.
pub(crate) fn as_one_dump<'a>(
    records: impl Iterator<Item = &'a OpenRecord> + Clone,
    nanos: u64,
) -> Option<OpenRecord> {
    let records = records.filter(|it| it.is(Kind::HeapStack));
    let latest = records.clone().max_by_key(|it| it.position)?;
    let time = latest.record().time.max(nanos).to_ne_bytes();
    let retimed =
        |it: &'a OpenRecord| [it.words[0], time].into_iter().chain(it.words[2..].iter().copied());
    Some(OpenRecord { words: records.flat_map(retimed).collect(), ..*latest })
}
