//! Finds the few records of a batch that change the live state.
//!
//! Most slices begin and end in one batch, and most samples are replaced in it. Those are never
//! copied, and a batch that has nothing else takes no lock.

use super::open_record::span_id;
use crate::clock::ClockMap;
use crate::encode::counter_key;
use crate::record::layout::{BARE_WORDS, Header, Kind, Word, flag};
use crate::record::reader::Record;

const SLOTS: usize = 1024;
/// Stands for a record that a later one has made needless, or for none.
const NONE: u32 = u32::MAX;

/// What the batch has had so far of one span, task, frame or counter, as indices into `Scanner::others`.
#[derive(Clone, Copy)]
struct Slot {
    key: u64,
    batch: u64,
    /// A begin, sample or first mark; then a poll or last mark; then a wake-up.
    records: [u32; 3],
}

struct Slots(Box<[Slot; SLOTS]>);

impl Default for Slots {
    fn default() -> Self {
        Self(Box::new([Slot { key: 0, batch: 0, records: [NONE; 3] }; SLOTS]))
    }
}

const BEGIN: usize = 0;
const POLL: usize = 1;
const WAKE: usize = 2;

#[derive(Default)]
pub(crate) struct Scanner {
    /// Where the records about the thread and its scopes start, in order.
    pub(super) on_thread: Vec<u32>,
    others: Vec<u32>,
    /// By the low bits of a key. A collision only lets a record through.
    slots: Slots,
    batch: u64,
}

/// A length that is shorter than `nanos`, whether it is in ticks or in nanoseconds.
pub(crate) fn surely_within(nanos: u64, clock: &ClockMap) -> u64 {
    if nanos == u64::MAX {
        return nanos;
    }
    // Half of it, so that rounding hides nothing.
    let ticks = (u128::from(nanos) << 29) / u128::from(clock.duration(1 << 30).max(1));
    ticks.min(nanos.into()) as u64
}

#[inline(always)]
fn word(words: &[Word], at: usize) -> u64 {
    words.get(at).copied().map_or(0, u64::from_ne_bytes)
}

impl Scanner {
    pub fn has_found_any(&self) -> bool {
        !self.on_thread.is_empty() || !self.others.is_empty()
    }

    /// Where the spans, frame marks, samples, heap totals, polls and wake-ups start.
    pub(super) fn others(&self) -> impl Iterator<Item = usize> {
        self.others.iter().filter(|at| **at != NONE).map(|at| *at as usize)
    }

