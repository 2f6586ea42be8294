//! What a trace says about itself.
//!
//! Each *recording* in a trace has one packet at its start and one at its end, as `trace_attributes`. A recording
//! is a file, one part of a rotating series, or a snapshot, and a merged trace has several. Traces from before
//! format 3 have none.

use prost::Message;

use crate::field::trace::PACKET;
use crate::hash::hash;
use crate::proto::trace_attributes::Attribute;
use crate::proto::{TraceAttributes, TracePacket};
use crate::sampling::SamplerRequest;

/// Of the traces that this release writes.
const FORMAT: u64 = 3;

mod key {
    pub const ID: &str = "solco.recording.id";
    pub const FORMAT: &str = "solco.recording.format";
    pub const PROCESS: &str = "solco.recording.process";
    pub const PROCESS_UUID: &str = "solco.recording.process_uuid";
    pub const START: &str = "solco.recording.start_ns";
    pub const SKIPPED: &str = "solco.recording.skipped_ns";
    pub const SAMPLED: &str = "solco.recording.sampled";
    pub const ENDING: &str = "solco.recording.ending";
    pub const END: &str = "solco.recording.end_ns";
    /// It goes on with a number.
    pub const GAP: &str = "solco.recording.gap.";
}

/// What is known when a recording starts.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Start {
    /// Its name and pid, for people.
    pub process: String,
    /// That of the process's track. A merge may change the pid.
    pub process_uuid: u64,
    /// The boot time from which it has all events. Slices and counters' values can be older.
    pub nanos: u64,
    /// How long the session had run by then, if what it recorded until then is gone.
    pub skipped_nanos: Option<u64>,
    /// What was switched on.
    pub sampled: SamplerRequest,
}

/// Why a recording ends.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ending {
    /// Its session or its output was finished.
    Finished,
    /// It is a snapshot of a session that went on.
    Snapshot,
    /// It is a snapshot of a process that had died.
    Died,
    /// It goes on in the next file.
    Rotated,
    /// It has reached its limit on size.
    Full,
}

const ENDINGS: [(Ending, &str); 5] = [
    (Ending::Finished, "finished"),
    (Ending::Snapshot, "snapshot"),
    (Ending::Died, "died"),
    (Ending::Rotated, "rotated"),
    (Ending::Full, "full"),
];

/// All or a part of what is known of one recording.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Description {
    /// Ties its packets together.
    pub id: u64,
    /// Only the first packet has it.
    pub start: Option<Start>,
    /// A recording with a start and without this was cut off.
    pub ending: Option<Ending>,
    /// The boot time at which it ends. If that is not known, it ends with its last event.
    pub end_nanos: Option<u64>,
    /// What it lacks, for people. Losses that can be counted are counters instead.
    pub gaps: Vec<String>,
}

/// An attribute with a text.
pub fn text_attribute(key: &str, value: &str) -> Attribute {
    Attribute { key: Some(key.into()), string_value: Some(value.into()), long_value: None }
}

fn number_attribute(key: &str, value: u64) -> Attribute {
    Attribute { key: Some(key.into()), string_value: None, long_value: Some(value as i64) }
}

impl Description {
    /// For what a trace lacks besides what its recordings say.
    pub fn of_gaps(gaps: Vec<String>) -> Self {
        let id = gaps.iter().fold(0, |id, gap| hash(id, gap.as_bytes()));
        Self { id, gaps, ..Self::default() }
    }

    /// A trace of one packet, which depends on no other.
    pub fn to_trace(&self) -> Vec<u8> {
        let mut all = vec![number_attribute(key::ID, self.id)];
        if let Some(start) = &self.start {
            all.extend([
                number_attribute(key::FORMAT, FORMAT),
                text_attribute(key::PROCESS, &start.process),
                number_attribute(key::PROCESS_UUID, start.process_uuid),
                number_attribute(key::START, start.nanos),
                text_attribute(key::SAMPLED, &start.sampled.to_words()),
            ]);
            all.extend(start.skipped_nanos.map(|nanos| number_attribute(key::SKIPPED, nanos)));
        }
        let ending = ENDINGS.iter().find(|(it, _)| Some(*it) == self.ending);
        all.extend(ending.map(|(_, word)| text_attribute(key::ENDING, word)));
        all.extend(self.end_nanos.map(|nanos| number_attribute(key::END, nanos)));
        for (number, gap) in (1..).zip(&self.gaps) {
            all.push(text_attribute(&format!("{}{number}", key::GAP), gap));
        }
        let trace_attributes = Some(TraceAttributes { attribute: all });
        let mut trace = Vec::new();
        let packet = TracePacket { trace_attributes, ..TracePacket::default() };
        prost::encoding::message::encode(PACKET, &packet, &mut trace);
        trace
    }

    /// `None` if this `TraceAttributes` is about something else.
    pub fn parse(attributes: &[u8]) -> Option<Self> {
        let all = TraceAttributes::decode(attributes).ok()?.attribute;
        let find = |key: &str| all.iter().find(|it| it.key() == key);
        let number = |key| Some(find(key)?.long_value() as u64);
        let text = |key| find(key).map_or("", Attribute::string_value);
        let start = number(key::START).map(|nanos| Start {
            process: text(key::PROCESS).to_owned(),
            process_uuid: number(key::PROCESS_UUID).unwrap_or(0),
            nanos,
            skipped_nanos: number(key::SKIPPED),
            sampled: SamplerRequest::from_words(text(key::SAMPLED)),
        });
        // A later release may know more endings.
        let ending = find(key::ENDING).map(|found| {
            let known = ENDINGS.iter().find(|(_, word)| *word == found.string_value());
            known.map_or(Ending::Snapshot, |(it, _)| *it)
        });
        let gaps = all.iter().filter(|it| it.key().starts_with(key::GAP));
        let gaps = gaps.map(|it| it.string_value().to_owned()).collect();
        Some(Self { id: number(key::ID)?, start, ending, end_nanos: number(key::END), gaps })
    }
}
