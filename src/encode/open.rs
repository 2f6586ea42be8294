//! Remembers the first half of every slice whose second half has not come.
//!
//! A destination that forgets old packets, or starts a new file, replays these. A slice that
//! began long ago then still has its true start, and its end closes the right slice.

use std::borrow::Cow;
use std::collections::HashMap;

use super::key_map::hash;
use super::thread::MAX_DEPTH;
use super::{Batch, Context};
use crate::record::layout::{BARE_WORDS, Header, Kind, Tag, Word, flag};
use crate::record::reader::Record;

/// A longer record is remembered without its arguments.
const MAX_WORDS_IN_FULL: usize = 128;
const PREFIX_WORDS: usize = 3;
const BEGIN_SLOTS: usize = 1024;

/// A thread's start, a begin, a frame mark, or a span's end that was drained before its begin.
#[derive(Clone)]
pub(crate) struct OpenRecord {
    pub ring: usize,
    pub position: u64,
    /// The destination's number for the block or file that it was written to.
    pub block: u64,
    /// The record, with its time in boot nanoseconds.
    pub words: Vec<Word>,
}

impl OpenRecord {
    pub fn record(&self) -> Record<'_> {
        Record::first(&self.words).unwrap_or_default()
    }

    pub fn is(&self, kind: Kind) -> bool {
        self.record().header.kind() == Some(kind)
    }

    pub fn batch(&self) -> Batch<'_> {
        Batch { ring: self.ring, position: self.position, words: &self.words }
    }

    pub fn stored_words(&self) -> usize {
        PREFIX_WORDS + self.words.len()
    }

    /// Appends the stored form: ring, position, block, record.
    pub fn store(&self, out: &mut Vec<Word>) {
        out.extend([self.ring as u64, self.position, self.block].map(u64::to_ne_bytes));
        out.extend(&self.words);
    }

    /// A scope with only its callsite and start, or anything else as it is.
    pub fn without_arguments(&self) -> Cow<'_, Self> {
        if !self.is(Kind::ScopeBegin) {
            return Cow::Borrowed(self);
        }
        let Record { header, time, .. } = self.record();
        let header =
            Header::new(Kind::ScopeBegin, header.callsite(), header.flags()).with_words(BARE_WORDS);
        Cow::Owned(Self { words: [header.0, time].map(u64::to_ne_bytes).into(), ..*self })
    }

    /// Reads stored openings of rings below `rings`.
    pub fn load_all(mut words: &[Word], rings: usize) -> impl Iterator<Item = Self> {
        std::iter::from_fn(move || {
            let (prefix, rest) = words.split_first_chunk::<PREFIX_WORDS>()?;
            let [ring, position, block] = prefix.map(u64::from_ne_bytes);
            let (record, rest) = rest.split_at(Record::first(rest)?.header.words());
            words = rest;
            (ring < rings as u64).then(|| Self {
                ring: ring as usize,
                position,
                block,
                words: record.to_vec(),
            })
        })
    }
}

/// A slice or frame that has ended.
pub(crate) struct Ended<'a> {
    pub name: &'a str,
    pub start: u64,
    pub end: u64,
}

/// Wants to hear of slices that last at least `min_nanos`.
pub(crate) struct Watch {
    pub min_nanos: u64,
    pub notify: Box<dyn FnMut(Ended<'_>) + Send>,
}

/// The id in a span's first field.
#[inline]
fn place_of(record: &Record<'_>) -> u64 {
    record.fields.0.get(1).copied().map_or(0, u64::from_ne_bytes)
}

#[derive(Default)]
struct Thread {
    start: Option<OpenRecord>,
    scopes: Vec<OpenRecord>,
}

#[derive(Default)]
pub(crate) struct OpenSlices {
    /// The block that the records now being tracked went to.
    pub block: u64,
    /// Stored openings from earlier blocks whose other half is in this one.
    pub closed: Vec<Word>,
    /// How many spans and frames found no room here.
    pub not_kept: u64,
    pub watch: Option<Watch>,
    /// By ring.
    threads: Vec<Thread>,
    /// Spans and frames.
    others: HashMap<u64, OpenRecord>,
    other_words: usize,
    max_other_words: usize,
    /// The keys of the ends that came early, in this pass and the two before it.
    early_ends: [Vec<u64>; 3],
    /// Where the batch's open scopes begin. Most end in the same batch, and are never copied.
    recent: Vec<usize>,
    /// The same for its spans and frames, in order. A begin is taken out when its end is found.
    recent_others: Vec<Option<usize>>,
    /// Indices into those, by the low bits of a span's id.
    begin_of: Vec<usize>,
}

impl OpenSlices {
    pub fn new(max_other_words: usize) -> Self {
        Self { max_other_words, begin_of: vec![0; BEGIN_SLOTS], ..Self::default() }
    }

