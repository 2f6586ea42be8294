//! Makes a trace of a buffer, without its writer's help:
//!
//! 1. the begins of slices that were open when the oldest block began,
//! 2. the blocks, as they are,
//! 3. what is still in the rings, through the same encoder that the drain uses.

use std::io::{self, BufWriter, Write};
use std::path::Path;
use std::time::Duration;

use solco_format::description::{Ending, Start};
use solco_format::sampling::SamplerRequest;

use super::copy::{BYTES_PER_PARSED_WORD, BufferCopy, no_memory};
use crate::drain::live::{OpenRecord, sort_for_replay, unfinished_scopes};
use crate::drain::notes::{self, Topic};
use crate::encode::{Batch, Encoder, Part, REPLAY_SEQUENCE_IDS, TAIL_SEQUENCE_IDS};
use crate::flight::buffer::{ArchiveReader, Buffer, History, MAX_RINGS, Segment};
use crate::output::file::TraceFile;
use crate::record::layout::{Kind, Tag};
use crate::report::Problems;
use crate::{Error, os};

/// How much of a ring is encoded at a time, so that its packets need little memory.
const BATCH_WORDS: usize = 32 << 10;

pub(super) const RINGS_OUTSIDE: &str = "the program has more threads than the buffer has rings for, \
    so about the last 20 ms of some threads are missing: raise `max_threads`";

/// Which part of a buffer a snapshot is of.
#[derive(Clone, Copy)]
pub(crate) struct Excerpt<'a> {
    /// Only the blocks that reach past this boot time.
    pub since: Option<u64>,
    /// The text and time of an instant to add.
    pub note: Option<(&'a str, u64)>,
    /// Called after each write.
    pub on_progress: &'a dyn Fn(),
    /// Whether the session itself takes it.
    pub is_by_writer: bool,
}

impl Excerpt<'_> {
    pub const ALL: Self =
        Self { since: None, note: None, on_progress: &|| (), is_by_writer: false };
}

/// What a snapshot found.
#[derive(Debug, Default)]
pub struct Snapshot {
    /// The size of the trace.
    pub bytes: u64,
    /// Whether older events had been overwritten.
    pub has_wrapped: bool,
    /// What was lost while recording, in words.
    pub losses: Vec<String>,
    /// What else is missing from it.
    pub warnings: Vec<String>,
}

/// Where a snapshot is written.
pub(crate) trait Destination: Write {
    /// What messages call it.
    fn path(&self) -> &Path;
}

impl Destination for TraceFile {
    fn path(&self) -> &Path {
        self.path()
    }
}

impl Destination for &mut Vec<u8> {
    fn path(&self) -> &Path {
        Path::new("in memory")
    }
}

/// What a snapshot says about itself.
struct Extent {
    start: Start,
    ending: Ending,
    end_nanos: u64,
    gaps: Vec<String>,
    /// The texts and times of instants to add.
    notes: Vec<(String, u64)>,
}

/// The packets from before the rings.
enum Past<'a> {
    History(&'a [Segment<'a>]),
    Archive(ArchiveReader),
}

fn is_on_thread(record: &&OpenRecord) -> bool {
    [Kind::ThreadStart, Kind::ScopeBegin, Kind::ScopeArgs].into_iter().any(|kind| record.is(kind))
}

fn encode_all(encoder: &mut Encoder, mut records: Vec<OpenRecord>, copy: &BufferCopy) {
    sort_for_replay(&mut records);
    records.iter().for_each(|record| _ = encoder.encode(record.batch(), copy.context()));
}

impl Buffer {
    /// The copy that a trace is made of.
    fn copy_for_trace(&self) -> Result<BufferCopy, Error> {
        let mut copy = self.copy()?;
        if self.has_rings_outside() {
            copy.drop_shared_ends();
        }
        Ok(copy)
    }

    /// Tries again if a writer running flat out overtook most of the copy.
    fn copy_with_history(&self) -> Result<(BufferCopy, History), Error> {
        let mut tries = 1..10;
        loop {
            let copy = self.copy_for_trace()?;
            let history = self.copy_history(copy.checkpoint.head).map_err(no_memory)?;
            if !history.was_overtaken() || tries.next().is_none() {
                return Ok((copy, history));
            }
        }
    }

    /// Writes all that the buffer holds to a trace file, or all that it has ever held if its session
    /// has kept that in the folder `archives`.
    pub fn snapshot(&self, path: &Path, archives: Option<&Path>) -> Result<Snapshot, Error> {
        let problems = Problems::default();
        let create = || TraceFile::create(path, self.readers(), &problems);
        if let Some(folder) = archives {
            let (taken, copy) = (os::boot_nanos(), self.copy_for_trace()?);
            if let Ok(archive) = ArchiveReader::open(folder, &self.process, copy.checkpoint.head) {
                let extent = self.extent(&copy, Excerpt::ALL, taken);
                return self.write_trace(&copy, &Past::Archive(archive), extent, create()?, &|| ());
            }
        }
        self.write_excerpt(Excerpt::ALL, create, &problems)
    }

