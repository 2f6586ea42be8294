//! A thread's track and its scopes. One stray or missing end would shift every later slice in the viewer, so
//! only matching ends go out.

use solco_format::field::track_event;
use solco_format::hash::hash;
use solco_format::proto::track_event::Type;

use super::catalog::SiteInfo;
use super::interning::{EventTitle, Identity};
use super::late::LateArguments;
use super::own_keys::{OwnKey, OwnKeys};
use super::scope_stack::{Begun, Ended, ScopeStack};
use super::sequence::Time;
use super::{RingEncoder, annotations};
use crate::record::layout::{Group, Header, Tag, Word, flag};
use crate::record::reader::{FieldReader, Record};

#[derive(Clone, Copy)]
pub(super) struct Open {
    /// The header of its end.
    pub end: Header,
    pub begin: Header,
    /// The iid of its run-time name, in case it is cut, or 0.
    pub name: u32,
    pub has_late: bool,
}

impl Begun for Open {
    fn end(&self) -> Header {
        self.end
    }
}

pub(super) struct Thread {
    pub uuid: u64,
    pub tid: u64,
    pub name: String,
    pub stack: ScopeStack<Open>,
    /// The time of the last event on the track, which the next must not precede.
    pub floor: u64,
    pub late: LateArguments,
}

impl Thread {
    /// Keeps an argument for the end of `scope`, if that is open. Returns false if there is no room.
    pub fn add_late(&mut self, scope: Header, fields: &[Word]) -> bool {
        let Some(open) = self.stack.find(scope) else { return true };
        open.has_late = true;
        self.late.add(scope, fields)
    }

    fn take_late(&mut self, scope: Header) -> Vec<Word> {
        let late = self.late.of(scope).flatten().copied().collect();
        self.late.remove(scope);
        late
    }
}

