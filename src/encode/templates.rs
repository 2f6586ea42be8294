//! Templates: the bytes that all events of one callsite, kind and track have in common.

use std::cell::Cell;

use solco_format::field::{debug_annotation, track_event};
use solco_format::hash::{SPREAD, mix};
use solco_format::proto::track_event::Type;

use super::RingEncoder;
use super::annotations::is_in_log_row;
use super::catalog::Interned;
use super::interning::{EventTitle, role};
use super::key_map::mix_all;
use super::own_keys::OwnKeys;
use super::wire::{Packets, Piece};
use crate::record::layout::{Group, Header, Kind, Label, Tag, Word, flag};
use crate::record::reader::{FieldReader, Record};

/// A program can make up tracks and counters without end. Past this many templates for those, or
/// this many tracks of spans, the encoder forgets them all and starts again.
pub(super) const MAX_TRACK_TEMPLATES: usize = 3000;
pub(super) const MAX_SPAN_TRACKS: usize = 16 << 10;

#[derive(Default)]
pub(super) struct Template {
    /// The TrackEvent's type, track, name, category and location, as far as they are constant.
    pub event: Piece<32>,
    /// The start of each argument, up to its value.
    pub keys: Box<[Piece<8>]>,
    /// Its bit in `Sequence::templates`.
    pub index: u32,
    /// The latest `SpanTracks::epoch` in which that bit was seen to be set.
    pub ready_in: Cell<u64>,
    /// For a span's begin, an index into `SpanTracks`.
    pub span_track: u32,
    /// For a frame mark or a delegation, the uuid of its track.
    pub track: u64,
    pub own_keys: OwnKeys,
    /// The role of the name that each record brings, unless `event` has the name.
    pub name_role: Option<u16>,
    /// For a log message, what goes before each argument in its row. It is empty for those that add nothing there.
    pub row_keys: Box<[Box<str>]>,
    /// A first argument that is likely to recur, as a level does: its two words, and its bytes.
    pub usual_first: ([Word; 2], Piece<24>),
}

/// A record, divided into what chooses its template and what is written each time.
pub(super) struct Shape<'a> {
    pub key: u64,
    /// A span's id.
    pub track_id: u64,
    /// The fields after those that are part of `key`.
    pub rest: &'a [Word],
}

impl<'a> Shape<'a> {
    /// The shape of a record that has no track.
    #[inline(always)]
    pub fn plain(header: Header, fields: &'a [Word]) -> Self {
        Self { key: header.without_words().0, track_id: 0, rest: fields }
    }

    #[inline(always)]
    pub fn of_span_begin(header: Header, fields: &'a [Word], seed: u64) -> Option<Self> {
        let mut shape = Self::of_span_end(header, fields)?;
        let group = Label(u64::from_ne_bytes(*fields.first()?)).extra();
        shape.key ^= u64::from(group).wrapping_mul(SPREAD);
        shape.with_leading(&[Tag::Track], seed)
    }

    #[inline(always)]
    pub fn of_span_end(header: Header, fields: &'a [Word]) -> Option<Self> {
        let (track_id, rest) = fields.split_first_chunk()?;
        let [label, track_id] = track_id.map(u64::from_ne_bytes);
        Label(label).is(Tag::TrackId).then_some(Self { track_id, ..Self::plain(header, rest) })
    }

    #[inline(always)]
    pub fn of_instant(header: Header, fields: &'a [Word], seed: u64) -> Option<Self> {
        Self::plain(header, fields).with_leading(&[Tag::Track], seed)
    }

    #[inline(always)]
    pub fn of_counter(header: Header, fields: &'a [Word], seed: u64) -> Option<Self> {
        Self::plain(header, fields).with_leading(&[Tag::Track, Tag::Name, Tag::Unit], seed)
    }

    #[inline(always)]
    pub fn of_frame(header: Header, fields: &'a [Word], seed: u64) -> Option<Self> {
        Self::plain(header, fields).with_leading(&[Tag::Name], seed)
    }

    #[inline(always)]
    pub fn of_delegation(header: Header, fields: &'a [Word], seed: u64) -> Option<Self> {
        Self::plain(header, fields).with_leading(&[Tag::Caller], seed)
    }

    /// Makes the leading fields with these tags part of the key.
    #[inline(always)]
    fn with_leading(mut self, tags: &[Tag], seed: u64) -> Option<Self> {
        while let Some(label) = self.rest.first().map(|word| Label(u64::from_ne_bytes(*word)))
            && tags.iter().any(|tag| label.is(*tag))
        {
            let field = self.rest.split_off(..1 + label.bytes().div_ceil(8))?;
            self.key = mix_all(mix(self.key, seed), field);
        }
        Some(self)
    }
}

/// The same for all samples that one callsite records for one counter.
#[inline(always)]
pub(crate) fn counter_key(header: Header, fields: &[Word]) -> u64 {
    let header = Header::new(Kind::Counter, header.callsite(), 0);
    Shape::of_counter(header, fields, 0).map_or(0, |shape| shape.key)
}

