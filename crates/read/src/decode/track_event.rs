//! Begins, ends, instants and counter samples.

use std::sync::Arc;

use solco_format::field::track_event::*;
use solco_format::vocabulary::{counter, key};
use solco_format::wire::{Damage, Field, fields, text};

use super::arguments::{ArgumentReader, tracing_span_id};
use super::{Decoder, Details, Event, Label, Timing, Track, What};
use crate::omissions::Omission;

impl Decoder {
    #[inline]
    pub(super) fn track_event(&mut self, body: &[u8], time: u64) -> Result<Option<Event>, Damage> {
        let (mut kind, mut own_uuid, mut iids, mut value) = (0, None, (0, 0), 0.0);
        let (mut details, mut is_label_unusual, mut is_legacy) =
            (None::<Box<Details>>, false, false);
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
                    let (interned, omissions) = (&self.current.1.interned, &mut self.omissions);
                    let mut reader =
                        ArgumentReader { interned, omissions, is_solcos: self.is_solcos };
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
                LEGACY_EVENT => is_legacy = true,
                EXTRA_COUNTER_VALUES | EXTRA_DOUBLE_COUNTER_VALUES => {
                    self.omissions.count(Omission::ExtraCounter)
                }
                _ => {}
            }
        }
        let (uuid, pid) = (own_uuid.unwrap_or(self.current.1.default_uuid), self.current.1.pid);
        let what = match kind {
            // solco names a thread's track only for a delegation, whose end says nothing.
            TYPE_SLICE_END
                if self.is_solcos
                    && own_uuid.is_some()
                    && details.is_none()
                    && self.is_thread(uuid) =>
            {
                return Ok(None);
            }
            TYPE_SLICE_END => What::End,
            TYPE_SLICE_BEGIN | TYPE_INSTANT => {
                let label =
                    if is_label_unusual { self.unusual_label(body)? } else { self.label(iids) };
                let track =
                    if own_uuid.is_some() { self.track(uuid) } else { self.default_track() };
                details.iter_mut().filter(|_| self.is_solcos).for_each(|it| find_ids(it));
                let writer = if own_uuid.is_some() { self.writer_at(time) } else { 0 };
                match kind {
                    TYPE_INSTANT => What::Instant { label, track, writer },
                    _ if self.is_solcos && own_uuid.is_some() && track.thread.is_some() => {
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
                self.omissions.count(if is_legacy {
                    Omission::LegacyEvent
                } else {
                    Omission::UnknownEvent
                });
                return Ok(None);
            }
        };
        Ok(Some(Event { time, uuid, pid, what, details }))
    }

    /// The uuid of the thread that recorded an event, unless the event's time was not the present.
    fn writer_at(&self, time: u64) -> u64 {
        let sequence = &self.current.1;
        if self.is_solcos && sequence.clocks.timing(time) == Timing::Present {
            sequence.default_uuid
        } else {
            0
        }
    }

    fn is_thread(&mut self, uuid: u64) -> bool {
        self.tracks.get(uuid).is_some_and(|track| track.thread.is_some())
    }

    /// As in the viewer, a uuid that is not described is a track without a name.
    fn track(&mut self, uuid: u64) -> Arc<Track> {
        let pid = self.current.1.pid;
        self.tracks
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
        let Some(track) = self.tracks.get(uuid).filter(|it| it.multiplier.is_some()).cloned()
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

    #[inline(always)]
    fn label(&mut self, iids: (u64, u64)) -> Arc<Label> {
        self.current.1.interned.labels.get(iids).cloned().unwrap_or_else(|| self.new_label(iids))
    }

    #[cold]
    fn new_label(&mut self, iids: (u64, u64)) -> Arc<Label> {
        let interned = &mut self.current.1.interned;
        let texts = [(iids.0, &interned.names), (iids.1, &interned.categories)];
        let is_known = texts.iter().all(|(iid, table)| *iid == 0 || table.contains_key(iid));
        let [name, category] =
            texts.map(|(iid, table)| table.get(&iid).cloned().unwrap_or_default());
        let label = Arc::new(Label { name, category });
        if is_known {
            interned.labels.insert(iids, Arc::clone(&label));
        } else {
            self.omissions.count(Omission::UnknownName);
        }
        label
    }

    /// The label of an event with a name that is written out, or with several categories.
    #[inline(never)]
    fn unusual_label(&mut self, body: &[u8]) -> Result<Arc<Label>, Damage> {
        let (mut name, mut categories) = (Box::default(), Vec::<Box<str>>::new());
        for field in fields(body) {
            match field? {
                Field { number: NAME_IID, value, .. } => name = self.label((value, 0)).name.clone(),
                field @ Field { number: NAME, .. } => name = text(Some(field)),
                field @ Field { number: CATEGORIES, .. } => categories.push(text(Some(field))),
                field @ Field { number: CATEGORY_IIDS, .. } => {
                    categories.extend(
                        field.varints().take(64).map(|iid| self.label((0, iid)).category.clone()),
                    );
                }
                _ => {}
            }
        }
        Ok(Arc::new(Label { name, category: categories.join(",").into() }))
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