    /// Threads first, each followed by its scopes from the outside in.
    pub fn all(&self) -> impl Iterator<Item = &OpenRecord> + Clone {
        let threads =
            self.threads.iter().flat_map(|thread| thread.start.iter().chain(&thread.scopes));
        threads.chain(self.others.values())
    }

    /// Follows a batch of whole records.
    pub fn track(&mut self, batch: Batch<'_>, context: Context<'_>) {
        self.threads.resize_with(self.threads.len().max(batch.ring + 1), Thread::default);
        let nanos_per_gigatick = context.clock.duration(1 << 30).max(1);
        let ticks_for = |nanos| ((u128::from(nanos) << 29) / u128::from(nanos_per_gigatick)) as u64;
        // Half of the watch's limit, so that rounding hides nothing.
        let notable_ticks =
            self.watch.as_ref().map_or(u64::MAX, |watch| ticks_for(watch.min_nanos));
        let time_at = |at: usize| batch.words.get(at + 1).copied().map_or(0, u64::from_ne_bytes);

        let mut at = 0;
        while let Some(record) = Record::first(&batch.words[at..]) {
            let is_quick_end_of = |begin: &mut usize| {
                record.header == Header::scope_end(batch.position.wrapping_add(*begin as u64))
                    && record.time.wrapping_sub(time_at(*begin)) < notable_ticks
            };
            match record.header.kind() {
                Some(Kind::ScopeBegin) => self.recent.push(at),
                Some(Kind::ScopeEnd) if self.recent.pop_if(is_quick_end_of).is_some() => {}
                Some(kind @ (Kind::ScopeEnd | Kind::ThreadStart | Kind::ThreadEnd)) => {
                    self.keep_recent(batch, context);
                    self.thread_record(
                        kind,
                        self.opening(batch, at, context),
                        record.header,
                        context,
                    );
                }
                Some(Kind::SpanEnd) if self.forget_quick_span(&record, batch, notable_ticks) => {}
                Some(kind @ (Kind::SpanBegin | Kind::SpanEnd | Kind::Frame)) => {
                    if kind == Kind::SpanBegin {
                        self.begin_of[place_of(&record) as usize % BEGIN_SLOTS] =
                            self.recent_others.len();
                    }
                    self.recent_others.push(Some(at));
                }
                _ => {}
            }
            at += record.header.words();
        }
        self.keep_recent(batch, context);
        let mut others = std::mem::take(&mut self.recent_others);
        for at in others.drain(..).flatten() {
            self.other_record(self.opening(batch, at, context), context);
        }
        self.recent_others = others;
    }

    /// Takes out the begin of `end`, if it is in this batch, and nothing will ask for it again.
    #[inline]
    fn forget_quick_span(
        &mut self,
        end: &Record<'_>,
        batch: Batch<'_>,
        notable_ticks: u64,
    ) -> bool {
        let is_its_quick_begin = |at: &mut usize| {
            Record::first(&batch.words[*at..]).is_some_and(|begin| {
                begin.header.is(Kind::SpanBegin)
                    && place_of(&begin) == place_of(end)
                    && end.time.wrapping_sub(begin.time) < notable_ticks
            })
        };
        let begin = self.recent_others.get_mut(self.begin_of[place_of(end) as usize % BEGIN_SLOTS]);
        end.header.flags() & (flag::ALONE | flag::BOOT_TIME) == flag::ALONE
            && begin.and_then(|begin| begin.take_if(is_its_quick_begin)).is_some()
    }

    /// Forgets ends whose begins have had their chance: those were never kept.
    pub fn end_pass(&mut self) {
        self.early_ends.rotate_right(1);
        for key in std::mem::take(&mut self.early_ends[0]) {
            if self.others.get(&key).is_some_and(|opening| opening.is(Kind::SpanEnd)) {
                self.remove(key);
            }
        }
    }

    fn opening(&self, batch: Batch<'_>, at: usize, context: Context<'_>) -> OpenRecord {
        let record = Record::first(&batch.words[at..]).unwrap_or_default();
        let mut words = vec![[0; 8]; BARE_WORDS];
        if record.header.words() <= MAX_WORDS_IN_FULL {
            words.extend(record.fields.0);
        } else {
            let is_essential =
                |tag| matches!(tag, Tag::Name | Tag::TrackId | Tag::Task | Tag::Track);
            let is_thread = record.header.kind() == Some(Kind::ThreadStart);
            for field in record.fields.filter(|field| is_thread || is_essential(field.tag)) {
                field.copy_to(&mut words);
            }
        }
        let (header, mut nanos) = (record.header, record.time);
        // A scope's end has no flags, only an identity.
        if header.kind() == Some(Kind::ScopeEnd) || !header.has(flag::BOOT_TIME) {
            nanos = context.clock.nanos(nanos);
        }
        let header = Header::new(
            header.kind().unwrap_or(Kind::Instant),
            header.callsite(),
            header.flags() | flag::BOOT_TIME,
        );
        [words[0], words[1]] = [header.with_words(words.len()).0, nanos].map(u64::to_ne_bytes);
        OpenRecord {
            ring: batch.ring,
            position: batch.position.wrapping_add(at as u64),
            block: self.block,
            words,
        }
    }

