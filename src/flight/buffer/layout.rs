//! Where each part of a buffer lies. docs/buffer-format.md describes the format, and later
//! releases must go on reading it.

use std::sync::atomic::Ordering::{Relaxed, Release};

use solco_format::vocabulary::BUFFER_MAGIC;

use super::checkpoint::least_checkpoint_words;
use super::{Buffer, checksum_of, load, store};
use crate::Error;
use crate::encode::{Process, SEQUENCE_IDS, TAIL_SEQUENCE_IDS};
use crate::os::{Descriptor, Region, RegionLease};
use crate::record::field::{Fields, MAX_VALUE_BYTES, text};
use crate::record::layout::{Tag, Word};
use crate::record::reader::FieldReader;
use crate::record::recorder::Storage;
use crate::record::ring::Ring;

/// Version 2 has the same parts as version 1, and records that say more.
const VERSION: u64 = 2;
pub(crate) const VERSION_WORD: usize = 1;

// The words of the header. These first ones change.
pub(crate) const FINISHED: usize = 2;
pub(crate) const CHECKPOINT_NUMBER: usize = 3;
pub(crate) const HISTORY_TAIL: usize = 4;
const LOSSES: usize = 8;
const CHECKSUM: usize = 16;
/// From here on nothing changes: `FIXED_NUMBERS` numbers, then text fields.
const FIXED: usize = 17;
const FIXED_NUMBERS: usize = 11;
const HEADER_WORDS: usize = 2048;

const MIN_BYTES: usize = 256 << 10;
const MAX_BYTES: u64 = 1 << 40;
const MIN_RING_WORDS: usize = 512;
const MAX_THREADS: usize = 16_384;
/// With those outside the buffer. Each needs a sequence id below the snapshots'.
pub(crate) const MAX_RINGS: usize = (TAIL_SEQUENCE_IDS - SEQUENCE_IDS) as usize;

/// When the parts of a buffer's file get their room on its file system. Only Linux can put that off.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Allocation {
    AtStart,
    /// The threads' rings have this many words, on top of the buffer's size, and get their room as
    /// they fill.
    LargeRings(usize),
    AsWritten,
}

/// The sizes of a buffer's parts, in words.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Sizes {
    pub(crate) total: usize,
    table: usize,
    checkpoint: usize,
    common_ring: usize,
    ring: usize,
    threads: usize,
}

fn power_of_two_within(words: usize) -> usize {
    1 << words.max(1).ilog2()
}

impl Sizes {
    /// Divides `bytes`. Unless told otherwise, it gives the threads' rings a quarter.
    pub fn plan(
        bytes: usize,
        ring_words: Option<usize>,
        threads: Option<usize>,
    ) -> Result<Self, Error> {
        if bytes < MIN_BYTES || bytes as u64 > MAX_BYTES {
            return Err(Error::setting(format!(
                "a buffer of {bytes} bytes is not possible: use 256 KiB to 1 TiB"
            )));
        }
        if let Some(threads) = threads.filter(|threads| !(1..=MAX_THREADS).contains(threads)) {
            return Err(Error::setting(format!(
                "a buffer cannot have {threads} threads: use 1 to {MAX_THREADS}"
            )));
        }
        let total = bytes / 8;
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let affordable = (total / 4 / ring_words.unwrap_or(MIN_RING_WORDS)).max(1);
        let expected =
            if crate::os::HAS_THREADS { (2 * cores + 16).clamp(64, MAX_THREADS) } else { 1 };
        let threads = threads.unwrap_or(expected.min(affordable));
        let ring = ring_words
            .unwrap_or(power_of_two_within(total / 4 / threads).clamp(MIN_RING_WORDS, 512 << 10));
        let share = (total / 32).clamp(2048, 1 << 20) & !511;
        let common_ring = power_of_two_within(share);
        let sizes = Self { total, table: share, checkpoint: share, common_ring, ring, threads };
        if sizes.history_start().is_none_or(|start| start > total / 4 * 3) {
            return Err(Error::setting(format!(
                "a buffer of {bytes} bytes is too small for {threads} ring(s) of {} bytes: make \
                 it larger, or lower `max_threads` or `ring_size`",
                8 * ring
            )));
        }
        Ok(sizes)
    }

