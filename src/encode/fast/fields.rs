//! A record's arguments, flows and run-time name. `annotations` is the reference for this file.

use solco_format::field::{debug_annotation, track_event};

use super::FastPath;
use super::cursor::{BYTES, Cursor, Room, VARINT};
use crate::encode::own_keys::{OwnKey, OwnKeys};
use crate::encode::templates::Template;
use crate::encode::wire::Piece;
use crate::record::layout::{Label, Outcome, Tag, Word};

type Words<'a> = std::slice::Iter<'a, Word>;

const UNSIGNED: Label = Label::new(Tag::Unsigned, false, 8, 0);

#[inline(always)]
fn word(words: &mut Words<'_>) -> Option<u64> {
    words.next().copied().map(u64::from_ne_bytes)
}

#[inline(always)]
fn body<'a>(label: Label, words: &mut Words<'a>) -> Option<&'a [Word]> {
    let (body, rest) = words.as_slice().split_at_checked((label.bytes() + 7) >> 3)?;
    *words = rest.iter();
    Some(body)
}

/// The viewer shows a larger number wrongly, so it has to become text.
#[inline(always)]
fn below_2_63(value: u64) -> Option<u64> {
    (value <= i64::MAX as u64).then_some(value)
}

impl Cursor<'_> {
    #[inline(always)]
    fn own_argument(&mut self, keys: OwnKeys, key: OwnKey, field: u32, value: u64) {
        let start = self.at + 2;
        let [outer, inner] =
            [track_event::DEBUG_ANNOTATIONS << 3 | BYTES, debug_annotation::NAME_IID << 3 | VARINT];
        self.put((outer | inner << 16 | (keys.iid(key) as u32) << 24).to_le_bytes(), 4);
        self.uint(field, value);
        self.close_short(start);
    }
}

