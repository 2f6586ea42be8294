//! Chrome's events, which have a letter for their type. They come as JSON, or as `legacy_event` in a packet.

use std::sync::Arc;

use solco_format::field::track_event::legacy_event::*;
use solco_format::hash::{hash, mix};
use solco_format::wire::{Damage, body, number, pick};

use super::Decoder;
use super::track_event::Label;
use crate::event::{Block, Event, FOREIGN, Kind, Site, Syntax, Track};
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

pub(super) struct ChromeEvent<'a> {
    pub phase: u8,
    pub duration: Option<u64>,
    pub name: &'a str,
    pub category: &'a str,
    /// That of `event`'s uuid, which is a thread's as a rule.
    pub track: Arc<Track>,
    pub reach: Reach,
    pub id: Option<AsyncId>,
    pub syntax: Syntax,
    /// Has its time, its uuid, its rank and its details.
    pub event: Event,
}

impl Decoder {
    pub(super) fn chrome_event(
        &mut self,
        chrome: ChromeEvent<'_>,
        block: &mut Block,
    ) -> Result<Option<Event>, Damage> {
        let ChromeEvent { phase, name, category, syntax, event, .. } = chrome;
        let (pid, tracks) = (chrome.track.pid, &mut self.machine.tracks);
        let mut apart = |uuid, name, pid| Ok((uuid, tracks.named(name, pid, &self.budget)?));
        let (uuid, track) = match (phase, chrome.id, chrome.reach) {
            (b'b' | b'e' | b'n', Some(AsyncId { hash, is_local }), _) => {
                apart(if is_local { mix(hash, pid.into()) } else { hash }, name, pid)?
            }
            (b'i' | b'I' | b'R', _, Reach::Process) => apart(mix(1, pid.into()), "", pid)?,
            (b'i' | b'I' | b'R', _, Reach::Global) => apart(mix(1, 0), "", 0)?,
            _ => (event.uuid, chrome.track),
        };
        let found = match (phase, chrome.duration) {
            (b'b' | b'e' | b'n', _) if chrome.id.is_none() => Err(Omission::MalformedEvent),
            (b'B' | b'b', _) => Ok((Kind::Begin, 0)),
            (b'E' | b'e', _) => Ok((Kind::End, 0)),
            (b'X', Some(duration)) => Ok((Kind::Complete, duration)),
            (b'X', None) => Err(Omission::MalformedEvent),
            (b'i' | b'I' | b'R' | b'n', _) => Ok((Kind::Instant, 0)),
            (b's' | b't' | b'f', _) => Err(Omission::ChromeFlow),
            (b'M', _) => return Ok(None),
            _ => Err(Omission::UnknownEvent),
        };
        let Ok((kind, value)) = found.map_err(|omission| self.omissions.count(omission)) else {
            return Ok(None);
        };
        let site = self.site_named([name, category], &track, syntax, block)?;
        Ok(Some(Event { uuid, value, pid: FOREIGN, site, kind, ..event }))
    }

    /// The index in `block` of the site with this name and this category.
    pub(super) fn site_named(
        &mut self,
        texts: [&str; 2],
        track: &Arc<Track>,
        syntax: Syntax,
        block: &mut Block,
    ) -> Result<u32, Damage> {
        let sites = &mut self.current.1.interned.sites;
        let make = || Ok((Site::new(texts.map(Box::from), track, 0, syntax, &self.budget)?, true));
        sites.index(sites.key_of(texts), track, block, make)
    }

    /// `event` has the uuid of the track that it or its sequence names, or 0.
    #[inline(never)]
    pub(super) fn legacy_event(
        &mut self,
        legacy: &[u8],
        mut event: Event,
        label: Label<'_>,
        block: &mut Block,
    ) -> Result<Option<Event>, Damage> {
        let interned = &self.current.1.interned;
        let ([name, category], is_known) =
            label.texts([&interned.names, &interned.categories], &self.budget)?;
        self.omissions.add(Omission::UnknownName, (!is_known).into());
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
        let track;
        (event.uuid, track) = match thread.filter(|_| event.uuid == 0) {
            Some((pid, tid)) => self.machine.tracks.of_thread(pid, tid, "", &self.budget)?,
            None => (event.uuid, Arc::clone(self.machine.tracks.or_unnamed(event.uuid, 0))),
        };
        // The oldest asynchronous events have letters of their own, and ids that are unique for a name.
        let (phase, within) = match number(phase) as u8 {
            b'S' => (b'b', &name),
            b'F' => (b'e', &name),
            b'T' | b'p' => (b'n', &name),
            other => (other, &category),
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
        let (name, category, syntax) = (&*name, &*category, self.current.1.interned.syntax.clone());
        let chrome =
            ChromeEvent { phase, duration, name, category, track, reach, id, syntax, event };
        self.chrome_event(chrome, block)
    }
}
