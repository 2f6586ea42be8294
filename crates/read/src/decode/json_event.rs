//! One event of Chrome's JSON.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::value::RawValue;
use solco_format::description::Description;
use solco_format::hash::hash;
use solco_format::vocabulary;
use solco_format::wire::Damage;

use super::chrome::{AsyncId, ChromeEvent, Reach};
use super::{Decoder, EventSink, Timing};
use crate::event::{DetailsWriter, Event, FOREIGN, Kind, NONE, Rank, Syntax};
use crate::omissions::Omission;
use crate::recent::Recent;

/// The most bytes of arguments that a counter or a thread's name may have.
const MAX_PARSED_BYTES: usize = 1 << 20;

/// Producers disagree on which of these are numbers and which are texts.
#[derive(Deserialize)]
struct Fields<'a> {
    #[serde(borrow)]
    ph: Option<&'a RawValue>,
    name: Option<&'a RawValue>,
    cat: Option<&'a RawValue>,
    ts: Option<&'a RawValue>,
    dur: Option<&'a RawValue>,
    pid: Option<&'a RawValue>,
    tid: Option<&'a RawValue>,
    s: Option<&'a RawValue>,
    id: Option<&'a RawValue>,
    id2: Option<Id2<'a>>,
    bind_id: Option<&'a RawValue>,
    args: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct Id2<'a> {
    #[serde(borrow)]
    global: Option<&'a RawValue>,
    local: Option<&'a RawValue>,
}

#[derive(Default)]
pub(super) struct JsonState {
    /// By a thread's uuid: the time of its latest begin, and how many of that time have no end yet.
    begins: Recent<u64, (u64, u32), { 1 << 17 }>,
}

impl JsonState {
    /// The viewer puts an end before all else of its time, and so leaves a slice of no length open for ever.
    fn rank(&mut self, phase: u8, uuid: u64, time: u64) -> Rank {
        let known = self.begins.get(uuid).filter(|(latest, _)| *latest == time);
        let open = known.map_or(0, |(_, open)| *open);
        match phase {
            b'B' => self.begins.insert(uuid, (time, open.saturating_add(1))),
            b'E' if open != 0 => self.begins.insert(uuid, (time, open - 1)),
            b'E' => return Rank::First,
            b'X' => return Rank::ByDuration,
            _ => {}
        }
        Rank::Usual
    }
}

/// Empty unless it is a text.
fn text(value: Option<&RawValue>) -> Cow<'_, str> {
    let json = value.map_or("", RawValue::get);
    let plain = serde_json::from_str(json).map(Cow::Borrowed);
    plain.or_else(|_| serde_json::from_str(json).map(Cow::Owned)).unwrap_or_default()
}

/// From microseconds, which may be in quotes.
fn nanos(value: Option<&RawValue>) -> Option<i64> {
    let digits = value?.get().trim_matches('"');
    if let Ok(micros) = digits.parse::<i64>() {
        return micros.checked_mul(1000);
    }
    let micros = digits.parse::<f64>().ok().filter(|it| it.abs() < 9e15)?;
    Some(if micros.fract() == 0.0 {
        micros as i64 * 1000
    } else {
        (micros * 1000.0).round() as i64
    })
}

/// A pid or a tid. One that is a name gets a number that no system gives out.
fn system_id(value: Option<&RawValue>) -> u32 {
    let json = value.map_or("0", RawValue::get);
    json.parse::<f64>()
        .map_or_else(|_| hash(0, json.as_bytes()) as u32 | 1 << 31, |id| id as i64 as u32)
}

fn entries(object: Option<&RawValue>) -> BTreeMap<String, &RawValue> {
    let json = object.map(RawValue::get).filter(|json| json.len() <= MAX_PARSED_BYTES);
    json.and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default()
}