impl FastPath<'_> {
    /// Writes the fields of a record, and returns the id of its run-time name, or 0.
    #[inline(always)]
    pub(super) fn fields(
        &self,
        out: &mut Cursor<'_>,
        words: &[Word],
        template: &Template,
    ) -> Option<u32> {
        let (mut words, mut keys, mut name) = (words.iter(), template.keys.iter(), None);
        if let (usual, bytes @ Piece { len: 1.., .. }) = &template.usual_first
            && words.as_slice().first_chunk() == Some(usual)
        {
            out.piece(bytes);
            words.nth(1);
            keys.next();
        }
        while let Some(label) = word(&mut words).map(Label) {
            let start = out.at + 2;
            // The most frequent come first, because a comparison is quicker than a jump table.
            if label.0 == UNSIGNED.0 {
                out.piece(keys.next()?);
                out.uint(debug_annotation::UINT_VALUE, below_2_63(word(&mut words)?)?);
                out.close_short(start);
            } else if label.is(Tag::Text) {
                out.piece(keys.next()?);
                out.text(debug_annotation::STRING_VALUE, label, body(label, &mut words)?)?;
                out.close(start);
            } else if label.is(Tag::Task) && self.has_own_keys {
                let id = word(&mut words)?;
                out.own_argument(
                    template.own_keys,
                    OwnKey::TaskId,
                    debug_annotation::UINT_VALUE,
                    id,
                );
            } else if label.0 as u8 >> 1 == Tag::Flow as u8 >> 1 {
                const { assert!(Tag::Flow as u8 | 1 == Tag::FlowEnd as u8) };
                match (label.is(Tag::Flow), word(&mut words)?) {
                    (true, id) => out.fixed64(track_event::FLOW_IDS, id),
                    (false, id) => out.fixed64(track_event::TERMINATING_FLOW_IDS, id),
                }
            } else if label.is(Tag::Name) && name.is_none() {
                name =
                    Some(self.name(out, template.name_role?, label, body(label, &mut words)?)?);
            } else if (label.0 as u8) < Tag::Key as u8 && !label.is(Tag::List) {
                out.piece(keys.next()?);
                scalar(out, label, &mut words)?;
                out.close_short(start);
            } else {
                if label.is(Tag::List) {
                    out.piece(keys.next()?);
                }
                let (own_keys, mut rest) = (template.own_keys, words.clone());
                out.at = self.other_field(out.room, (start, out.at), label, &mut rest, own_keys)?;
                words = rest;
            }
        }
        name.or(template.name_role.is_none().then_some(0))
    }

    /// Writes a field whose message starts at `start`, from `at` on, and returns its end.
    #[inline(never)]
    fn other_field(
        &self,
        room: &mut Room,
        (start, at): (usize, usize),
        label: Label,
        words: &mut Words<'_>,
        keys: OwnKeys,
    ) -> Option<usize> {
        let mut out = Cursor { room, at };
        match label.whole_tag()? {
            Tag::Parent if self.has_own_keys => {
                out.own_argument(
                    keys,
                    OwnKey::ParentTaskId,
                    debug_annotation::UINT_VALUE,
                    word(words)?,
                );
            }
            Tag::TaskEnd if self.has_own_keys => {
                let outcome = Outcome::from_byte(label.extra() as u8)? as u64;
                out.own_argument(
                    keys,
                    OwnKey::Outcome,
                    debug_annotation::STRING_VALUE_IID,
                    outcome,
                );
                out.own_argument(keys, OwnKey::Polls, debug_annotation::UINT_VALUE, word(words)?);
                let busy = self.clock.duration(word(words)?);
                out.own_argument(keys, OwnKey::BusyNanos, debug_annotation::UINT_VALUE, busy);
            }
            Tag::Allocated if self.has_own_keys => {
                out.own_argument(
                    keys,
                    OwnKey::AllocatedBytes,
                    debug_annotation::UINT_VALUE,
                    word(words)?,
                );
                out.own_argument(
                    keys,
                    OwnKey::Allocations,
                    debug_annotation::UINT_VALUE,
                    word(words)?,
                );
            }
            Tag::WakeDelay if self.has_own_keys => {
                let names = [OwnKey::WakeDelay, OwnKey::LongestWakeDelay];
                for (key, ticks) in names.into_iter().zip(body(label, words)?) {
                    let nanos = self.clock.duration(u64::from_ne_bytes(*ticks));
                    out.own_argument(keys, key, debug_annotation::UINT_VALUE, nanos);
                }
            }
            Tag::Items if self.has_own_keys => {
                out.own_argument(keys, OwnKey::Items, debug_annotation::UINT_VALUE, word(words)?);
            }
            Tag::SliceId | Tag::Owner | Tag::Activity => _ = body(label, words)?,
            Tag::Key => {
                out.open(track_event::DEBUG_ANNOTATIONS);
                out.text(debug_annotation::NAME, label, body(label, words)?)?;
                scalar(&mut out, Label(word(words)?), words)?;
                out.close(start);
            }
            Tag::List if label.extra() != 0 => {
                for _ in 0..label.extra() {
                    let start = out.open(debug_annotation::ARRAY_VALUES);
                    scalar(&mut out, Label(word(words)?), words)?;
                    out.close(start);
                }
                out.close(start);
            }
            _ => return None,
        }
        Some(out.at)
    }

    #[inline(always)]
    fn name(&self, out: &mut Cursor<'_>, role: u16, label: Label, text: &[Word]) -> Option<u32> {
        match self.names.find(role, label, text) {
            Some(iid) if self.sequence.names.contains(iid as usize) => {
                out.uint(track_event::NAME_IID, iid.into());
                Some(iid)
            }
            None if self.names.is_full() && role == 0 => {
                out.text(track_event::NAME, label, text).map(|()| 0)
            }
            _ => None,
        }
    }
}

#[inline(always)]
fn scalar(out: &mut Cursor<'_>, label: Label, words: &mut Words<'_>) -> Option<()> {
    match label.whole_tag()? {
        Tag::Unsigned => out.uint(debug_annotation::UINT_VALUE, below_2_63(word(words)?)?),
        Tag::Signed => out.uint(debug_annotation::INT_VALUE, word(words)?),
        Tag::Float => out.fixed64(debug_annotation::DOUBLE_VALUE, word(words)?),
        Tag::Bool => out.uint(debug_annotation::BOOL_VALUE, label.extra().into()),
        Tag::Text => out.text(debug_annotation::STRING_VALUE, label, body(label, words)?)?,
        Tag::None => {
            out.key(debug_annotation::STRING_VALUE, BYTES);
            out.put(*b"\x04None", 5);
        }
        Tag::Wide => {
            let (low, high) = (below_2_63(word(words)?)?, word(words)?);
            let field = if label.extra() == 1 {
                debug_annotation::INT_VALUE
            } else {
                debug_annotation::UINT_VALUE
            };
            (high == 0).then(|| out.uint(field, low))?;
        }
        _ => return None,
    }
    Some(())
}