    /// Gives the table a quarter of the history, for the functions in sampled stacks.
    pub fn with_room_for_code(self) -> Self {
        let history = self.history_start().map_or(0, |start| self.total - start);
        Self { table: self.table + ((history / 4).min(7 << 20) & !511), ..self }
    }

    /// Doubles the checkpoints, so that their second halves can hold the heap profile.
    pub fn with_room_for_heap(self) -> Self {
        let doubled = Self { checkpoint: 2 * self.checkpoint, ..self };
        let has_history = doubled.history_start().is_some_and(|start| start <= self.total / 8 * 7);
        if has_history { doubled } else { self }
    }

    /// The same history, beside rings of at least `ring` words.
    pub fn with_larger_rings(self, ring: usize) -> Self {
        let more = ring.saturating_sub(self.ring).checked_mul(self.threads);
        let total =
            more.and_then(|more| self.total.checked_add(more)).filter(|it| *it <= usize::MAX / 64);
        total.map_or(self, |total| Self { total, ring: ring.max(self.ring), ..self })
    }

    /// Gives room to the parts of a sparse buffer that need it from the start.
    pub(crate) fn secure(&self, memory: &Region, allocation: Allocation) -> Option<()> {
        let history = self.history_start()?;
        let checkpoints = HEADER_WORDS + self.table;
        let (common_ring, ring) =
            (checkpoints + 2 * self.checkpoint, Ring::region_words(self.ring));
        let rings = history - self.threads * ring;
        let least_checkpoint = least_checkpoint_words(1 + self.threads, self.checkpoint);
        let parts = match allocation {
            Allocation::AsWritten => vec![
                (0, HEADER_WORDS + 2),
                (checkpoints, least_checkpoint),
                (checkpoints + self.checkpoint, least_checkpoint),
                (common_ring, Ring::region_words(0)),
            ],
            _ => vec![(0, rings), (history, self.total - history)],
        };
        // A reader looks at the start of every ring.
        let heads = (0..self.threads).map(|index| (rings + index * ring, Ring::region_words(0)));
        parts
            .into_iter()
            .chain(heads)
            .all(|(start, words)| memory.secure(start, words))
            .then_some(())
    }

    /// `None` if the sizes make no sense.
    fn history_start(&self) -> Option<usize> {
        let parts = [self.table, self.checkpoint, self.common_ring, self.ring];
        let are_sane = parts.iter().all(|words| (MIN_RING_WORDS..=self.total).contains(words))
            && self.threads <= MAX_THREADS;
        let rings = Ring::region_words(are_sane.then_some(self.ring)?).checked_mul(self.threads)?;
        let others =
            HEADER_WORDS + self.table + 2 * self.checkpoint + Ring::region_words(self.common_ring);
        rings.checked_add(others).filter(|start| *start < self.total)
    }
}

impl Buffer {
    fn divide(
        mut rest: Region,
        sizes: Sizes,
        process: Process,
        source_locations: bool,
        file: Option<Descriptor>,
    ) -> Option<Self> {
        let history_words = sizes.total - sizes.history_start()?;
        let header = rest.take(HEADER_WORDS)?;
        let mut from_losses = header.clone();
        from_losses.take(LOSSES)?;
        let (table, checkpoints) =
            (rest.take(sizes.table)?, [rest.take(sizes.checkpoint)?, rest.take(sizes.checkpoint)?]);
        let capacities =
            [sizes.common_ring].into_iter().chain(std::iter::repeat_n(sizes.ring, sizes.threads));
        let ring_regions: Vec<_> =
            capacities.map(|words| rest.take(Ring::region_words(words))).collect::<Option<_>>()?;
        let rings = ring_regions.iter().cloned().map(Ring::new).collect::<Option<_>>()?;
        let (losses, history) = (from_losses.take(Storage::LOSS_WORDS)?, rest.take(history_words)?);
        Some(Self {
            header,
            losses,
            table,
            checkpoints,
            rings,
            ring_regions,
            history,
            process,
            source_locations,
            file,
            _lease: RegionLease(rest),
        })
    }