impl Decoder {
    pub fn json_event(&mut self, json: &str, sink: &mut impl EventSink) -> Result<(), Damage> {
        self.number += 1;
        let Ok(fields) = serde_json::from_str::<Fields<'_>>(json) else {
            self.omissions.count(Omission::MalformedEvent);
            return Ok(());
        };
        // Some producers end their list with an empty object.
        let Some(phase) = text(fields.ph).bytes().next() else {
            self.omissions.add(Omission::UnknownEvent, fields.name.or(fields.ts).is_some().into());
            return Ok(());
        };
        let (pid, tid) = (system_id(fields.pid), system_id(fields.tid));
        let tid = u64::from(if tid == 0 { pid } else { tid });
        if phase == b'M' {
            let value = text(entries(fields.args).remove("name"));
            match &*text(fields.name) {
                "thread_name" => {
                    drop(self.machine.tracks.of_thread(pid, tid, &value, &self.budget)?)
                }
                vocabulary::GAP_IN_JSON => {
                    self.recordings.add(Description::of_gaps(vec![value.into()]))
                }
                _ => {}
            }
            return Ok(());
        }
        let Some(time) = nanos(fields.ts).and_then(|it| it.try_into().ok()) else {
            self.omissions.count(Omission::WithoutTime);
            return Ok(());
        };
        let (uuid, track) = self.machine.tracks.of_thread(pid, tid, "", &self.budget)?;
        let (uuid, track) = match text(fields.tid) {
            name if name.is_empty() || track.thread_name().is_some() => (uuid, track),
            name => self.machine.tracks.of_thread(pid, tid, &name, &self.budget)?,
        };
        let rank = self.json.rank(phase, uuid, time);
        if !sink.wants(FOREIGN, time, Timing::Unknown, self.number) {
            return Ok(());
        } else if phase == b'C' {
            return self.json_counters(&fields, pid, time, sink);
        }
        self.omissions.add(Omission::ChromeFlow, fields.bind_id.is_some().into());

        let (name, category, block) = (text(fields.name), text(fields.cat), sink.block());
        let (global, local) = fields.id2.map_or((None, None), |it| (it.global, it.local));
        let id = fields.id.or(global).or(local).map(|id| AsyncId {
            hash: hash(hash(0, id.get().as_bytes()), category.as_bytes()),
            is_local: fields.id.or(global).is_none(),
        });
        let arguments =
            fields.args.map(RawValue::get).filter(|it| it.starts_with('{') && *it != "{}");
        let details = arguments
            .map_or(NONE, |it| DetailsWriter::new(&mut block.bytes, 0).finish(it.as_bytes()));
        let duration = nanos(fields.dur);
        let chrome = ChromeEvent {
            // That is how the viewer writes a slice without an end.
            phase: if phase == b'X' && duration.is_some_and(|it| it < 0) { b'B' } else { phase },
            duration: duration.and_then(|it| it.try_into().ok()),
            name: if name.is_empty() && b"BbXiIR".contains(&phase) { "[No name]" } else { &name },
            category: &category,
            track,
            reach: match &*text(fields.s) {
                "g" => Reach::Global,
                "p" => Reach::Process,
                _ => Reach::Thread,
            },
            id,
            syntax: Syntax::Json,
            event: Event { rank, details, ..self.event(Kind::Begin, time, uuid) },
        };
        self.chrome_event(chrome, block)?.into_iter().for_each(|event| sink.take(event));
        Ok(())
    }

    /// Each argument is a counter of its own.
    fn json_counters(
        &mut self,
        fields: &Fields<'_>,
        pid: u32,
        time: u64,
        sink: &mut impl EventSink,
    ) -> Result<(), Damage> {
        let prefix = match (text(fields.name), text(fields.id)) {
            (name, id) if id.is_empty() => name.into_owned(),
            (name, id) => format!("{name} id: {id}"),
        };
        for (key, value) in entries(fields.args) {
            let Ok(value) = value.get().trim_matches('"').parse::<f64>() else {
                self.omissions.count(Omission::UnknownValue);
                continue;
            };
            let name = format!("{prefix} {key}");
            let track = self.machine.tracks.named(&name, pid, &self.budget)?;
            let site = self.site_named(["", ""], &track, Syntax::Json, sink.block())?;
            let uuid = hash(pid.into(), name.as_bytes());
            sink.take(Event {
                site,
                value: value.to_bits(),
                ..self.event(Kind::Counter, time, uuid)
            });
        }
        Ok(())
    }
}
