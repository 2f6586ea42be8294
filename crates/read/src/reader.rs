//! Runs a trace through the decoder, the sorter and the timeline.

use std::collections::VecDeque;
use std::fmt;
use std::io::{self, Read, Seek, Take};

use solco_format::sampling::SamplerRequest;
use solco_format::vocabulary::{GPU_TIMING_IS_OFF, counter, key};

use super::Item;
use super::decode::{Decoder, Event};
use super::omissions::Omission;
use super::order::{BLOCK_BYTES, Sorter, Survey};
use super::packets::{PacketReader, Stop, check_start};
use super::recordings::Recordings;
use super::timeline::{Step, Timeline};

type Input = Box<dyn Read + Send>;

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

/// An iterator over the [`Item`]s of a trace. `solco::read::Reader` has its manual.
pub struct Reader {
    /// `None` once there is nothing more to be had from it.
    packets: Option<PacketReader<Take<Input>>>,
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
    pub fn new(
        mut input: impl Read + Seek + Send + 'static,
        title: String,
    ) -> Result<Self, OpenError> {
        let failed = |cause| OpenError::Io(title.clone(), cause);
        let refused = |why: &dyn fmt::Display| OpenError::NotATrace(format!("{title} {why}"));
        check_start(&first_bytes(&mut input).map_err(failed)?).map_err(|why| refused(&why))?;

        let (mut packets, mut decoder, mut survey) =
            (PacketReader::new(input), Decoder::default(), Survey::default());
        let stop = loop {
            let result = packets.visit(BLOCK_BYTES, |packet| decoder.packet(packet, &mut survey));
            survey.end_block();
            match result {
                Ok(true) => {}
                Ok(false) => break None,
                Err(Stop::Io(cause)) => return Err(failed(cause)),
                Err(Stop::Damage(damage)) => break Some(damage),
            }
        };
        // The second reading stops where the first did, though the file may have grown.
        let length = packets.offset();
        if let Some(damage) = stop.filter(|_| length == 0) {
            return Err(refused(&format_args!("is not a Perfetto protobuf trace: {damage}")));
        }
        let mut input = packets.into_input();
        input.rewind().map_err(failed)?;
        let recordings = decoder.take_recordings();
        let mut reader = Self {
            packets: Some(PacketReader::new((Box::new(input) as Input).take(length))),
            sorter: survey.into_sorter(&decoder),
            decoder: decoder.start_again(),
            ready: VecDeque::new(),
            timeline: Timeline::default(),
            has_finished: false,
            title,
            damage: None,
            recordings,
        };
        stop.into_iter().for_each(|damage| reader.note_damage(length, damage));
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
        let Some(packets) = &mut self.packets else { return false };
        let result =
            packets.visit(BLOCK_BYTES, |packet| self.decoder.packet(packet, &mut self.sorter));
        let offset = packets.offset();
        match &result {
            Ok(_) => {}
            Err(Stop::Damage(damage)) => self.note_damage(offset, damage),
            Err(Stop::Io(cause)) => self.note_damage(offset, cause),
        }
        self.packets.take_if(|_| !matches!(result, Ok(true)));
        self.sorter.end_block(self.packets.is_none(), &mut self.ready);
        self.timeline
            .omissions
            .add(Omission::OutOfOrder, std::mem::take(&mut self.sorter.out_of_order));
        true
    }
}

fn first_bytes(input: &mut (impl Read + Seek)) -> io::Result<Vec<u8>> {
    let mut start = Vec::new();
    input.rewind()?;
    input.take(8).read_to_end(&mut start)?;
    input.rewind().map(|()| start)
}

impl Reader {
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
                    (self.packets, self.ready) = (None, VecDeque::new());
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
