//! Runs a trace through the decoder, the sorter and the timeline.

use std::collections::VecDeque;
use std::fmt;
use std::io::{self, Read, Seek};

use solco_format::sampling::SamplerRequest;
use solco_format::vocabulary::{GPU_TIMING_IS_OFF, counter, key};
use solco_format::wire::Damage;

use super::Item;
use super::blocks::{Blocks, Rewindable};
use super::contents::Refusal;
use super::decode::{Decoder, Event};
use super::omissions::Omission;
use super::order::{Sorter, Survey};
use super::recordings::Recordings;
use super::timeline::{Step, Timeline};
use super::window::Stop;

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

/// What the first reading has found.
struct FirstReading {
    survey: Survey,
    blocks: Blocks,
    damage: Option<Damage>,
}

impl FirstReading {
    fn of(input: &Rewindable, decoder: &mut Decoder) -> Result<Self, Refusal> {
        let (mut blocks, mut survey) = (Blocks::open(input, u64::MAX)?, Survey::default());
        loop {
            let result = blocks.decode_next(decoder, &mut survey);
            survey.end_block();
            match result {
                Ok(true) => {}
                Ok(false) => return Ok(Self { survey, blocks, damage: None }),
                Err(Stop::Io(cause)) => return Err(Refusal::Io(cause)),
                Err(Stop::Damage(why)) if blocks.offset() == 0 => {
                    return Err(Refusal::NotATrace(format!("is not a trace: {why}")));
                }
                Err(Stop::Damage(why)) => return Ok(Self { survey, blocks, damage: Some(why) }),
            }
        }
    }
}

/// An iterator over the [`Item`]s of a trace. `solco::read::Reader` has its manual.
pub struct Reader {
    /// `None` once there is nothing more to be had from it.
    blocks: Option<Blocks>,
    decoder: Decoder,
    sorter: Sorter,
    ready: VecDeque<Event>,
    timeline: Timeline,
    has_finished: bool,
    /// What to call the trace in a message.
    title: String,
    damage: Option<String>,
    recordings: Recordings,
}

impl Reader {
    /// `title` is what messages call the trace.
    pub fn new(input: impl Read + Seek + Send + 'static, title: String) -> Result<Self, OpenError> {
        let refused = |refusal| OpenError::new(&title, refusal);
        let (input, mut decoder) = (Rewindable::new(input), Decoder::default());
        let mut first = FirstReading::of(&input, &mut decoder).map_err(refused)?;
        if decoder.has_guessed() {
            drop(first);
            decoder = decoder.start_again();
            first = FirstReading::of(&input, &mut decoder).map_err(refused)?;
        }
        // The second reading stops where the first did, though the file may have grown.
        let length = first.blocks.offset();
        let recordings = decoder.take_recordings();
        let mut reader = Self {
            blocks: Some(Blocks::open(&input, length).map_err(refused)?),
            sorter: first.survey.into_sorter(&decoder),
            decoder: decoder.start_again(),
            ready: VecDeque::new(),
            timeline: Timeline::default(),
            has_finished: false,
            title,
            damage: None,
            recordings,
        };
        first.blocks.omission().into_iter().for_each(|it| reader.decoder.omissions.count(it));
        first.damage.into_iter().for_each(|damage| reader.note_damage(length, damage));
        Ok(reader)
    }

    /// How many events the trace says were lost while it was recorded. It is complete after the last item.
    pub fn events_lost(&self) -> u64 {
        // A daemon keeps the statistics to itself, so its traces have only the counter.
        self.decoder.events_lost.max(self.recordings.count_of(counter::EVENTS_LOST))
    }

    /// A sentence for each way in which the items are not the whole truth: lost events, damage, and what the
    /// reader has left out because it does not understand it. It is complete after the last item.
    pub fn warnings(&self) -> Vec<String> {
        let omissions =
            self.decoder.omissions.sentences().chain(self.timeline.omissions.sentences());
        let recorded = self.recordings.warnings(self.events_lost());
        self.damage.iter().cloned().chain(recorded).chain(omissions).collect()
    }

    /// What was switched on while the trace was recorded, as far as it says.
    pub fn sampled(&self) -> SamplerRequest {
        self.recordings.sampled()
    }

    /// How many samples stand for a second of CPU time. This and the next are known after the last item.
    pub fn samples_per_second(&self) -> Option<f64> {
        self.recordings.samples_per_second
    }

    /// The share of the CPU time that the samples stand for.
    pub fn sample_coverage(&self) -> Option<f64> {
        self.recordings.sample_coverage()
    }

    fn note_damage(&mut self, offset: u64, why: impl fmt::Display) {
        self.damage = Some(format!("{} was read only up to byte {offset}: {why}", self.title));
    }

    /// Returns false if there are no more blocks.
    #[inline(never)]
    fn read_block(&mut self) -> bool {
        let Some(blocks) = &mut self.blocks else { return false };
        let result = blocks.decode_next(&mut self.decoder, &mut self.sorter);
        let offset = blocks.offset();
        match &result {
            Ok(_) => {}
            Err(Stop::Damage(damage)) => self.note_damage(offset, damage),
            Err(Stop::Io(cause)) => self.note_damage(offset, cause),
        }
        self.blocks.take_if(|_| !matches!(result, Ok(true)));
        self.sorter.end_block(self.blocks.is_none(), self.decoder.budget.used(), &mut self.ready);
        self.timeline
            .omissions
            .add(Omission::OutOfOrder, std::mem::take(&mut self.sorter.out_of_order));
        true
    }

    /// Makes `step` also tell when slices begin.
    pub fn tell_begins(&mut self) {
        self.timeline.tells_begins = true;
    }

    /// Like `next`.
    #[inline]
    pub fn step(&mut self) -> Option<Step> {
        loop {
            if let Some(step) = self.timeline.steps.pop_front() {
                match &step {
                    Step::Item(Item::Counter(it)) if it.name().starts_with(counter::OWN_PREFIX) => {
                        self.recordings.note_count(it);
                    }
                    Step::Item(Item::Slice(it)) if it.name() == GPU_TIMING_IS_OFF => {
                        self.recordings.why_gpu_is_untimed =
                            it.argument(key::REASON).map(ToString::to_string);
                    }
                    Step::Item(Item::Stack(_)) => self.recordings.samples += 1,
                    _ => {}
                }
                return Some(step);
            } else if let Some(event) = self.ready.pop_front() {
                if let Err(damage) = self.timeline.add(event) {
                    self.damage = Some(format!("{} was read only in part: {damage}", self.title));
                    (self.blocks, self.ready) = (None, VecDeque::new());
                }
            } else if !self.read_block() {
                if std::mem::replace(&mut self.has_finished, true) {
                    return None;
                }
                self.timeline.finish(&self.recordings.ends());
            }
        }
    }

    /// Whether no damage has stopped it.
    pub fn is_whole(&self) -> bool {
        self.damage.is_none()
    }

    /// The time of the earliest event.
    pub fn start_time(&self) -> u64 {
        self.sorter.start_time
    }
}

impl Iterator for Reader {
    type Item = Item;

    #[inline]
    fn next(&mut self) -> Option<Item> {
        loop {
            if let Step::Item(item) = self.step()? {
                return Some(item);
            }
        }
    }
}

impl std::iter::FusedIterator for Reader {}

impl fmt::Debug for Reader {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Reader").field("of", &self.title).finish_non_exhaustive()
    }
}
