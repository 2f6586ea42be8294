//! Threads' states, and the stacks of their long sleeps.

use std::collections::HashMap;

use solco_os::clock;
use solco_os::procfs::ThreadId;

use super::finding::{Observation, ThreadState};
use super::targets::{LONG_SLEEP_NANOS, Sleep, Targets, Thread};

/// Reading stacks may take this long at a time, since samples pile up meanwhile.
const MAX_NANOS: u64 = 1_000_000;

impl Targets {
    pub fn change_state(&mut self, id: ThreadId, nanos: u64, state: ThreadState, cpu: u32) {
        let thread = self.thread(id);
        // The viewer refuses the same state twice.
        if thread.state.replace(state) == Some(state) {
            return;
        }
        // Rings are read one after the other, so a gap can seem to start before the last change.
        let nanos = nanos.max(thread.state_since);
        thread.state_since = nanos;
        thread.cpu = cpu;
        let next = if state == ThreadState::Asleep { Sleep::Since(nanos) } else { Sleep::Settled };
        match std::mem::replace(&mut thread.sleep, next) {
            Sleep::Read { since, until, stack } if until <= nanos => {
                self.note(id, since, Observation::FellAsleep(stack));
                self.note(id, nanos, Observation::WokeUp);
            }
            Sleep::Shown => self.note(id, nanos, Observation::WokeUp),
            _ => {}
        }
        self.note(id, nanos, Observation::State { state, cpu });
    }

    /// Where the kernel tells the states, and has told all until the boot time `known`.
    pub fn look_at_sleepers(&mut self, known: u64) {
        let is_due = |sleep: &Sleep| match sleep {
            Sleep::Since(since) => known >= since + LONG_SLEEP_NANOS,
            Sleep::Read { until, .. } => known >= *until,
            Sleep::Unknown => true,
            Sleep::Settled | Sleep::Shown => false,
        };
        let due = self.threads.values().filter(|it| !it.is_own() && is_due(&it.sleep));
        let (due, start): (Vec<_>, _) = (due.map(|it| it.named.id).collect(), clock::boot_nanos());
        for id in due.into_iter().take_while(|_| clock::boot_nanos() < start + MAX_NANOS) {
            self.thread(id).sleep =
                match std::mem::replace(&mut self.thread(id).sleep, Sleep::Settled) {
                    Sleep::Since(since) => {
                        let stack = self.blocked_stack(id);
                        stack.map_or(Sleep::Settled, |stack| Sleep::Read {
                            since,
                            until: clock::boot_nanos(),
                            stack,
                        })
                    }
                    Sleep::Read { since, stack, .. } => {
                        self.note(id, since, Observation::FellAsleep(stack));
                        Sleep::Shown
                    }
                    // It has had no switch since the sampling began.
                    _ => {
                        if let (Some(stack), now) = (self.blocked_stack(id), clock::boot_nanos()) {
                            self.note(id, now, Observation::SeenAsleep(stack));
                            if self.thread(id).state == Some(ThreadState::Unknown) {
                                self.change_state(id, known, ThreadState::Asleep, 0);
                            }
                        }
                        Sleep::Settled
                    }
                };
        }
    }

    /// Where it does not: a thread whose CPU time has stood still since the last call is asleep.
    pub fn poll_sleepers(&mut self, threads: &[ThreadId]) {
        let mut are_fresh = HashMap::new();
        for &id in threads {
            let (cpu_nanos, thread) = (id.cpu_nanos(), self.thread(id));
            if std::mem::replace(&mut thread.cpu_nanos, cpu_nanos) != cpu_nanos {
                thread.sleep = Sleep::Unknown;
            } else if !thread.is_own() && matches!(thread.sleep, Sleep::Unknown) {
                if !*are_fresh.entry(id.pid).or_insert_with(|| self.refresh_mappings(id.pid)) {
                    continue;
                }
                let Some(stack) = self.blocked_stack(id) else { continue };
                self.rename(id, id.name().unwrap_or_default());
                self.thread(id).sleep = Sleep::Settled;
                self.note(id, clock::boot_nanos(), Observation::SeenAsleep(stack));
            }
        }
    }

    /// The viewer ends a process with its main thread, so that must be the last to go.
    pub fn end_thread(&mut self, id: ThreadId, nanos: u64, cpu: u32) {
        let main = ThreadId { pid: id.pid, tid: id.pid };
        self.thread(id).has_exited = true;
        let is_running = |it: &&Thread| it.named.id.pid == id.pid && !it.has_exited && !it.is_own();
        let has_main_exited = self.threads.get(&id.pid).is_some_and(|it| it.has_exited);
        let is_last = has_main_exited && !self.threads.values().any(|it| is_running(&it));
        self.change_state(
            id,
            nanos,
            if id == main { ThreadState::Unknown } else { ThreadState::Gone },
            cpu,
        );
        // This process goes on recording after its last thread has been seen to exit.
        if is_last && id.pid != std::process::id() {
            self.change_state(main, nanos, ThreadState::Gone, cpu);
        }
    }

    /// For a gap in what the kernel tells, from the boot time `nanos` on. The sleeps that are shown end there.
    pub fn forget_states(&mut self, nanos: u64) {
        let threads: Vec<_> =
            self.threads.values().map(|it| (it.named.id, it.state, it.cpu)).collect();
        for (id, state, cpu) in threads {
            if state.is_some_and(|state| state != ThreadState::Gone) {
                self.change_state(id, nanos, ThreadState::Unknown, cpu);
            }
            self.thread(id).sleep = Sleep::Unknown;
        }
    }

    /// For when they cannot be written. It keeps those that end what has been written already.
    pub fn drop_findings(&mut self) {
        let before = self.findings.len();
        let latest = self.findings.iter().map(|it| it.nanos).max().unwrap_or(0);
        self.findings.retain(|it| {
            let ends = [ThreadState::Unknown, ThreadState::Gone];
            matches!(it.observation, Observation::WokeUp)
                || matches!(it.observation, Observation::State { state, .. } if ends.contains(&state))
        });
        if let dropped @ 1.. = before - self.findings.len() {
            self.lost += dropped as u64;
            self.forget_states(latest);
        }
    }
}
