//! Tells a sequence each name once, so that its events carry only numbers.

use std::borrow::Cow;

use solco_format::field::track_event;
use solco_format::hash::mix;
use solco_format::proto::{
    DebugAnnotationName, EventCategory, EventName, InternedData, SourceLocation, TracePacket,
};
use solco_format::vocabulary::prefix;

use super::catalog::SiteInfo;
use super::key_map::{KeyMap, mix_all};
use super::wire::Packets;
use super::{RingEncoder, own_keys};
use crate::record::layout::{Header, Label, Tag, Word, flag};
use crate::record::reader::{FieldReader, Record};

/// Later run-time names are written out each time, so that memory stays flat.
const MAX_RUN_TIME_NAMES: usize = 4096;
const ROLES: [(u16, &str); 6] = [
    (flag::POLL, prefix::POLL),
    (flag::SPAWN, prefix::SPAWN),
    (flag::WAKE, "wake "),
    (flag::GPU_ISSUE, prefix::ISSUE),
    (flag::GPU_START, "start "),
    (flag::DELEGATE, "delegate "),
];
/// The flags that put a word before the callsite's name.
const ROLE_FLAGS: u16 =
    flag::POLL | flag::SPAWN | flag::WAKE | flag::GPU_ISSUE | flag::GPU_START | flag::DELEGATE;

#[inline(always)]
pub(super) fn role(header: Header) -> u16 {
    header.flags() & ROLE_FLAGS
}

fn prefix(role: u16) -> &'static str {
    ROLES.iter().find(|(flag, _)| role & flag != 0).map_or("", |(_, prefix)| prefix)
}

/// The interning ids of event names, in order of first use so that they stay short.
pub(super) struct Names {
    iids: KeyMap<u32>,
    run_time: usize,
    /// Random, so that names from outside the program cannot be chosen to collide.
    seed: u64,
}

impl Names {
    pub fn new(seed: u64) -> Self {
        Self { iids: KeyMap::default(), run_time: 0, seed }
    }

    #[inline(always)]
    fn key(&self, role: u16, label: Label, body: &[Word]) -> u64 {
        mix_all(mix(self.seed ^ u64::from(role) << 48, label.0), body)
    }

    /// The id of the name in a `Name` field, if it has one yet.
    #[inline(always)]
    pub fn find(&self, role: u16, label: Label, body: &[Word]) -> Option<u32> {
        self.iids.get(self.key(role, label, body)).copied()
    }

    #[inline(always)]
    pub fn is_full(&self) -> bool {
        self.run_time == MAX_RUN_TIME_NAMES
    }

    fn iid(&mut self, key: u64) -> u32 {
        self.iids.get(key).copied().unwrap_or_else(|| {
            let iid = self.iids.len() as u32 + 1;
            self.iids.insert(key, iid);
            iid
        })
    }
}

#[derive(Clone)]
pub(super) enum EventTitle<'a> {
    Interned(u32),
    Inline(Cow<'a, str>),
}

/// An event's name, category and source location, ready to be written.
#[derive(Clone)]
pub(super) struct Identity<'a> {
    pub name: EventTitle<'a>,
    category_iid: u64,
    location_iid: Option<u64>,
}

impl Identity<'_> {
    pub fn write(&self, out: &mut Packets) {
        match &self.name {
            EventTitle::Interned(iid) => out.uint(track_event::NAME_IID, (*iid).into()),
            EventTitle::Inline(name) => out.bytes(track_event::NAME, name.as_bytes()),
        }
        self.write_without_name(out);
    }

    pub fn write_without_name(&self, out: &mut Packets) {
        out.uint(track_event::CATEGORY_IIDS, self.category_iid);
        if let Some(iid) = self.location_iid {
            out.uint(track_event::SOURCE_LOCATION_IID, iid);
        }
    }
}

impl RingEncoder<'_> {
    /// Interns what `record` needs that the open sequence lacks.
    pub(super) fn identify<'r>(&mut self, site: &SiteInfo, record: &Record<'r>) -> Identity<'r> {
        let role = role(record.header);
        let name = match record.field(Tag::Name).filter(|_| site.name.is_empty()) {
            None => self.name(mix(site.id.into(), u64::from(role) << 32), role, || site.title()),
            Some(name) => {
                let key = self.names.key(role, name.label, name.body);
                let is_new = self.names.iids.get(key).is_none();
                if is_new && self.names.is_full() {
                    EventTitle::Inline(Cow::from(prefix(role)) + name.text())
                } else {
                    self.names.run_time += usize::from(is_new);
                    self.name(key, role, || name.text())
                }
            }
        };
        let is_located = record.header.has(flag::LOCATED) || self.options.source_locations;
        if self.sequence.sites.insert(site.id as usize) {
            self.intern_site(site, is_located);
        }
        let location_iid = is_located.then_some(site.id.into());
        Identity { name, category_iid: site.category.iid, location_iid }
    }

    fn name<T: AsRef<str>>(
        &mut self,
        key: u64,
        role: u16,
        text: impl FnOnce() -> T,
    ) -> EventTitle<'static> {
        let iid = self.names.iid(key);
        if self.sequence.names.insert(iid as usize) {
            let name = Some([prefix(role), text().as_ref()].concat());
            let event_names = vec![EventName { iid: Some(iid.into()), name }];
            self.intern(InternedData { event_names, ..Default::default() });
        }
        EventTitle::Interned(iid)
    }

    fn intern_site(&mut self, site: &SiteInfo, is_located: bool) {
        let keys = site
            .keys
            .iter()
            .map(|key| DebugAnnotationName { iid: Some(key.iid), name: Some(key.text.clone()) });
        let location = is_located.then(|| SourceLocation {
            iid: Some(site.id.into()),
            file_name: Some(site.file.clone()),
            function_name: Some(site.module.clone()),
            line_number: Some(site.line),
        });
        let category =
            EventCategory { iid: Some(site.category.iid), name: Some(site.category.text.clone()) };
        self.intern(InternedData {
            event_categories: vec![category],
            debug_annotation_names: keys.collect(),
            source_locations: location.into_iter().collect(),
            ..Default::default()
        });
    }

    /// Interns the keys of solco's own arguments, if `fields` are the first to have one.
    #[inline(always)]
    pub(super) fn intern_own_keys(&mut self, fields: FieldReader<'_>) {
        const OWN: [Tag; 6] =
            [Tag::Task, Tag::Parent, Tag::TaskEnd, Tag::Allocated, Tag::WakeDelay, Tag::Items];
        if !self.sequence.has_own_keys && { fields }.any(|field| OWN.contains(&field.tag)) {
            self.intern_own_keys_now();
        }
    }

    #[cold]
    fn intern_own_keys_now(&mut self) {
        self.sequence.has_own_keys = true;
        self.intern(own_keys::interned());
    }

    pub(super) fn intern(&mut self, data: InternedData) {
        self.out.packet(&TracePacket { interned_data: Some(data), ..self.sequence.packet() });
    }
}
