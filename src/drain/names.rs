//! Looks for threads that have been renamed, a few at a time.

use super::worker::{Pass, Worker};
use crate::encode::Batch;

const PERIOD_NANOS: u64 = 1_000_000_000;
/// Each look takes some system calls, during which no ring is drained.
const RINGS_AT_A_TIME: usize = 32;

#[derive(Default)]
pub(super) struct NameWatch {
    /// The boot time of the next look, and the ring that it starts with.
    due: u64,
    next_ring: usize,
    looks_at_all: bool,
}

impl NameWatch {
    /// From now on, each pass looks at every thread.
    pub fn look_at_all(&mut self) {
        self.looks_at_all = true;
    }

    /// Called at the start of a pass.
    pub fn look(&mut self, workers: &mut [Worker], pass: Pass<'_>) {
        let now = pass.context.clock.latest().nanos;
        if now < self.due && !self.looks_at_all {
            return;
        }
        let count: usize = workers.iter().map(|worker| worker.rings.len()).sum();
        let chosen = self.next_ring..self.next_ring + RINGS_AT_A_TIME;
        self.next_ring = if chosen.end < count { chosen.end } else { 0 };
        self.due = now.saturating_add(PERIOD_NANOS);
        for worker in workers {
            for at in 0..worker.rings.len() {
                let (ring, drained) = (worker.rings[at].index, worker.rings[at].position());
                if (self.looks_at_all || chosen.contains(&ring))
                    && let Some(thread) = pass.recorder.roster.find_renamed(ring, drained)
                {
                    let words = &thread.renaming();
                    worker.rename_thread(Batch { ring, position: thread.start, words }, pass);
                }
            }
        }
    }
}
