//! One event of Chrome's JSON.

use std::borrow::Cow;

use serde::Deserialize;
use serde_json::value::RawValue;
use solco_format::hash::hash;
use solco_format::wire::Damage;

use super::chrome::{AsyncId, ChromeEvent, Reach};
use super::{Decoder, Details, Event, EventSink, FOREIGN, Label, Timing, Track, What};
use crate::Value;
use crate::omissions::Omission;
use crate::recent::Recent;
use crate::value::Argument;

/// The most that an item of a list or an object takes while it is parsed, besides its text.
const ITEM_BYTES: usize = 128;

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
    fn jumps_ties(&mut self, phase: u8, uuid: u64, time: u64) -> bool {
        let known = self.begins.get(uuid).filter(|(latest, _)| *latest == time);
        let open = known.map_or(0, |(_, open)| *open);
        match phase {
            b'B' => self.begins.insert(uuid, (time, open.saturating_add(1))),
            b'E' if open != 0 => self.begins.insert(uuid, (time, open - 1)),
            b'E' | b'X' => return true,
            _ => {}
        }
        false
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

/// Adds the memory that it takes to `bytes`.
fn value_of(json: serde_json::Value, bytes: &mut usize) -> Option<Value> {
    *bytes += size_of::<Argument>() + json.as_str().map_or(0, str::len);
    Some(match json {
        serde_json::Value::Null => return None,
        serde_json::Value::Bool(it) => Value::Bool(it),
        serde_json::Value::Number(it) => (it.as_i64().map(Value::Signed))
            .or(it.as_u64().map(Value::Unsigned))
            .or(it.as_f64().map(Value::Float))?,
        serde_json::Value::String(it) => Value::Text(it),
        serde_json::Value::Array(items) => {
            Value::List(items.into_iter().filter_map(|it| value_of(it, bytes)).collect())
        }
        serde_json::Value::Object(entries) => {
            *bytes += entries.keys().map(String::len).sum::<usize>();
            let entries =
                entries.into_iter().filter_map(|(key, it)| Some((key, value_of(it, bytes)?)));
            Value::Map(entries.collect())
        }
    })
}

impl Decoder {
    pub fn json_event(&mut self, json: &str, sink: &mut impl EventSink) -> Result<(), Damage> {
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
            return self.json_metadata(&fields, pid, tid);
        }
        let Some(time) = nanos(fields.ts).and_then(|it| it.try_into().ok()) else {
            self.omissions.count(Omission::WithoutTime);
            return Ok(());
        };
        if phase == b'C' {
            return self.json_counters(&fields, pid, time, sink);
        }
        let place = self.machine.tracks.of_thread(pid, tid, "", &self.budget)?;
        let place = match text(fields.tid) {
            name if name.is_empty() || place.1.thread_name().is_some() => place,
            name => self.machine.tracks.of_thread(pid, tid, &name, &self.budget)?,
        };
        let jumps_ties = self.json.jumps_ties(phase, place.0, time);
        if !sink.wants(FOREIGN, time, Timing::Unknown) {
            return Ok(());
        }
        self.omissions.add(Omission::ChromeFlow, fields.bind_id.is_some().into());

        let (name, category) = (text(fields.name), text(fields.cat));
        let name =
            if name.is_empty() && b"BbXiIR".contains(&phase) { "[No name]".into() } else { name };
        let (global, local) = fields.id2.map_or((None, None), |it| (it.global, it.local));
        let id = fields.id.or(global).or(local).map(|id| AsyncId {
            hash: hash(hash(0, id.get().as_bytes()), category.as_bytes()),
            is_local: fields.id.or(global).is_none(),
        });
        let duration = nanos(fields.dur);
        let event = ChromeEvent {
            // That is how the viewer writes a slice without an end.
            phase: if phase == b'X' && duration.is_some_and(|it| it < 0) { b'B' } else { phase },
            time,
            duration: duration.and_then(|it| it.try_into().ok()),
            label: Label::new(name.into(), category.into(), &self.budget)?,
            place,
            reach: match &*text(fields.s) {
                "g" => Reach::Global,
                "p" => Reach::Process,
                _ => Reach::Thread,
            },
            id,
            jumps_ties,
            details: self.json_arguments(fields.args)?,
        };
        self.chrome_event(event)?.into_iter().for_each(|event| sink.take(event));
        Ok(())
    }

    fn json_arguments(&mut self, json: Option<&RawValue>) -> Result<Option<Box<Details>>, Damage> {
        let Some(json) = json.map(RawValue::get).filter(|it| it.starts_with('{') && *it != "{}")
        else {
            return Ok(None);
        };
        let items = json.bytes().filter(|byte| b",[{".contains(byte)).count();
        self.budget.check(json.len() + items * ITEM_BYTES)?;
        let mut bytes = 0;
        let parsed = serde_json::from_str(json).ok().and_then(|it| value_of(it, &mut bytes));
        let Some(Value::Map(entries)) = parsed else {
            self.omissions.count(Omission::UnknownValue);
            return Ok(None);
        };
        let arguments = entries.into_iter().map(|(key, value)| Argument::named(key.into(), value));
        let mut details =
            Box::new(Details { arguments: arguments.collect(), ..Details::default() });
        details.charge(bytes, &self.budget)?;
        Ok(Some(details))
    }

    fn json_metadata(&mut self, fields: &Fields<'_>, pid: u32, tid: u64) -> Result<(), Damage> {
        if text(fields.name) == "thread_name" {
            let details = self.json_arguments(fields.args)?.unwrap_or_default();
            let name = details.arguments.iter().find(|it| &*it.key.text == "name");
            let name = name.and_then(|it| it.value.as_str()).unwrap_or_default();
            self.machine.tracks.of_thread(pid, tid, name, &self.budget)?;
        }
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
        for Argument { key, value, .. } in
            self.json_arguments(fields.args)?.unwrap_or_default().arguments
        {
            let Ok(value) = value.to_string().parse() else {
                self.omissions.count(Omission::UnknownValue);
                continue;
            };
            if sink.wants(FOREIGN, time, Timing::Unknown) {
                let track = Track::named(&format!("{prefix} {}", key.text), pid, &self.budget)?;
                let what = What::Counter { track, value };
                sink.take(Event { time, uuid: 0, pid: FOREIGN, what, details: None });
            }
        }
        Ok(())
    }
}
