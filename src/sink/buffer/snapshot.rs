//! Makes a trace of a buffer, without its writer's help:
//!
//! 1. the begins of slices that were open when the oldest block began,
//! 2. the blocks, as they are,
//! 3. what is still in the rings, through the same encoder that the drain uses.

use std::io::Write;
use std::path::Path;
use std::sync::atomic::Ordering::Acquire;
use std::sync::atomic::fence;

use super::Buffer;
use super::checkpoint::Checkpoint;
use super::history::{History, Segment};
use crate::clock::ClockMap;
use crate::encode::{Batch, Catalog, Context, Opening, Part, REPLAY_SEQUENCE_IDS};
use crate::record::layout::{Kind, Word};
use crate::record::recorder::Losses;
use crate::record::ring::Ring;
use crate::record::table::Table;
use crate::sink::file::TraceFile;
use crate::{Error, ErrorKind};

/// Apart from the drain's ids, so that neither needs to know the other's clock.
const TAIL_SEQUENCE_IDS: u32 = 1 << 15;

/// A consistent copy of everything in a buffer but its history.
pub(super) struct Capture {
    pub checkpoint: Checkpoint,
    pub open: Vec<Opening>,
    /// For each ring, a position and the words from there.
    rings: Vec<(u64, Vec<Word>)>,
    catalog: Catalog,
    clock: ClockMap,
    lost: u64,
}

impl Capture {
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
    pub(super) fn capture(&self) -> Result<Capture, Error> {
        // All at once, so that the rings are cut at nearly one moment.
        let cut: Vec<u64> = self.rings.iter().map(|ring| ring.written()).collect();
        let copy_ring = |(ring, end): (&Ring, u64)| {
            let start = ring.released().max(end.saturating_sub(ring.capacity() as u64));
            let mut words = vec![[0; 8]; end.saturating_sub(start) as usize];
            ring.copy(start, &mut words);
            (start, words)
        };
        let rings = self.rings.iter().zip(cut).map(copy_ring).collect();
        // Whatever was overwritten during the copy had been released, so it lies before this
        // later checkpoint, and is skipped.
        fence(Acquire);
        let damaged = || {
            Error::new(ErrorKind::Io, "the buffer is damaged: its checkpoint fails its checksum")
        };
        let (checkpoint, open) = self.latest_checkpoint().ok_or_else(damaged)?;
        let mut catalog = Catalog::default();
        catalog.refresh(&Table(self.table.clone()));
        let clock = ClockMap::resume(checkpoint.reading, checkpoint.rate);
        let lost = Losses::read(&self.losses, &self.rings).events.saturating_add(checkpoint.lost);
        Ok(Capture { checkpoint, open, rings, catalog, clock, lost })
    }

    /// Tries again if a writer running flat out overtook most of the copy.
    fn capture_with_history(&self) -> Result<(Capture, History), Error> {
        let mut tries = 1..10;
        loop {
            let capture = self.capture()?;
            let history = self.copy_history(capture.checkpoint.head);
            if !history.was_overtaken() || tries.next().is_none() {
                return Ok((capture, history));
            }
        }
    }

    /// Writes all that the buffer holds to a trace file.
    pub fn snapshot(&self, path: &Path) -> Result<Snapshot, Error> {
        self.snapshot_since(path, 0, None)
    }

    /// Writes the blocks that reach past boot time `since`, and an instant for a `note`.
    pub(crate) fn snapshot_since(
        &self,
        path: &Path,
        since: u64,
        note: Option<(&str, u64)>,
    ) -> Result<Snapshot, Error> {
        let (capture, history) = self.capture_with_history()?;
        let (segments, is_damaged) = history.segments();
        let reached =
            segments.iter().position(|segment| segment.nanos >= since).unwrap_or(segments.len());
        let first = segments.iter().take(reached + 1).rposition(|segment| segment.starts_block);
        let segments = &segments[first.unwrap_or(0)..];

        let head = self.replay(&capture, segments);
        let (tail, mut warnings) = self.encode_rings(&capture, note);
        let pieces = [head.as_slice()]
            .into_iter()
            .chain(segments.iter().map(|it| it.packets))
            .chain([tail.as_slice()]);
        let mut file = std::io::BufWriter::new(TraceFile::create(path)?);
        let written =
            pieces.clone().try_for_each(|piece| file.write_all(piece)).and_then(|()| file.flush());
        written
            .map_err(|cause| Error::io(format_args!("cannot write trace file {path:?}"), &cause))?;

        if is_damaged {
            warnings.push(
                "the buffer's history is damaged: only what follows the damage was saved".into(),
            );
        }
        let has_wrapped =
            segments.first().map_or(capture.checkpoint.head, |segment| segment.block) != 0;
        if let count @ 1.. = capture.checkpoint.not_kept {
            warnings.push(format!(
                "the starts of {count} open slices found no room, so old slices may be missing or \
                 misnested: use a larger buffer"
            ));
        }
        if history.was_overtaken() {
            warnings.push("most of the history is missing: it is damaged, or is overwritten faster than it can be copied".into());
        }
        Ok(Snapshot { bytes: pieces.map(|piece| piece.len() as u64).sum(), has_wrapped, warnings })
    }

    /// The packets of the slices that began before `segments` and did not end before them.
    fn replay(&self, capture: &Capture, segments: &[Segment<'_>]) -> Vec<u8> {
        let first_block = segments.first().map_or(u64::MAX, |segment| segment.block);
        let closed = segments
            .iter()
            .flat_map(|segment| Opening::load_all(segment.openings, self.rings.len()));
        let openings = closed.chain(capture.open.iter().cloned());
        let mut encoder = self.encoder(REPLAY_SEQUENCE_IDS);
        encoder.name_part(Part::Snapshot);
        encoder.replay(
            openings.filter(|opening| opening.block < first_block).collect(),
            capture.context(),
        );
        encoder.out.as_bytes().to_vec()
    }

    fn encode_rings(&self, capture: &Capture, note: Option<(&str, u64)>) -> (Vec<u8>, Vec<String>) {
        let (mut encoder, context, mut warnings) =
            (self.encoder(TAIL_SEQUENCE_IDS), capture.context(), Vec::new());
        // Only to rebuild each thread's stack. The begins are in the trace already.
        let on_threads =
            capture.open.iter().filter(|it| it.is(Kind::ThreadStart) || it.is(Kind::ScopeBegin));
        encoder.replay(on_threads.cloned().collect(), context);
        encoder.out.clear();
        encoder.reopen();

        encoder.introduce(context);
        if capture.undrained().count() < capture.rings.len() {
            warnings.push("a ring is damaged: its latest events are missing".into());
        }
        for batch in capture.undrained() {
            if encoder.encode(batch, context) < batch.words.len() {
                warnings
                    .push(format!("ring {} is damaged: its latest events are missing", batch.ring));
            }
        }
        if let lost @ 1.. = capture.lost.saturating_add(encoder.tally.lost) {
            encoder.show_losses(lost, context);
            warnings.push(format!("{lost} events were lost while recording, to full rings or the limits on threads and callsites"));
        }
        note.into_iter().for_each(|(text, nanos)| encoder.note(text, nanos, context));
        (encoder.out.as_bytes().to_vec(), warnings)
    }
}
