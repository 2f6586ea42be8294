//! Turns records into TracePackets. It does no I/O and knows no threads, so it runs the same in
//! the drain and on the rings of a dead process.
//!
//! Each ring has one packet sequence. `fast` writes nearly all records from `templates`, and
//! `events` writes the rest field by field.

mod annotations;
mod catalog;
mod delegation;
mod description;
#[cfg(all(test, not(loom)))]
mod equivalence;
mod events;
mod fast;
mod gpu;
#[cfg(feature = "stacks")]
mod heap;
mod interning;
mod key_map;
mod late;
mod own_keys;
#[cfg(feature = "stacks")]
mod samples;
pub(crate) mod scope_stack;
mod sequence;
mod span_tracks;
mod templates;
mod thread;
mod tracks;
mod unfinished;
mod wire;

use std::collections::BTreeMap;

pub(crate) use annotations::as_text as arguments_as_text;
pub(crate) use catalog::Catalog;
use delegation::ParentTimes;
pub(crate) use description::Part;
use interning::Names;
use key_map::KeyMap;
use sequence::{Sequence, Time};
use solco_format::sampling::SamplerRequest;
pub(crate) use solco_format::vocabulary::{REPLAY_SEQUENCE_IDS, SEQUENCE_IDS, TAIL_SEQUENCE_IDS};
use span_tracks::SpanTracks;
pub(crate) use templates::counter_key;
use templates::{MAX_SPAN_TRACKS, MAX_TRACK_TEMPLATES, Template};
use thread::Thread;
pub(crate) use unfinished::UnfinishedScopes;
pub(crate) use wire::Packets;

use crate::clock::{ClockMap, ClockPiece};
use crate::record::layout::{Word, flag};
use crate::record::reader::Record;

/// Decides whether a category is wanted. It must not allocate.
pub(crate) type Filter = std::sync::Arc<dyn Fn(&str) -> bool + Send + Sync>;

/// What a destination needs of its packets.
#[derive(Clone)]
pub(crate) struct Options {
    /// The id of ring 0's sequence, or `None` if the destination assigns them. Small ids make
    /// small packets.
    pub first_sequence_id: Option<u32>,
    /// Whether packets can be overwritten or dropped once they are written.
    pub may_lose_packets: bool,
    pub source_locations: bool,
    /// Whether tracks must match those in the history of a buffer of format 1.
    pub continues_format_1: bool,
    /// False where the trace may have the kernel's own, since the viewer would count both.
    #[cfg_attr(not(feature = "stacks"), allow(dead_code))]
    pub has_thread_states: bool,
    /// The categories to keep, if not all that were recorded.
    pub filter: Option<Filter>,
}

/// The process and session that the records come from.
#[derive(Clone, Debug, Default)]
pub(crate) struct Process {
    pub pid: u32,
    pub name: String,
    /// The uuid of its track, and the salt of all other uuids.
    pub uuid: u64,
    /// When the session started, on the boot clock and on the wall clock.
    pub start_nanos: u64,
    pub start_unix_nanos: u64,
    /// Keys and values that say how the trace was made.
    pub metadata: Vec<(String, String)>,
    /// What the output gets of the sampler.
    pub sampled: SamplerRequest,
}

impl Process {
    /// The same process, for a trace that starts now. The wall clock may have been set meanwhile.
    pub fn starting_now(&self) -> Self {
        let start_unix_nanos = crate::os::unix_nanos();
        Self { start_nanos: crate::clock::boot_nanos(), start_unix_nanos, ..self.clone() }
    }
}

/// What gives the ids and ticks in records their meaning.
#[derive(Clone, Copy)]
pub(crate) struct Context<'a> {
    pub catalog: &'a Catalog,
    pub clock: &'a ClockMap,
}

/// Words from one ring. They start with a record, and may end inside one.
#[derive(Clone, Copy)]
pub(crate) struct Batch<'a> {
    pub ring: usize,
    pub position: u64,
    pub words: &'a [Word],
}

impl Batch<'_> {
    /// The first `words` words, or the first record if that is longer.
    pub fn at_most(self, words: usize) -> Self {
        let first = Record::first(self.words).map_or(0, |record| record.header.words());
        Self { words: &self.words[..words.max(first).min(self.words.len())], ..self }
    }
}

