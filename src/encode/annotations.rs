//! Writes a record's arguments and flows into a TrackEvent.

use std::borrow::Cow;

use solco_format::field::{debug_annotation, track_event};
use solco_format::vocabulary::key;

use super::catalog::{Interned, SiteInfo};
use super::own_keys::{OwnKey, OwnKeys};
use super::wire::Packets;
use crate::clock::ClockMap;
use crate::record::field::CUT_MARK;
use crate::record::layout::{Outcome, Tag, Word};
use crate::record::reader::{Field, FieldReader};

/// Lists nest only as deep as a Rust type does, but a damaged buffer could claim more.
const MAX_LIST_DEPTH: usize = 32;

/// `keys` name the values that have no `Key` field before them.
pub(super) fn write(
    out: &mut Packets,
    mut fields: FieldReader<'_>,
    keys: &[Interned],
    own_keys: OwnKeys,
    clock: &ClockMap,
) {
    let (mut keys, mut own_key) = (keys.iter(), None);
    let own = |out: &mut Packets, key, number, value| {
        out.message(track_event::DEBUG_ANNOTATIONS, |out| {
            out.uint(debug_annotation::NAME_IID, own_keys.iid(key));
            out.uint(number, value);
        });
    };
    while let Some(field) = fields.next() {
        match field.tag {
            Tag::Key => own_key = Some(field),
            Tag::Flow => out.fixed64(track_event::FLOW_IDS, field.number()),
            Tag::FlowEnd => out.fixed64(track_event::TERMINATING_FLOW_IDS, field.number()),
            Tag::Task => own(out, OwnKey::TaskId, debug_annotation::UINT_VALUE, field.number()),
            Tag::Parent => {
                own(out, OwnKey::ParentTaskId, debug_annotation::UINT_VALUE, field.number())
            }
            Tag::TaskEnd => {
                if let Some(outcome) = Outcome::from_byte(field.label.extra() as u8) {
                    own(out, OwnKey::Outcome, debug_annotation::STRING_VALUE_IID, outcome as u64);
                }
                own(out, OwnKey::Polls, debug_annotation::UINT_VALUE, field.word(0));
                own(
                    out,
                    OwnKey::BusyNanos,
                    debug_annotation::UINT_VALUE,
                    clock.duration(field.word(1)),
                );
            }
            Tag::Allocated => {
                own(out, OwnKey::AllocatedBytes, debug_annotation::UINT_VALUE, field.word(0));
                own(out, OwnKey::Allocations, debug_annotation::UINT_VALUE, field.word(1));
            }
            Tag::WakeDelay => {
                let keys = [OwnKey::WakeDelay, OwnKey::LongestWakeDelay];
                for (index, key) in keys.into_iter().enumerate().take(field.body.len()) {
                    own(out, key, debug_annotation::UINT_VALUE, clock.duration(field.word(index)));
                }
            }
            Tag::Items => own(out, OwnKey::Items, debug_annotation::UINT_VALUE, field.number()),
            Tag::Name | Tag::Track | Tag::Unit | Tag::TrackId | Tag::GpuId | Tag::Lists => {}
            Tag::SliceId | Tag::Owner | Tag::Activity | Tag::Caller | Tag::Stack => {}
            _ => out.message(track_event::DEBUG_ANNOTATIONS, |out| {
                if let Some(key) = own_key.take() {
                    write_text(out, debug_annotation::NAME, &key);
                } else if let Some(key) = keys.next() {
                    out.uint(debug_annotation::NAME_IID, key.iid);
                } else {
                    out.bytes(debug_annotation::NAME, "value");
                }
                write_value(out, field, &mut fields, clock, 0);
            }),
        }
    }
}

