//! The packets in which a trace describes itself.

use solco_format::description::{Description, Ending, Start};
use solco_format::field::track_event;
use solco_format::hash::{hash, mix};
use solco_format::proto::track_event::Type;
use solco_format::proto::{TracePacket, TraceUuid};
use solco_format::vocabulary::counter;

use super::sequence::Time;
use super::{Context, Encoder, Process};

/// Which of a session's traces this is.
#[derive(Clone, Copy)]
pub(crate) enum Part {
    /// The files of a recording, counted from 0.
    File(u64),
    /// A number that differs between snapshots, since the viewer caches traces by their uuid.
    Snapshot(u64),
}

impl Part {
    fn number(self) -> u64 {
        match self {
            Self::File(number) => number,
            Self::Snapshot(number) => number | 1 << 63,
        }
    }
}

impl Process {
    fn session(&self) -> u64 {
        hash(self.uuid, &self.start_nanos.to_le_bytes())
    }

    /// For a trace that has all of its session.
    pub fn start(&self) -> Start {
        Start {
            process: format!("{} (pid {})", self.name, self.pid),
            process_uuid: self.uuid,
            nanos: self.start_nanos,
            skipped_nanos: None,
            sampled: self.sampled,
        }
    }
}

fn about_coarse_clock() -> Option<String> {
    let step = crate::clock::step().filter(|step| step.as_micros() != 0)?;
    Some(format!(
        "the clock had steps of {step:.0?}, so one slice's length can be off by that much, although sums of many are right"
    ))
}

impl Encoder {
    pub fn process(&self) -> &Process {
        &self.process
    }

    fn description(&self, part: Part) -> Description {
        Description { id: mix(self.process.session(), part.number()), ..Description::default() }
    }

    /// Also gives the trace a uuid, from which `solco merge` can tell its session and its part.
    pub fn describe_start(&mut self, part: Part, start: Start) {
        let (msb, lsb) = (Some(self.process.session() as i64), Some(part.number() as i64));
        self.out.packet(&TracePacket {
            trace_uuid: Some(TraceUuid { msb, lsb }),
            ..Default::default()
        });
        let gaps = about_coarse_clock().into_iter().collect();
        self.out
            .raw(&Description { start: Some(start), gaps, ..self.description(part) }.to_trace());
    }

    /// Makes the trace last until the boot time `nanos` in the viewer.
    pub fn mark_end(&mut self, nanos: u64, context: Context<'_>) {
        let (mut encoder, time) = (self.on_ring(0, context), Time::Absolute(nanos));
        encoder.open_sequence(time);
        let track = encoder.counter_track(None, None, counter::END, None);
        encoder
            .event(time, Type::Counter, Some(track), |out| out.uint(track_event::COUNTER_VALUE, 0));
    }

    pub fn describe_end(
        &mut self,
        part: Part,
        ending: Ending,
        end_nanos: Option<u64>,
        gaps: Vec<String>,
    ) {
        self.out.raw(
            &Description { ending: Some(ending), end_nanos, gaps, ..self.description(part) }
                .to_trace(),
        );
    }
}
