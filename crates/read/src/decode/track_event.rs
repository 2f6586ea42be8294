//! Begins, ends, instants and counter samples.

use std::sync::Arc;

use foldhash::HashMap;
use solco_format::field::track_event::*;
use solco_format::vocabulary::counter;
use solco_format::wire::{Damage, Field, fields, number, pick, text};

use super::annotations::Scanner;
use super::clocks::MONOTONIC;
use super::interned::Interned;
use super::{Decoder, Timing};
use crate::budget::Budget;
use crate::event::{Block, DetailsWriter, Event, Kind, NONE, Rank, Site, Track};
use crate::omissions::{Omission, Omissions};

const MAX_CATEGORIES: usize = 64;

/// How an event gives its name and its category.
#[derive(Clone, Copy, Default)]
pub(super) struct Label<'a> {
    name_iid: u64,
    category_iid: u64,
    /// The event, if it has a name that is written out, or several categories.
    unusual: Option<&'a [u8]>,
}

impl Label<'_> {
    #[inline(always)]
    fn is_empty(self) -> bool {
        self.name_iid | self.category_iid == 0 && self.unusual.is_none()
    }

    /// Also tells whether the sequence has defined all that it refers to.
    #[cold]
    pub fn texts(
        self,
        [names, categories]: [&HashMap<u64, Box<str>>; 2],
        budget: &Budget,
    ) -> Result<([Box<str>; 2], bool), Damage> {
        let event = self.unusual.unwrap_or_default();
        let numbered = |number| fields(event).flatten().filter(move |it| it.number == number);
        let iids: Vec<u64> = match self.unusual {
            Some(_) => {
                numbered(CATEGORY_IIDS).flat_map(Field::varints).take(MAX_CATEGORIES).collect()
            }
            None => [self.category_iid].into_iter().filter(|iid| *iid != 0).collect(),
        };
        let name = match self.name_iid {
            0 => Some(text(numbered(NAME).last())),
            iid => names.get(&iid).cloned(),
        };
        let mut all: Vec<&str> =
            iids.iter().filter_map(|iid| Some(&**categories.get(iid)?)).collect();
        let is_known = name.is_some() && all.len() == iids.len();
        let written: Vec<String> =
            numbered(CATEGORIES).take(MAX_CATEGORIES).map(|it| text(Some(it))).collect();
        all.extend(written.iter().map(String::as_str));
        budget.check(all.iter().map(|it| it.len()).sum())?;
        Ok(([name.unwrap_or_default(), all.join(",").into()], is_known))
    }
}

impl Interned {
    #[inline(always)]
    fn site(
        &mut self,
        label: Label<'_>,
        track: &Arc<Track>,
        block: &mut Block,
        (budget, omissions): (&Budget, &mut Omissions),
    ) -> Result<u32, Damage> {
        let key = match label.unusual {
            None => (label.name_iid, label.category_iid),
            Some(event) => self.unusual_key(label.name_iid, event),
        };
        self.sites.index(key, track, block, || {
            let (texts, is_known) = label.texts([&self.names, &self.categories], budget)?;
            omissions.add(Omission::UnknownName, (!is_known).into());
            Ok((Site::new(texts, track, self.writer, self.syntax.clone(), budget)?, is_known))
        })
    }

    #[inline(never)]
    fn unusual_key(&self, name_iid: u64, event: &[u8]) -> (u64, u64) {
        let parts = fields(event).flatten();
        let parts = parts.filter(|it| matches!(it.number, NAME | CATEGORIES | CATEGORY_IIDS));
        parts.fold((name_iid, 0), |key, part| self.sites.key_of((key.0, part.whole)))
    }
}

impl Decoder {
    /// One of the current sequence, with nothing else.
    #[inline(always)]
    pub(super) fn event(&self, kind: Kind, time: u64, uuid: u64) -> Event {
        let (number, pid) = (self.number, self.current.1.pid);
        Event {
            time,
            uuid,
            value: 0,
            number,
            pid,
            site: NONE,
            details: NONE,
            kind,
            rank: Rank::Usual,
        }
    }

