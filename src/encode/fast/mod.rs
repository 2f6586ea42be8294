//! The fast path: one loop over a batch, which copies templates and puts in the values.
//!
//! ```text
//! 0a length | 40 time | sequence id and flags | 5a length | template | values
//! ```
//!
//! It writes the packets that `events` would. At anything unusual it stops with nothing changed,
//! and leaves that one record to `events`: the first use of a name, a cut text, a GPU stage.

mod cursor;
mod fields;
mod log;
mod tracks;

use cursor::{BYTES, Cursor, REACH, ROOM_BYTES, Room};
use solco_format::field::{trace, trace_packet, track_event};
use solco_format::proto::track_event::Type;

use super::RingEncoder;
use super::delegation::ParentTimes;
use super::interning::Names;
use super::key_map::{FirstChoices, KeyMap};
use super::sequence::{BOOTTIME, Sequence};
use super::span_tracks::SpanTracks;
use super::templates::{Shape, Template};
use super::thread::{Open, Thread};
use super::wire::{Piece, short_varint};
use crate::clock::{ClockMap, ClockPiece};
use crate::record::layout::{BARE_WORDS, Header, Kind, Label, Tag, Word, flag};
use crate::record::reader::Record;

/// No word of a field becomes more than 16 bytes, so every length fits into two.
const MAX_FIELD_WORDS: usize = 960;
/// Leaves room for the longest record and the descriptor of its track.
const LAST_START: usize = REACH - (24 << 10);

/// What most records need is copied here, so that it is one load away.
struct FastPath<'a> {
    first_choices: FirstChoices<'a, Template>,
    epoch: u64,
    clock_piece: ClockPiece,
    /// The sequence's clock, and the time of the thread's last event.
    now: u64,
    floor: u64,
    event_start: Piece<16>,
    scope_end: Piece<16>,
    has_own_keys: bool,
    seed: u64,
    written: u64,
    templates: &'a KeyMap<Template>,
    names: &'a Names,
    clock: &'a ClockMap,
    catalog: &'a super::Catalog,
    sequence: &'a Sequence,
    spans: &'a mut SpanTracks,
    parent_times: &'a mut ParentTimes,
    thread: &'a mut Thread,
}

/// How a packet gives its time, in nanoseconds.
#[derive(Clone, Copy)]
enum When {
    /// So long after the sequence's clock, which it moves on.
    After(u32),
    Absolute(u64),
}

/// Where the bodies of a packet and of its TrackEvent start.
#[derive(Clone, Copy)]
struct Starts {
    packet: usize,
    event: usize,
}

impl Cursor<'_> {
    #[inline(always)]
    fn close_event(&mut self, starts: Starts) {
        if self.at - starts.packet < 0x80 {
            self.close_short_event(starts);
        } else {
            self.close(starts.event);
            self.close(starts.packet);
        }
    }

    #[inline(always)]
    fn close_short_event(&mut self, starts: Starts) {
        self.close_short(starts.event);
        self.close_short(starts.packet);
    }

    /// Starts a packet `delta` after the last one, with a length that counts `rest` bytes more.
    #[inline(always)]
    fn open_packet(&mut self, delta: u32, rest: usize) -> usize {
        /// Most deltas of a busy thread are short, and a load is the quickest way to their bytes.
        static SHORT: [u32; 4096] = {
            let (mut table, mut delta) = ([0; 4096], 0);
            while delta < table.len() {
                table[delta] = length_and_time(delta as u32) as u32;
                delta += 1;
            }
            table
        };
        let bytes = match SHORT.get(delta as usize) {
            Some(bytes) => u64::from(*bytes),
            None => length_and_time(delta),
        };
        let start = self.at + 2;
        let head = (bytes + rest as u64) << 8 | u64::from(trace::PACKET << 3 | BYTES);
        self.put(head.to_le_bytes(), 2 + usize::from(bytes as u8));
        start
    }
}

/// The length of a packet that has only this time, and then the time's field.
#[inline(always)]
const fn length_and_time(delta: u32) -> u64 {
    let (varint, len) = short_varint(delta);
    (1 + len as u64) | (trace_packet::TIMESTAMP as u64) << 11 | (varint as u64) << 16
}