impl RingEncoder<'_> {
    /// Makes the template of a record that has just been written field by field, and tells the
    /// sequence whatever it uses.
    pub(super) fn prepare_template(&mut self, record: &Record<'_>) -> Option<()> {
        let (header, fields, seed) = (record.header, record.fields.0, self.process.uuid);
        let (kind, shape) = match header.kind()? {
            Kind::ScopeBegin => (Type::SliceBegin, Shape::plain(header, fields)),
            Kind::Instant => (Type::Instant, Shape::of_instant(header, fields, seed)?),
            Kind::Counter => (Type::Counter, Shape::of_counter(header, fields, seed)?),
            Kind::Frame if !header.has(flag::AFTER_GAP) => {
                (Type::SliceBegin, Shape::of_frame(header, fields, seed)?)
            }
            Kind::Delegation => (Type::SliceBegin, Shape::of_delegation(header, fields, seed)?),
            Kind::SpanBegin => (Type::SliceBegin, Shape::of_span_begin(header, fields, seed)?),
            Kind::SpanEnd => (Type::SliceEnd, Shape::of_span_end(header, fields)?),
            _ => return None,
        };
        // The fast path writes the time of a thread's own events only as a delta.
        let is_on_thread = kind == Type::Instant || header.is(Kind::ScopeBegin);
        let known = self.templates.get(shape.key).map(|template| template.index as usize);
        if known.is_some_and(|index| self.sequence.templates.contains(index))
            || is_on_thread && header.has(flag::BOOT_TIME)
            || !self.sequence.is_open
        {
            return None;
        }
        let site = self.context.catalog.site(header.callsite()).filter(|it| self.wants(it))?;
        // Only what is in the key may go into the template.
        let constant = FieldReader(&fields[..fields.len() - shape.rest.len()]);
        let constant = &Record { fields: constant, ..*record };

        let mut template = Template { own_keys: site.own_keys, ..Template::default() };
        let track = match header.kind()? {
            Kind::Counter => Some(self.counter_track_of(site, constant)),
            Kind::Frame => Some(self.frame_track(&site.name_of(constant))),
            Kind::Instant => self.named_track(constant).map(|track| track.uuid),
            Kind::Delegation => Some(self.sequence.uuid(constant.field(Tag::Caller)?.number())),
            Kind::SpanBegin => {
                let group = Group(constant.field(Tag::TrackId)?.label.extra());
                let track = self.named_track(constant);
                template.span_track = self.span_track(track, group, site);
                None
            }
            _ => None,
        };
        template.track = track.unwrap_or(0);
        let is_named = matches!(kind, Type::SliceBegin | Type::Instant);
        let identity = is_named.then(|| self.identify(site, constant));
        if identity.as_ref().is_some_and(|it| matches!(it.name, EventTitle::Inline(_))) {
            return None;
        }
        let brings_name = is_named && site.name.is_empty() && !header.is(Kind::Frame);
        template.name_role = brings_name.then(|| role(header));
        template.event = Piece::new(self.out, |out| {
            out.uint(track_event::TYPE, kind as u64);
            track.inspect(|uuid| out.uint(track_event::TRACK_UUID, *uuid));
            match identity {
                Some(identity) if brings_name => identity.write_without_name(out),
                Some(identity) => identity.write(out),
                None => {}
            }
        })?;
        let row_key =
            |(at, key): (usize, &Interned)| match is_in_log_row(at, &key.text, brings_name) {
                true => Box::default(),
                false => format!(" {}=", key.text).into(),
            };
        let logged = site.keys.iter().filter(|_| header.log_level() != 0);
        template.row_keys = logged.enumerate().map(row_key).collect();
        let first_key = site.keys.first().filter(|_| is_named);
        template.usual_first =
            first_key.and_then(|key| short_text(self.out, key.iid, shape.rest)).unwrap_or_default();
        let keys = site.keys.iter().filter(|_| is_named);
        template.keys = keys.map(|key| argument_start(self.out, key.iid)).collect::<Option<_>>()?;

        let index = known.unwrap_or(self.templates.len());
        if known.is_none() {
            let mut tags = constant.fields.map(|field| field.tag);
            *self.track_templates +=
                usize::from(tags.any(|tag| matches!(tag, Tag::Track | Tag::Name | Tag::Caller)));
            self.templates.insert(shape.key, Template { index: index as u32, ..template });
        }
        self.sequence.templates.insert(index);
        Some(())
    }
}

/// The first of `fields` and its bytes, if that is a plain text of one word.
fn short_text(out: &mut Packets, iid: u64, fields: &[Word]) -> Option<([Word; 2], Piece<24>)> {
    let words = fields.first_chunk()?;
    let text = FieldReader(words)
        .next()
        .filter(|it| it.label.is(Tag::Text) && it.body.len() == 1)?
        .plain_ascii()?;
    let bytes = Piece::new(out, |out| {
        out.message(track_event::DEBUG_ANNOTATIONS, |out| {
            out.uint(debug_annotation::NAME_IID, iid);
            out.bytes(debug_annotation::STRING_VALUE, text);
        })
    });
    Some((*words, bytes?))
}

fn argument_start(out: &mut Packets, iid: u64) -> Option<Piece<8>> {
    Piece::new(out, |out| {
        out.message(track_event::DEBUG_ANNOTATIONS, |out| out.uint(debug_annotation::NAME_IID, iid))
    })
}