/// Writes the fields of an end. Its arguments replace the begin's of the same key, but the viewer
/// keeps a list's items under keys of their own, and fails on a key that is both a value and a list.
/// So a list replaces a value as text, and whatever follows a list goes under `KEY_later`.
pub(super) fn write_late(
    out: &mut Packets,
    words: &[Word],
    site: Option<&SiteInfo>,
    clock: &ClockMap,
) {
    let (keys, own_keys) = site.map_or((&[][..], OwnKeys::default()), |it| (&it.keys, it.own_keys));
    let late_keys = FieldReader(words).filter(|it| it.tag == Tag::Key).map(|it| it.bytes());
    let own_keys = late_keys.fold(own_keys, OwnKeys::beside);
    let lists = FieldReader(words).find(|it| it.tag == Tag::Lists).map_or(0, |it| it.number());
    // Fields are written in runs, between the arguments that need care.
    let (mut run, mut fields) = (words, FieldReader(words));
    while let (before, Some(key)) = (fields.0.len(), fields.next()) {
        let is_same =
            |first: &Interned| key.tag == Tag::Key && first.text.as_bytes() == key.bytes();
        let Some(index) = keys.iter().position(is_same) else { continue };
        let follows_list = lists.checked_shr(index as u32).is_some_and(|lists| lists & 1 != 0);
        let Some(value) = fields.next().filter(|it| follows_list || it.tag == Tag::List) else {
            continue;
        };
        write(out, FieldReader(&run[..run.len() - before]), &[], own_keys, clock);
        if follows_list {
            out.message(track_event::DEBUG_ANNOTATIONS, |out| {
                out.bytes(debug_annotation::NAME, format!("{}_later", key.text()));
                write_value(out, value, &mut fields, clock, 0);
            });
        } else {
            write_note(out, &key.text(), &show(value, &mut fields, 0).unwrap_or_default());
        }
        run = fields.0;
    }
    write(out, FieldReader(run), &[], own_keys, clock);
}

/// The keys and values among `fields`, for people to read.
pub(crate) fn as_text<'a>(
    mut fields: FieldReader<'a>,
    site: &'a SiteInfo,
) -> impl Iterator<Item = (Cow<'a, str>, Cow<'a, str>)> {
    let (mut keys, mut own_key) = (site.keys.iter().map(|key| Cow::from(&key.text)), None);
    std::iter::from_fn(move || {
        loop {
            let field = fields.next()?;
            if field.tag == Tag::Key {
                own_key = Some(field.text());
            } else if let Some(value) = show(field, &mut fields, 0) {
                return Some((own_key.take().or_else(|| keys.next())?, value));
            }
        }
    })
}

/// Whether a log record's row shows its argument with this `index` and `key` anyway: as its level, or as the
/// message that it `is_named` after.
pub(super) fn is_in_log_row(index: usize, key: &str, is_named: bool) -> bool {
    index == 0 && matches!(key, key::LEVEL | "solco.level") || is_named && key == "message"
}

/// A row of the log panel: the event's name, and then `key=value` for each field.
pub(super) fn log_row<'a>(fields: FieldReader<'a>, site: &'a SiteInfo) -> Cow<'a, str> {
    let name = { fields }.find(|field| field.tag == Tag::Name);
    let mut row = name.map_or(site.title().into(), |name| name.text());
    for (index, (key, value)) in as_text(fields, site).enumerate() {
        // An empty message gives no name, and is not worth showing.
        if !is_in_log_row(index, &key, name.is_some() || value.is_empty()) {
            row.to_mut().extend([" ", &key, "=", &value]);
        }
    }
    row
}

