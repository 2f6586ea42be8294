//! Asks now and then for the begins that sources hold back.

use super::Pass;
use super::live::number_in;
use crate::record::layout::Tag;
use crate::record::source::{self, Sweep};

const PERIOD_NANOS: u64 = 100_000_000;

#[derive(Default)]
pub(super) struct Sweeper {
    /// The boot time of the next sweep, and the ticks of the last.
    due: u64,
    last_ticks: u64,
}

impl Sweeper {
    /// If it `is_urgent`, someone is about to look, so all that began before the last pass is overdue.
    pub fn sweep(&mut self, last_pass: Pass<'_>, is_urgent: bool) {
        let now = last_pass.context.clock.latest().nanos;
        if is_urgent {
            self.last_ticks = last_pass.start_ticks;
        } else if now < self.due {
            return;
        }
        let has_room = &|| last_pass.recorder.common_ring_has_room();
        let sources = source::of_drain();
        if !sources.is_empty() {
            let live = last_pass.live.lock();
            let scopes = live.on_threads().filter(|it| it.is_on_stack());
            let on_threads = scopes.map(|it| number_in(&it.record(), Tag::Unsigned)).collect();
            drop(live);
            let sweep = Sweep { before: self.last_ticks, on_threads, has_room };
            sources.iter().for_each(|source| source.write_overdue_begins(&sweep));
        }
        if has_room() {
            (self.due, self.last_ticks) = (now + PERIOD_NANOS, last_pass.start_ticks);
        } else {
            self.due = 0;
            last_pass.recorder.wake_drain();
        }
    }
}
