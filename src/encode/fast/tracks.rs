//! The events that are not on their thread's track. `events` is the reference for this file.

use solco_format::field::{trace, trace_packet, track_descriptor, track_event};
use solco_format::proto::track_event::Type;

use super::cursor::{Cursor, Room};
use super::{FastPath, Next, Starts, When, is_only_lists};
use crate::encode::delegation::nanos_of;
use crate::encode::events::without_task_id;
use crate::encode::templates::Shape;
use crate::record::layout::{Label, Tag, Word};

impl When {
    /// The same time, for the next packet.
    #[inline(always)]
    fn again(self) -> Self {
        if let Self::After(_) = self { Self::After(0) } else { self }
    }
}

impl FastPath<'_> {
    #[inline(never)]
    pub(super) fn counter(&mut self, room: &mut Room, at: usize, words: &[Word]) -> Option<usize> {
        let (mut out, next) = (Cursor { room, at }, Next::of(words)?);
        let shape = Shape::of_counter(next.header, next.fields, self.seed)?;
        let (&[label, value], template) = (shape.rest.try_into().ok()?, self.template(&shape)?);
        let (starts, now) = self.open_event_at(&mut out, self.time(&next)?);
        out.piece(&template.event);
        let (label, value) = (Label(u64::from_ne_bytes(label)), u64::from_ne_bytes(value));
        if label.is(Tag::Unsigned) && value <= i64::MAX as u64 || label.is(Tag::Signed) {
            out.uint(track_event::COUNTER_VALUE, value);
        } else {
            label.is(Tag::Float).then(|| out.fixed64(track_event::DOUBLE_COUNTER_VALUE, value))?;
        }
        out.close_short_event(starts);
        (self.now, self.written) = (now, self.written + 1);
        Some(out.at)
    }

    #[inline(never)]
    pub(super) fn frame(&mut self, room: &mut Room, at: usize, words: &[Word]) -> Option<usize> {
        let (mut out, next) = (Cursor { room, at }, Next::of(words)?);
        let shape = Shape::of_frame(next.header, next.fields, self.seed)?;
        let (template, time) = (self.template(&shape)?, self.time(&next)?);
        let now = self.end_on(&mut out, template.track, time);
        let (starts, _) = self.open_event_at(&mut out, time.again());
        out.piece(&template.event);
        self.finish(&mut out, starts, shape.rest, template)?;
        (self.now, self.written) = (now, self.written + 1);
        Some(out.at)
    }

    #[inline(never)]
    pub(super) fn delegation(
        &mut self,
        room: &mut Room,
        at: usize,
        words: &[Word],
    ) -> Option<usize> {
        let (mut out, next) = (Cursor { room, at }, Next::of(words)?);
        let shape = Shape::of_delegation(next.header, next.fields, self.seed)?;
        let template = self.template(&shape)?;
        let convert = || {
            self.clock_piece
                .early_nanos(next.ticks)
                .unwrap_or_else(|| nanos_of(next.ticks, self.clock))
        };
        let nanos = self.parent_times.nanos(next.ticks, convert);
        let time = self.when(nanos)?;
        let (starts, now) = self.open_event_at(&mut out, time);
        out.piece(&template.event);
        self.finish(&mut out, starts, shape.rest, template)?;
        self.end_on(&mut out, template.track, time.again());
        (self.now, self.written) = (now, self.written + 1);
        Some(out.at)
    }

    /// Returns the sequence's clock after this packet.
    #[inline(always)]
    fn end_on(&self, out: &mut Cursor<'_>, track: u64, time: When) -> u64 {
        let (starts, now) = self.open_event_at(out, time);
        out.uint(track_event::TYPE, Type::SliceEnd as u64);
        out.uint(track_event::TRACK_UUID, track);
        out.close_short_event(starts);
        now
    }

    #[inline(never)]
    pub(super) fn span_begin(
        &mut self,
        room: &mut Room,
        at: usize,
        words: &[Word],
    ) -> Option<usize> {
        let (mut out, next) = (Cursor { room, at }, Next::of(words)?);
        let shape = Shape::of_span_begin(next.header, next.fields, self.seed)?;
        let (template, time) = (self.template(&shape)?, self.time(&next)?);
        let loan = match time {
            When::After(_) => {
                self.spans.lend(template.span_track, shape.track_id, next.rest, self.sequence)
            }
            _ => None,
        };
        let (starts, now);
        if let Some((_, false)) = loan {
            self.spans.cancel(shape.track_id);
            return None;
        } else if let Some((uuid, true)) = loan {
            (starts, now) = self.open_event_at(&mut out, time);
            out.put(uuid.0.to_le_bytes(), 8);
        } else {
            let uuid = self.sequence.uuid(shape.track_id);
            out.at = self.describe_span(out.room, out.at, uuid, template.span_track)?;
            (starts, now) = self.open_event_at(&mut out, time);
            out.uint(track_event::TRACK_UUID, uuid);
        }
        out.piece(&template.event);
        if self.finish(&mut out, starts, shape.rest, template).is_none() {
            self.spans.cancel(shape.track_id);
            return None;
        }
        (self.now, self.written) = (now, self.written + 1);
        Some(out.at)
    }

    #[inline(never)]
    fn describe_span(&self, room: &mut Room, at: usize, uuid: u64, track: u32) -> Option<usize> {
        let mut out = Cursor { room, at };
        let packet = out.open(trace::PACKET);
        out.piece(&self.sequence.signature);
        let descriptor = out.open(trace_packet::TRACK_DESCRIPTOR);
        out.uint(track_descriptor::UUID, uuid);
        out.raw(self.spans.description(track))?;
        out.close_event(Starts { packet, event: descriptor });
        Some(out.at)
    }

    #[inline(never)]
    pub(super) fn span_end(&mut self, room: &mut Room, at: usize, words: &[Word]) -> Option<usize> {
        let (mut out, next) = (Cursor { room, at }, Next::of(words)?);
        let shape = Shape::of_span_end(next.header, next.fields)?;
        let template = self.template(&shape)?;
        let (starts, now) = self.open_event_at(&mut out, self.time(&next)?);
        out.uint(track_event::TYPE, Type::SliceEnd as u64);
        // If this record is left to `events` after all, that gets the same uuid.
        match self.spans.take_back(shape.track_id) {
            Some(uuid) => out.put(uuid.0.to_le_bytes(), 8),
            None => out.uint(track_event::TRACK_UUID, self.sequence.uuid(shape.track_id)),
        }
        let fields = if is_only_lists(shape.rest) { &[] } else { without_task_id(shape.rest) };
        self.finish(&mut out, starts, fields, template)?;
        self.now = now;
        Some(out.at)
    }
}
