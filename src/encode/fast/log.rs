//! An instant that is also a row of the log panel. `events` is the reference for this file.

use super::cursor::{Cursor, Room};
use super::{FastPath, MAX_FIELD_WORDS, Next};
use crate::encode::templates::Shape;
use crate::encode::wire::field::{event, log, packet};
use crate::record::field::MAX_NAME_BYTES;
use crate::record::layout::{Tag, Word};
use crate::record::reader::FieldReader;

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
        let message = out.open(event::LOG_MESSAGE);
        out.uint(log::LOCATION_IID, next.header.callsite().into());
        out.uint(log::BODY_IID, iid);
        out.uint(log::PRIORITY, next.header.log_level().into());
        out.close_short(message);
        out.close(starts.event);

        let (data, entry) = (out.open(packet::INTERNED_DATA), out.open(log::BODIES));
        out.uint(log::IID, iid);
        if template.name_role.is_some() {
            let name = FieldReader(next.fields).find(|field| field.tag == Tag::Name)?;
            out.text(log::BODY, name.label, name.body)?;
        } else {
            let body = out.open(log::BODY);
            out.raw(self.catalog.site(next.header.callsite())?.title().as_bytes())?;
            out.close(body);
        }
        [entry, data, starts.packet].into_iter().for_each(|start| out.close(start));
        self.sequence.last_log.set(iid);
        (self.now, self.floor, self.written) = (nanos, nanos, self.written + 1);
        Some(out.at)
    }
}
