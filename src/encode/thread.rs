//! A thread's track and its stack of scopes.
//!
//! In the viewer an end closes whichever slice is on top, so one stray or missing end would
//! shift every later slice. The stack here mirrors the viewer's, and only matching ends go out.

use std::collections::HashSet;

use super::catalog::Site;
use super::interning::EventTitle;
use super::proto::track_event::Type;
use super::sequence::Time;
use super::tracks::hash;
use super::wire::field::event;
use super::{Pen, annotations};
use crate::record::layout::{Group, Header, Tag, Word, flag};
use crate::record::reader::{FieldReader, Record};

/// The viewer breaks at 512 levels. Deeper scopes are counted as lost.
pub(super) const MAX_DEPTH: usize = 500;
/// How many cut scopes, and how many late arguments, one thread may have waiting for an end.
const MAX_WAITING: usize = 4096;

#[derive(Clone, Copy)]
pub(super) struct Open {
    /// The header of its end.
    pub end: Header,
    pub begin: Header,
}

pub(super) struct Thread {
    pub uuid: u64,
    pub tid: u64,
    pub name: String,
    pub stack: Vec<Open>,
    /// The time of the last event on the track, which the next must not precede.
    pub floor: u64,
    /// Arguments that wait for their scope's end.
    pub late: Vec<(Header, Vec<Word>)>,
    /// The run-time names of the open scopes that have one, in case they are cut.
    names: Vec<(Header, u64)>,
    /// Scopes that were cut, and are open on a track of their own.
    displaced: HashSet<u64>,
}

impl Thread {
    fn holds(&self, scope: Header) -> bool {
        self.stack.iter().rev().any(|open| open.end == scope) || self.displaced.contains(&scope.0)
    }

    /// Takes what was kept for `scope`: its late arguments and its name.
    fn forget(&mut self, scope: Header) -> (Vec<Word>, Option<u64>) {
        let late = self
            .late
            .extract_if(.., |(owner, _)| *owner == scope)
            .flat_map(|(_, words)| words)
            .collect();
        (late, self.names.pop_if(|(owner, _)| *owner == scope).map(|(_, name)| name))
    }

    /// The innermost scope with a run-time name. Ending it takes more than popping the stack.
    pub fn innermost_named(&self) -> Option<Header> {
        self.names.last().map(|(owner, _)| *owner)
    }
}

impl Pen<'_> {
    pub(super) fn thread_start(&mut self, record: &Record<'_>) {
        let (id, tid, name) = record.thread_identity();
        *self.thread = Some(Thread {
            uuid: self.uuid(id),
            tid,
            name,
            stack: Vec::new(),
            floor: 0,
            late: Vec::new(),
            names: Vec::new(),
            displaced: HashSet::new(),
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
        site: &Site,
        record: &Record<'_>,
        time: Time,
        position: u64,
    ) {
        if self.thread.as_ref().is_none_or(|thread| thread.stack.len() >= MAX_DEPTH) {
            self.tally.lost += 1;
            return;
        }
        let (identity, time) = (self.identify(site, record), self.on_thread(time));
        self.named_event(time, Type::SliceBegin, None, &identity, site, record);
        if let Some(thread) = self.thread {
            let end = Header::scope_end(position);
            thread.stack.push(Open { end, begin: record.header });
            if let (true, EventTitle::Interned(name)) = (site.name.is_empty(), identity.name) {
                thread.names.push((end, name));
            }
        }
    }

    pub(super) fn scope_arguments(&mut self, record: &Record<'_>) {
        let scope = record.header.scope();
        let Some(thread) = self.thread.as_mut().filter(|thread| thread.holds(scope)) else {
            return;
        };
        // A loop that sets one key again and again must not pile up values.
        let key =
            |fields: FieldReader<'_>| fields.into_iter().next().map(|key| hash(0, key.bytes()));
        let new_key = key(record.fields);
        thread.late.retain(|(owner, words)| *owner != scope || key(FieldReader(words)) != new_key);
        if thread.late.len() < MAX_WAITING {
            thread.late.push((scope, record.fields.0.to_vec()));
        } else {
            self.tally.lost_arguments += 1;
        }
    }

    pub(super) fn scope_end(&mut self, scope: Header, ticks: u64) {
        let time = Time::Running(self.nanos(ticks));
        let Some(thread) = self.thread else { return };
        let mut track = None;
        if let Some(depth) = thread.stack.iter().rposition(|open| open.end == scope) {
            if depth + 1 < thread.stack.len() {
                let (above, own) = (thread.stack.split_off(depth + 1), thread.stack[depth]);
                self.blame(own);
                above.into_iter().rev().for_each(|open| self.displace(open, time));
            }
        } else if thread.displaced.remove(&scope.0) {
            track = Some(hash(thread.uuid, &scope.0.to_le_bytes()));
        } else {
            // Its begin was filtered out, too deep, or from before this trace.
            return;
        }
        let time = self.on_thread(time);
        let Some(thread) = self.thread else { return };
        if track.is_none() {
            thread.stack.pop();
        }
        let ((late, _), clock) = (thread.forget(scope), self.context.clock);
        self.event(time, Type::SliceEnd, track, |out| {
            annotations::write(out, FieldReader(&late), &[], clock)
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
        let (late, name) = thread.forget(open.end);
        let continues = thread.displaced.len() < MAX_WAITING && thread.displaced.insert(open.end.0);
        let uuid = hash(thread.uuid, &open.end.0.to_le_bytes());
        self.event(time, Type::SliceEnd, None, |out| {
            annotations::write(out, FieldReader(&late), &[], context.clock);
            annotations::write_note(out, "cut", "it outlived the scope around it; use trace_span!");
        });
        let Some(site) = context.catalog.site(open.begin.callsite()).filter(|_| continues) else {
            return;
        };
        let mut identity = self.identify_site(site, 0, open.begin.has(flag::LOCATED));
        if let Some(name) = name.and_then(|iid| self.known_run_time_name(iid)) {
            identity.name = name;
        }
        self.span_track(uuid, None, Group::new(site.id, Group::SHARED_LANE), site);
        self.event(time, Type::SliceBegin, Some(uuid), |out| {
            identity.write(out);
            annotations::write_note(out, "continued", "from the thread's track, where it was cut");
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
                    out.bytes(event::CATEGORY, "solco");
                    out.bytes(event::NAME, "solco: ring full");
                }
            });
        }
    }
}
