//! The two ways to take samples, and the choice between them.

mod by_perf;
mod by_timer;
mod gaps;
mod mail;
mod nudge;
mod thread_list;

use std::io;
use std::time::Duration;

pub(super) use gaps::not_sampled;
pub(super) use mail::prepare_own_timers;

use super::Target;
use super::targets::Targets;
use crate::SamplingMethod;
use crate::drain::SamplerRequest;
use crate::output::problems::Problems;

pub(super) trait Capture {
    /// With its samples in each second of CPU time.
    fn method(&self) -> (SamplingMethod, u32);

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
pub(super) struct CaptureSettings {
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
pub(super) fn start(
    order: CaptureSettings,
    targets: &mut Targets,
    limits: &Problems,
) -> io::Result<Box<dyn Capture>> {
    let denial = match by_perf::ByPerf::start(order, targets, limits) {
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
    limits.note(format_args!("perf_event_open cannot be used: {denial}{remedy}"));
    if order.request.thread_states {
        limits.note(
            "without perf_event_open there are no thread states: each scope has its CPU time as \
             `solco_cpu_ns` instead, and a long sleep is an instant",
        );
    }
    Ok(Box::new(by_timer::ByTimer::start(order, targets)?))
}
