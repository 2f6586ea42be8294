//! One record that the live state keeps.

use solco_format::hash::mix;

use crate::encode::{Batch, Context};
use crate::record::field::{Fields, MAX_VALUE_BYTES, Text};
use crate::record::layout::{BARE_WORDS, Header, Kind, Label, Tag, Word, flag};
use crate::record::reader::Record;

/// A longer record is stored without its arguments.
const MAX_STORED_WORDS: usize = 128;
/// A stored record follows its ring, its position and its block.
const PREFIX_WORDS: usize = 3;

/// A thread's start, a begin, a late argument, the latest frame mark or counter sample, or a span's
/// end that was drained before its begin.
#[derive(Clone)]
pub(crate) struct OpenRecord {
    pub ring: usize,
    pub position: u64,
    /// The number of the history's block that it was written to.
    pub block: u64,
    /// The record, with its time in boot nanoseconds.
    pub words: Vec<Word>,
}

/// The id that a span's begin and end have in common, and that no other span has.
#[inline(always)]
pub(crate) fn span_id(record: &Record<'_>) -> u64 {
    let (word, is_task) = (u64::from_ne_bytes, record.header.has(flag::TASK_BAR));
    match record.fields.0 {
        [first, id, rest @ ..] if Label(word(*first)).is(Tag::TrackId) => match rest {
            [second, own, ..] if Label(word(*second)).is(Tag::SliceId) => word(*own),
            _ if !is_task => word(*id),
            [second, own, ..] if Label(word(*second)).is(Tag::Task) => word(*own),
            _ => number_in(record, Tag::Task),
        },
        _ => number_in(record, if is_task { Tag::Task } else { Tag::TrackId }),
    }
}

/// The same for the scope that began at `position`.
pub(crate) fn scope_id(ring: usize, position: u64) -> u64 {
    mix(mix(0, ring as u64), position)
}

/// The number in the first field with `tag`, or 0.
#[inline(never)]
pub(crate) fn number_in(record: &Record<'_>, tag: Tag) -> u64 {
    record.field(tag).map_or(0, |field| field.number())
}

pub(super) fn nanos_of(record: &Record<'_>, context: Context<'_>) -> u64 {
    record.ticks().map_or(record.time, |ticks| context.clock.nanos(ticks))
}

/// Sorts records as an encoder must see them.
pub(crate) fn sort_for_replay(records: &mut Vec<OpenRecord>) {
    let dump = super::heap::as_one_dump(records.iter(), 0);
    records.retain(|record| !record.is(Kind::HeapStack));
    records.extend(dump);
    records.sort_by_key(|record| (record.ring, record.position));
}

impl OpenRecord {
    /// A copy of the record at word `at` of `batch`, in `words`, with room for `spare` words more.
    #[inline(always)]
    pub(super) fn copy(
        batch: Batch<'_>,
        at: usize,
        block: u64,
        mut words: Vec<Word>,
        spare: usize,
        context: Context<'_>,
    ) -> Self {
        let record = Record::first(&batch.words[at..]).unwrap_or_default();
        // A late argument has its scope's position where others have flags.
        let [header, time] = match record.header.is(Kind::ScopeArgs) {
            true => [record.header.0, 0],
            false => [record.header.with_flags(flag::BOOT_TIME).0, nanos_of(&record, context)],
        };
        words.clear();
        words.reserve_exact(record.header.words() + spare);
        words.extend([header, time].map(u64::to_ne_bytes));
        words.extend(record.fields.0);
        Self { ring: batch.ring, position: batch.position.wrapping_add(at as u64), block, words }
    }

    /// A text for whoever reads a buffer.
    pub fn note(topic: u32, bytes: &[u8]) -> Self {
        let header = Header::new(Kind::Note, topic, 0).with_words(BARE_WORDS);
        let words = [header.0, 0].map(u64::to_ne_bytes).into();
        let mut record = Self { ring: 0, position: 0, block: 0, words };
        record.push(Text { tag: Tag::Text, extra: 0, bytes });
        record
    }

    #[inline]
    pub fn record(&self) -> Record<'_> {
        Record::first(&self.words).unwrap_or_default()
    }

    #[inline]
    pub fn is(&self, kind: Kind) -> bool {
        self.record().header.is(kind)
    }

    /// Whether it is the begin of a scope that is still on its thread's stack.
    pub fn is_on_stack(&self) -> bool {
        self.is(Kind::ScopeBegin) && !self.record().header.has(flag::CONTINUED)
    }

    pub fn batch(&self) -> Batch<'_> {
        Batch { ring: self.ring, position: self.position, words: &self.words }
    }

    pub(super) fn push(&mut self, fields: impl Fields) {
        let mut bytes = Vec::new();
        fields.put(&mut bytes, MAX_VALUE_BYTES);
        self.extend(bytes.as_chunks().0);
    }

    pub(super) fn extend(&mut self, fields: &[Word]) {
        self.words.extend(fields);
        let header = Header(u64::from_ne_bytes(self.words[0])).without_words();
        self.words[0] = header.with_words(self.words.len()).0.to_ne_bytes();
    }

    /// The same record with only the fields that `is_kept`.
    pub fn with_only(&self, is_kept: impl Fn(Tag) -> bool) -> Self {
        let mut fields = Vec::new();
        let kept = self.record().fields.filter(|field| is_kept(field.tag));
        kept.for_each(|field| field.copy_to(&mut fields));
        let mut shorter = Self { words: self.words[..BARE_WORDS].to_vec(), ..*self };
        shorter.extend(&fields);
        shorter
    }

    /// What is stored in its place, if it is too long.
    #[inline]
    fn shortened(&self) -> Option<Self> {
        use Tag::*;
        let has_arguments = || !self.is(Kind::ThreadStart) && !self.is(Kind::Note);
        (self.words.len() > MAX_STORED_WORDS && has_arguments() && !self.is(Kind::Counter)).then(
            || {
                self.with_only(|tag| {
                    matches!(
                        tag,
                        Name | TrackId | SliceId | Task | Parent | Owner | Track | Activity
                    )
                })
            },
        )
    }

    pub fn stored_words(&self) -> usize {
        PREFIX_WORDS + self.shortened().map_or(self.words.len(), |it| it.words.len())
    }

    /// Appends the form that a buffer holds.
    pub fn store(&self, out: &mut Vec<Word>) {
        out.extend([self.ring as u64, self.position, self.block].map(u64::to_ne_bytes));
        out.extend(&self.shortened().as_ref().unwrap_or(self).words);
    }

    /// Reads stored records of rings below `rings`.
    pub fn load_all(mut words: &[Word], rings: usize) -> impl Iterator<Item = Self> {
        std::iter::from_fn(move || {
            let (prefix, rest) = words.split_first_chunk::<PREFIX_WORDS>()?;
            let [ring, position, block] = prefix.map(u64::from_ne_bytes);
            let (record, rest) = rest.split_at(Record::first(rest)?.header.words());
            words = rest;
            let is_known = ring < rings as u64;
            is_known.then(|| Self { ring: ring as usize, position, block, words: record.to_vec() })
        })
    }
}
