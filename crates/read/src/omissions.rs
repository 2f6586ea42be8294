//! Counts what a reader leaves out or cannot be sure of, so that it can say so.

use std::collections::BTreeMap;

use solco_format::field::trace_packet;

/// Other kinds of packet share one count beyond this many.
const MAX_KINDS: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Omission {
    /// By the number of its field in TracePacket, or 0.
    Packet(u32),
    BesideEvents,
    ChromeFlow,
    MalformedEvent,
    UnknownEvent,
    WithoutState,
    WithoutTime,
    UnknownName,
    UnknownCounter,
    ExtraCounter,
    UnknownValue,
    UnknownStack,
    UnknownQueue,
    EndWithoutBegin,
    Overlapping,
    Truncated,
    OutOfOrder,
    ForgottenFlow,
    TooDeep,
}

#[derive(Default)]
pub(crate) struct Omissions(BTreeMap<Omission, u64>);

impl Omissions {
    #[cold]
    pub fn count(&mut self, what: Omission) {
        self.add(what, 1);
    }

    #[inline(always)]
    pub fn add(&mut self, what: Omission, count: u64) {
        if count != 0 {
            self.add_some(what, count);
        }
    }

    #[cold]
    fn add_some(&mut self, mut what: Omission, count: u64) {
        if matches!(what, Omission::Packet(_))
            && self.0.len() >= MAX_KINDS
            && !self.0.contains_key(&what)
        {
            what = Omission::Packet(0);
        }
        *self.0.entry(what).or_default() += count;
    }

    pub fn absorb(&mut self, other: Self) {
        other.0.into_iter().for_each(|(what, count)| self.add(what, count));
    }

    pub fn sentences(&self) -> impl Iterator<Item = String> {
        self.0.iter().map(|(what, count)| {
            let left_out = |what: &str| format!("left out: {what} ({count})");
            match *what {
                Omission::Packet(number) => left_out(&format!("packets of {}", contents(number))),
                Omission::BesideEvents => "left out: kernel events or samples beside `traceEvents`".to_owned(),
                Omission::ChromeFlow => left_out("arrows in Chrome's form"),
                Omission::MalformedEvent => left_out("events that lack a thread, an id or a duration"),
                Omission::Overlapping => left_out("slices that overlap the end of another on their track"),
                Omission::Truncated => format!(
                    "slices outlast the one around them ({count}), so they are cut at its end, as in the viewer"
                ),
                Omission::UnknownEvent => left_out("events of an unknown type"),
                Omission::WithoutState => left_out("packets that depend on earlier ones which the trace lacks"),
                Omission::WithoutTime => left_out("events without a time, or on a clock that is not described"),
                Omission::UnknownName => left_out("names that the trace does not define"),
                Omission::UnknownCounter => left_out("samples of counters that the trace does not describe"),
                Omission::ExtraCounter => left_out("counter values that are attached to other events"),
                Omission::UnknownValue => left_out("arguments of an unknown type"),
                Omission::UnknownStack => left_out("samples whose stacks the trace does not define"),
                Omission::UnknownQueue => left_out("GPU stages whose names or queues the trace does not define"),
                Omission::EndWithoutBegin => left_out("ends whose begins the trace lacks"),
                Omission::ForgottenFlow => left_out("arrows whose starts may lie over 100,000 open flows back"),
                Omission::TooDeep => left_out("the parents of slices that lie 1,000 deep"),
                Omission::OutOfOrder => format!(
                    "events lie too far out of order to be sorted ({count}), so their slices may be misnested"
                ),
            }
        })
    }
}

fn contents(number: u32) -> String {
    let known = match number {
        0 => "other kinds",
        trace_packet::FTRACE_EVENTS => "kernel events",
        trace_packet::CHROME_EVENTS => "Chrome's older events",
        trace_packet::SYS_STATS => "system statistics",
        trace_packet::PROCESS_STATS => "process statistics",
        trace_packet::PROFILE_PACKET => "heap profiles",
        trace_packet::ANDROID_LOG => "Android's log",
        trace_packet::GPU_COUNTER_EVENT => "GPU counters",
        trace_packet::STREAMING_PROFILE_PACKET => "streaming profiles",
        _ => return format!("the kind that TracePacket has as field {number}"),
    };
    known.to_owned()
}
