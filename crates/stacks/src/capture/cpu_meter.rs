//! The CPU time that samples ought to cover.

use solco_os::procfs::Stat;
use solco_os::{self as os, clock};

use super::Target;

const PERIOD_NANOS: u64 = 100_000_000;

pub struct CpuMeter {
    target: Target,
    counted: u64,
    /// The boot time of the next reading.
    due: u64,
}

/// Without solco's own threads in this process, which are not sampled. That of children counts once they have ended.
pub fn cpu_nanos(target: Target) -> u64 {
    match target {
        Target::ThisProcess => {
            let all = os::cpu_time().unwrap_or_default().as_nanos() as u64;
            all.saturating_sub(os::sampling::own_cpu_nanos())
        }
        Target::ChildrenOf(..) => Stat::of("self").map_or(0, |it| it.cpu_nanos_of_children),
        Target::Process(pid) => Stat::of(pid).map_or(0, |it| it.cpu_nanos),
    }
}

impl CpuMeter {
    pub fn start(target: Target) -> Self {
        Self { target, counted: cpu_nanos(target), due: 0 }
    }

    /// The time since the last reading, if one is due or `is_urgent`, and otherwise 0.
    pub fn take(&mut self, is_urgent: bool) -> u64 {
        let now = clock::boot_nanos();
        if now < self.due && !is_urgent {
            return 0;
        }
        self.due = now + PERIOD_NANOS;
        let more = cpu_nanos(self.target).saturating_sub(self.counted);
        self.counted += more;
        more
    }
}
