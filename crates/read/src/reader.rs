//! Runs a trace through the decoder, the sorter and the timeline.

use std::collections::VecDeque;
use std::fmt;
use std::io::{self, Read, Seek};

use solco_format::sampling::SamplerRequest;
use solco_format::vocabulary::counter;

use super::blocks::{Blocks, Rewindable};
use super::contents::Refusal;
use super::omissions::{Omission, Omissions};
use super::order::{Plan, Sorter};
use super::readings::{Decoded, FirstReading, SecondReading, Supply};
use super::timeline::Timeline;
use super::window::Stop;
use super::{Item, Visitor};

/// A trace with fewer events is in order across its processes too.
const FEW_EVENTS: u64 = 1 << 12;

/// Why nothing of a trace can be read.
#[derive(Debug)]
pub enum OpenError {
    /// With what to call the trace.
    Io(String, io::Error),
    /// With the whole message.
    NotATrace(String),
}

impl fmt::Display for OpenError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Io(title, cause) => write!(formatter, "cannot read {title}: {cause}"),
            Self::NotATrace(message) => formatter.write_str(message),
        }
    }
}

impl std::error::Error for OpenError {}

impl OpenError {
    /// `title` is what to call the trace.
    pub fn new(title: &str, refusal: Refusal) -> Self {
        match refusal {
            Refusal::Io(cause) => Self::Io(title.to_owned(), cause),
            Refusal::NotATrace(why) => Self::NotATrace(format!("{title} {why}")),
        }
    }
}

/// An iterator over the [`Item`]s of a trace. `solco::read::Reader` has its manual.
pub struct Reader {
    supply: Supply,
    blocks_left: usize,
    sorter: Sorter,
    timeline: Timeline,
    has_finished: bool,
    /// What to call the trace in a message.
    title: String,
    start_time: u64,
    late_time: u64,
    unix_offset: Option<u64>,
    unpacked_size: u64,
    /// Where the trace ends, or its damage starts.
    pub(crate) end_offset: u64,
    damage: Option<String>,
    /// The decoder's.
    omissions: Omissions,
    lost_in_statistics: u64,
    /// Those that the iterator has yet to give.
    items: VecDeque<Item>,
}

impl Reader {
    /// `title` is what messages call the trace.
    pub fn new(input: impl Read + Seek + Send + 'static, title: String) -> Result<Self, OpenError> {
        let input = &Rewindable::new(input);
        let refused = |refusal| OpenError::new(&title, refusal);
        let FirstReading { plan, mut decoder, end, damage, omission, unpacked_size } =
            FirstReading::of(input).map_err(refused)?;
        let Plan {
            blocks: planned,
            bounds,
            stragglers,
            skipped,
            start_time,
            late_time,
            event_count,
        } = plan;
        let (recordings, lost_in_statistics) = (decoder.take_recordings(), decoder.events_lost);
        let unix_offset = decoder.unix_offset();
        let second = SecondReading {
            blocks: Blocks::open(input).map_err(refused)?,
            decoder: decoder.start_again(),
            planned: planned.into_iter(),
            skipped,
            limit: u64::MAX,
        };
        let mut reader = Self {
            blocks_left: second.planned.len(),
            supply: Supply::Here(Box::new(second)),
            sorter: Sorter::new((event_count >= FEW_EVENTS).then_some(bounds), stragglers),
            timeline: Timeline::default(),
            has_finished: false,
            title,
            start_time,
            late_time,
            unix_offset,
            unpacked_size,
            end_offset: end.offset,
            damage: None,
            omissions: Omissions::default(),
            lost_in_statistics,
            items: VecDeque::new(),
        };
        reader.timeline.recordings = recordings;
        omission.into_iter().for_each(|it| reader.omissions.count(it));
        damage.into_iter().for_each(|damage| reader.note_damage(end.offset, damage));
        Ok(reader)
    }

    /// Has another thread do the decoding.
    pub fn decode_ahead(&mut self) {
        self.supply.go_ahead();
    }

    /// How many bytes the trace has without any compression.
    pub fn unpacked_size(&self) -> u64 {
        self.unpacked_size
    }

    /// What to add to a time, modulo 2^64, for nanoseconds since 1970. `None` if the trace has no wall clock.
    pub fn unix_offset(&self) -> Option<u64> {
        self.unix_offset
    }

    /// A time near the end of the trace.
    pub fn late_time(&self) -> u64 {
        self.late_time
    }

