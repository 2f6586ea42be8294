//! Copies a buffer's rings and checkpoint as they were at one moment, while its writer runs on.
//!
//! Nested tasks share a track, and their begins and ends can be in any ring. A copy that had an
//! inner task's end but not its begin would end the outer one there.

use std::io;
use std::sync::atomic::Ordering::Acquire;
use std::sync::atomic::fence;

use solco_format::sampling::SamplerRequest;

use crate::clock::ClockMap;
use crate::drain::live::{LiveState, OpenRecord, Scanner};
use crate::drain::notes::Topic;
use crate::drain::{Categories, Selection};
use crate::encode::{Batch, Catalog, Context};
use crate::flight::buffer::{Buffer, Checkpoint, acquire};
use crate::record::layout::{Header, Kind, Word, flag};
use crate::record::reader::Record;
use crate::record::recorder::Losses;
use crate::record::ring::{RELEASED, WRITTEN};
use crate::record::table::Table;
use crate::{Error, ErrorKind, os};

/// A try fails only if the drain ends a pass in the middle of it.
const TRIES: usize = 100;
/// How many bytes of memory a stored word can take once it is parsed.
pub(super) const BYTES_PER_PARSED_WORD: usize = 64;

/// A consistent copy of everything in a buffer but its history.
pub(super) struct BufferCopy {
    pub checkpoint: Checkpoint,
    pub open: Vec<OpenRecord>,
    /// For each ring, a position and the words from there.
    pub rings: Vec<(u64, Vec<Word>)>,
    catalog: Catalog,
    clock: ClockMap,
    pub losses: Losses,
    /// Whether the history may go on past the moment at which the rings were cut.
    pub is_ragged: bool,
}

impl BufferCopy {
    pub fn context(&self) -> Context<'_> {
        Context { catalog: &self.catalog, clock: &self.clock }
    }

    /// The records that came after the checkpoint.
    pub fn undrained(&self) -> impl Iterator<Item = Batch<'_>> {
        self.rings.iter().enumerate().filter_map(|(ring, (start, words))| {
            let position = self.checkpoint.positions.get(ring).copied().unwrap_or(0);
            let words = words.get(position.checked_sub(*start)? as usize..).unwrap_or_default();
            Some(Batch { ring, position, words })
        })
    }

    /// The live state at the end of the rings, given those of the checkpoint's records that `matter`.
    pub fn live_state(&self, matter: impl FnMut(&&OpenRecord) -> bool) -> LiveState {
        let (mut live, mut scanner) = (LiveState::default(), Scanner::default());
        let batches =
            self.open.iter().filter(matter).map(OpenRecord::batch).chain(self.undrained());
        batches.for_each(|batch| live.scan_and_follow(batch, &mut scanner, self.context()));
        live
    }

    /// Takes out of the rings what was recorded only for the session's other outputs.
    fn apply_filter(&mut self) {
        let filter = Topic::Filter.texts(&self.open).next();
        let Some(categories) = filter.and_then(|text| Categories::parse(&text).ok()) else {
            return;
        };
        let mut selection = Selection::default().changed(
            |new| new.categories = Some(categories.with(SamplerRequest::ALL)),
            self.open.iter(),
            &self.catalog,
        );
        self.rings.iter_mut().for_each(|(start, words)| selection.blank_out(words, *start));
    }

    /// Takes out the ends on shared tracks. If a ring is missing, one of them may lack its begin, and
    /// would end the slice around it.
    pub fn drop_shared_ends(&mut self) {
        for (_, words) in &mut self.rings {
            let mut at = 0;
            while let Some(Record { header, .. }) = Record::first(&words[at..]) {
                if header.is(Kind::SpanEnd) && !header.has(flag::ALONE | flag::BOOT_TIME) {
                    words[at] =
                        Header::new(Kind::Skipped, 0, 0).with_words(header.words()).0.to_ne_bytes();
                }
                at += header.words();
            }
        }
    }
}

pub(super) fn no_memory(cause: io::Error) -> Error {
    Error::io("cannot copy the buffer", &cause).and("; use a smaller one, or allow more memory")
}

