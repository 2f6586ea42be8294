//! Threads' states, and the stacks of their long sleeps.

use std::ops::Range;

use solco_os::procfs::ThreadId;

use super::finding::{Observation, ThreadState};
use super::targets::{LONG_SLEEP_NANOS, Sleep, Targets, Thread};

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
            Sleep::Since(since) if nanos - since >= LONG_SLEEP_NANOS => {
                let is_shown = self.show_sleep(id, since..nanos);
                if is_shown {
                    self.note(id, nanos, Observation::WokeUp);
                }
            }
            Sleep::Shown => self.note(id, nanos, Observation::WokeUp),
            _ => {}
        }
        self.note(id, nanos, Observation::State { state, cpu });
    }

    /// Notes the start of a sleep that is known to have filled `times`, if its stack was read meanwhile.
    fn show_sleep(&mut self, id: ThreadId, times: Range<u64>) -> bool {
        let wait = self
            .thread(id)
            .wait
            .as_ref()
            .filter(|it| it.read.start >= times.start && it.read.end <= times.end);
        let stack = wait.map(|wait| wait.stack.clone());
        stack.map(|stack| self.note(id, times.start, Observation::FellAsleep(stack))).is_some()
    }

    /// Shows the sleeps that have become long. If the kernel tells the states, it has done so until the boot time `known`.
    pub fn show_long_sleeps(&mut self, known: Option<u64>) {
        let waiting: Vec<_> =
            self.threads.values().filter(|it| it.wait.is_some()).map(|it| it.named.id).collect();
        for id in waiting {
            let thread = self.thread(id);
            let Some(wait) = &thread.wait else { continue };
            let has_lasted = wait.seen >= wait.read.start + LONG_SLEEP_NANOS;
            match (&thread.sleep, known) {
                (&Sleep::Since(since), Some(known)) if known >= since + LONG_SLEEP_NANOS => {
                    let is_shown = self.show_sleep(id, since..known);
                    if is_shown {
                        self.thread(id).sleep = Sleep::Shown;
                    }
                }
                // It has had no switch since the sampling began, or those are not told.
                (Sleep::Unknown, _) if known.is_some() || has_lasted => {
                    let (stack, seen, state) = (wait.stack.clone(), wait.seen, thread.state);
                    match known {
                        None => self.rename(id, id.name().unwrap_or_default()),
                        Some(known) if state == Some(ThreadState::Unknown) => {
                            self.change_state(id, known, ThreadState::Asleep, 0)
                        }
                        Some(_) => {}
                    }
                    self.note(id, seen, Observation::SeenAsleep(stack));
                    self.thread(id).sleep = Sleep::Settled;
                }
                (_, None) if !has_lasted => thread.sleep = Sleep::Unknown,
                _ => {}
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
            self.write_wait(id);
            let thread = self.thread(id);
            (thread.sleep, thread.wait, thread.looked_at) = (Sleep::Unknown, None, None);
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