impl RingEncoder<'_> {
    /// Encodes the usual records at the start of `words`, and returns their length.
    pub(super) fn encode_fast(&mut self, words: &[Word], position: u64) -> usize {
        let sequence = &mut *self.sequence;
        let is_usual = |thread: &&mut Thread| sequence.is_open && thread.floor <= sequence.nanos;
        let Some(thread) = self.thread.as_mut().filter(is_usual) else { return 0 };
        let mut path = FastPath {
            first_choices: self.templates.first_choices(),
            epoch: self.spans.epoch,
            clock_piece: self.clock_piece,
            now: sequence.nanos,
            floor: thread.floor,
            event_start: sequence.event_start,
            scope_end: sequence.scope_end,
            has_own_keys: sequence.has_own_keys,
            seed: self.process.uuid,
            written: 0,
            templates: self.templates,
            catalog: self.context.catalog,
            names: self.names,
            clock: self.context.clock,
            sequence,
            spans: self.spans,
            parent_times: self.parent_times,
            thread,
        };
        let mut done = 0;
        while let Some(room) = self.out.room(ROOM_BYTES).first_chunk_mut() {
            let (taken, bytes) = path.run(room, &words[done..], position.wrapping_add(done as u64));
            self.out.advance(bytes);
            done += taken;
            if bytes <= LAST_START {
                break;
            }
        }
        self.tally.written += path.written;
        path.thread.floor = path.floor;
        sequence.nanos = path.now;
        done
    }
}

/// Whether the late arguments are just the note of which first ones were lists, and so are none.
#[inline(always)]
fn is_only_lists(fields: &[Word]) -> bool {
    matches!(fields, [label, _] if Label(u64::from_ne_bytes(*label)).is(Tag::Lists))
}

/// A record of at most `MAX_FIELD_WORDS`, and the rest of its batch.
#[derive(Clone, Copy)]
struct Next<'w> {
    header: Header,
    ticks: u64,
    fields: &'w [Word],
    rest: &'w [Word],
}

impl<'w> Next<'w> {
    /// The length of the first record, if all of it is there.
    fn length(words: &[Word]) -> Option<usize> {
        Record::first(words).map(|record| record.header.words())
    }

    #[inline(always)]
    fn of(words: &'w [Word]) -> Option<Self> {
        let (start, words) = words.split_first_chunk::<BARE_WORDS>()?;
        let [header, ticks] = start.map(u64::from_ne_bytes);
        let len = Header(header).words().wrapping_sub(BARE_WORDS);
        let (fields, rest) = words.split_at_checked(len).filter(|_| len <= MAX_FIELD_WORDS)?;
        Some(Self { header: Header(header), ticks, fields, rest })
    }
}

/// Each function that is not inlined takes the words from its record on, writes from `at` on, and
/// returns where it stopped. They are apart so that each has the registers to itself.
impl<'a> FastPath<'a> {
    /// Returns how many words it took, and how many bytes they became.
    #[inline(never)]
    fn run(&mut self, room: &mut Room, words: &[Word], position: u64) -> (usize, usize) {
        let (mut done, mut filled) = (0, 0);
        while filled <= LAST_START
            && let Some(rest) = words.get(done..)
            && let Some(start) = rest.first_chunk::<BARE_WORDS>()
        {
            let [header, ticks] = start.map(u64::from_ne_bytes);
            let (header, mut out) = (Header(header), Cursor { room, at: filled });
            let position = position.wrapping_add(done as u64);
            // Bare records come first, so that the next one is found without waiting for a load.
            let step = if header.is_bare(Kind::ScopeBegin) {
                let next = Next { header, ticks, fields: &[], rest: &rest[BARE_WORDS..] };
                self.scope(&mut out, next, position).map(|ends| (BARE_WORDS + ends, out.at))
            } else if header.is_bare(Kind::ScopeEnd) {
                self.scope_end(&mut out, header, ticks).map(|()| (BARE_WORDS, out.at))
            } else if header.is_bare(Kind::Instant) && !header.has(flag::LOG_LEVEL) {
                let shape = Shape::plain(header, &[]);
                self.on_thread(&mut out, &shape, ticks).map(|_| (BARE_WORDS, out.at))
            } else if header.is(Kind::ScopeBegin) {
                let step = self.scope_with_fields(room, filled, rest, position);
                step.map(|(words, end)| (words as usize, end as usize))
            } else {
                let end = match header.kind() {
                    Some(Kind::Instant) if header.has(flag::LOG_LEVEL) => {
                        self.log_message(room, filled, rest)
                    }
                    Some(Kind::Instant) => self.instant(room, filled, rest),
                    Some(Kind::Counter) => self.counter(room, filled, rest),
                    Some(Kind::SpanBegin) => self.span_begin(room, filled, rest),
                    Some(Kind::SpanEnd) => self.span_end(room, filled, rest),
                    Some(Kind::Frame) => self.frame(room, filled, rest),
                    Some(Kind::Delegation) => self.delegation(room, filled, rest),
                    Some(Kind::ScopeArgs) => self.late_argument(rest).map(|()| filled),
                    Some(Kind::Skipped) => Next::length(rest).map(|_| filled),
                    _ => None,
                };
                end.map(|end| (header.words(), end))
            };
            let Some((words, end)) = step else { break };
            (done, filled) = (done + words, end);
        }
        (done, filled)
    }