/// A value as text, or `None` for a field that is not a value. A list takes its items from `rest`.
pub(super) fn show<'a>(
    field: Field<'a>,
    rest: &mut FieldReader<'a>,
    depth: usize,
) -> Option<Cow<'a, str>> {
    let wide = || u128::from(field.word(1)) << 64 | u128::from(field.word(0));
    Some(match field.tag {
        Tag::Unsigned => field.number().to_string().into(),
        Tag::Signed => (field.number() as i64).to_string().into(),
        Tag::Float => format!("{:?}", f64::from_bits(field.number())).into(),
        Tag::Bool => (if field.label.extra() != 0 { "true" } else { "false" }).into(),
        Tag::None => "None".into(),
        Tag::Text => field.text(),
        Tag::Wide if field.label.extra() == 1 => (wide() as i128).to_string().into(),
        Tag::Wide => wide().to_string().into(),
        Tag::List if depth < MAX_LIST_DEPTH => {
            let items = (0..field.label.extra()).map_while(|_| show(rest.next()?, rest, depth + 1));
            let items: Vec<_> =
                items.chain(field.label.is_cut().then_some(CUT_MARK.into())).collect();
            format!("[{}]", items.join(", ")).into()
        }
        _ => return None,
    })
}

/// Writes an argument of solco's own.
pub(super) fn write_note(out: &mut Packets, key: &str, text: &str) {
    out.message(track_event::DEBUG_ANNOTATIONS, |out| {
        out.bytes(debug_annotation::NAME, key);
        out.bytes(debug_annotation::STRING_VALUE, text);
    });
}

fn write_text(out: &mut Packets, number: u32, field: &Field<'_>) {
    match field.plain_ascii() {
        Some(bytes) => out.bytes(number, bytes),
        None => out.bytes(number, field.text().as_bytes()),
    }
}

fn write_value(
    out: &mut Packets,
    field: Field<'_>,
    rest: &mut FieldReader<'_>,
    clock: &ClockMap,
    depth: usize,
) {
    match field.tag {
        Tag::Unsigned => write_unsigned(out, field.number().into()),
        Tag::Signed => out.uint(debug_annotation::INT_VALUE, field.number()),
        Tag::Float => out.fixed64(debug_annotation::DOUBLE_VALUE, field.number()),
        Tag::Bool => out.uint(debug_annotation::BOOL_VALUE, field.label.extra().into()),
        Tag::Text => write_text(out, debug_annotation::STRING_VALUE, &field),
        Tag::Ticks => out.uint(debug_annotation::UINT_VALUE, clock.duration(field.number())),
        Tag::Wide => {
            let bits = u128::from(field.word(1)) << 64 | u128::from(field.word(0));
            match (field.label.extra() == 1, i64::try_from(bits as i128)) {
                (false, _) => write_unsigned(out, bits),
                (true, Ok(narrow)) => out.uint(debug_annotation::INT_VALUE, narrow as u64),
                (true, Err(_)) => {
                    out.bytes(debug_annotation::STRING_VALUE, (bits as i128).to_string())
                }
            }
        }
        Tag::List if depth < MAX_LIST_DEPTH => write_list(out, field, rest, clock, depth),
        _ => out.bytes(debug_annotation::STRING_VALUE, "None"),
    }
}

/// The viewer would show a number from 2^63 on as negative, so such a one becomes text.
fn write_unsigned(out: &mut Packets, value: u128) {
    match i64::try_from(value) {
        Ok(narrow) => out.uint(debug_annotation::UINT_VALUE, narrow as u64),
        Err(_) => out.bytes(debug_annotation::STRING_VALUE, value.to_string()),
    }
}

fn write_list(
    out: &mut Packets,
    list: Field<'_>,
    rest: &mut FieldReader<'_>,
    clock: &ClockMap,
    depth: usize,
) {
    for _ in 0..list.label.extra() {
        let Some(item) = rest.next() else { break };
        out.message(debug_annotation::ARRAY_VALUES, |out| {
            write_value(out, item, rest, clock, depth + 1)
        });
    }
    if list.label.is_cut() {
        out.message(debug_annotation::ARRAY_VALUES, |out| {
            out.bytes(debug_annotation::STRING_VALUE, CUT_MARK)
        });
    } else if list.label.extra() == 0 {
        // The viewer would drop the key of a list without items.
        out.bytes(debug_annotation::STRING_VALUE, "[]");
    }
}