    fn keep_recent(&mut self, batch: Batch<'_>, context: Context<'_>) {
        let room = MAX_DEPTH - self.threads[batch.ring].scopes.len();
        for index in 0..self.recent.len().min(room) {
            let opening = self.opening(batch, self.recent[index], context);
            self.threads[batch.ring].scopes.push(opening);
        }
        self.recent.clear();
    }

    fn thread_record(
        &mut self,
        kind: Kind,
        opening: OpenRecord,
        header: Header,
        context: Context<'_>,
    ) {
        let (thread, nanos) = (&mut self.threads[opening.ring], opening.record().time);
        let closed = if kind == Kind::ScopeEnd {
            let is_its_begin = |begin: &OpenRecord| Header::scope_end(begin.position) == header;
            let Some(depth) = thread.scopes.iter().rposition(is_its_begin) else { return };
            // The encoder cuts those above it.
            thread.scopes.split_off(depth)
        } else {
            let start = (kind == Kind::ThreadStart).then_some(opening);
            let Thread { start, scopes } =
                std::mem::replace(thread, Thread { start, scopes: Vec::new() });
            start.into_iter().chain(scopes).collect()
        };
        if kind == Kind::ScopeEnd {
            self.notify(&closed[0], nanos, context);
        }
        closed.iter().for_each(|opening| self.close(opening));
    }

    fn other_record(&mut self, opening: OpenRecord, context: Context<'_>) {
        let record = opening.record();
        let id = |tag| record.field(tag).map_or(0, |field| field.number());
        let key = if opening.is(Kind::Frame) {
            let Some(site) = context.catalog.site(record.header.callsite()) else { return };
            hash(0, site.name_of(&record).as_bytes()) | 1 << 63
        } else {
            // Nested tasks share a place.
            id(if record.header.has(flag::TASK_BAR) { Tag::Task } else { Tag::TrackId })
        };
        let Some(other) = self.remove(key) else { return self.insert(key, opening) };
        self.close(&other);
        let is_later = record.time >= other.record().time;
        let (first, second) = if is_later { (other, opening) } else { (opening, other) };
        if !second.is(Kind::Frame) {
            self.notify(&first, second.record().time, context);
        } else {
            // Marks from several threads are drained out of order, so only neighbours count.
            if is_later && !second.record().header.has(flag::AFTER_GAP) {
                self.notify(&first, second.record().time, context);
            }
            self.insert(key, second);
        }
    }

    fn insert(&mut self, key: u64, opening: OpenRecord) {
        let is_end = opening.is(Kind::SpanEnd);
        let record = opening.record();
        let is_nested = record.header.has(flag::TASK_BAR) && place_of(&record) != key;
        // Without an early end, its begin would stay for good. Without a nested task's begin, its
        // end would close the parent, whose begin may be in a ring that is drained later.
        let is_needed = is_end || is_nested;
        if !is_needed && self.other_words + opening.stored_words() > self.max_other_words {
            self.not_kept += 1;
            return;
        }
        self.early_ends[0].extend(is_end.then_some(key));
        self.other_words += Self::share_of_limit(&opening);
        self.others.insert(key, opening);
    }

    /// Early ends are soon gone, and must not crowd out begins meanwhile.
    fn share_of_limit(opening: &OpenRecord) -> usize {
        if opening.is(Kind::SpanEnd) { 0 } else { opening.stored_words() }
    }

    fn remove(&mut self, key: u64) -> Option<OpenRecord> {
        self.others
            .remove(&key)
            .inspect(|opening| self.other_words -= Self::share_of_limit(opening))
    }

    fn close(&mut self, opening: &OpenRecord) {
        if opening.block < self.block {
            opening.store(&mut self.closed);
        }
    }

    fn notify(&mut self, begin: &OpenRecord, end: u64, context: Context<'_>) {
        let record = begin.record();
        if let Some(watch) = &mut self.watch
            && end.saturating_sub(record.time) >= watch.min_nanos
            && !record.header.has(flag::POLL)
            && let Some(site) = context.catalog.site(record.header.callsite())
        {
            (watch.notify)(Ended { name: &site.name_of(&record), start: record.time, end });
        }
    }
}
