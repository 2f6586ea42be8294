//! An instant that is also a row of the log panel. `events` is the reference for this file.

use solco_format::field::{
    interned_data, log_message, log_message_body, trace_packet, track_event,
};

use super::cursor::{Cursor, Room};
use super::{FastPath, MAX_FIELD_WORDS, Next};
use crate::encode::annotations::log_row;
use crate::encode::templates::Shape;
use crate::record::field::MAX_NAME_BYTES;
use crate::record::layout::{Tag, Word};
use crate::record::reader::FieldReader;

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
        let (mut name, mut arguments, mut has_keys) = (None, 0, false);
        for field in FieldReader(next.fields) {
            match field.tag {
                Tag::Name => name = Some(field),
                Tag::Key => has_keys = true,
                _ => arguments += 1,
            }
        }
        if has_keys || arguments > usize::from(template.in_log_row) {
            out.at = self.row_with_fields(out.room, out.at, starts.packet, &next)?;
        } else if let Some(name) = name {
            out.text(log_message_body::BODY, name.label, name.body)?;
        } else {
            let body = out.open(log_message_body::BODY);
            out.raw(self.catalog.site(next.header.callsite())?.title().as_bytes())?;
            out.close(body);
        }
        [entry, data, starts.packet].into_iter().for_each(|start| out.close(start));
        self.sequence.last_log.set(iid);
        (self.now, self.floor, self.written) = (nanos, nanos, self.written + 1);
        Some(out.at)
    }

    /// The body of its packet starts at `packet`.
    #[inline(never)]
    fn row_with_fields(
        &self,
        room: &mut Room,
        at: usize,
        packet: usize,
        next: &Next<'_>,
    ) -> Option<usize> {
        let row = log_row(FieldReader(next.fields), self.catalog.site(next.header.callsite())?);
        if at - packet + row.len() > MAX_PACKET_BYTES {
            return None;
        }
        let mut out = Cursor { room, at };
        let body = out.open(log_message_body::BODY);
        out.raw(row.as_bytes())?;
        out.close(body);
        Some(out.at)
    }
}