impl RingEncoder<'_> {
    /// A second start of the same thread only renames it.
    pub(super) fn thread_start(&mut self, record: &Record<'_>) {
        let (id, tid, name) = record.thread_identity();
        let uuid = self.sequence.uuid(id);
        if let Some(thread) = self.thread.as_mut().filter(|thread| thread.uuid == uuid) {
            thread.name = name;
            self.sequence.close();
            // At once, since the thread may record nothing more.
            return self.open_sequence(Time::Absolute(0));
        }
        *self.thread = Some(Thread {
            uuid,
            tid,
            name,
            stack: ScopeStack::default(),
            floor: 0,
            late: LateArguments::default(),
        });
        self.sequence.close();
    }

    pub(super) fn thread_end(&mut self) {
        *self.thread = None;
        self.sequence.close();
    }

    /// Holds `time` to the order of the program, which a thread that moves between cores can
    /// miss by a few ticks.
    pub(super) fn on_thread(&mut self, time: Time) -> Time {
        let Some(thread) = self.thread else { return time };
        let time = time.at_least(thread.floor);
        thread.floor = time.nanos();
        time
    }

    pub(super) fn scope_begin(
        &mut self,
        site: &SiteInfo,
        record: &Record<'_>,
        time: Time,
        position: u64,
    ) {
        if record.header.has(flag::CONTINUED) {
            let identity = self.identify(site, record);
            self.tally.written += 1;
            let (end, begin) = (Header::scope_end(position), record.header);
            let open = Open { end, begin, name: 0, has_late: false };
            return self.continue_scope(open, site, &identity, site.own_keys, time);
        }
        if self.thread.as_ref().is_none_or(|thread| thread.stack.is_full()) {
            self.tally.lost += 1;
            return;
        }
        let (identity, time) = (self.identify(site, record), self.on_thread(time));
        self.named_event(time, Type::SliceBegin, None, &identity, site, record);
        if let Some(thread) = self.thread {
            let name = match identity.name {
                EventTitle::Interned(iid) if site.name.is_empty() => iid,
                _ => 0,
            };
            let (end, begin) = (Header::scope_end(position), record.header);
            thread.stack.nested.push(Open { end, begin, name, has_late: false });
        }
    }

    pub(super) fn scope_arguments(&mut self, record: &Record<'_>) {
        let Some(thread) = self.thread else { return };
        let is_kept = thread.add_late(record.header.scope(), record.fields.0);
        self.tally.lost_arguments += u64::from(!is_kept);
    }

    pub(super) fn scope_end(&mut self, scope: Header, ticks: u64) {
        let time = Time::Running(self.nanos(ticks));
        let Some(thread) = self.thread else { return };
        let (track, site) = match thread.stack.end(scope) {
            Some(Ended::Nested(own, above)) => {
                if !above.is_empty() {
                    self.blame(own);
                }
                above.into_iter().rev().for_each(|open| self.displace(open, time));
                (None, self.context.catalog.site(own.begin.callsite()))
            }
            Some(Ended::Cut(_)) => (Some(hash(thread.uuid, &scope.0.to_le_bytes())), None),
            None => return,
        };
        let time = self.on_thread(time);
        let Some(thread) = self.thread else { return };
        let (late, clock) = (thread.take_late(scope), self.context.clock);
        self.open_sequence(time);
        self.intern_own_keys(FieldReader(&late));
        self.event(time, Type::SliceEnd, track, |out| {
            annotations::write_late(out, &late, site, clock)
        });
    }

    fn blame(&mut self, open: Open) {
        if !open.begin.has(flag::POLL) {
            *self.tally.misnested.entry(open.begin.callsite()).or_default() += 1;
        }
    }

    /// Ends a scope that outlives the one around it, and continues it on a track of its own.
    fn displace(&mut self, open: Open, time: Time) {
        self.blame(open);
        let (time, context) = (self.on_thread(time), self.context);
        let Some(thread) = self.thread else { return };
        let (late, site) =
            (thread.take_late(open.end), context.catalog.site(open.begin.callsite()));
        let late_keys = FieldReader(&late).filter(|it| it.tag == Tag::Key).map(|it| it.bytes());
        let keys = late_keys.fold(site.map(|it| it.own_keys).unwrap_or_default(), OwnKeys::beside);
        self.open_sequence(time);
        self.intern_own_keys(FieldReader(&late));
        self.event(time, Type::SliceEnd, None, |out| {
            annotations::write_late(out, &late, site, context.clock);
            annotations::write_note(
                out,
                keys.name(OwnKey::Cut),
                "it outlived the scope around it; use trace_span!",
            );
        });
        let Some(site) = site else { return };
        let mut identity = self.identify(site, &Record { header: open.begin, ..Record::default() });
        // Unless the sequence has been reopened since, and has not used the name again.
        if self.sequence.names.contains(open.name as usize) {
            identity.name = EventTitle::Interned(open.name);
        }
        self.continue_scope(open, site, &identity, keys, time);
    }

    fn continue_scope(
        &mut self,
        open: Open,
        site: &SiteInfo,
        identity: &Identity<'_>,
        keys: OwnKeys,
        time: Time,
    ) {
        let Some(thread) = self.thread else { return };
        if !thread.stack.add_cut(open) {
            return;
        }
        let uuid = hash(thread.uuid, &open.end.0.to_le_bytes());
        let track = self.span_track(None, Group::new(site.id, Group::SHARED_LANE), site);
        self.describe_span(uuid, track);
        self.event(time, Type::SliceBegin, Some(uuid), |out| {
            identity.write(out);
            annotations::write_note(
                out,
                keys.name(OwnKey::Continued),
                "from the thread's track, where it was cut",
            );
        });
    }

    /// Shows the time that a thread lost to its full ring.
    pub(super) fn wait(&mut self, record: &Record<'_>) {
        self.tally.waits += 1;
        let end = record.field(Tag::Unsigned).map_or(record.time, |field| field.number());
        for (ticks, kind) in [(record.time, Type::SliceBegin), (end, Type::SliceEnd)] {
            let time = Time::Running(self.nanos(ticks));
            let time = self.on_thread(time);
            self.event(time, kind, None, |out| {
                if kind == Type::SliceBegin {
                    out.bytes(track_event::CATEGORIES, "solco");
                    out.bytes(track_event::NAME, "solco: ring full");
                }
            });
        }
    }
}