    /// That of a trace with the whole session, whose `copy` began at the boot time `taken`.
    fn extent(&self, copy: &BufferCopy, excerpt: Excerpt<'_>, taken: u64) -> Extent {
        let last_sign = copy.checkpoint.reading.nanos;
        let (ending, end_nanos) = if self.is_finished() {
            (Ending::Finished, last_sign)
        } else if excerpt.is_by_writer || self.has_living_writer() {
            (Ending::Snapshot, taken.max(last_sign))
        } else {
            (Ending::Died, last_sign)
        };
        let sampled = Topic::Sampled.texts(&copy.open).next().unwrap_or_default();
        let start = Start { sampled: SamplerRequest::from_words(&sampled), ..self.process.start() };
        // The writer lets its drain catch up first.
        let lacks_rings =
            self.has_rings_outside() && ending != Ending::Finished && !excerpt.is_by_writer;
        let gaps =
            Topic::Gap.texts(&copy.open).chain(lacks_rings.then(|| RINGS_OUTSIDE.to_owned()));
        let notes = excerpt.note.iter().map(|(text, nanos)| ((*text).to_owned(), *nanos));
        Extent { start, ending, end_nanos, gaps: gaps.collect(), notes: notes.collect() }
    }

    /// All that the buffer at `path` holds, as the bytes of a trace.
    pub fn trace_at(path: &Path) -> Result<Vec<u8>, Error> {
        let mut bytes = Vec::new();
        Self::open(path)?.write_excerpt(Excerpt::ALL, || Ok(&mut bytes), &Problems::default())?;
        Ok(bytes)
    }

    /// `create` is called once the buffer is copied. `problems` hears of the warnings that a
    /// session's report has no count for.
    pub(crate) fn write_excerpt<D: Destination>(
        &self,
        excerpt: Excerpt<'_>,
        create: impl FnOnce() -> Result<D, Error>,
        problems: &Problems,
    ) -> Result<Snapshot, Error> {
        let taken = os::boot_nanos();
        let (copy, history) = self.copy_with_history()?;
        let (segments, is_damaged) = history.segments();
        let since = excerpt.since.unwrap_or(0);
        let reached =
            segments.iter().position(|segment| segment.nanos >= since).unwrap_or(segments.len());
        let first = segments.iter().take(reached + 1).rposition(|segment| segment.starts_block);
        let segments = &segments[first.unwrap_or(0)..];
        let has_wrapped =
            segments.first().map_or(copy.checkpoint.head, |segment| segment.block) != 0;
        let closed_words: usize = segments.iter().map(|segment| segment.openings.len()).sum();
        os::expect_to_allocate((closed_words + self.checkpoint_words()) * BYTES_PER_PARSED_WORD)
            .map_err(no_memory)?;

        let mut gaps = gaps(&copy, &history, is_damaged);
        let start = segments.first().map_or(copy.checkpoint.reading.nanos, |it| it.nanos);
        let cut = (excerpt.since.is_some() && has_wrapped && reached == 0).then(|| {
            let missing = start.saturating_sub(since.max(self.process.start_nanos));
            format!(
                "the window does not fit the buffer, so up to {:.1?} of its start is missing: use \
                 a larger buffer",
                Duration::from_nanos(missing)
            )
        });
        let mut extent = self.extent(&copy, excerpt, taken);
        extent.notes.extend(cut.clone().map(|text| (text, start)));
        gaps.extend(cut);

        let file = create()?;
        gaps.iter()
            .for_each(|gap| problems.note(format_args!("snapshot {:?}: {gap}", file.path())));
        extent.gaps.append(&mut gaps);
        let not_kept = notes::about_starts_not_kept(copy.checkpoint.not_kept);
        extent.gaps.extend(not_kept.map(|gap| gap + ": use a larger buffer"));
        if has_wrapped {
            extent.gaps.extend(Topic::Counters.texts(&copy.open));
            extent.start.nanos = start;
            extent.start.skipped_nanos = Some(start.saturating_sub(self.process.start_nanos));
        }
        self.write_trace(&copy, &Past::History(segments), extent, file, excerpt.on_progress)
    }

