//! Lists the target's threads now and then, where the kernel does not announce them.

use std::collections::{HashMap, HashSet};

use solco_os::clock;
use solco_os::procfs::{self, ThreadId};

use super::{CaptureSettings, Target};
use crate::targets::{LONG_SLEEP_NANOS, Targets};

/// Keeps a job to a hundredth of a core.
#[derive(Default)]
pub(super) struct Pace {
    due: u64,
    last_cost: u64,
}

impl Pace {
    /// Does `job` if it is due, and not again for `least_nanos`.
    pub fn run<T>(&mut self, least_nanos: u64, job: impl FnOnce() -> T) -> Option<T> {
        let cpu_nanos = || solco_os::thread_cpu_time().unwrap_or_default().as_nanos() as u64;
        let start = Some(clock::boot_nanos()).filter(|now| *now >= self.due)?;
        let (before, result) = (cpu_nanos(), job());
        // One dear turn, such as the first, is no reason to look away for long.
        let cost = cpu_nanos() - before;
        let usual = cost.min(std::mem::replace(&mut self.last_cost, cost));
        self.due = start + (100 * usual).clamp(least_nanos, 1_000_000_000);
        Some(result)
    }
}

pub(super) struct ThreadList {
    wanted: CaptureSettings,
    pub threads: Vec<ThreadId>,
    /// By pid: whether each process that has been seen is one of the target's.
    processes: HashMap<u32, bool>,
    calls: Pace,
    names: Pace,
}

impl ThreadList {
    pub fn new(wanted: CaptureSettings) -> Self {
        let (threads, processes, calls, names) = Default::default();
        Self { wanted, threads, processes, calls, names }
    }

    /// Returns whether it has listed the threads again.
    pub fn call(&mut self, targets: &mut Targets) -> bool {
        let (target, known) = (self.wanted.target, &mut self.processes);
        let pause =
            if self.wanted.request.thread_states { LONG_SLEEP_NANOS / 2 } else { 100_000_000 };
        let listed = self.calls.run(pause, || {
            let pids = match target {
                Target::ThisProcess => vec![std::process::id()],
                Target::Process(pid) => vec![pid],
                Target::ChildrenOf(..) => descendants(known),
            };
            let threads =
                |pid| procfs::threads_of(pid).into_iter().map(move |tid| ThreadId { pid, tid });
            pids.into_iter().flat_map(threads).collect::<Vec<_>>()
        });
        let Some(threads) = listed else { return false };
        let alive: HashSet<_> = threads.iter().copied().collect();
        targets.keep_only(|id| alive.contains(&id));
        threads.iter().for_each(|id| _ = targets.thread(*id));
        self.threads = threads;
        self.names.run(50_000_000, || targets.refresh_names(&self.threads));
        true
    }
}

/// The processes that descend from this one, or did when they were first seen.
fn descendants(known: &mut HashMap<u32, bool>) -> Vec<u32> {
    let (all, own) = (procfs::processes(), std::process::id());
    let alive: HashSet<_> = all.iter().collect();
    known.retain(|pid, _| alive.contains(pid));
    for &pid in &all {
        let parent = |pid: &u32| Some(procfs::Stat::of(pid)?.parent_process);
        if !known.contains_key(&pid) {
            let verdict = |pid: u32| if pid == own { Some(true) } else { known.get(&pid).copied() };
            let is_ours = std::iter::successors(parent(&pid), parent).take(100).find_map(verdict);
            known.insert(pid, is_ours == Some(true));
        }
    }
    all.into_iter().filter(|pid| known[pid]).collect()
}
