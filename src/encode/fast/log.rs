//! An instant that is also a row of the log panel. `events` is the reference for this file.

use solco_format::field::{
    interned_data, log_message, log_message_body, trace_packet, track_event,
};

use super::cursor::{Cursor, Room};
use super::{FastPath, MAX_FIELD_WORDS, Next};
use crate::encode::annotations::log_row;
use crate::encode::templates::{Shape, Template};
use crate::record::field::MAX_NAME_BYTES;
use crate::record::layout::{Label, Tag, Word};
use crate::record::reader::{Field, FieldReader};

/// Leaves room for the lengths that grow when they are closed. A longer packet needs three bytes for its own.
const MAX_PACKET_BYTES: usize = (16 << 10) - 16;

impl FastPath<'_> {
    #[inline(never)]
    pub(super) fn log_message(
        &mut self,
        room: &mut Room,
        at: usize,
        words: &[Word],
    ) -> Option<usize> {
        let (mut out, next) = (Cursor { room, at }, Next::of(words)?);
        // The name is written a second time. A record with a track has another template.
        if next.fields.len() > MAX_FIELD_WORDS - MAX_NAME_BYTES / 8 {
            return None;
        }
        let template = self.template(&Shape::plain(next.header, next.fields))?;
        let ((nanos, delta), iid) = (self.soon(next.ticks)?, self.sequence.last_log.get() + 1);
        let starts = self.open_event(&mut out, delta);
        out.piece(&template.event);
        self.fields(&mut out, next.fields, template)?;
        let message = out.open(track_event::LOG_MESSAGE);
        out.uint(log_message::SOURCE_LOCATION_IID, next.header.callsite().into());
        out.uint(log_message::BODY_IID, iid);
        out.uint(log_message::PRIO, next.header.log_level().into());
        out.close_short(message);
        out.close(starts.event);

        let (data, entry) =
            (out.open(trace_packet::INTERNED_DATA), out.open(interned_data::LOG_MESSAGE_BODY));
        out.uint(log_message_body::IID, iid);
        let body = out.open(log_message_body::BODY);
        if self.usual_row(&mut out, &next, template).is_none() {
            out.at = self.any_row(out.room, body, &next)?;
        }
        if out.at - starts.packet > MAX_PACKET_BYTES {
            return None;
        }
        out.close(body);
        out.close(entry);
        out.close(data);
        out.close(starts.packet);
        self.sequence.last_log.set(iid);
        (self.now, self.floor, self.written) = (nanos, nanos, self.written + 1);
        Some(out.at)
    }

    /// Writes the row, if that has only whole numbers, booleans and texts.
    #[inline(always)]
    fn usual_row(&self, out: &mut Cursor<'_>, next: &Next<'_>, template: &Template) -> Option<()> {
        match template.name_role {
            Some(_) => out.row_text(&FieldReader(next.fields).find(|it| it.tag == Tag::Name)?)?,
            None => out.raw(self.catalog.site(next.header.callsite())?.title().as_bytes())?,
        }
        let (mut keys, mut words) = (template.row_keys.iter(), next.fields);
        while let Some((label, rest)) = words.split_first() {
            let label = Label(u64::from_ne_bytes(*label));
            let (body, rest) = rest.split_at_checked(label.bytes().div_ceil(8))?;
            words = rest;
            if label.is(Tag::Name) {
                continue;
            }
            let key = keys.next().filter(|_| label.is_value() && !label.is(Tag::List))?;
            if key.is_empty() {
                continue;
            }
            out.raw(key.as_bytes())?;
            match (label.whole_tag()?, body.first().copied().map(u64::from_ne_bytes)) {
                (Tag::Unsigned, Some(number)) => out.decimal(number)?,
                (Tag::Signed, Some(number)) => {
                    out.put(*b"-", usize::from((number as i64) < 0));
                    out.decimal((number as i64).unsigned_abs())?;
                }
                (Tag::Bool, _) => out.raw(if label.extra() != 0 { b"true" } else { b"false" })?,
                (Tag::Text, Some(_)) => out.row_text(&Field { tag: Tag::Text, label, body })?,
                _ => return None,
            }
        }
        Some(())
    }

    #[inline(never)]
    fn any_row(&self, room: &mut Room, at: usize, next: &Next<'_>) -> Option<usize> {
        let mut out = Cursor { room, at };
        out.raw(
            log_row(FieldReader(next.fields), self.catalog.site(next.header.callsite())?)
                .as_bytes(),
        )?;
        Some(out.at)
    }
}

impl Cursor<'_> {
    #[inline(always)]
    fn row_text(&mut self, text: &Field<'_>) -> Option<()> {
        (!text.label.is_cut()).then(|| self.plain_text(text.label.bytes(), text.body))?
    }

    #[inline(always)]
    fn decimal(&mut self, number: u64) -> Option<()> {
        self.raw(itoa::Buffer::new().format(number).as_bytes())
    }
}
