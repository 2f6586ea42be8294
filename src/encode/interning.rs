//! Tells a sequence each name once, so that its events carry only numbers.

use std::borrow::Cow;

use super::Pen;
use super::catalog::Site;
use super::proto::{
    DebugAnnotationName, EventCategory, EventName, InternedData, SourceLocation, TracePacket,
};
use super::wire::{Packets, field};
use crate::record::layout::{Header, MAX_CALLSITE_ID, Tag, flag};
use crate::record::reader::Record;

/// Later run-time names are written out each time, so that memory stays flat.
const MAX_RUN_TIME_NAMES: usize = 4096;
const PREFIXES: [&str; 6] = ["", "poll ", "spawn ", "wake ", "issue ", "start "];

/// An index into `PREFIXES`.
#[inline(always)]
fn role(header: Header) -> usize {
    [flag::POLL, flag::SPAWN, flag::WAKE, flag::GPU_ISSUE, flag::GPU_START]
        .iter()
        .position(|role| header.has(*role))
        .map_or(0, |at| at + 1)
}

/// The place in `Sequence::sites` of a callsite's name with a role's prefix.
#[inline(always)]
pub(super) fn slot(callsite: u32, role: usize) -> usize {
    callsite as usize * PREFIXES.len() + role
}

/// Name ids come in blocks: one for each role, then one for run-time names.
fn name_iid(block: usize, index: u32) -> u64 {
    block as u64 * (u64::from(MAX_CALLSITE_ID) + 1) + u64::from(index)
}

#[derive(Clone)]
pub(super) enum EventTitle<'a> {
    Interned(u64),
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
    #[inline]
    pub fn write(&self, out: &mut Packets) {
        match &self.name {
            EventTitle::Interned(iid) => out.uint(field::event::NAME_IID, *iid),
            EventTitle::Inline(name) => out.bytes(field::event::NAME, name.as_bytes()),
        }
        out.uint(field::event::CATEGORY_IID, self.category_iid);
        if let Some(iid) = self.location_iid {
            out.uint(field::event::LOCATION_IID, iid);
        }
    }
}

impl Pen<'_> {
    /// Interns what `record` needs that the open sequence lacks.
    #[inline]
    pub(super) fn identify<'r>(&mut self, site: &Site, record: &Record<'r>) -> Identity<'r> {
        let role = role(record.header);
        let mut identity = self.identify_site(site, role, record.header.has(flag::LOCATED));
        if site.name.is_empty()
            && let Some(name) = record.field(Tag::Name)
        {
            let name = if role == 0 {
                name.text()
            } else {
                format!("{}{}", PREFIXES[role], name.text()).into()
            };
            identity.name = self.run_time_name(name);
        }
        identity
    }

    #[inline]
    pub(super) fn identify_site(
        &mut self,
        site: &Site,
        role: usize,
        located: bool,
    ) -> Identity<'static> {
        let identity = Identity {
            name: EventTitle::Interned(name_iid(role, site.id)),
            category_iid: site.category.iid,
            location_iid: (located || self.options.source_locations).then_some(site.id.into()),
        };
        if self.sequence.sites.insert(slot(site.id, role)) {
            self.intern_site(site, role, &identity);
        }
        identity
    }

    #[cold]
    fn intern_site(&mut self, site: &Site, role: usize, identity: &Identity<'_>) {
        let name = format!("{}{}", PREFIXES[role], site.title());
        let keys = site
            .keys
            .iter()
            .map(|key| DebugAnnotationName { iid: Some(key.iid), name: Some(key.text.clone()) });
        let location = identity.location_iid.map(|iid| SourceLocation {
            iid: Some(iid),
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
            ..named(name_iid(role, site.id), name)
        });
        if role == 0 {
            self.make_template(site.id, identity);
        }
    }

    fn run_time_name<'r>(&mut self, name: Cow<'r, str>) -> EventTitle<'r> {
        let index = match self.run_time_names.get(name.as_bytes()) {
            Some(index) => *index,
            None if self.run_time_names.len() < MAX_RUN_TIME_NAMES => {
                let index = self.run_time_names.len() as u32;
                self.run_time_names.insert(name.as_bytes().into(), index);
                index
            }
            None => return EventTitle::Inline(name),
        };
        let iid = name_iid(PREFIXES.len(), index);
        if self.sequence.run_time_names.insert(index as usize) {
            self.intern(named(iid, name.into_owned()));
        }
        EventTitle::Interned(iid)
    }

    /// A run-time name from earlier, unless the sequence has been reopened since.
    pub(super) fn known_run_time_name(&self, iid: u64) -> Option<EventTitle<'static>> {
        let index = iid.checked_sub(name_iid(PREFIXES.len(), 0))?;
        self.sequence.run_time_names.contains(index as usize).then_some(EventTitle::Interned(iid))
    }

    pub(super) fn intern(&mut self, data: InternedData) {
        self.out.packet(&TracePacket { interned_data: Some(data), ..self.sequence.packet() });
    }
}

fn named(iid: u64, name: String) -> InternedData {
    InternedData {
        event_names: vec![EventName { iid: Some(iid), name: Some(name) }],
        ..Default::default()
    }
}
