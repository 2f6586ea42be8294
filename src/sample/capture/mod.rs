//! The three ways to take samples, and the choice among them.

mod by_perf;
mod by_ptrace;
mod by_timer;
mod roll;

use std::io;
use std::time::Duration;

use super::Target;
use super::world::World;
use crate::SamplingMethod;
use crate::drain::Wish;
use crate::output::problems::Problems;

pub(super) trait Capture {
    /// With its samples in each second of CPU time.
    fn method(&self) -> (SamplingMethod, u32);

    /// How long the collector may sleep.
    fn pause(&self) -> Duration;

    /// Tells `world` what has happened since the last call. Returns false if it has to be started anew.
    fn collect(&mut self, world: &mut World) -> bool;

    /// What it has missed, in words.
    fn gaps(&self) -> Option<String> {
        None
    }
}

#[derive(Clone, Copy)]
pub(super) struct Order {
    pub target: Target,
    pub wish: Wish,
    pub rate: u32,
}

impl Order {
    fn period_nanos(self) -> u64 {
        1_000_000_000 / u64::from(self.rate)
    }
}

/// `limits` hears what the chosen way cannot show.
pub(super) fn start(
    order: Order,
    world: &mut World,
    limits: &Problems,
) -> io::Result<Box<dyn Capture>> {
    let denial = match by_perf::ByPerf::start(order, world, limits) {
        Ok(capture) => return Ok(Box::new(capture)),
        Err(cause) => cause,
    };
    let remedy = match denial.kind() {
        io::ErrorKind::PermissionDenied => {
            "; it needs `sysctl kernel.perf_event_paranoid=2`, or in a container the capability PERFMON"
        }
        _ => "",
    };
    limits.note(format_args!("perf_event_open cannot be used: {denial}{remedy}"));
    if order.wish.thread_states {
        limits.note(
            "without perf_event_open there are no thread states: each scope has its CPU time as \
             `solco_cpu_ns` instead, and a long sleep is an instant",
        );
    }
    match order.target {
        Target::ThisProcess => Ok(Box::new(by_timer::ByTimer::start(order, world)?)),
        _ => Ok(Box::new(by_ptrace::ByPtrace::start(order))),
    }
}