    /// How many events the trace says were lost while it was recorded. It is complete after the last item.
    pub fn events_lost(&self) -> u64 {
        // A daemon keeps the statistics to itself, so its traces have only the counter.
        self.lost_in_statistics.max(self.timeline.recordings.count_of(counter::EVENTS_LOST))
    }

    /// A sentence for each way in which the items are not the whole truth: lost events, damage, and what the
    /// reader has left out because it does not understand it. It is complete after the last item.
    pub fn warnings(&self) -> Vec<String> {
        let omissions = self.omissions.sentences().chain(self.timeline.omissions.sentences());
        let recorded = self.timeline.recordings.warnings(self.events_lost());
        self.damage.iter().cloned().chain(recorded).chain(omissions).collect()
    }

    /// What was switched on while the trace was recorded, as far as it says.
    pub fn sampled(&self) -> SamplerRequest {
        self.timeline.recordings.sampled()
    }

    /// The pids of the processes that have described themselves, each with its name and its own pid in brackets.
    pub fn processes(&self) -> impl Iterator<Item = (u32, &str)> {
        self.timeline.recordings.processes()
    }

    /// How many samples stand for a second of CPU time. This and the next are known after the last item.
    pub fn samples_per_second(&self) -> Option<f64> {
        self.timeline.recordings.samples_per_second
    }

    /// The share of the CPU time that the samples stand for.
    pub fn sample_coverage(&self) -> Option<f64> {
        self.timeline.recordings.sample_coverage()
    }

    fn note_damage(&mut self, offset: u64, why: impl fmt::Display) {
        self.damage = Some(format!("{} was read only up to byte {offset}: {why}", self.title));
        self.end_offset = offset;
    }

    /// Returns false if the sorter has had all.
    #[inline(never)]
    fn read_block(&mut self) -> bool {
        if matches!(self.supply, Supply::Done) {
            return false;
        }
        let Some(Decoded { planned, block, omissions, stop }) =
            self.supply.next(self.sorter.spent.take())
        else {
            if self.blocks_left != 0 {
                self.damage =
                    Some(format!("{} was read only in part: its decoder has failed", self.title));
            }
            self.supply = Supply::Done;
            self.sorter.end();
            return true;
        };
        match stop {
            None => {}
            Some((offset, Stop::Damage(damage))) => self.note_damage(offset, damage),
            Some((offset, Stop::Io(cause))) => self.note_damage(offset, cause),
        }
        self.blocks_left -= 1;
        self.omissions.absorb(omissions);
        self.sorter.add(block, &planned.times);
        self.timeline
            .omissions
            .add(Omission::OutOfOrder, std::mem::take(&mut self.sorter.out_of_order));
        true
    }

    /// Gives `visitor` all items. Use it in place of the iterator, not after that has given any.
    pub fn visit(&mut self, visitor: &mut dyn Visitor) {
        while self.advance(visitor, usize::MAX) {}
    }

    /// Takes up to so many `events`. Returns false once there is nothing more to give.
    #[inline(never)]
    fn advance(&mut self, visitor: &mut dyn Visitor, events: usize) -> bool {
        for _ in 0..events {
            let result = self.sorter.next(
                #[inline(always)]
                |block, event| self.timeline.add(block, event, visitor),
            );
            match result {
                Some(Ok(())) => {}
                Some(Err(damage)) => {
                    self.damage = Some(format!("{} was read only in part: {damage}", self.title));
                    (self.supply, self.sorter) = (Supply::Done, Sorter::default());
                }
                None if self.read_block() => {}
                None if std::mem::replace(&mut self.has_finished, true) => return false,
                None => {
                    self.timeline.finish(visitor);
                    break;
                }
            }
        }
        true
    }

    /// A sentence about the damage that has stopped it, if any has.
    pub fn damage(&self) -> Option<&str> {
        self.damage.as_deref()
    }

    /// The time of the earliest event.
    pub fn start_time(&self) -> u64 {
        self.start_time
    }
}

impl Iterator for Reader {
    type Item = Item;

    #[inline]
    fn next(&mut self) -> Option<Item> {
        let mut items = std::mem::take(&mut self.items);
        // One event at a time, so that no slice has ended before the items that precede its end are given.
        while items.is_empty() && self.advance(&mut items, 1) {}
        self.items = items;
        self.items.pop_front()
    }
}

impl std::iter::FusedIterator for Reader {}

impl fmt::Debug for Reader {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Reader").field("of", &self.title).finish_non_exhaustive()
    }
}