/// What the encoder has seen. A slice counts as one event.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Tally {
    pub written: u64,
    /// What the destination has taken, which only its sink knows.
    pub bytes: u64,
    /// Events that the viewer could not show, or whose callsite is not in the table.
    pub lost: u64,
    pub lost_arguments: u64,
    pub waits: u64,
    /// Open slices that a destination had no room to remember.
    pub starts_not_kept: u64,
    /// How often each callsite's scope ended out of order.
    pub misnested: BTreeMap<u32, u64>,
}

impl Tally {
    pub fn add(mut self, other: Self) -> Self {
        self.written += other.written;
        self.bytes += other.bytes;
        self.lost += other.lost;
        self.lost_arguments += other.lost_arguments;
        self.waits += other.waits;
        self.starts_not_kept += other.starts_not_kept;
        other
            .misnested
            .into_iter()
            .for_each(|(id, count)| *self.misnested.entry(id).or_default() += count);
        self
    }
}

/// The encoder's state for one ring.
struct RingState {
    sequence: Sequence,
    /// `None` for the common ring, and between owners.
    thread: Option<Thread>,
}

pub(crate) struct Encoder {
    pub out: Packets,
    pub tally: Tally,
    /// The categories, beyond those of `Options::filter`, whose GPU stages are kept bare: with no
    /// arrows or counters.
    pub bare_stages: Option<Filter>,
    options: Options,
    process: Process,
    rings: Vec<RingState>,
    /// By `Shape::key`.
    templates: KeyMap<Template>,
    track_templates: usize,
    names: Names,
    spans: SpanTracks,
    parent_times: ParentTimes,
    #[cfg(feature = "stacks")]
    heap: heap::Written,
}

/// The encoder, at work on one ring.
struct RingEncoder<'a> {
    out: &'a mut Packets,
    tally: &'a mut Tally,
    bare_stages: Option<&'a Filter>,
    options: &'a Options,
    process: &'a Process,
    sequence: &'a mut Sequence,
    thread: &'a mut Option<Thread>,
    templates: &'a mut KeyMap<Template>,
    track_templates: &'a mut usize,
    names: &'a mut Names,
    spans: &'a mut SpanTracks,
    parent_times: &'a mut ParentTimes,
    #[cfg(feature = "stacks")]
    heap: &'a mut heap::Written,
    context: Context<'a>,
    /// The piece of the clock map that the last record fell in.
    clock_piece: ClockPiece,
}

impl Encoder {
    pub fn new(options: Options, process: Process) -> Self {
        Self {
            out: Packets::default(),
            tally: Tally::default(),
            bare_stages: None,
            options,
            rings: Vec::new(),
            templates: KeyMap::default(),
            track_templates: 0,
            names: Names::new(process.uuid),
            spans: SpanTracks::default(),
            parent_times: ParentTimes::default(),
            #[cfg(feature = "stacks")]
            heap: heap::Written::default(),
            process,
        }
    }

    fn ring(&mut self, ring: usize) -> &mut RingState {
        for index in self.rings.len()..=ring {
            let sequence = Sequence::new(index, &self.options, &self.process, &mut self.out);
            self.rings.push(RingState { sequence, thread: None });
        }
        &mut self.rings[ring]
    }

    /// Lets `other`, a sibling whose packets go after these, carry on with `ring`.
    pub fn hand_over(&mut self, ring: usize, other: &mut Self) {
        std::mem::swap(self.ring(ring), other.ring(ring));
        // The heap profile's records are in the common ring.
        #[cfg(feature = "stacks")]
        if ring == 0 {
            std::mem::swap(&mut self.heap, &mut other.heap);
        }
        // Each encoder numbers names and templates in its own way.
        let RingState { sequence, thread } = other.ring(ring);
        sequence.close();
        thread
            .iter_mut()
            .flat_map(|thread| &mut thread.stack.nested)
            .for_each(|open| open.name = 0);
    }

    fn on_ring<'a>(&'a mut self, ring: usize, context: Context<'a>) -> RingEncoder<'a> {
        self.ring(ring);
        let RingState { sequence, thread } = &mut self.rings[ring];
        RingEncoder {
            out: &mut self.out,
            tally: &mut self.tally,
            bare_stages: self.bare_stages.as_ref(),
            options: &self.options,
            process: &self.process,
            sequence,
            thread,
            templates: &mut self.templates,
            track_templates: &mut self.track_templates,
            names: &mut self.names,
            spans: &mut self.spans,
            parent_times: &mut self.parent_times,
            #[cfg(feature = "stacks")]
            heap: &mut self.heap,
            context,
            clock_piece: ClockPiece::default(),
        }
    }

