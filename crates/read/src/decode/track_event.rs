//! Begins, ends, instants and counter samples.

use std::sync::Arc;

use solco_format::field::track_event::*;
use solco_format::vocabulary::{counter, key};
use solco_format::wire::{Damage, Field, fields, number, pick, text};

use super::arguments::{ArgumentReader, tracing_span_id};
use super::clocks::MONOTONIC;
use super::{Decoder, Details, Event, Label, Timing, Track, What};
use crate::omissions::Omission;

const MAX_CATEGORIES: usize = 64;

impl Decoder {
    #[inline]
    pub(super) fn track_event(&mut self, body: &[u8], time: u64) -> Result<Option<Event>, Damage> {
        let (mut kind, mut own_uuid, mut iids, mut value) = (0, None, (0, 0), 0.0);
        let (mut details, mut is_label_unusual, mut legacy) = (None::<Box<Details>>, false, None);
        let (is_solcos, mut bytes) = (self.current.1.is_solcos, 0);
        for field in fields(body) {
            let field = field?;
            match field.number {
                TYPE => kind = field.value,
                NAME_IID => iids.0 = field.value,
                CATEGORY_IIDS if iids.1 == 0 && field.body.is_empty() => iids.1 = field.value,
                CATEGORY_IIDS | CATEGORIES | NAME => is_label_unusual = true,
                TRACK_UUID => own_uuid = Some(field.value),
                COUNTER_VALUE => value = field.value as i64 as f64,
                DOUBLE_COUNTER_VALUE => value = f64::from_bits(field.value),
                DEBUG_ANNOTATIONS => {
                    let mut reader = ArgumentReader {
                        interned: &self.current.1.interned,
                        omissions: &mut self.omissions,
                        budget: &self.budget,
                        bytes: &mut bytes,
                        is_solcos,
                    };
                    details.get_or_insert_default().arguments.extend(reader.argument(field.body)?);
                }
                // The viewer ignores packed ids too.
                FLOW_IDS | FLOW_IDS_OLD | TERMINATING_FLOW_IDS | TERMINATING_FLOW_IDS_OLD
                    if field.body.is_empty() =>
                {
                    details.get_or_insert_default().flows.push((
                        field.value,
                        matches!(field.number, TERMINATING_FLOW_IDS | TERMINATING_FLOW_IDS_OLD),
                    ));
                }
                LEGACY_EVENT => legacy = Some(field.body),
                EXTRA_COUNTER_VALUES | EXTRA_DOUBLE_COUNTER_VALUES => {
                    self.omissions.count(Omission::ExtraCounter)
                }
                _ => {}
            }
        }
        if let Some(details) = &mut details {
            details.charge(bytes, &self.budget)?;
        }
        let (mut uuid, pid) = (own_uuid.unwrap_or(self.current.1.default_uuid), self.current.1.pid);
        if let Some(legacy) = legacy {
            let [name, phase] = pick(legacy, [legacy_event::NAME_IID, legacy_event::PHASE])?;
            iids.0 = if iids.0 == 0 { number(name) } else { iids.0 };
            if phase.is_some() {
                let label = self.label(iids, is_label_unusual.then_some(body))?;
                return self.legacy_event(legacy, time, uuid, label, details);
            }
        }
        let unusual = is_label_unusual.then_some(body);
        // An event without a track is on the thread that its sequence has described.
        if let Some((pid, tid)) = self.current.1.thread.filter(|_| uuid == 0 && own_uuid.is_none())
        {
            uuid = self.machine.tracks.of_thread(pid, tid, "", &self.budget)?.0;
            own_uuid = Some(uuid);
        }
        let what = match kind {
            // solco names a thread's track only for a delegation, whose end says nothing.
            TYPE_SLICE_END
                if is_solcos && own_uuid.is_some() && details.is_none() && self.is_thread(uuid) =>
            {
                return Ok(None);
            }
            TYPE_SLICE_END if is_solcos || iids == (0, 0) && !is_label_unusual => What::End,
            TYPE_SLICE_END => {
                What::NamedEnd { label: self.label(iids, unusual)?, jumps_ties: false }
            }
            TYPE_SLICE_BEGIN | TYPE_INSTANT => {
                let label = self.label(iids, unusual)?;
                let track =
                    if own_uuid.is_some() { self.track(uuid) } else { self.default_track() };
                details.iter_mut().filter(|_| is_solcos).for_each(|it| find_ids(it));
                let writer = if own_uuid.is_some() { self.writer_at(time) } else { 0 };
                match kind {
                    TYPE_INSTANT => What::Instant { label, track, writer },
                    _ if is_solcos && own_uuid.is_some() && track.thread.is_some() => {
                        What::Delegation { label, track }
                    }
                    _ => What::Begin { label, track, writer },
                }
            }
            TYPE_COUNTER => match self.counter(uuid, value) {
                Some(what) => what,
                None => return Ok(None),
            },
            _ => {
                self.omissions.count(Omission::UnknownEvent);
                return Ok(None);
            }
        };
        Ok(Some(Event { time, uuid, pid, what, details }))
    }