    #[inline(always)]
    fn template(&self, shape: &Shape<'_>) -> Option<&'a Template> {
        match self.first_choices.get(shape.key) {
            Some(template) if template.ready_in.get() == self.epoch => Some(template),
            _ => self.search_for_template(shape.key),
        }
    }

    #[cold]
    #[inline(never)]
    fn search_for_template(&self, key: u64) -> Option<&'a Template> {
        let is_ready = |it: &&Template| self.sequence.templates.contains(it.index as usize);
        self.templates.get(key).filter(is_ready).inspect(|it| it.ready_in.set(self.epoch))
    }

    /// The time of `ticks`, and how long after the last packet it is, if that is not long.
    #[inline(always)]
    fn soon(&self, ticks: u64) -> Option<(u64, u32)> {
        let nanos = self.clock_piece.early_nanos(ticks)?;
        let delta = nanos.wrapping_sub(self.now);
        (delta < 1 << 28).then_some((nanos, delta as u32))
    }

    #[inline(always)]
    fn open_event(&self, out: &mut Cursor<'_>, delta: u32) -> Starts {
        let packet = out.open_packet(delta, 0);
        out.piece(&self.event_start);
        Starts { packet, event: out.at }
    }

    /// The time of an event that is not on its thread's track, and so may come out of order.
    #[inline(always)]
    fn time(&self, next: &Next<'_>) -> Option<When> {
        if next.header.has(flag::BOOT_TIME) {
            return Some(When::Absolute(next.ticks));
        }
        self.when(self.clock_piece.early_nanos(next.ticks)?)
    }

    #[inline(always)]
    fn when(&self, nanos: u64) -> Option<When> {
        match nanos.checked_sub(self.now) {
            Some(delta) => (delta < 1 << 28).then_some(When::After(delta as u32)),
            None => Some(When::Absolute(nanos)),
        }
    }

    /// Also returns the sequence's clock after this packet.
    #[inline(always)]
    fn open_event_at(&self, out: &mut Cursor<'_>, time: When) -> (Starts, u64) {
        match time {
            When::After(delta) => (self.open_event(out, delta), self.now + u64::from(delta)),
            When::Absolute(nanos) => {
                let packet = out.open(trace::PACKET);
                out.uint(trace_packet::TIMESTAMP, nanos);
                out.uint(trace_packet::TIMESTAMP_CLOCK_ID, BOOTTIME.into());
                out.piece(&self.event_start);
                (Starts { packet, event: out.at }, self.now)
            }
        }
    }

    /// Writes `fields` and ends the packet. Returns the id of the run-time name, or 0.
    #[inline(always)]
    fn finish(
        &self,
        out: &mut Cursor<'_>,
        starts: Starts,
        fields: &[Word],
        template: &Template,
    ) -> Option<u32> {
        if fields.is_empty() {
            out.close_short_event(starts);
            return template.name_role.is_none().then_some(0);
        }
        let name = self.fields(out, fields, template)?;
        out.close_event(starts);
        Some(name)
    }

    /// A begin or an instant, at a time that can be on the thread's track.
    #[inline(always)]
    fn in_order(&mut self, out: &mut Cursor<'_>, shape: &Shape<'_>, ticks: u64) -> Option<u32> {
        let (template, (nanos, delta)) = (self.template(shape)?, self.soon(ticks)?);
        let starts = self.open_event(out, delta);
        out.piece(&template.event);
        let name = self.finish(out, starts, shape.rest, template)?;
        (self.now, self.written) = (nanos, self.written + 1);
        Some(name)
    }

