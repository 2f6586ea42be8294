//! Chrome's events, which have a letter for their type. They come as JSON, or as `legacy_event` in a packet.

use std::sync::Arc;

use solco_format::field::track_event::legacy_event::*;
use solco_format::hash::{hash, mix};
use solco_format::wire::{Damage, body, number, pick};

use super::{Decoder, Details, Event, FOREIGN, Label, Track, What};
use crate::omissions::Omission;

/// What an instant is about.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Reach {
    Thread,
    Process,
    Global,
}

/// Ties the begins and ends of an asynchronous slice together.
#[derive(Clone, Copy)]
pub(super) struct AsyncId {
    /// Of the id and of all that it is unique within, but the process.
    pub hash: u64,
    pub is_local: bool,
}

pub(super) struct ChromeEvent {
    pub phase: u8,
    pub time: u64,
    pub duration: Option<u64>,
    pub label: Arc<Label>,
    /// Its uuid, and its track. That is a thread's as a rule.
    pub place: (u64, Arc<Track>),
    pub reach: Reach,
    pub id: Option<AsyncId>,
    pub jumps_ties: bool,
    pub details: Option<Box<Details>>,
}

impl Decoder {
    pub(super) fn chrome_event(&mut self, event: ChromeEvent) -> Result<Option<Event>, Damage> {
        let ChromeEvent { phase, time, label, jumps_ties, details, .. } = event;
        let pid = event.place.1.pid;
        let apart = |uuid, name: &str, pid| Ok((uuid, Track::named(name, pid, &self.budget)?));
        let (uuid, track) = match (phase, event.id, event.reach) {
            (b'b' | b'e' | b'n', Some(AsyncId { hash, is_local }), _) => {
                apart(if is_local { mix(hash, pid.into()) } else { hash }, &label.name, pid)?
            }
            (b'i' | b'I' | b'R', _, Reach::Process) => apart(mix(1, pid.into()), "", pid)?,
            (b'i' | b'I' | b'R', _, Reach::Global) => apart(mix(1, 0), "", 0)?,
            _ => event.place,
        };
        let what = match (phase, event.duration) {
            (b'b' | b'e' | b'n', _) if event.id.is_none() => Err(Omission::MalformedEvent),
            (b'B' | b'b', _) => Ok(What::Begin { label, track, writer: 0 }),
            (b'E' | b'e', _) => Ok(What::NamedEnd { label, jumps_ties }),
            (b'X', Some(duration)) => Ok(What::Complete { label, track, duration, jumps_ties }),
            (b'X', None) => Err(Omission::MalformedEvent),
            (b'i' | b'I' | b'R' | b'n', _) => Ok(What::Instant { label, track, writer: 0 }),
            (b's' | b't' | b'f', _) => Err(Omission::ChromeFlow),
            (b'M', _) => return Ok(None),
            _ => Err(Omission::UnknownEvent),
        };
        let what = what.map_err(|omission| self.omissions.count(omission)).ok();
        Ok(what.map(|what| Event { time, uuid, pid: FOREIGN, what, details }))
    }

    /// `uuid` is that of the track that the event or its sequence names, or 0.
    pub(super) fn legacy_event(
        &mut self,
        legacy: &[u8],
        time: u64,
        uuid: u64,
        label: Arc<Label>,
        details: Option<Box<Details>>,
    ) -> Result<Option<Event>, Damage> {
        let [phase, duration, reach, pid, tid] =
            pick(legacy, [PHASE, DURATION_US, INSTANT_EVENT_SCOPE, PID_OVERRIDE, TID_OVERRIDE])?;
        let [unscoped, global, local, scope] =
            pick(legacy, [UNSCOPED_ID, GLOBAL_ID, LOCAL_ID, ID_SCOPE])?;
        let own = self.current.1.thread;
        let thread = match (pid.map(|it| it.value as u32), tid.map(|it| it.value as u32 as u64)) {
            (Some(pid), tid) => Some((pid, tid.unwrap_or(u64::MAX))),
            (None, Some(tid)) => own.map(|(pid, _)| (pid, tid)),
            (None, None) => own,
        };
        let place = match thread.filter(|_| uuid == 0) {
            Some((pid, tid)) => self.machine.tracks.of_thread(pid, tid, "", &self.budget)?,
            None => (uuid, self.track(uuid)),
        };
        // The oldest asynchronous events have letters of their own, and ids that are unique for a name.
        let (phase, within) = match number(phase) as u8 {
            b'S' => (b'b', &label.name),
            b'F' => (b'e', &label.name),
            b'T' | b'p' => (b'n', &label.name),
            other => (other, &label.category),
        };
        let id = unscoped.or(global).or(local).map(|id| AsyncId {
            hash: hash(hash(id.value, within.as_bytes()), body(scope)),
            is_local: id.number == LOCAL_ID,
        });
        let reach = match number(reach) {
            _ if phase == b'R' => Reach::Thread,
            SCOPE_GLOBAL => Reach::Global,
            SCOPE_PROCESS => Reach::Process,
            _ => Reach::Thread,
        };
        let duration = number(duration).checked_mul(1000).filter(|it| *it <= i64::MAX as u64);
        self.chrome_event(ChromeEvent {
            phase,
            time,
            duration,
            label,
            place,
            reach,
            id,
            jumps_ties: false,
            details,
        })
    }
}
