//! Sorts events by time, pairs begins with ends, and links flows.

use std::collections::HashMap;
use std::sync::Arc;

use super::rows::{Sample, Slice, Source, Value};
use super::tracks::Tracks;
use super::{Allowed, Decoded};

/// The viewer's nesting breaks beyond it.
const MAX_DEPTH: usize = 512;

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Begin,
    End,
    Instant,
    Sample(f64),
}

/// A track event that no longer depends on its sequence.
pub struct Event {
    pub kind: Kind,
    pub time: i64,
    pub track: u64,
    pub name: String,
    pub category: String,
    pub arguments: Vec<(String, Value)>,
    pub source: Option<Source>,
    pub flow_ids: Vec<u64>,
    pub terminating_flow_ids: Vec<u64>,
}

pub fn build(trace: &mut Decoded, mut events: Vec<Event>, tracks: &Tracks, allowed: Allowed) {
    events.sort_by_cached_key(|event| event.time);
    let track = |uuid| {
        Arc::clone(tracks.get(&uuid).unwrap_or_else(|| panic!("track {uuid} is never described")))
    };
    // Both hold indices of slices: each track's open ones, and each flow's latest one.
    let (mut stacks, mut flows) = (HashMap::<u64, Vec<usize>>::new(), HashMap::new());
    for event in events {
        let Event { kind, time, .. } = event;
        if let Kind::Sample(value) = kind {
            match track(event.track) {
                track if track.name == "solco: end of recording" => trace.ends.push(time),
                track => trace.samples.push(Sample { track, time, value }),
            }
            continue;
        }
        let is_tracks_first = !stacks.contains_key(&event.track);
        let (stack, slices) = (stacks.entry(event.track).or_default(), &mut trace.slices);
        // An instant stays on the stack only for other instants of the same time, which nest in it.
        let is_over = |top: &mut usize| {
            slices[*top].end.is_some_and(|end| end < time || kind != Kind::Instant)
        };
        while stack.pop_if(is_over).is_some() {}

        let index = if kind == Kind::End {
            let Some(index) = stack.pop() else {
                // Each frame mark ends the frame before it, also the first one.
                let is_first_frame = || {
                    is_tracks_first && tracks.get(&event.track).is_some_and(|it| it.never_merges)
                };
                assert!(allowed.edges || is_first_frame(), "the end at {time} has no begin");
                continue;
            };
            slices[index].end = Some(time);
            index
        } else {
            assert!(stack.len() < MAX_DEPTH, "{:?} is nested too deeply", event.name);
            slices.push(Slice {
                name: event.name,
                category: event.category,
                start: time,
                end: (kind == Kind::Instant).then_some(time),
                depth: stack.len(),
                parent: stack.last().copied(),
                track: track(event.track),
                arguments: Vec::new(),
                source: event.source,
                flow_ids: Vec::new(),
            });
            stack.push(slices.len() - 1);
            slices.len() - 1
        };

        let slice = &mut slices[index];
        event.arguments.into_iter().for_each(|(key, value)| add_argument(slice, key, value));
        // An arrow runs from the slice that started first, whichever had the id first.
        let mut link = |earlier: Option<usize>| {
            trace.flows.extend(earlier.map(|earlier| (earlier.min(index), earlier.max(index))));
        };
        for id in event.flow_ids {
            link(flows.insert(id, index));
            slice.flow_ids.push(id);
        }
        for id in event.terminating_flow_ids {
            link(flows.remove(&id));
            slice.flow_ids.push(id);
        }
    }
}

/// Under a repeated key the last value wins, but a list is appended to a list.
fn add_argument(slice: &mut Slice, key: String, value: Value) {
    let Some((_, old)) = slice.arguments.iter_mut().find(|(name, _)| *name == key) else {
        return slice.arguments.push((key, value));
    };
    match (old, value) {
        (Value::List(old), Value::List(new)) => old.extend(new),
        (Value::List(_), _) | (_, Value::List(_)) => {
            panic!(
                "{key:?} of {:?} is a list and a value, which the viewer cannot show",
                slice.name
            )
        }
        (old, new) => *old = new,
    }
}
