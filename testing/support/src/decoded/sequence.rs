//! What a packet sequence remembers: its clock, its defaults and what it has interned.

use std::collections::HashMap;
use std::fmt::Debug;

use super::proto::{Annotation, Clock, Defaults, InternedData, Packet, RenderStage, TrackEvent};
use super::rows::{Source, Stage, Value};
use super::timeline::{Event, Kind};

pub const BOOTTIME: u32 = 6;
const SEQUENCE_CLOCKS: std::ops::Range<u32> = 64..128;

/// One sort of interned value, by iid.
struct Table<T>(HashMap<u64, T>);

impl<T> Default for Table<T> {
    fn default() -> Self {
        Self(HashMap::new())
    }
}

impl<T: Clone + Debug + PartialEq> Table<T> {
    fn define(&mut self, iid: u64, value: T) {
        assert_ne!(iid, 0, "{value:?} has the unusable iid 0");
        let first = self.0.entry(iid).or_insert_with(|| value.clone());
        assert_eq!(*first, value, "iid {iid} is defined again, which the viewer ignores");
    }

    fn get(&self, what: &str, iid: u64) -> T {
        self.0.get(&iid).unwrap_or_else(|| panic!("{what} has the unknown iid {iid}")).clone()
    }
}

/// What clearing a sequence's state forgets.
#[derive(Default)]
pub struct IncrementalState {
    pub defaults: Defaults,
    categories: Table<String>,
    event_names: Table<String>,
    argument_names: Table<String>,
    string_values: Table<String>,
    sources: Table<Source>,
    context_pids: Table<u32>,
    gpu_names_and_descriptions: Table<(String, String)>,
}

/// A clock that a sequence defined by a snapshot.
struct OwnClock {
    at_snapshot: Clock,
    boot_at_snapshot: u64,
    reading: u64,
}

#[derive(Default)]
pub struct Sequence {
    /// `None` before the opening packet, and after a loss.
    pub state: Option<IncrementalState>,
    clocks: HashMap<u32, OwnClock>,
}

impl Sequence {
    /// Returns whether the snapshot has a clock of the sequence's own.
    pub fn add_snapshot(&mut self, sequence_id: u32, clocks: &[Clock], boot: u64) -> bool {
        let own: Vec<_> = clocks.iter().filter(|it| SEQUENCE_CLOCKS.contains(&it.id)).collect();
        for &clock in &own {
            assert!(
                (1..1 << 31).contains(&sequence_id),
                "sequence {sequence_id} can have no clock"
            );
            let (at_snapshot, reading) = (clock.clone(), clock.timestamp);
            let new = OwnClock { at_snapshot, boot_at_snapshot: boot, reading };
            if let Some(old) = self.clocks.insert(clock.id, new) {
                let is_later = old.boot_at_snapshot <= boot && old.at_snapshot.timestamp <= reading;
                assert!(is_later, "a clock of sequence {sequence_id} goes back");
            }
        }
        !own.is_empty()
    }

    /// The packet's boot time, if it has one. Any packet's timestamp moves an incremental clock.
    pub fn advance(&mut self, packet: &Packet) -> Option<i64> {
        let timestamp = packet.timestamp?;
        let default = self.state.as_ref().and_then(|state| state.defaults.clock_id);
        let nanos = match packet.clock_id.or(default).unwrap_or(BOOTTIME) {
            BOOTTIME => timestamp,
            id => {
                let clock = self.clocks.get_mut(&id);
                let clock = clock.unwrap_or_else(|| panic!("clock {id} has had no snapshot"));
                let base = if clock.at_snapshot.is_incremental { clock.reading } else { 0 };
                clock.reading = base + timestamp;
                let units = clock.reading - clock.at_snapshot.timestamp;
                clock.boot_at_snapshot + units * clock.at_snapshot.unit_nanos.unwrap_or(1)
            }
        };
        Some(nanos.try_into().expect("a time that the viewer takes for negative"))
    }
}

