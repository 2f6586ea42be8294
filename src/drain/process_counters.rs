//! The process's own counters, which the drain samples between its passes.

use std::time::Duration;

use crate::record::Metadata;
use crate::record::field::{Number, number};
use crate::record::layout::{Header, Kind, Tag, flag};
use crate::record::recorder::Recorder;
use crate::{Unit, clock, os};

const PERIOD_NANOS: u64 = 50_000_000;
/// Over less than this, CPU use says more about how the kernel accounts than about the program.
const SHORTEST_NANOS: u64 = if cfg!(windows) { PERIOD_NANOS } else { 5_000_000 };

struct Counter {
    callsite: u32,
    unit: Unit,
}

impl Counter {
    /// It bypasses the registry, and so the category filter: the session asked for it by name.
    fn new(recorder: &Recorder, name: &'static str, unit: Unit) -> Self {
        let (file, line, module) = (file!(), line!(), module_path!());
        let metadata = Metadata { category: "solco", name, keys: &[], file, line, module };
        Self { callsite: recorder.table.add(&metadata), unit }
    }

    fn write(&self, recorder: &Recorder, nanos: u64, value: Number) {
        let header = Header::new(Kind::Counter, self.callsite, flag::BOOT_TIME);
        recorder.write_common(header, nanos, &(value, self.unit.field()));
    }
}

pub(crate) struct ProcessCounters {
    memory: Counter,
    cpu: Counter,
    /// The boot time and the CPU time of the latest sample.
    latest: Option<(u64, Option<Duration>)>,
}

impl ProcessCounters {
    pub fn sample_if_due(&mut self, recorder: &Recorder, is_ending: bool) {
        let elapsed = |(then, _)| clock::boot_nanos().saturating_sub(then);
        if is_ending || self.latest.map(elapsed).is_none_or(|elapsed| elapsed >= PERIOD_NANOS) {
            self.sample(recorder);
        }
    }

    /// Takes the first sample. `recorder` must not be active yet, so that nothing else is adding
    /// to its table.
    pub fn start(recorder: &Recorder) -> Self {
        let mut counters = Self {
            memory: Counter::new(recorder, "resident memory", Unit::Bytes),
            cpu: Counter::new(recorder, "CPU use", Unit::Custom("% of a core")),
            latest: None,
        };
        counters.sample(recorder);
        counters
    }

    fn sample(&mut self, recorder: &Recorder) {
        let (now, cpu_time) = (clock::boot_nanos(), os::cpu_time());
        if let Some(bytes) = os::resident_bytes() {
            self.memory.write(recorder, now, number(Tag::Unsigned, bytes));
        }
        if let Some((then, Some(before))) = self.latest.replace((now, cpu_time))
            && let Some(used) = cpu_time.and_then(|after| after.checked_sub(before))
            && now >= then + SHORTEST_NANOS
        {
            let percent = 100.0 * used.as_nanos() as f64 / (now - then) as f64;
            // The viewer draws a value from its time onwards, so it goes at the interval's start.
            self.cpu.write(recorder, then, number(Tag::Float, percent.to_bits()));
        }
    }
}
