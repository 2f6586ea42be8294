//! A record's arguments, flows and run-time name. `annotations` is the reference for this file.

use super::FastPath;
use super::cursor::{BYTES, Cursor, Room, VARINT};
use crate::encode::own_keys::{OwnKey, OwnKeys};
use crate::encode::templates::Template;
use crate::encode::wire::field::{annotation, event};
use crate::record::layout::{Label, Outcome, Tag, Word};

#[inline(always)]
fn word(words: &mut &[Word]) -> Option<u64> {
    words.split_off_first().copied().map(u64::from_ne_bytes)
}

#[inline(always)]
fn body<'a>(label: Label, words: &mut &'a [Word]) -> Option<&'a [Word]> {
    words.split_off(..label.bytes().div_ceil(8))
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
        let [outer, inner] = [event::ANNOTATION << 3 | BYTES, annotation::NAME_IID << 3 | VARINT];
        self.put((outer | inner << 16 | (keys.iid(key) as u32) << 24).to_le_bytes(), 4);
        self.uint(field, value);
        self.close_short(start);
    }
}

/// What `FastPath::fields` wrote.
pub(super) struct Written {
    pub end: u32,
    /// The id of the run-time name, or 0.
    pub name: u32,
}

impl FastPath<'_> {
    /// Writes `words` from `at` on.
    #[inline(always)]
    pub(super) fn fields(
        &self,
        room: &mut Room,
        at: usize,
        mut words: &[Word],
        template: &Template,
    ) -> Option<Written> {
        let (mut out, mut keys) = (Cursor { room, at }, template.keys.iter());
        let (mut lacks_name, mut name) = (template.name_role, 0);
        let own = |out: &mut Cursor<'_>, key, field, value| {
            self.sequence
                .has_own_keys
                .then(|| out.own_argument(template.own_keys, key, field, value))
        };
        while let Some(label) = word(&mut words).map(Label) {
            let start = out.at + 2;
            match label.whole_tag()? {
                Tag::Unsigned => {
                    out.piece(keys.next()?);
                    out.uint(annotation::UINT, below_2_63(word(&mut words)?)?);
                    out.close_short(start);
                }
                Tag::Text => {
                    out.piece(keys.next()?);
                    out.text(annotation::STRING, label, body(label, &mut words)?)?;
                    out.close(start);
                }
                Tag::Flow => out.fixed64(event::FLOW_ID, word(&mut words)?),
                Tag::FlowEnd => out.fixed64(event::TERMINATING_FLOW_ID, word(&mut words)?),
                Tag::Task => own(&mut out, OwnKey::TaskId, annotation::UINT, word(&mut words)?)?,
                Tag::Parent => {
                    own(&mut out, OwnKey::ParentTaskId, annotation::UINT, word(&mut words)?)?;
                }
                Tag::TaskEnd => {
                    let outcome = Outcome::from_byte(label.extra() as u8)? as u64;
                    own(&mut out, OwnKey::Outcome, annotation::STRING_IID, outcome)?;
                    own(&mut out, OwnKey::Polls, annotation::UINT, word(&mut words)?)?;
                    let busy = self.clock.duration(word(&mut words)?);
                    own(&mut out, OwnKey::BusyNanos, annotation::UINT, busy)?;
                }
                Tag::Name => {
                    name =
                        self.name(&mut out, lacks_name.take()?, label, body(label, &mut words)?)?;
                }
                Tag::Key => {
                    out.open(event::ANNOTATION);
                    out.text(annotation::NAME, label, body(label, &mut words)?)?;
                    // A later list may have to give way to what the begin has under its key.
                    scalar(&mut out, Label(word(&mut words)?), &mut words)?;
                    out.close(start);
                }
                Tag::List => {
                    out.piece(keys.next()?);
                    (out.at, words) = list(out.room, out.at, label, words)?;
                    out.close(start);
                }
                _ => {
                    out.piece(keys.next()?);
                    scalar(&mut out, label, &mut words)?;
                    out.close_short(start);
                }
            }
        }
        lacks_name.is_none().then_some(Written { end: out.at as u32, name })
    }

    #[inline(always)]
    fn name(&self, out: &mut Cursor<'_>, role: u16, label: Label, text: &[Word]) -> Option<u32> {
        match self.names.find(role, label, text) {
            Some(iid) if self.sequence.names.contains(iid as usize) => {
                out.uint(event::NAME_IID, iid.into());
                Some(iid)
            }
            None if self.names.is_full() && role == 0 => {
                out.text(event::NAME, label, text).map(|()| 0)
            }
            _ => None,
        }
    }
}

#[inline(always)]
fn scalar(out: &mut Cursor<'_>, label: Label, words: &mut &[Word]) -> Option<()> {
    match label.whole_tag()? {
        Tag::Unsigned => out.uint(annotation::UINT, below_2_63(word(words)?)?),
        Tag::Signed => out.uint(annotation::INT, word(words)?),
        Tag::Float => out.fixed64(annotation::DOUBLE, word(words)?),
        Tag::Bool => out.uint(annotation::BOOL, label.extra().into()),
        Tag::Text => out.text(annotation::STRING, label, body(label, words)?)?,
        Tag::None => {
            out.key(annotation::STRING, BYTES);
            out.put(*b"\x04None", 5);
        }
        Tag::Wide => {
            let (low, high) = (below_2_63(word(words)?)?, word(words)?);
            let field = if label.extra() == 1 { annotation::INT } else { annotation::UINT };
            (high == 0).then(|| out.uint(field, low))?;
        }
        _ => return None,
    }
    Some(())
}

/// Writes the items of a list that has some, and no lists among them.
#[inline(never)]
fn list<'a>(
    room: &mut Room,
    at: usize,
    label: Label,
    mut words: &'a [Word],
) -> Option<(usize, &'a [Word])> {
    let mut out = Cursor { room, at };
    for _ in 0..label.extra() {
        let start = out.open(annotation::ITEM);
        scalar(&mut out, Label(word(&mut words)?), &mut words)?;
        out.close(start);
    }
    (label.extra() != 0).then_some((out.at, words))
}