impl IncrementalState {
    pub fn intern(&mut self, data: InternedData) {
        for (table, texts) in [
            (&mut self.categories, data.categories),
            (&mut self.event_names, data.event_names),
            (&mut self.argument_names, data.argument_names),
            (&mut self.string_values, data.string_values),
        ] {
            texts.into_iter().for_each(|it| table.define(it.iid, it.text));
        }
        for it in data.source_locations {
            let source = Source { file: it.file, function: it.function, line: it.line };
            self.sources.define(it.iid, source);
        }
        data.graphics_contexts.iter().for_each(|it| self.context_pids.define(it.iid, it.pid));
        for it in data.gpu_specifications {
            self.gpu_names_and_descriptions.define(it.iid, (it.name, it.description));
        }
    }

    pub fn event(&self, event: TrackEvent, time: i64) -> Event {
        let value = event.counter_value.map(|it| it as f64).or(event.double_counter_value);
        let kind = match event.kind {
            1 => Kind::Begin,
            2 => Kind::End,
            3 => Kind::Instant,
            4 => Kind::Sample(value.expect("a counter event has no value")),
            other => panic!("an event has the type {other}"),
        };
        let name = event.name_iid.map(|iid| self.event_names.get("a name", iid)).or(event.name);
        let mut categories = event.categories;
        if !event.category_iids.is_empty() {
            assert!(categories.is_empty(), "an event has categories both as iids and as text");
            let iids = event.category_iids.iter();
            categories.extend(iids.map(|iid| self.categories.get("a category", *iid)));
        }
        match kind {
            Kind::Begin | Kind::Instant => assert!(name.is_some(), "a slice has no name"),
            Kind::End => assert!(
                name.is_none() && categories.is_empty(),
                "an end has a name or category, so it closes only a slice that matches"
            ),
            Kind::Sample(_) => {}
        }
        let default_track = self.defaults.track_event.as_ref().and_then(|it| it.track_uuid);
        Event {
            kind,
            time,
            track: event.track_uuid.or(default_track).expect("an event has no track"),
            name: whole(name.unwrap_or_default()),
            category: whole(categories.join(",")),
            arguments: event.arguments.into_iter().map(|it| self.argument(it)).collect(),
            source: event.source_location_iid.map(|iid| self.sources.get("a source", iid)),
            flow_ids: event.flow_ids,
            terminating_flow_ids: event.terminating_flow_ids,
        }
    }

    fn argument(&self, mut annotation: Annotation) -> (String, Value) {
        let key = annotation.name_iid.map(|iid| self.argument_names.get("a key", iid));
        let key = key.or(annotation.name.take()).expect("an argument has no key");
        (whole(key).replace(['.', '[', ']'], "_"), self.value(annotation))
    }

    fn value(&self, annotation: Annotation) -> Value {
        let Annotation { bool_value, uint_value, int_value, double_value, items, .. } = annotation;
        assert!(uint_value < Some(1 << 63), "the viewer shows {uint_value:?} as negative");
        let interned = annotation.string_iid.map(|iid| self.string_values.get("a text", iid));
        (bool_value.map(Value::Bool))
            .or(uint_value.map(Value::Unsigned))
            .or(int_value.map(Value::Signed))
            .or(double_value.map(Value::Float))
            .or(annotation.string_value.or(interned).map(whole).map(Value::Text))
            .unwrap_or_else(|| {
                assert!(!items.is_empty(), "an argument has no value, so the viewer drops it");
                Value::List(items.into_iter().map(|item| self.value(item)).collect())
            })
    }

    pub fn stage(&self, stage: RenderStage, start: i64) -> Stage {
        assert!(stage.event_id.is_some(), "a render stage has no event id");
        let (name, description) = self.gpu_names_and_descriptions.get("a stage", stage.stage_iid);
        Stage {
            name: whole(name),
            description,
            queue: self.gpu_names_and_descriptions.get("a queue", stage.queue_iid).0,
            gpu_id: stage.gpu_id,
            pid: self.context_pids.get("a GPU context", stage.context),
            start,
            end: start.checked_add_unsigned(stage.duration).expect("a stage never ends"),
            arguments: stage.extra_data.into_iter().map(|it| (it.name, it.value)).collect(),
        }
    }
}

/// Text that the viewer shows to its end.
fn whole(text: String) -> String {
    assert!(!text.contains('\0'), "the viewer cuts {text:?} at its NUL");
    text
}
