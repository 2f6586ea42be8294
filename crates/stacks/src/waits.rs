//! Looks at random moments where the threads are blocked. Each look stands for the time since the last, so waits of any
//! length get their true share.

use solco_format::hash::mix;
use solco_os::clock;
use solco_os::procfs::ThreadId;

use super::finding::{Observation, ThreadState};
use super::targets::Targets;
use super::unwind::Stack;

/// The mean time between looks, unless they would take more than a fiftieth of a core.
const USUAL_GAP_NANOS: u64 = 2_000_000;
/// A build without optimisation takes many times as long to unwind, and would hardly look at all.
const COST_FACTOR: u64 = if cfg!(debug_assertions) { 6 } else { 50 };
/// Reading stacks may take this long at a time, since samples pile up meanwhile.
const MAX_LOOK_NANOS: u64 = 1_000_000;
/// The most time that one stack stands for in place of others.
const MAX_UNREAD_NANOS: u64 = 40_000_000;
/// A wait that goes on is written this often.
const MAX_SAMPLE_NANOS: u64 = 250_000_000;

/// The sleep that a thread was last seen in.
pub struct Wait {
    pub stack: Stack,
    /// The boot times between which its stack was read, and at which it was last seen.
    pub read: std::ops::Range<u64>,
    pub seen: u64,
    /// While these stay the same, the thread has not run.
    cpu_nanos: Option<u64>,
    state_since: u64,
    /// What no sample stands for yet.
    nanos: u64,
}

#[derive(Default)]
pub struct WaitSampler {
    due: u64,
    /// The CPU time of the recent looks.
    usual_cost: u64,
    /// The threads that a long look has not got to.
    left: Vec<ThreadId>,
}

impl WaitSampler {
    pub fn nanos_until_due(&self) -> u64 {
        self.due.saturating_sub(clock::boot_nanos())
    }

    /// Looks at all known threads if that is due.
    pub fn look(&mut self, targets: &mut Targets) {
        let cpu_nanos = || solco_os::thread_cpu_time().unwrap_or_default().as_nanos() as u64;
        let Some(start) = Some(clock::boot_nanos()).filter(|now| *now >= self.due) else { return };
        let before = cpu_nanos();
        if self.left.is_empty() {
            let threads = targets.threads.values().filter(|it| !it.is_own() && !it.has_exited);
            self.left.extend(threads.map(|it| it.named.id));
        }
        while let Some(id) = self.left.pop() {
            targets.look_at(id);
            if clock::boot_nanos() >= start + MAX_LOOK_NANOS {
                break;
            }
        }
        // One dear look, as at a new library, is no reason to look away for long.
        let cost = (cpu_nanos() - before).min(2 * self.usual_cost + USUAL_GAP_NANOS / COST_FACTOR);
        self.usual_cost = (3 * self.usual_cost + cost) / 4;
        let mean = (COST_FACTOR * self.usual_cost).max(USUAL_GAP_NANOS);
        self.due = start + mean / 2 + mix(start, self.due) % mean;
    }
}

impl Targets {
    fn look_at(&mut self, id: ThreadId) {
        let Some(thread) = self.threads.get_mut(&id.tid).filter(|it| it.named.id == id) else {
            return;
        };
        let (now, state_since) = (clock::boot_nanos(), thread.state_since);
        let gap =
            now - thread.looked_at.replace(now).unwrap_or(now.saturating_sub(USUAL_GAP_NANOS));
        let is_told_asleep = thread.state == Some(ThreadState::Asleep);
        let is_told_awake = matches!(
            thread.state,
            Some(ThreadState::Running | ThreadState::Runnable | ThreadState::Gone)
        );
        let goes_on = |wait: &&mut Wait| {
            wait.state_since == state_since && (is_told_asleep || wait.cpu_nanos == id.cpu_nanos())
        };
        if let Some(wait) = thread.wait.as_mut().filter(goes_on) {
            (wait.seen, wait.nanos) = (now, wait.nanos + gap);
            if wait.nanos >= MAX_SAMPLE_NANOS {
                self.write_wait(id);
            }
            return;
        }
        self.write_wait(id);
        if !is_told_asleep && (is_told_awake || !id.is_asleep()) {
            self.thread(id).wait = None;
            return;
        }
        let (cpu_nanos, stack) = (id.cpu_nanos(), self.fresh_blocked_stack(id));
        let thread = self.thread(id);
        let nanos = gap + std::mem::take(&mut thread.unread_nanos);
        match stack {
            Some(stack) => {
                let read = now..clock::boot_nanos();
                thread.wait = Some(Wait { stack, read, seen: now, cpu_nanos, state_since, nanos });
            }
            // It woke before its stack was read, as it often does on a crowded machine. The next one stands in.
            None => (thread.wait, thread.unread_nanos) = (None, nanos.min(MAX_UNREAD_NANOS)),
        }
    }

    /// Notes a sample for the time that the thread has been seen to wait since the last.
    pub(crate) fn write_wait(&mut self, id: ThreadId) {
        if let Some(wait) = self.thread(id).wait.as_mut().filter(|wait| wait.nanos != 0) {
            let (seen, stack, nanos) =
                (wait.seen, wait.stack.clone(), std::mem::take(&mut wait.nanos));
            self.note(id, seen, Observation::Waited { stack, nanos });
        }
    }

    /// The same for those threads that `are_meant`.
    pub fn write_waits(&mut self, are_meant: impl Fn(ThreadId) -> bool) {
        let ids: Vec<_> =
            self.threads.values().map(|it| it.named.id).filter(|id| are_meant(*id)).collect();
        ids.into_iter().for_each(|id| self.write_wait(id));
    }
}
