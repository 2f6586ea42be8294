//! Turns slices into OTLP's spans. A first reading finds the trace ids and the chosen calls, and a second one the spans.

use foldhash::{HashMap, HashSet};
use solco_format::hash::mix;
use solco_format::vocabulary::key;
use solco_read::{OwnNumber, Role, Slice, SliceDetails, SliceKind, TraceIds, Value, Visitor};

use super::messages::{Event, KeyValue, Link, Span, Status, kind};
use crate::filter::Filter;
use crate::names::{is_call, is_no_work, name_of};

/// Of a span's events, and of its links. It is the limit that OpenTelemetry's SDKs have.
const MAX_EXTRAS: usize = 128;

fn is_span(slice: &Slice) -> bool {
    is_call(slice) && slice.kind() != SliceKind::Poll && !is_no_work(slice)
}

/// The visitor of the first reading.
pub struct Survey<'a> {
    ids: TraceIds,
    /// `None` if all is wanted.
    choice: Option<(&'a Filter, u64)>,
    chosen: Vec<Slice>,
}

impl<'a> Survey<'a> {
    /// `choice` has the least duration of the calls to choose.
    pub fn new(choice: Option<(&'a Filter, u64)>) -> Self {
        Self { ids: TraceIds::default(), choice, chosen: Vec::new() }
    }
}

impl Visitor for Survey<'_> {
    fn slice(&mut self, slice: &Slice) {
        self.ids.slice(slice);
        if let Some((filter, least)) = self.choice
            && is_span(slice)
            && slice.nanos_so_far() >= Some(least)
            && filter.has(slice)
        {
            self.chosen.push(slice.clone());
        }
    }
}

/// A chosen call brings its whole trace if it has a trace id, and otherwise its descendants and its ancestors.
#[derive(Default)]
struct Chosen {
    traces: HashSet<u128>,
    calls: HashSet<u64>,
    ancestors: HashSet<u64>,
}

/// The visitor of the second reading.
pub struct Spans<F> {
    ids: TraceIds,
    chosen: Option<Chosen>,
    /// Keeps the ids that are made up apart from those of other traces.
    seed: u64,
    unix_offset: u64,
    /// The events and links of the slices that are open, by their ids.
    extras: HashMap<u64, Span>,
    /// It gets each span, with the pid of its process.
    pub take: F,
}

fn attributes(slice: &Slice) -> Vec<KeyValue> {
    let mut arguments = slice.users_arguments();
    arguments.reverse();
    let mut seen = HashSet::default();
    arguments.retain(|(key, _)| seen.insert(*key));
    arguments.iter().rev().map(|(key, value)| KeyValue::new(key, value)).collect()
}

impl<F: FnMut(u32, Span)> Spans<F> {
    pub fn new(survey: Survey<'_>, seed: u64, unix_offset: u64, take: F) -> Self {
        let Survey { ids, choice, chosen: calls } = survey;
        let mut chosen = Chosen::default();
        for call in &calls {
            chosen.traces.extend(ids.of(call));
            chosen.calls.insert(call.id());
            chosen.ancestors.extend(ids.ancestry.line_of(call).map(Slice::id));
        }
        Self {
            ids,
            chosen: choice.map(|_| chosen),
            seed,
            unix_offset,
            extras: HashMap::default(),
            take,
        }
    }

    /// The slice itself if it is a span, and the spans that it is part of.
    fn spans_from<'a>(&'a self, slice: &'a Slice) -> impl Iterator<Item = &'a Slice> {
        self.ids.ancestry.line_of(slice).filter(|it| is_span(it))
    }

    fn is_wanted(&self, slice: &Slice) -> bool {
        self.chosen.as_ref().is_none_or(|chosen| {
            chosen.ancestors.contains(&slice.id())
                || self.ids.of(slice).is_some_and(|id| chosen.traces.contains(&id))
                || self.spans_from(slice).any(|it| chosen.calls.contains(&it.id()))
        })
    }

    fn link_to(&self, slice: &Slice) -> Link {
        let made_up = |slice: &Slice| mix(self.seed, slice.id()).max(1);
        let of_root = || {
            let low = made_up(self.spans_from(slice).last().unwrap_or(slice));
            u128::from(mix(low, self.seed)) << 64 | u128::from(low)
        };
        Link {
            trace_id: self.ids.of(slice).unwrap_or_else(of_root).to_be_bytes().to_vec(),
            span_id: self
                .ids
                .span_id(slice)
                .unwrap_or_else(|| made_up(slice))
                .to_be_bytes()
                .to_vec(),
        }
    }