    /// Encodes the whole records of `batch`, and returns how many words they were.
    pub fn encode(&mut self, batch: Batch<'_>, context: Context<'_>) -> usize {
        self.encode_with(batch, context, |encoder, words, at| encoder.encode_fast(words, at))
    }

    /// The same, with `fast` in place of the fast path, so that a test can leave it out.
    fn encode_with(
        &mut self,
        batch: Batch<'_>,
        context: Context<'_>,
        mut fast: impl FnMut(&mut RingEncoder<'_>, &[Word], u64) -> usize,
    ) -> usize {
        if self.track_templates >= MAX_TRACK_TEMPLATES || self.spans.len() >= MAX_SPAN_TRACKS {
            (self.templates, self.track_templates, self.spans) = Default::default();
            self.rings.iter_mut().for_each(|ring| ring.sequence.templates = Default::default());
        }
        self.spans.start_batch();
        let (mut encoder, mut done) = (self.on_ring(batch.ring, context), 0);
        let position = |done: usize| batch.position.wrapping_add(done as u64);
        loop {
            done += fast(&mut encoder, &batch.words[done..], position(done));
            let Some(record) = Record::first(&batch.words[done..]) else { return done };
            let end = done + record.header.words();
            encoder.record(record, position(done), &batch.words[end..]);
            encoder.prepare_template(&record);
            done = end;
        }
    }

    /// Makes the packets from here on independent of all earlier ones.
    pub fn reopen(&mut self) {
        self.rings.iter_mut().for_each(|ring| ring.sequence.close());
    }

    /// Lets the packets of `ring` follow those of `earlier` on one sequence of the destination.
    #[cfg(all(feature = "system", unix))]
    pub fn reopen_after(&mut self, ring: usize, earlier: usize) {
        let floor = self.rings.get(earlier).map_or(0, |ring| ring.sequence.nanos);
        let sequence = &mut self.ring(ring).sequence;
        sequence.close();
        sequence.nanos = sequence.nanos.max(floor);
    }

    /// A fresh encoder for the same trace, with other sequence ids.
    pub fn sibling(&self, first_sequence_id: u32) -> Self {
        let options =
            Options { first_sequence_id: Some(first_sequence_id), ..self.options.clone() };
        Self::new(options, self.process.clone())
    }

    /// Writes an instant of solco's own on the process's track.
    pub fn note(&mut self, text: &str, nanos: u64, context: Context<'_>) {
        self.on_ring(0, context).note(text, nanos);
    }

    /// The part of `show_losses` that needs no earlier packet.
    pub fn loss_statistics(&mut self, total: u64, context: Context<'_>) {
        self.on_ring(0, context).loss_statistics(total);
    }

    /// Describes the process, so that even a trace without events loads and has a start.
    pub fn introduce(&mut self, context: Context<'_>) {
        self.on_ring(0, context).open_sequence(Time::Absolute(0));
    }

    /// Shows in the trace that `total` events have been lost so far.
    pub fn show_losses(&mut self, total: u64, context: Context<'_>) {
        self.on_ring(0, context).losses(total);
    }
}

impl RingEncoder<'_> {
    #[inline]
    fn nanos(&mut self, ticks: u64) -> u64 {
        self.clock_piece.nanos(ticks).unwrap_or_else(|| {
            self.clock_piece = self.context.clock.piece(ticks);
            self.clock_piece.nanos(ticks).unwrap_or_default()
        })
    }

    #[inline]
    fn time_of(&mut self, record: &Record<'_>) -> Time {
        if record.header.has(flag::BOOT_TIME) {
            Time::Absolute(record.time)
        } else {
            Time::Running(self.nanos(record.time))
        }
    }

    #[inline(always)]
    fn open_sequence(&mut self, time: Time) {
        if !self.sequence.is_open {
            self.reopen_sequence(time);
        }
    }

    #[cold]
    fn reopen_sequence(&mut self, time: Time) {
        self.spans.start_sequence();
        self.sequence.open(self.out, self.process, self.thread.as_ref(), time);
    }
}