    /// Lays a new buffer out in zeroed memory.
    pub(crate) fn format(
        memory: Region,
        sizes: Sizes,
        process: Process,
        source_locations: bool,
        file: Option<Descriptor>,
    ) -> Result<Self, Error> {
        let Sizes { total, table, checkpoint, common_ring, ring, threads } = sizes;
        let numbers =
            [total, table, checkpoint, common_ring, ring, threads, source_locations.into()]
                .map(|it| it as u64);
        let identity =
            [process.pid.into(), process.uuid, process.start_nanos, process.start_unix_nanos];
        let mut fixed: Vec<u8> =
            numbers.into_iter().chain(identity).flat_map(u64::to_ne_bytes).collect();
        text(Tag::Name, &process.name).put(&mut fixed, MAX_VALUE_BYTES);
        for (key, value) in &process.metadata {
            (text(Tag::Text, key), text(Tag::Text, value)).put(&mut fixed, MAX_VALUE_BYTES);
        }
        let room = 8 * (HEADER_WORDS - FIXED);
        if fixed.len() > room {
            return Err(Error::setting(
                "the metadata is too long for a buffer: keep it under 14 KiB in all",
            ));
        }
        fixed.resize(room, 0);
        let fixed = fixed.as_chunks().0;
        store(&memory[FIXED..], fixed);
        memory[CHECKSUM].store(checksum_of(fixed), Relaxed);
        memory[VERSION_WORD].store(VERSION, Relaxed);
        memory[0].store(u64::from_ne_bytes(BUFFER_MAGIC), Release);
        Self::divide(memory, sizes, process, source_locations, file)
            .ok_or_else(|| Error::setting("the buffer's parts do not fit in it"))
    }

    /// Checks a buffer's header. An error completes the sentence "the buffer ...".
    pub(crate) fn parse(memory: Region, file: Descriptor) -> Result<Self, String> {
        let header: Vec<Word> = load(&memory).take(HEADER_WORDS).collect();
        let number = |index: usize| header.get(index).copied().map_or(0, u64::from_ne_bytes);
        if header.first() != Some(&BUFFER_MAGIC) {
            let is_trace = header.first().is_some_and(|word| word[0] == 0x0a);
            return Err(format!(
                "is not a solco buffer{}",
                if is_trace { ": it looks like a trace, which opens as it is" } else { "" }
            ));
        }
        match number(VERSION_WORD) {
            _ if header.len() < HEADER_WORDS => return Err("is truncated inside its header".into()),
            1..=VERSION => {}
            version if (1..=VERSION).contains(&version.swap_bytes()) => {
                return Err("is from a machine of the other byte order: read it there".into());
            }
            version => {
                return Err(format!(
                    "has format version {version}, and this solco reads versions 1 to {VERSION}: upgrade it"
                ));
            }
        }
        let damaged = || "has a damaged header".to_owned();
        if checksum_of(&header[FIXED..]) != number(CHECKSUM) {
            return Err(damaged());
        }
        let [total, table, checkpoint, common_ring, ring, threads, source_locations] =
            std::array::from_fn(|at| number(FIXED + at) as usize);
        let [pid, uuid, start_nanos, start_unix_nanos] =
            std::array::from_fn(|at| number(FIXED + 7 + at));
        if total > memory.len() {
            return Err(format!(
                "is truncated: it has {} of its {} bytes",
                8 * memory.len(),
                total.saturating_mul(8)
            ));
        }
        let mut texts =
            FieldReader(&header[FIXED + FIXED_NUMBERS..]).map(|field| field.text().into_owned());
        let name = texts.next().unwrap_or_default();
        let metadata = std::iter::from_fn(|| texts.next().zip(texts.next())).collect();
        let process = Process {
            pid: pid as u32,
            name,
            uuid,
            start_nanos,
            start_unix_nanos,
            metadata,
            ..Process::default()
        };
        let sizes = Sizes { total, table, checkpoint, common_ring, ring, threads };
        Self::divide(memory, sizes, process, source_locations != 0, Some(file)).ok_or_else(damaged)
    }

    /// The parts that threads record into.
    pub(crate) fn storage(&self) -> Storage {
        let mut rings = Vec::from(&self.rings[1..]).into_iter();
        Storage {
            pool: None,
            losses: self.losses.clone(),
            table: self.table.clone(),
            common_ring: self.rings[0].clone(),
            next_ring: Box::new(move || rings.next()),
        }
    }
}