    fn span_of(&mut self, slice: &Slice) -> Span {
        let mut span = self.extras.remove(&slice.id()).unwrap_or_default();
        Link { trace_id: span.trace_id, span_id: span.span_id } = self.link_to(slice);
        let caller = slice.own_number(OwnNumber::Caller);
        match self.spans_from(slice).nth(1).map(|it| self.link_to(it)) {
            _ if caller.is_some_and(|id| id != 0) => {
                span.parent_span_id.extend(caller.unwrap_or(0).to_be_bytes())
            }
            Some(parent) if parent.trace_id == span.trace_id => {
                span.parent_span_id = parent.span_id
            }
            of_other_trace => span.links.extend(of_other_trace),
        }
        span.kind = match (caller, self.ids.span_id(slice)) {
            (Some(_), _) => kind::SERVER,
            (None, Some(_)) => kind::CLIENT,
            (None, None) => kind::INTERNAL,
        };
        span.name = name_of(slice).into_owned();
        span.start_time_unix_nano = slice.start().wrapping_add(self.unix_offset);
        span.end_time_unix_nano =
            span.start_time_unix_nano.saturating_add(slice.nanos_so_far().unwrap_or(0));
        span.attributes = attributes(slice);
        span.attributes.push(KeyValue::text("solco.category", slice.category()));
        span.attributes.extend(slice.thread().map(|it| KeyValue::text("thread.name", &it.name)));
        span.attributes.extend(
            slice
                .duration()
                .is_none()
                .then(|| KeyValue::new("solco.unfinished", &Value::Bool(true))),
        );
        let outcome = slice
            .argument(key::OUTCOME)
            .and_then(Value::as_str)
            .filter(|_| slice.kind() == SliceKind::Task);
        span.status = outcome
            .filter(|it| *it == "panicked")
            .map(|it| Status { message: it.to_owned(), code: Status::ERROR });
        span
    }

    /// What is noted for the open span that `slice` is, or is in.
    fn extras_around(&mut self, slice: &Slice) -> Option<&mut Span> {
        let open = self
            .spans_from(slice)
            .next()
            .filter(|it| it.duration().is_none() && self.is_wanted(it))?
            .id();
        Some(self.extras.entry(open).or_default())
    }

    /// A slice has the id of the first context that it has sent. Each other one needs a span for its children.
    fn add_context(&mut self, instant: &Slice, sender: &Slice, id: u64) {
        if self.ids.span_id(sender) != Some(id) && self.is_wanted(sender) {
            let (parent, time) =
                (self.link_to(sender), instant.start().wrapping_add(self.unix_offset));
            let span = Span {
                trace_id: parent.trace_id,
                span_id: id.to_be_bytes().to_vec(),
                parent_span_id: parent.span_id,
                name: instant.name().to_owned(),
                kind: kind::CLIENT,
                start_time_unix_nano: time,
                end_time_unix_nano: time,
                ..Span::default()
            };
            (self.take)(instant.pid(), span);
        }
    }
}

impl<F: FnMut(u32, Span)> Visitor for Spans<F> {
    fn slice(&mut self, slice: &Slice) {
        let is_own_mark = || {
            slice.role() != Role::Plain
                || slice.own_number(OwnNumber::TaskId).is_some()
                || is_no_work(slice)
        };
        if is_span(slice) && self.is_wanted(slice) {
            let span = self.span_of(slice);
            (self.take)(slice.pid(), span);
        } else if let Some((sender, id)) = slice.sender().zip(slice.own_number(OwnNumber::Context))
        {
            self.add_context(slice, sender, id);
        } else if slice.kind() == SliceKind::Instant && !is_own_mark() {
            let time_unix_nano = slice.start().wrapping_add(self.unix_offset);
            match self.extras_around(slice) {
                Some(span) if span.events.len() == MAX_EXTRAS => span.dropped_events_count += 1,
                Some(span) => span.events.push(Event {
                    time_unix_nano,
                    name: slice.name().to_owned(),
                    attributes: attributes(slice),
                }),
                None => {}
            }
        }
    }

    fn flow(&mut self, _: u64, earlier: &Slice, later: &Slice) {
        let [from, to] = [earlier, later].map(|it| self.spans_from(it).next());
        // The parent tells the same.
        let is_parent =
            || self.spans_from(later).take(2).any(|it| Some(it.id()) == from.map(Slice::id));
        let Some(link) = from
            .filter(|it| to.is_some() && !is_parent() && self.is_wanted(it))
            .map(|it| self.link_to(it))
        else {
            return;
        };
        match self.extras_around(later) {
            Some(span) if span.links.len() == MAX_EXTRAS => span.dropped_links_count += 1,
            Some(span) => span.links.push(link),
            None => {}
        }
    }
}
