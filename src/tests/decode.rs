//! Reads a trace with prost alone, by the viewer's rules, and panics at anything it would reject.

use std::collections::HashMap;

use prost::Message;

use crate::encode::proto::track_event::Type;
use crate::encode::proto::{DebugAnnotation, Trace, TrackDescriptor, TrackEvent};

/// A slice, an instant or a counter sample.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Event {
    pub name: String,
    pub category: String,
    /// The tid and depth, on a thread's track.
    pub on_thread: Option<(i64, usize)>,
    pub arguments: Vec<String>,
    pub flows: Vec<u64>,
    pub start: i64,
    pub end: Option<i64>,
}

#[derive(Default)]
struct Sequence {
    nanos: u64,
    track: u64,
    names: HashMap<u64, String>,
    categories: HashMap<u64, String>,
    keys: HashMap<u64, String>,
}

fn value(annotation: &DebugAnnotation) -> String {
    let DebugAnnotation { bool_value, uint_value, int_value, double_value, .. } = annotation;
    let items = || {
        format!("[{}]", annotation.array_values.iter().map(value).collect::<Vec<_>>().join(", "))
    };
    (bool_value.map(|it| it.to_string()))
        .or(uint_value.map(|it| it.to_string()))
        .or(int_value.map(|it| it.to_string()))
        .or(double_value.map(|it| it.to_string()))
        .or(annotation.string_value.clone())
        .unwrap_or_else(items)
}

impl Sequence {
    fn resolve(&self, event: &TrackEvent, start: u64) -> Event {
        let key = |it: &DebugAnnotation| {
            it.name.clone().unwrap_or_else(|| self.keys[&it.name_iid()].clone())
        };
        let counter = event.counter_value.map(|it| it as f64).or(event.double_counter_value);
        let arguments =
            event.debug_annotations.iter().map(|it| format!("{}={}", key(it), value(it)));
        Event {
            name: event.name_iid.map_or(event.name().to_owned(), |iid| self.names[&iid].clone()),
            category: event
                .category_iids
                .iter()
                .map(|iid| self.categories[iid].clone())
                .chain(event.categories.clone())
                .collect(),
            arguments: arguments.chain(counter.map(|it| it.to_string())).collect(),
            flows: [&event.flow_ids[..], &event.terminating_flow_ids].concat(),
            start: start as i64,
            ..Event::default()
        }
    }
}

/// The events in order of their starts.
pub fn decode(bytes: &[u8]) -> Vec<Event> {
    let mut sequences = HashMap::<u32, Sequence>::new();
    let mut tracks = HashMap::<u64, TrackDescriptor>::new();
    let mut timeline = Vec::new();
    for packet in Trace::decode(bytes).unwrap().packet {
        if packet.trace_uuid.is_some() {
            continue;
        }
        let id = packet.trusted_packet_sequence_id.unwrap();
        if packet.sequence_flags() & 1 != 0 {
            let nanos = packet.clock_snapshot.as_ref().unwrap().clocks[1].timestamp();
            let track =
                packet.trace_packet_defaults.unwrap().track_event_defaults.unwrap().track_uuid();
            let earlier = sequences.insert(id, Sequence { nanos, track, ..Sequence::default() });
            assert!(earlier.is_none_or(|earlier| earlier.nanos <= nanos), "a clock went back");
        }
        let sequence = sequences.get_mut(&id).unwrap();
        if let Some(data) = &packet.interned_data {
            sequence
                .names
                .extend(data.event_names.iter().map(|it| (it.iid(), it.name().to_owned())));
            sequence
                .categories
                .extend(data.event_categories.iter().map(|it| (it.iid(), it.name().to_owned())));
            sequence.keys.extend(
                data.debug_annotation_names.iter().map(|it| (it.iid(), it.name().to_owned())),
            );
        }
        tracks.extend(packet.track_descriptor.clone().map(|track| (track.uuid(), track)));
        if let Some(event) = &packet.track_event {
            let mut time = packet.timestamp.unwrap();
            if packet.timestamp_clock_id.is_none() {
                sequence.nanos += time;
                time = sequence.nanos;
            }
            timeline.push((
                event.r#type(),
                event.track_uuid.unwrap_or(sequence.track),
                sequence.resolve(event, time),
            ));
        }
    }

    timeline.sort_by_key(|(_, _, event)| event.start);
    let (mut events, mut stacks) = (Vec::<Event>::new(), HashMap::<u64, Vec<usize>>::new());
    for (kind, track, mut event) in timeline {
        let (stack, track) = (stacks.entry(track).or_default(), &tracks[&track]);
        event.on_thread = track.thread.as_ref().map(|thread| (thread.tid(), stack.len()));
        match kind {
            Type::SliceEnd => {
                let begin = &mut events[stack.pop().expect("an end without a begin")];
                begin.end = Some(event.start);
                begin.arguments.extend(event.arguments);
                continue;
            }
            Type::SliceBegin => stack.push(events.len()),
            Type::Counter => (event.name, event.end) = (track.name().to_owned(), Some(event.start)),
            _ => event.end = Some(event.start),
        }
        events.push(event);
    }
    events
}
