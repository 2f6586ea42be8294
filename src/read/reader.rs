//! Opens a trace or a buffer, and runs it through the decoder, the sorter and the timeline.

use std::collections::{BTreeMap, VecDeque};
use std::fmt;
use std::fs::File;
use std::io::{self, Cursor, Read, Seek, Take};
use std::path::Path;

use solco_format::vocabulary::counter;

use super::decode::{Decoder, Event};
use super::omissions::Omission;
use super::order::{BLOCK_BYTES, Sorter, Survey};
use super::packets::{PacketReader, Stop, check_start};
use super::timeline::{Step, Timeline};
use super::{CounterSample, Item, Slice};
use crate::output::history::Buffer;
use crate::report::{MissingCause, MissingStages};
use crate::{Error, ErrorKind};

type Input = Box<dyn Read + Send>;

/// An iterator over the [`Item`]s of a trace, from solco or from another producer.
///
/// The items of each process come in the order of time, and a slice comes when it ends. To sort them in
/// little memory, the reader goes through the file once when it is opened, and again as it is iterated.
///
/// A damaged file gives what comes before the damage. Look at [`warnings`](Self::warnings) after the last
/// item, to learn whether anything was missing.
///
/// ```no_run
/// let mut reader = solco::read::Reader::open("app.perfetto-trace")?;
/// let slowest = reader.slices().max_by_key(|slice| slice.duration());
/// println!("{slowest:?}");
/// reader.warnings().iter().for_each(|warning| eprintln!("{warning}"));
/// # Ok::<(), solco::Error>(())
/// ```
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
    /// What the buffer's snapshot lacks.
    gaps: Vec<String>,
    /// The last value of each counter in which solco counts something missing, by its name and pid.
    missing: BTreeMap<(String, u32), u64>,
}

impl Reader {
    /// Opens a trace, or the buffer of a flight recorder, whether its process is live or dead.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        Self::open_with(path.as_ref(), |file| file)
    }

    /// Reads a trace from the start of `input`, such as a [`Cursor`] over its bytes.
    pub fn new(input: impl Read + Seek + Send + 'static) -> Result<Self, Error> {
        Self::start(input, "the trace".to_owned())
    }

    fn start(mut input: impl Read + Seek + Send + 'static, title: String) -> Result<Self, Error> {
        let failed = |cause| Error::io(format_args!("cannot read {title}"), &cause);
        let refused =
            |why: &dyn fmt::Display| Error::new(ErrorKind::NotATrace, format!("{title} {why}"));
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
        let mut reader = Self {
            packets: Some(PacketReader::new((Box::new(input) as Input).take(length))),
            sorter: survey.into_sorter(&decoder),
            decoder: decoder.start_again(),
            ready: VecDeque::new(),
            timeline: Timeline::default(),
            has_finished: false,
            title,
            damage: None,
            gaps: Vec::new(),
            missing: BTreeMap::new(),
        };
        stop.into_iter().for_each(|damage| reader.note_damage(length, damage));
        Ok(reader)
    }

    /// The slices among the remaining items.
    pub fn slices(&mut self) -> impl Iterator<Item = Slice> {
        self.filter_map(|item| if let Item::Slice(slice) = item { Some(slice) } else { None })
    }

    /// How many events the trace says were lost while it was recorded. It is complete after the last item.
    pub fn events_lost(&self) -> u64 {
        // A daemon keeps the statistics to itself, so its traces have only the counter.
        self.decoder.events_lost.max(self.count_of(counter::EVENTS_LOST))
    }

    /// A sentence for each way in which the items are not the whole truth: lost events, damage, and what the
    /// reader has left out because it does not understand it. It is complete after the last item.
    pub fn warnings(&self) -> Vec<String> {
        let lost =
            [(self.events_lost(), "event"), (self.count_of(counter::SAMPLES_LOST), "sample")];
        let lost = lost.into_iter().filter(|(count, _)| *count != 0);
        let stages = MissingCause::ALL
            .map(|cause| MissingStages { cause, count: self.count_of(cause.counter_name()) });
        let stages = stages.into_iter().filter(|it| it.count != 0 && it.cause.is_problem());
        (self.damage.iter().chain(&self.gaps).cloned())
            .chain(lost.map(|(count, what)| {
                let verb = if count == 1 { " was" } else { "s were" };
                format!("{count} {what}{verb} lost while the trace was recorded")
            }))
            .chain(stages.map(|stages| stages.to_string()))
            .chain(self.decoder.omissions.sentences().chain(self.timeline.omissions.sentences()))
            .collect()
    }

    fn count_of(&self, counter: &str) -> u64 {
        let of_processes = self.missing.iter().filter(|((name, _), _)| name == counter);
        of_processes.fold(0, |sum, (_, count)| sum.saturating_add(*count))
    }

    #[cold]
    fn note_count(&mut self, sample: &CounterSample) {
        if self.missing.len() < 1 << 16 {
            self.missing.insert((sample.name().to_owned(), sample.pid()), sample.value as u64);
        }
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

/// What the `solco` command needs of a reader besides.
pub trait ReaderDetails: Sized {
    /// Like `open`, but a trace is read through what `wrap` makes of its file.
    fn open_with<R: Read + Seek + Send + 'static>(
        path: &Path,
        wrap: impl FnOnce(File) -> R,
    ) -> Result<Self, Error>;
    /// Like `new`, with the name that messages call it by.
    fn named(input: impl Read + Seek + Send + 'static, name: &Path) -> Result<Self, Error>;
    /// Makes `step` also tell when slices begin.
    fn tell_begins(&mut self);
    /// Like `next`.
    fn step(&mut self) -> Option<Step>;
    /// Whether no damage has stopped it.
    fn is_whole(&self) -> bool;
    /// The time of the earliest event.
    fn start_time(&self) -> u64;
}

impl ReaderDetails for Reader {
    fn open_with<R: Read + Seek + Send + 'static>(
        path: &Path,
        wrap: impl FnOnce(File) -> R,
    ) -> Result<Self, Error> {
        let failed = |cause| Error::reading(path, &cause);
        let mut file = File::open(path).map_err(failed)?;
        if first_bytes(&mut file).map_err(failed)? != b"solcobuf" {
            return Self::named(wrap(file), path);
        }
        let (bytes, snapshot) = Buffer::open(path)?.snapshot_in_memory()?;
        let wrapped = snapshot.has_wrapped.then(|| format!("{path:?} has only the latest events"));
        // The trace tells its losses itself.
        let gaps = snapshot.warnings.into_iter().filter(|it| !it.contains(" lost while recording"));
        Ok(Self {
            gaps: wrapped.into_iter().chain(gaps).collect(),
            ..Self::named(Cursor::new(bytes), path)?
        })
    }

    fn named(input: impl Read + Seek + Send + 'static, name: &Path) -> Result<Self, Error> {
        Self::start(input, format!("{name:?}"))
    }

    fn tell_begins(&mut self) {
        self.timeline.tells_begins = true;
    }

    #[inline]
    fn step(&mut self) -> Option<Step> {
        loop {
            if let Some(step) = self.timeline.steps.pop_front() {
                if let Step::Item(Item::Counter(sample)) = &step
                    && sample.name().starts_with(counter::OWN_PREFIX)
                {
                    self.note_count(sample);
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
                self.timeline.finish();
            }
        }
    }

    fn is_whole(&self) -> bool {
        self.damage.is_none()
    }

    fn start_time(&self) -> u64 {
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