    #[inline(always)]
    fn on_thread(&mut self, out: &mut Cursor<'_>, shape: &Shape<'_>, ticks: u64) -> Option<u32> {
        self.in_order(out, shape, ticks).inspect(|_| self.floor = self.now)
    }

    /// Returns how many words after the begin it took too.
    #[inline(always)]
    fn scope(&mut self, out: &mut Cursor<'_>, begin: Next<'_>, position: u64) -> Option<usize> {
        if self.thread.stack.is_full() {
            return None;
        }
        let name = self.on_thread(out, &Shape::plain(begin.header, begin.fields), begin.ticks)?;
        let end = Header::scope_end(position);
        // Most scopes hold no other, and never need to go on the stack.
        if let Some([next, ticks]) = begin.rest.first_chunk()
            && u64::from_ne_bytes(*next) == end.0
            && let Some(time) = self.soon(u64::from_ne_bytes(*ticks))
        {
            self.bare_end(out, time);
            return Some(BARE_WORDS);
        }
        self.thread.stack.nested.push(Open { end, begin: begin.header, name, has_late: false });
        Some(0)
    }

    /// Also returns how many words it took.
    #[inline(never)]
    fn scope_with_fields(
        &mut self,
        room: &mut Room,
        at: usize,
        words: &[Word],
        position: u64,
    ) -> Option<(u16, u16)> {
        let (mut out, begin) = (Cursor { room, at }, Next::of(words)?);
        let ends = self.scope(&mut out, begin, position)?;
        Some(((begin.header.words() + ends) as u16, out.at as u16))
    }

    #[inline(always)]
    fn bare_end(&mut self, out: &mut Cursor<'_>, (nanos, delta): (u64, u32)) {
        out.open_packet(delta, self.scope_end.len.into());
        out.piece(&self.scope_end);
        (self.now, self.floor) = (nanos, nanos);
    }

    #[inline(always)]
    fn scope_end(&mut self, out: &mut Cursor<'_>, header: Header, ticks: u64) -> Option<()> {
        let top = self.thread.stack.nested.last().filter(|top| top.end == header)?;
        let time = self.soon(ticks)?;
        if top.has_late {
            out.at = self.end_with_arguments(out.room, out.at, header, time)?;
        } else {
            self.bare_end(out, time);
        }
        self.thread.stack.nested.pop().map(drop)
    }

    #[inline(never)]
    fn late_argument(&mut self, words: &[Word]) -> Option<()> {
        let next = Next::of(words)?;
        self.thread.add_late(next.header.scope(), next.fields).then_some(())
    }

    #[inline(never)]
    fn end_with_arguments(
        &mut self,
        room: &mut Room,
        at: usize,
        scope: Header,
        (nanos, delta): (u64, u32),
    ) -> Option<usize> {
        let (mut out, mut words_left) = (Cursor { room, at }, MAX_FIELD_WORDS);
        let (starts, mut template) = (self.open_event(&mut out, delta), Template::default());
        out.uint(track_event::TYPE, Type::SliceEnd as u64);
        let has_one = self.thread.late.of(scope).nth(1).is_none();
        for fields in self.thread.late.of(scope).filter(|it| !(has_one && is_only_lists(it))) {
            words_left = words_left.checked_sub(fields.len())?;
            if Label(u64::from_ne_bytes(*fields.first()?)).is(Tag::Allocated) {
                // Another late argument could have one of its keys.
                let site = self.catalog.site(self.thread.stack.nested.last()?.begin.callsite());
                template.own_keys = site.filter(|_| has_one)?.own_keys;
            }
            self.fields(&mut out, fields, &template)?;
        }
        out.close_event(starts);
        self.thread.late.remove(scope);
        (self.now, self.floor) = (nanos, nanos);
        Some(out.at)
    }

    #[inline(never)]
    fn instant(&mut self, room: &mut Room, at: usize, words: &[Word]) -> Option<usize> {
        let (mut out, next) = (Cursor { room, at }, Next::of(words)?);
        let shape = Shape::of_instant(next.header, next.fields, self.seed)?;
        self.in_order(&mut out, &shape, next.ticks)?;
        if shape.rest.len() == next.fields.len() {
            self.floor = self.now;
        }
        Some(out.at)
    }
}