    /// The time of an event of Chrome's that has its own, in place of its packet's.
    pub(super) fn time_in_event(&mut self, event: &[u8]) -> Result<Option<u64>, Damage> {
        let [delta, absolute] = pick(event, [TIMESTAMP_DELTA_US, TIMESTAMP_ABSOLUTE_US])?;
        let micros = match (delta, &mut self.current.1.micros) {
            (Some(delta), Some(sum)) => {
                *sum = sum.wrapping_add(delta.value);
                Some(*sum)
            }
            _ => Some(number(absolute)).filter(|micros| *micros != 0),
        };
        Ok(micros.map(|it| self.machine.clocks.trace_time(MONOTONIC, it.wrapping_mul(1000))))
    }

    /// The uuid of the thread that recorded an event, unless the event's time was not the present.
    fn writer_at(&self, time: u64) -> u64 {
        let sequence = &self.current.1;
        if sequence.is_solcos && sequence.clocks.timing(time) == Timing::Present {
            sequence.default_uuid
        } else {
            0
        }
    }

    fn is_thread(&mut self, uuid: u64) -> bool {
        self.machine.tracks.get(uuid).is_some_and(|track| track.thread.is_some())
    }

    /// As in the viewer, a uuid that is not described is a track without a name.
    pub(super) fn track(&mut self, uuid: u64) -> Arc<Track> {
        let pid = self.current.1.pid;
        self.machine
            .tracks
            .get(uuid)
            .cloned()
            .unwrap_or_else(|| Arc::new(Track { pid, ..Track::default() }))
    }

    #[inline(always)]
    fn default_track(&mut self) -> Arc<Track> {
        if let Some(track) = &self.current.1.default_track {
            return Arc::clone(track);
        }
        let track = self.track(self.current.1.default_uuid);
        Arc::clone(self.current.1.default_track.insert(track))
    }

    fn counter(&mut self, uuid: u64, mut value: f64) -> Option<What> {
        let Some(track) =
            self.machine.tracks.get(uuid).filter(|it| it.multiplier.is_some()).cloned()
        else {
            self.omissions.count(Omission::UnknownCounter);
            return None;
        };
        if track.name == counter::END {
            return None;
        }
        if track.is_incremental {
            let sum = self.current.1.interned.sums.entry(uuid).or_default();
            *sum += value;
            value = *sum;
        }
        Some(What::Counter { value: value * track.multiplier?, track })
    }

    /// `unusual` is the event, if it has a name that is written out, or several categories.
    #[inline(always)]
    fn label(&mut self, iids: (u64, u64), unusual: Option<&[u8]>) -> Result<Arc<Label>, Damage> {
        if let Some(event) = unusual {
            return self.unusual_label(iids.0, event);
        }
        self.current.1.interned.labels.get(iids).cloned().map_or_else(|| self.new_label(iids), Ok)
    }

    #[cold]
    fn new_label(&mut self, iids: (u64, u64)) -> Result<Arc<Label>, Damage> {
        let interned = &mut self.current.1.interned;
        let texts = [(iids.0, &interned.names), (iids.1, &interned.categories)];
        let is_known = texts.iter().all(|(iid, table)| *iid == 0 || table.contains_key(iid));
        let [name, category] =
            texts.map(|(iid, table)| table.get(&iid).cloned().unwrap_or_default());
        let label = Label::new(name, category, &self.budget)?;
        if is_known {
            interned.labels.insert(iids, Arc::clone(&label));
        } else {
            self.omissions.count(Omission::UnknownName);
        }
        Ok(label)
    }

    #[inline(never)]
    fn unusual_label(&mut self, name_iid: u64, event: &[u8]) -> Result<Arc<Label>, Damage> {
        let name = match name_iid {
            0 => text(pick(event, [NAME])?[0]),
            iid => self.label((iid, 0), None)?.name.clone(),
        };
        let numbered = |number| fields(event).flatten().filter(move |it| it.number == number);
        let mut categories = Vec::<Box<str>>::new();
        for iid in numbered(CATEGORY_IIDS).flat_map(Field::varints).take(MAX_CATEGORIES) {
            categories.push(self.label((0, iid), None)?.category.clone());
            self.budget.check(categories.iter().map(|it| 2 * it.len()).sum())?;
        }
        categories.extend(numbered(CATEGORIES).take(MAX_CATEGORIES).map(|it| text(Some(it))));
        Label::new(name, categories.join(",").into(), &self.budget)
    }
}

fn find_ids(details: &mut Details) {
    details.span = tracing_span_id(&details.arguments).unwrap_or(0);
    for argument in details.arguments.iter().filter(|it| it.key.is_own && details.span == 0) {
        if argument.is_own(key::TASK_ID) {
            details.task = argument.value.as_u64().unwrap_or(0);
        } else if argument.is_own(key::PARENT_TASK_ID) {
            details.parent_task = argument.value.as_u64().unwrap_or(0);
        }
    }
}
