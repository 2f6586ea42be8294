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

use cursor::{Cursor, REACH, ROOM_BYTES, Room};

use super::RingEncoder;
use super::interning::Names;
use super::key_map::KeyMap;
use super::proto::track_event::Type;
use super::sequence::{BOOTTIME, Sequence, Time};
use super::span_tracks::SpanTracks;
use super::templates::{Shape, Template};
use super::thread::{MAX_DEPTH, Open, Thread};
use super::wire::field::{self, descriptor, event, packet};
use super::wire::short_varint;
use crate::clock::{ClockMap, Segment};
use crate::record::layout::{BARE_WORDS, Header, Kind, Label, Tag, Word, flag};

/// No word of a field becomes more than 16 bytes, so every length fits into two.
const MAX_FIELD_WORDS: usize = 960;
/// Leaves room for the longest record and the descriptor of its track.
const LAST_START: usize = REACH - (24 << 10);

struct FastPath<'a> {
    templates: &'a KeyMap<Template>,
    names: &'a Names,
    clock: &'a ClockMap,
    spans: &'a mut SpanTracks,
    sequence: &'a mut Sequence,
    thread: &'a mut Thread,
    segment: Segment,
    seed: u64,
    written: u64,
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
        const HEAD: u64 = (field::PACKET << 3 | 2 | 1 << 8 | packet::TIMESTAMP << 19) as u64;
        let (start, (delta, len)) = (self.at + 2, short_varint(delta));
        let head = HEAD + (((len + rest) as u64) << 8) + (u64::from(delta) << 24);
        self.put(head.to_le_bytes(), 3 + len);
        start
    }
}

impl RingEncoder<'_> {
    /// Encodes the usual records at the start of `words`, and returns their length.
    pub(super) fn encode_fast(&mut self, words: &[Word], position: u64) -> usize {
        let sequence = &mut *self.sequence;
        let is_usual = |thread: &&mut Thread| sequence.is_open && thread.floor <= sequence.nanos;
        let Some(thread) = self.thread.as_mut().filter(is_usual) else { return 0 };
        let mut path = FastPath {
            templates: self.templates,
            names: self.names,
            clock: self.context.clock,
            spans: self.spans,
            sequence,
            thread,
            segment: self.segment,
            seed: self.process.uuid,
            written: 0,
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
        done
    }
}

impl<'a> FastPath<'a> {
    /// Returns how many words it took, and how many bytes they became.
    #[inline(never)]
    fn run(&mut self, room: &mut Room, words: &[Word], position: u64) -> (usize, usize) {
        let (mut rest, mut filled) = (words, 0);
        let end_position = position.wrapping_add(words.len() as u64);
        while filled <= LAST_START
            && let Some((record, after)) = rest.split_first_chunk::<BARE_WORDS>()
        {
            let [header, ticks] = record.map(u64::from_ne_bytes);
            let (header, mut out) = (Header(header), Cursor { room, at: filled });
            let next = if header.is(Kind::ScopeEnd) {
                self.scope_end(&mut out, header, ticks).map(|()| after)
            } else {
                let position = end_position.wrapping_sub(rest.len() as u64);
                self.record(&mut out, header, ticks, after, position)
            };
            let Some(next) = next else { break };
            (rest, filled) = (next, out.at);
        }
        (words.len() - rest.len(), filled)
    }