    /// Scans the whole records of `words`, which start at `position`, and returns their length.
    /// Slices that last `quick` or longer are let through.
    pub fn scan(&mut self, words: &[Word], position: u64, quick: u64) -> usize {
        self.on_thread.clear();
        self.others.clear();
        self.batch += 1;
        let mut rest = words;
        while let Some([header, time]) = rest.first_chunk().map(|it| it.map(u64::from_ne_bytes)) {
            let (header, at) = (Header(header), words.len() - rest.len());
            let end = Header::scope_end(position.wrapping_add(at as u64));
            let after_quick_end = |after: &'_ [Word]| {
                matches!(after.first_chunk().map(|it| it.map(u64::from_ne_bytes)),
                    Some([next, ticks]) if next == end.0 && ticks.wrapping_sub(time) < quick)
            };
            // These have constant lengths, so the next record is found without waiting for a load.
            if header.is_bare(Kind::ScopeBegin) && after_quick_end(&rest[BARE_WORDS..]) {
                rest = &rest[2 * BARE_WORDS..];
                continue;
            } else if header.is_bare(Kind::Instant) {
                rest = &rest[BARE_WORDS..];
                continue;
            }
            let Some(record) = Record::first(rest) else { break };
            rest = &rest[header.words()..];
            if header.is(Kind::Instant) && !header.has(flag::WAKE) {
                continue;
            } else if header.is(Kind::ScopeBegin) {
                if header.has(flag::POLL) {
                    self.replace(word(record.fields.0, 1), POLL, at);
                }
                match after_quick_end(rest) {
                    true => rest = &rest[BARE_WORDS..],
                    false => self.on_thread.push(at as u32),
                }
            } else if header.is(Kind::ScopeEnd) {
                self.scope_end(words, position, at, quick);
            } else {
                self.other(&record, words, at, quick);
            }
        }
        while self.others.pop_if(|at| *at == NONE).is_some() {}
        words.len() - rest.len()
    }

    #[inline(always)]
    fn scope_end(&mut self, words: &[Word], position: u64, at: usize, quick: u64) {
        let end = Header(word(words, at));
        let is_its_argument = |at: &u32| {
            let header = Header(word(words, *at as usize));
            header.is(Kind::ScopeArgs) && header.scope() == end
        };
        if let Some(depth) = self.on_thread.iter().rposition(|at| !is_its_argument(at))
            && let begin = self.on_thread[depth] as usize
            && end == Header::scope_end(position.wrapping_add(begin as u64))
            && word(words, at + 1).wrapping_sub(word(words, begin + 1)) < quick
        {
            self.on_thread.truncate(depth);
        } else {
            self.on_thread.push(at as u32);
        }
    }

    #[inline(always)]
    fn other(&mut self, record: &Record<'_>, words: &[Word], at: usize, quick: u64) {
        match record.header.kind() {
            Some(Kind::SpanBegin) => _ = self.add(span_id(record), BEGIN, at),
            Some(Kind::SpanEnd) => {
                let records = std::mem::replace(&mut self.slot(span_id(record)).records, [NONE; 3]);
                match self.others.get(records[BEGIN] as usize).filter(|begin| **begin != NONE) {
                    Some(&begin)
                        if record.time.wrapping_sub(word(words, begin as usize + 1)) < quick =>
                    {
                        for index in [records[WAKE], records[POLL], records[BEGIN]] {
                            if index != NONE {
                                self.strike(index);
                            }
                        }
                    }
                    _ => self.others.push(at as u32),
                }
            }
            // A sample that brings its own time may be older than the one before.
            Some(Kind::Counter) if !record.header.has(flag::BOOT_TIME) => {
                self.replace(counter_key(record.header, record.fields.0), BEGIN, at);
            }
            Some(Kind::Instant) => self.replace(word(record.fields.0, 1), WAKE, at),
            Some(Kind::Frame) => self.frame(record, words, at, quick),
            Some(Kind::Counter | Kind::HeapStack) => self.others.push(at as u32),
            Some(Kind::ThreadStart | Kind::ThreadEnd | Kind::ScopeArgs) => {
                self.on_thread.push(at as u32);
            }
            _ => {}
        }
    }

    /// Of the marks that follow each other within `quick`, only the first and the last count.
    fn frame(&mut self, mark: &Record<'_>, words: &[Word], at: usize, quick: u64) {
        let key = counter_key(mark.header, mark.fields.0);
        let first = self.slot(key).records[BEGIN];
        match self.others.get(first as usize).map(|first| word(words, *first as usize + 1)) {
            Some(time) if mark.time.wrapping_sub(time) < quick => self.replace(key, POLL, at),
            _ => {
                self.slot(key).records = [NONE; 3];
                self.add(key, BEGIN, at);
            }
        }
    }

    #[inline(always)]
    fn slot(&mut self, key: u64) -> &mut Slot {
        let fresh = Slot { key, batch: self.batch, records: [NONE; 3] };
        let slot = &mut self.slots.0[(key ^ key >> 24) as usize % SLOTS];
        if (slot.key, slot.batch) != (key, fresh.batch) {
            *slot = fresh;
        }
        slot
    }

    /// Returns the index of the record that had this role before.
    #[inline(always)]
    fn add(&mut self, key: u64, role: usize, at: usize) -> u32 {
        let index = self.others.len() as u32;
        self.others.push(at as u32);
        std::mem::replace(&mut self.slot(key).records[role], index)
    }

    #[inline(always)]
    fn replace(&mut self, key: u64, role: usize, at: usize) {
        let index = self.slot(key).records[role];
        match self.others.get_mut(index as usize) {
            Some(earlier) => *earlier = at as u32,
            None => _ = self.add(key, role, at),
        }
    }

    #[inline(always)]
    fn strike(&mut self, index: u32) {
        if Some(index as usize) == self.others.len().checked_sub(1) {
            self.others.pop();
        } else if let Some(at) = self.others.get_mut(index as usize) {
            *at = NONE;
        }
    }
}
