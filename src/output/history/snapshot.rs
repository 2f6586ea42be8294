//! Makes a trace of a buffer, without its writer's help:
//!
//! 1. the begins of slices that were open when the oldest block began,
//! 2. the blocks, as they are,
//! 3. what is still in the rings, through the same encoder that the drain uses.

use std::hash::{BuildHasher, RandomState};
use std::io::{BufWriter, Write};
use std::path::Path;
use std::time::Duration;

use super::Buffer;
use super::blocks::{History, Segment};
use super::copy::{BYTES_PER_PARSED_WORD, BufferCopy, no_memory};
use crate::encode::{Batch, Encoder, OpenRecord, Part, REPLAY_SEQUENCE_IDS};
use crate::output::file::TraceFile;
use crate::output::problems::Problems;
use crate::record::layout::{Kind, Tag};
use crate::{Error, os};

/// Apart from the drain's ids, so that neither needs to know the other's clock.
const TAIL_SEQUENCE_IDS: u32 = 1 << 15;

/// How much of a ring is encoded at a time, so that its packets need little memory.
const BATCH_WORDS: usize = 32 << 10;

/// Which part of a buffer a snapshot is of.
#[derive(Clone, Copy)]
pub(crate) struct Excerpt<'a> {
    /// Only the blocks that reach past this boot time.
    pub since: Option<u64>,
    /// The text and time of an instant to add.
    pub note: Option<(&'a str, u64)>,
    /// Called after each write.
    pub on_progress: &'a dyn Fn(),
}

impl Excerpt<'_> {
    pub const ALL: Self = Self { since: None, note: None, on_progress: &|| () };
}

/// What a snapshot found.
#[derive(Debug)]
pub struct Snapshot {
    /// The size of the trace.
    pub bytes: u64,
    /// Whether older events had been overwritten.
    pub has_wrapped: bool,
    /// What else is missing from it.
    pub warnings: Vec<String>,
}

impl Buffer {
    /// Tries again if a writer running flat out overtook most of the copy.
    fn copy_with_history(&self) -> Result<(BufferCopy, History), Error> {
        let mut tries = 1..10;
        loop {
            let copy = self.copy()?;
            let history = self.copy_history(copy.checkpoint.head).map_err(no_memory)?;
            if !history.was_overtaken() || tries.next().is_none() {
                return Ok((copy, history));
            }
        }
    }

    /// Writes all that the buffer holds to a trace file.
    pub fn snapshot(&self, path: &Path) -> Result<Snapshot, Error> {
        let problems = Problems::default();
        self.write_excerpt(Excerpt::ALL, || TraceFile::create(path, &problems), &problems)
    }

    /// `create` is called once the buffer is copied. `problems` hears of the warnings that a
    /// session's report has no count for.
    pub(crate) fn write_excerpt(
        &self,
        excerpt: Excerpt<'_>,
        create: impl FnOnce() -> Result<TraceFile, Error>,
        problems: &Problems,
    ) -> Result<Snapshot, Error> {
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
        gaps.extend(cut.clone());
        let notes = excerpt.note.into_iter().chain(cut.as_deref().map(|text| (text, start)));

        let file = create()?;
        let (path, mut file) = (file.path().to_owned(), BufWriter::new(file));
        let (mut bytes, mut written) = (0, Ok(()));
        let mut write = |piece: &[u8]| {
            if written.is_ok() {
                (bytes, written) = (bytes + piece.len() as u64, file.write_all(piece));
                (excerpt.on_progress)();
            }
        };
        write(self.replay(&copy, segments).out.as_bytes());
        segments.iter().for_each(|segment| write(segment.packets));
        let mut warnings = self.encode_rings(&copy, notes, write);
        written
            .and_then(|()| file.flush())
            .map_err(|cause| Error::io(format_args!("cannot write trace file {path:?}"), &cause))?;

        gaps.iter().for_each(|gap| problems.note(format_args!("snapshot {path:?}: {gap}")));
        warnings.append(&mut gaps);
        if let count @ 1.. = copy.checkpoint.not_kept {
            warnings.push(format!(
                "the starts of {count} open slices found no room, so old slices may be missing or \
                 misnested: use a larger buffer"
            ));
        }
        Ok(Snapshot { bytes, has_wrapped, warnings })
    }

    /// The packets of the slices that began before `segments` and did not end before them.
    fn replay(&self, copy: &BufferCopy, segments: &[Segment<'_>]) -> Encoder {
        let first_block = segments.first().map_or(u64::MAX, |segment| segment.block);
        let closed = segments
            .iter()
            .flat_map(|segment| OpenRecord::load_all(segment.openings, self.rings.len()));
        let openings = closed.chain(copy.open.iter().cloned());
        let mut encoder = self.encoder(REPLAY_SEQUENCE_IDS);
        encoder.name_part(Part::Snapshot(RandomState::new().hash_one(os::boot_nanos())));
        encoder.replay(
            openings.filter(|opening| opening.block < first_block).collect(),
            copy.context(),
        );
        encoder
    }

    /// Gives `write` the packets of what is still in the rings, and returns warnings.
    fn encode_rings<'a>(
        &self,
        copy: &BufferCopy,
        notes: impl Iterator<Item = (&'a str, u64)>,
        mut write: impl FnMut(&[u8]),
    ) -> Vec<String> {
        let (mut encoder, context, mut warnings) =
            (self.encoder(TAIL_SEQUENCE_IDS), copy.context(), Vec::new());
        // Only to rebuild each thread's stack. The begins are in the trace already.
        let on_threads =
            copy.open.iter().filter(|it| it.is(Kind::ThreadStart) || it.is(Kind::ScopeBegin));
        encoder.replay(on_threads.cloned().collect(), context);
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
        if let lost @ 1.. = copy.lost.saturating_add(encoder.tally.lost) {
            encoder.show_losses(lost, context);
            warnings.push(format!("{lost} events were lost while recording, to full rings or the limits on threads and callsites"));
        }
        notes.for_each(|(text, nanos)| encoder.note(text, nanos, context));
        write(encoder.out.as_bytes());
        warnings
    }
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