    #[inline(never)]
    pub(super) fn track_event(
        &mut self,
        body: &[u8],
        time: u64,
        block: &mut Block,
    ) -> Result<Option<Event>, Damage> {
        let (mut kind, mut own_uuid, mut label, mut value) = (0, None, Label::default(), 0.0);
        let (mut legacy, mut scanner) = (None, Scanner::default());
        // Where the arguments lie in `body`, if there are any details.
        let (mut arguments, mut has_details, mut at) = (0..0, false, 0);
        let (sequence, before) = (&*self.current.1, block.bytes.len());
        let mut details = DetailsWriter::new(&mut block.bytes, self.machine.salt());
        for field in fields(body) {
            let field = field?;
            at += field.whole.len();
            match field.number {
                TYPE => kind = field.value,
                NAME_IID => label.name_iid = field.value,
                CATEGORY_IIDS if label.category_iid == 0 && field.body.is_empty() => {
                    label.category_iid = field.value;
                }
                CATEGORY_IIDS | CATEGORIES | NAME => label.unusual = Some(body),
                TRACK_UUID => own_uuid = Some(field.value),
                COUNTER_VALUE => value = field.value as i64 as f64,
                DOUBLE_COUNTER_VALUE => value = f64::from_bits(field.value),
                DEBUG_ANNOTATIONS => {
                    let keys = (&sequence.interned, sequence.is_solcos);
                    scanner.add(field.body, keys, &mut details, &mut self.omissions)?;
                    let start =
                        if arguments.end == 0 { at - field.whole.len() } else { arguments.start };
                    (arguments, has_details) = (start..at, true);
                }
                // The viewer ignores packed ids too.
                FLOW_IDS | FLOW_IDS_OLD | TERMINATING_FLOW_IDS | TERMINATING_FLOW_IDS_OLD
                    if field.body.is_empty() =>
                {
                    let ends =
                        matches!(field.number, TERMINATING_FLOW_IDS | TERMINATING_FLOW_IDS_OLD);
                    details.flow(field.value, ends);
                    has_details = true;
                }
                LEGACY_EVENT => legacy = Some(field.body),
                EXTRA_COUNTER_VALUES | EXTRA_DOUBLE_COUNTER_VALUES => {
                    self.omissions.count(Omission::ExtraCounter)
                }
                _ => {}
            }
        }
        let mut event =
            self.event(Kind::End, time, own_uuid.unwrap_or(self.current.1.default_uuid));
        if has_details {
            event.details = details.finish(&body[arguments]);
        } else {
            block.bytes.truncate(before);
        }
        if let Some(legacy) = legacy {
            let [name, phase] = pick(legacy, [legacy_event::NAME_IID, legacy_event::PHASE])?;
            label.name_iid = if label.name_iid == 0 { number(name) } else { label.name_iid };
            if phase.is_some() {
                return self.legacy_event(legacy, event, label, block);
            }
        }
        let (sequence, tracks) = (&mut *self.current.1, &mut self.machine.tracks);
        // An event without a track is on the thread that its sequence has described.
        if let Some((pid, tid)) = sequence.thread.filter(|_| event.uuid == 0 && own_uuid.is_none())
        {
            event.uuid = tracks.of_thread(pid, tid, "", &self.budget)?.0;
            own_uuid = Some(event.uuid);
        }
        let is_placed_by_solco = sequence.is_solcos && own_uuid.is_some();
        let track = match kind {
            TYPE_SLICE_END if !has_details && label.is_empty() => {
                // solco names a thread's track only for a delegation, whose end says nothing.
                let is_delegations = is_placed_by_solco && tracks.is_thread(event.uuid);
                return Ok((!is_delegations).then_some(event));
            }
            TYPE_SLICE_END => &self.no_track,
            TYPE_SLICE_BEGIN | TYPE_INSTANT => {
                let track = match own_uuid {
                    Some(uuid) => tracks.or_unnamed(uuid, sequence.pid),
                    None => (sequence.default_track).get_or_insert_with(|| {
                        Arc::clone(tracks.or_unnamed(event.uuid, sequence.pid))
                    }),
                };
                event.kind = if kind == TYPE_INSTANT { Kind::Instant } else { Kind::Begin };
                if is_placed_by_solco && kind == TYPE_SLICE_BEGIN {
                    match (track.thread.is_some(), scanner.is_tracing_span) {
                        (true, _) => event.kind = Kind::Delegation,
                        (false, true) => event.rank = Rank::TracingBar,
                        (false, false) => {}
                    }
                }
                if is_placed_by_solco && sequence.clocks.timing(time) == Timing::Present {
                    event.value = sequence.default_uuid;
                }
                track
            }
            TYPE_COUNTER => {
                let Some((track, multiplier)) =
                    tracks.get(event.uuid).and_then(|it| Some((it, it.multiplier?)))
                else {
                    self.omissions.count(Omission::UnknownCounter);
                    return Ok(None);
                };
                if track.name == counter::END {
                    return Ok(None);
                } else if track.is_incremental {
                    let sum = sequence.interned.sums.entry(event.uuid).or_default();
                    *sum += value;
                    value = *sum;
                }
                (event.kind, event.value, label) =
                    (Kind::Counter, (value * multiplier).to_bits(), Label::default());
                track
            }
            _ => {
                self.omissions.count(Omission::UnknownEvent);
                return Ok(None);
            }
        };
        event.site =
            sequence.interned.site(label, track, block, (&self.budget, &mut self.omissions))?;
        Ok(Some(event))
    }

    /// The time of an event of Chrome's that has its own, in place of its packet's.
    pub(super) fn time_in_event(
        &mut self,
        delta: Option<Field<'_>>,
        absolute: Option<Field<'_>>,
    ) -> Option<u64> {
        let micros = match (delta, &mut self.current.1.micros) {
            (Some(delta), Some(sum)) => {
                *sum = sum.wrapping_add(delta.value);
                Some(*sum)
            }
            _ => Some(number(absolute)).filter(|micros| *micros != 0),
        };
        micros.map(|it| self.machine.clocks.trace_time(MONOTONIC, it.wrapping_mul(1000)))
    }
}