/// Shortens copies of rings so that they all end at one moment.
///
/// The rings' ends were read twice, and the copies reach to the second reading. Whatever led to a
/// record in the first reading is in the second, and is no later than that record. So the moment is
/// the latest time in the first reading, or in the history.
fn cut_at_one_moment(rings: &mut [(u64, Vec<Word>)], first_ends: &[u64], history_ticks: u64) {
    let mut moment = history_ticks;
    let mut kept = Vec::new();
    for ((start, words), end) in rings.iter().zip(first_ends) {
        let first = words.get(..end.saturating_sub(*start) as usize).unwrap_or(words);
        moment = Record::all(first).filter_map(|record| record.ticks()).fold(moment, u64::max);
        kept.push(first.len());
    }
    for ((_, words), kept) in rings.iter_mut().zip(kept) {
        let in_time = Record::all(&words[kept..])
            .take_while(|record| record.ticks().is_none_or(|ticks| ticks <= moment));
        let more: usize = in_time.map(|record| record.header.words()).sum();
        words.truncate(kept + more);
    }
}

impl Buffer {
    fn ring_ends(&self) -> Vec<u64> {
        self.ring_regions.iter().map(|ring| acquire(&ring[WRITTEN])).collect()
    }

    /// Copies what follows `checkpoint`, and says whether all of that was still there.
    #[allow(clippy::type_complexity)]
    fn copy_rings(&self, checkpoint: &Checkpoint) -> io::Result<(Vec<(u64, Vec<Word>)>, bool)> {
        let (first_ends, ends) = (self.ring_ends(), self.ring_ends());
        let (mut copies, mut is_whole) = (Vec::new(), true);
        for (index, (ring, end)) in self.rings.iter().zip(ends).enumerate() {
            let released = || acquire(&self.ring_regions[index][RELEASED]);
            let position = checkpoint.positions.get(index).copied().unwrap_or(0);
            let start = position.max(released()).max(end.saturating_sub(ring.capacity() as u64));
            let length = end.saturating_sub(start) as usize;
            let mut words = if length == 0 { Vec::new() } else { os::reserved(length)? };
            words.resize(length, [0; 8]);
            ring.copy(start, &mut words);
            // Whatever was overwritten during the copy had been released.
            fence(Acquire);
            is_whole &= released() <= position;
            copies.push((start, words));
        }
        cut_at_one_moment(&mut copies, &first_ends, checkpoint.reading.ticks);
        Ok((copies, is_whole))
    }

    pub(super) fn copy(&self) -> Result<BufferCopy, Error> {
        let table = Table(self.table.clone());
        let parsed_words = self.checkpoint_words() + table.used_words();
        os::expect_to_allocate(parsed_words * BYTES_PER_PARSED_WORD).map_err(no_memory)?;
        let latest = || {
            let damaged = "the buffer is damaged: its checkpoint fails its checksum";
            self.latest_checkpoint().ok_or_else(|| Error::new(ErrorKind::Io, damaged))
        };
        let mut tries = 1..TRIES;
        let ((checkpoint, open), rings, is_ragged) = loop {
            // The checkpoint comes first, so that the history ends before the rings do.
            let (number, found) = (self.checkpoint_number(), latest()?);
            let (rings, is_whole) = self.copy_rings(&found.0).map_err(no_memory)?;
            // Without a new checkpoint, what is missing is damage.
            if is_whole || self.checkpoint_number() == number {
                break (found, rings, false);
            } else if tries.next().is_none() {
                // What was released lies before this later checkpoint, and is skipped.
                break (latest()?, rings, true);
            }
        };
        let mut catalog = Catalog::default();
        catalog.refresh(&table);
        let clock = ClockMap::resume(checkpoint.reading, checkpoint.rate);
        let mut losses = Losses::read(&self.losses, &self.rings);
        losses.events = losses.events.saturating_add(checkpoint.lost);
        let mut copy = BufferCopy { checkpoint, open, rings, catalog, clock, losses, is_ragged };
        copy.apply_filter();
        Ok(copy)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::layout::BARE_WORDS;

    fn ring(times: &[u64]) -> (u64, Vec<Word>) {
        let header = Header::new(Kind::SpanBegin, 1, 0).with_words(BARE_WORDS);
        (100, times.iter().flat_map(|time| [header.0, *time].map(u64::to_ne_bytes)).collect())
    }

    #[test]
    fn the_second_reading_adds_only_what_is_no_later_than_the_first() {
        // The record at 20 was written just after its ring's end was first read.
        let mut rings = [ring(&[10, 20, 40]), ring(&[30, 50])];
        cut_at_one_moment(&mut rings, &[102, 102], 0);
        assert_eq!(rings, [ring(&[10, 20]), ring(&[30])]);

        let mut rings = [ring(&[10, 20, 40])];
        cut_at_one_moment(&mut rings, &[100], 25);
        assert_eq!(rings, [ring(&[10, 20])]);
    }
}