    /// Writes the record whose fields start `words`, and returns what follows them.
    #[inline(always)]
    fn record<'w>(
        &mut self,
        out: &mut Cursor<'_>,
        header: Header,
        ticks: u64,
        words: &'w [Word],
        position: u64,
    ) -> Option<&'w [Word]> {
        // Apart, so that the next record's place is known without waiting for this header.
        let (fields, rest) = match header.words().wrapping_sub(BARE_WORDS) {
            0 if header.is(Kind::ScopeBegin) => {
                return self.scope(out, header, ticks, (&[], words), position);
            }
            0 if header.is(Kind::Instant) => {
                return self.on_thread(out, header, ticks, &[]).map(|_| words);
            }
            len @ ..=MAX_FIELD_WORDS => words.split_at_checked(len)?,
            _ => return None,
        };
        out.at = match header.kind()? {
            Kind::ScopeBegin => return self.scope(out, header, ticks, (fields, rest), position),
            Kind::Instant => self.instant(out.room, out.at, header, ticks, fields),
            Kind::Counter => return self.counter(out, header, ticks, fields).map(|()| rest),
            Kind::SpanBegin => self.span_begin(out.room, out.at, header, ticks, (fields, rest)),
            Kind::SpanEnd => self.span_end(out.room, out.at, header, ticks, fields),
            Kind::Frame => self.frame(out.room, out.at, header, ticks, fields),
            Kind::ScopeArgs => self.thread.add_late(header.scope(), fields).then_some(out.at),
            _ => None,
        }?;
        Some(rest)
    }

    #[inline(always)]
    fn template(&self, shape: &Shape<'_>) -> Option<&'a Template> {
        let template = self.templates.get(shape.key)?;
        self.sequence.templates.contains(template.index as usize).then_some(template)
    }

    /// The time of `ticks`, and how long after the last packet it is, if that is not long.
    #[inline(always)]
    fn soon(&self, ticks: u64) -> Option<(u64, u32)> {
        let nanos = self.segment.early_nanos(ticks)?;
        let delta = nanos.wrapping_sub(self.sequence.nanos);
        (delta < 1 << 28).then_some((nanos, delta as u32))
    }

    #[inline(always)]
    fn open_event(&self, out: &mut Cursor<'_>, delta: u32) -> Starts {
        let packet = out.open_packet(delta, 0);
        out.piece(&self.sequence.event_start);
        Starts { packet, event: out.at }
    }

    /// The time of an event that is not on its thread's track, and so may come out of order.
    #[inline(always)]
    fn time(&self, header: Header, ticks: u64) -> Option<Time> {
        if header.has(flag::BOOT_TIME) {
            return Some(Time::Absolute(ticks));
        }
        self.segment.early_nanos(ticks).map(Time::Running)
    }

    /// Also returns the sequence's clock after this packet.
    #[inline(always)]
    fn open_event_at(&self, out: &mut Cursor<'_>, time: Time) -> Option<(Starts, u64)> {
        match time {
            Time::Running(nanos) if nanos >= self.sequence.nanos => {
                let delta = nanos - self.sequence.nanos;
                (delta < 1 << 28).then(|| (self.open_event(out, delta as u32), nanos))
            }
            _ => {
                let packet = out.open(field::PACKET);
                out.uint(packet::TIMESTAMP, time.nanos());
                out.uint(packet::CLOCK_ID, BOOTTIME.into());
                out.piece(&self.sequence.event_start);
                Some((Starts { packet, event: out.at }, self.sequence.nanos))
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
        let written = self.fields(out.room, out.at, fields, template)?;
        out.at = written.end as usize;
        out.close_event(starts);
        Some(written.name)
    }

    /// A begin or an instant on the thread's track.
    #[inline(always)]
    fn on_thread(
        &mut self,
        out: &mut Cursor<'_>,
        header: Header,
        ticks: u64,
        fields: &[Word],
    ) -> Option<u32> {
        let (template, (nanos, delta)) =
            (self.template(&Shape::plain(header, fields))?, self.soon(ticks)?);
        let starts = self.open_event(out, delta);
        out.piece(&template.event);
        let name = self.finish(out, starts, fields, template)?;
        (self.sequence.nanos, self.thread.floor) = (nanos, nanos);
        self.written += 1;
        Some(name)
    }

    #[inline(always)]
    fn scope<'w>(
        &mut self,
        out: &mut Cursor<'_>,
        begin: Header,
        ticks: u64,
        (fields, rest): (&[Word], &'w [Word]),
        position: u64,
    ) -> Option<&'w [Word]> {
        if self.thread.stack.len() >= MAX_DEPTH {
            return None;
        }
        let (name, end) = (self.on_thread(out, begin, ticks, fields)?, Header::scope_end(position));
        // Most scopes hold no other, and never need to go on the stack.
        if let Some(([next, ticks], rest)) = rest.split_first_chunk()
            && u64::from_ne_bytes(*next) == end.0
            && let Some(time) = self.soon(u64::from_ne_bytes(*ticks))
        {
            self.bare_end(out, time);
            return Some(rest);
        }
        self.thread.stack.push(Open { end, begin, name, has_late: false });
        Some(rest)
    }

    #[inline(always)]
    fn bare_end(&mut self, out: &mut Cursor<'_>, (nanos, delta): (u64, u32)) {
        out.open_packet(delta, self.sequence.scope_end.len.into());
        out.piece(&self.sequence.scope_end);
        (self.sequence.nanos, self.thread.floor) = (nanos, nanos);
    }

    #[inline(always)]
    fn scope_end(&mut self, out: &mut Cursor<'_>, header: Header, ticks: u64) -> Option<()> {
        let top = self.thread.stack.last().filter(|top| top.end == header)?;
        let time = self.soon(ticks)?;
        if top.has_late {
            out.at = self.end_with_arguments(out.room, out.at, header, time)?;
        } else {
            self.bare_end(out, time);
        }
        self.thread.stack.pop().map(drop)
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
        let starts = self.open_event(&mut out, delta);
        out.uint(event::TYPE, Type::SliceEnd as u64);
        for fields in self.thread.late.of(scope) {
            words_left = words_left.checked_sub(fields.len())?;
            out.at = self.fields(out.room, out.at, fields, &Template::default())?.end as usize;
        }
        out.close_event(starts);
        self.thread.late.remove(scope);
        (self.sequence.nanos, self.thread.floor) = (nanos, nanos);
        Some(out.at)
    }

    #[inline(never)]
    fn instant(
        &mut self,
        room: &mut Room,
        at: usize,
        header: Header,
        ticks: u64,
        fields: &[Word],
    ) -> Option<usize> {
        let mut out = Cursor { room, at };
        let shape = Shape::of_instant(header, fields, self.seed)?;
        let (template, (nanos, delta)) = (self.template(&shape)?, self.soon(ticks)?);
        let starts = self.open_event(&mut out, delta);
        out.piece(&template.event);
        self.finish(&mut out, starts, shape.rest, template)?;
        self.sequence.nanos = nanos;
        if shape.rest.len() == fields.len() {
            self.thread.floor = nanos;
        }
        self.written += 1;
        Some(out.at)
    }

    #[inline(always)]
    fn counter(
        &mut self,
        out: &mut Cursor<'_>,
        header: Header,
        ticks: u64,
        fields: &[Word],
    ) -> Option<()> {
        let shape = Shape::of_counter(header, fields, self.seed)?;
        let (&[label, value], template) = (shape.rest.try_into().ok()?, self.template(&shape)?);
        let (starts, nanos) = self.open_event_at(out, self.time(header, ticks)?)?;
        out.piece(&template.event);
        match (Label(u64::from_ne_bytes(label)).whole_tag()?, u64::from_ne_bytes(value)) {
            (Tag::Unsigned, huge) if huge > i64::MAX as u64 => return None,
            (Tag::Unsigned | Tag::Signed, value) => out.uint(event::COUNTER_VALUE, value),
            (Tag::Float, bits) => out.fixed64(event::DOUBLE_COUNTER_VALUE, bits),
            _ => return None,
        }
        out.close_short_event(starts);
        self.sequence.nanos = nanos;
        self.written += 1;
        Some(())
    }

    #[inline(never)]
    fn frame(
        &mut self,
        room: &mut Room,
        at: usize,
        header: Header,
        ticks: u64,
        fields: &[Word],
    ) -> Option<usize> {
        let (mut out, shape) = (Cursor { room, at }, Shape::of_frame(header, fields, self.seed)?);
        let template = self.template(&shape).filter(|_| !header.has(flag::BOOT_TIME))?;
        let (nanos, delta) = self.soon(ticks)?;
        let starts = self.open_event(&mut out, delta);
        out.uint(event::TYPE, Type::SliceEnd as u64);
        out.uint(event::TRACK_UUID, template.frame_track);
        out.close_short_event(starts);
        let starts = self.open_event(&mut out, 0);
        out.piece(&template.event);
        self.finish(&mut out, starts, shape.rest, template)?;
        self.sequence.nanos = nanos;
        self.written += 1;
        Some(out.at)
    }

    #[inline(never)]
    fn span_begin(
        &mut self,
        room: &mut Room,
        at: usize,
        header: Header,
        ticks: u64,
        (fields, rest): (&[Word], &[Word]),
    ) -> Option<usize> {
        let (mut out, shape) = (Cursor { room, at }, Shape::of_span(header, fields, self.seed)?);
        let (template, time) = (self.template(&shape)?, self.time(header, ticks)?);
        let span = (template.span_track, shape.place);
        let placement = self.spans.place(span, time, rest, self.sequence);
        if placement.needs_descriptor {
            let packet = out.open(field::PACKET);
            out.piece(&self.sequence.signature);
            let start = out.open(packet::TRACK_DESCRIPTOR);
            out.uint(descriptor::UUID, placement.uuid);
            out.raw(self.spans.description(template.span_track))?;
            out.close_event(Starts { packet, event: start });
        }
        let (starts, nanos) = self.open_event_at(&mut out, time)?;
        out.piece(&template.event);
        out.uint(event::TRACK_UUID, placement.uuid);
        self.finish(&mut out, starts, shape.rest, template)?;
        self.spans.begin(span, placement, self.sequence);
        self.sequence.nanos = nanos;
        self.written += 1;
        Some(out.at)
    }

    #[inline(never)]
    fn span_end(
        &mut self,
        room: &mut Room,
        at: usize,
        header: Header,
        ticks: u64,
        fields: &[Word],
    ) -> Option<usize> {
        let (mut out, shape) = (Cursor { room, at }, Shape::of_span(header, fields, self.seed)?);
        let template = self.template(&shape)?;
        let (starts, nanos) = self.open_event_at(&mut out, self.time(header, ticks)?)?;
        out.piece(&template.event);
        // If this record is left to `events` after all, that gets the same uuid.
        out.uint(event::TRACK_UUID, self.spans.end(shape.place, self.sequence));
        self.finish(&mut out, starts, super::events::without_task_id(shape.rest), template)?;
        self.sequence.nanos = nanos;
        Some(out.at)
    }
}