    fn write_trace(
        &self,
        copy: &BufferCopy,
        past: &Past<'_>,
        extent: Extent,
        file: impl Destination,
        on_progress: &dyn Fn(),
    ) -> Result<Snapshot, Error> {
        let part = Part::Snapshot(os::random());
        let replay = self.replay(copy, past, part, extent.start.clone());
        let give_pieces = |each: &mut dyn FnMut(&[u8])| -> io::Result<Snapshot> {
            each(replay.out.as_bytes());
            match past {
                Past::History(segments) => segments.iter().for_each(|it| each(it.packets)),
                Past::Archive(archive) => archive.for_each_piece(&mut *each)?,
            }
            Ok(self.encode_rings(copy, part, &extent, each))
        };
        let path = file.path().to_owned();
        let failed = |cause| Error::io(format_args!("cannot write trace file {path:?}"), &cause);
        let live = copy.live_state(is_on_thread);
        let mut unfinished = unfinished_scopes(live.on_threads(), |_| true, copy.context());
        if !unfinished.is_empty() {
            give_pieces(&mut |piece| unfinished.search(piece)).map_err(failed)?;
        }

        let (mut file, mut bytes, mut written) = (BufWriter::new(file), 0, Ok(()));
        let found = give_pieces(&mut |piece| {
            if written.is_ok() {
                let piece = unfinished.complete(piece);
                (bytes, written) = (bytes + piece.len() as u64, file.write_all(&piece));
                on_progress();
            }
        });
        let found = written.and_then(|()| file.flush()).and(found).map_err(failed)?;
        Ok(Snapshot { bytes, has_wrapped: extent.start.skipped_nanos.is_some(), ..found })
    }

    /// The packets of the slices that began before `past` and did not end before it, and of the
    /// counters' values at its start.
    fn replay(&self, copy: &BufferCopy, past: &Past<'_>, part: Part, start: Start) -> Encoder {
        let mut encoder = self.encoder(REPLAY_SEQUENCE_IDS);
        encoder.describe_start(part, start);
        let Past::History(segments) = past else { return encoder };
        let first_block = segments.first().map_or(u64::MAX, |segment| segment.block);
        let closed = segments.iter().flat_map(|it| OpenRecord::load_all(it.openings, MAX_RINGS));
        let records = closed.chain(copy.open.iter().cloned());
        encode_all(&mut encoder, records.filter(|it| it.block < first_block).collect(), copy);
        encoder
    }

    /// Gives `write` the packets of what is still in the rings, and returns what is missing.
    fn encode_rings(
        &self,
        copy: &BufferCopy,
        part: Part,
        extent: &Extent,
        write: &mut dyn FnMut(&[u8]),
    ) -> Snapshot {
        let (mut encoder, context, mut warnings) =
            (self.encoder(TAIL_SEQUENCE_IDS), copy.context(), extent.gaps.clone());
        // Only to rebuild each thread's stack and the heap's totals, which are in the trace already.
        let known = copy.open.iter().filter(|it| is_on_thread(it) || it.is(Kind::HeapStack));
        encode_all(&mut encoder, known.cloned().collect(), copy);
        encoder.out.clear();
        encoder.reopen();

        encoder.introduce(context);
        if copy.undrained().count() < copy.rings.len() {
            warnings.push("a ring is damaged: its latest events are missing".into());
        }
        for mut batch in copy.undrained() {
            while let done @ 1.. = encoder.encode(batch.at_most(BATCH_WORDS), context) {
                write(encoder.out.as_bytes());
                encoder.out.clear();
                let position = batch.position.wrapping_add(done as u64);
                batch = Batch { position, words: &batch.words[done..], ..batch };
            }
            if !batch.words.is_empty() {
                warnings
                    .push(format!("ring {} is damaged: its latest events are missing", batch.ring));
            }
        }
        let lost = copy.losses.events.saturating_add(encoder.tally.lost);
        if lost != 0 {
            encoder.show_losses(lost, context);
        }
        extent.notes.iter().for_each(|(text, nanos)| encoder.note(text, *nanos, context));
        encoder.mark_end(extent.end_nanos, context);
        encoder.describe_end(part, extent.ending, Some(extent.end_nanos), warnings.clone());
        write(encoder.out.as_bytes());
        let losses = causes_of_loss(lost, copy.losses.gpu_stages.min(lost)).collect();
        Snapshot { losses, warnings, ..Snapshot::default() }
    }
}

/// A warning for the GPU's `stages` among the `lost` events, and one for the others.
fn causes_of_loss(lost: u64, stages: u64) -> impl Iterator<Item = String> {
    let to_rings =
        "events were lost while recording, to full rings or the limits on threads and callsites";
    let on_gpu = "GPU stages were lost while recording: `solco summary` gives the causes";
    let causes = [(lost - stages, to_rings), (stages, on_gpu)].into_iter();
    causes.filter(|(count, _)| *count != 0).map(|(count, cause)| format!("{count} {cause}"))
}

/// What the copy lacks of what the buffer had.
fn gaps(copy: &BufferCopy, history: &History, is_damaged: bool) -> Vec<String> {
    let has_tasks = || copy.open.iter().any(|it| it.record().field(Tag::Task).is_some());
    let all = [
        (is_damaged, "the buffer's history is damaged: only what follows the damage was saved"),
        (
            history.was_overtaken(),
            "most of the history is missing: it is damaged, or is overwritten faster than it can be copied",
        ),
        (
            copy.is_ragged && has_tasks(),
            "the rings changed faster than they could be copied, so the last tasks may have wrong ends",
        ),
    ];
    all.into_iter().filter(|(is_so, _)| *is_so).map(|(_, text)| text.to_owned()).collect()
}
