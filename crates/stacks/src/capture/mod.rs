//! The two ways to take samples, and the choice between them.

mod by_perf;
mod by_timer;
mod cpu_meter;
mod gaps;
mod mail;
mod nudge;
mod thread_list;
mod young_threads;

use std::io;
use std::path::Path;
use std::time::Duration;

pub use cpu_meter::CpuMeter;
pub use gaps::not_sampled;
pub use mail::prepare_own_timers;
use solco_format::sampling::SamplerRequest;

use super::targets::Targets;

/// Whose threads are sampled.
#[derive(Clone, Copy, PartialEq)]
pub enum Target {
    ThisProcess,
    /// The programs that the thread with this id will start, and all of theirs. With timers, they put
    /// their mailboxes in the folder.
    ChildrenOf(u32, &'static Path),
    Process(u32),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Method {
    Perf,
    Timer,
}

pub trait SampleCapture {
    /// With its samples in each second of CPU time.
    fn method(&self) -> (Method, u32);

    /// How long the collector may sleep.
    fn pause(&self) -> Duration;

    /// Tells `targets` what has happened since the last call. Unless it `is_urgent`, some of that may wait.
    fn collect(&mut self, targets: &mut Targets, is_urgent: bool);

    /// Tells `targets` the rest, and returns what it has missed, in words.
    fn finish(&mut self, _: &mut Targets) -> Vec<String> {
        Vec::new()
    }
}

#[derive(Clone, Copy)]
pub struct CaptureSettings {
    pub target: Target,
    pub request: SamplerRequest,
    pub rate: u32,
    /// Whether the collector opens files without taking any of the program's descriptors.
    pub has_own_descriptors: bool,
}

impl CaptureSettings {
    fn period_nanos(self) -> u64 {
        1_000_000_000 / u64::from(self.rate)
    }
}

/// `limits` hears what the chosen way cannot show.
pub fn start(
    wanted: CaptureSettings,
    targets: &mut Targets,
    limits: &mut Vec<String>,
) -> io::Result<Box<dyn SampleCapture>> {
    let denial = match by_perf::ByPerf::start(wanted, targets, limits) {
        Ok(capture) => return Ok(Box::new(capture)),
        Err(cause) => cause,
    };
    let remedy = match denial.kind() {
        io::ErrorKind::PermissionDenied => {
            "; it needs `sysctl kernel.perf_event_paranoid=2`, and in a container the capability \
             PERFMON, or SYS_ADMIN where that setting is higher"
        }
        _ => "",
    };
    limits.push(format!("perf_event_open cannot be used: {denial}{remedy}"));
    if wanted.request.thread_states {
        limits.push(
            "without perf_event_open there are no thread states: each scope has its CPU time as \
             `solco_cpu_ns` instead, and a long sleep is an instant"
                .to_owned(),
        );
    }
    Ok(Box::new(by_timer::ByTimer::start(wanted, targets)?))
}
