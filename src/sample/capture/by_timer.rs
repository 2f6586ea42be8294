//! Samples from a timer on each of this process's threads.

use std::collections::{HashMap, HashSet};
use std::io;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::roll::{Pace, Roll};
use super::{Capture, Order};
use crate::os::sampling::procfs::ThreadId;
use crate::os::sampling::timer::{self, CpuTimer, Handler};
use crate::sample::finding::Fact;
use crate::sample::world::World;
use crate::{SamplingMethod, clock, os};

/// A thread is born with all signals blocked, so one that blocks them is asked again, ever more rarely.
const MAX_RETRY_NANOS: u64 = 1_000_000_000;

/// A viewer has no weight for a sample, so one that stands for several periods is written so many times.
const MAX_REPEATS: u64 = 1000;

enum Clockwork {
    Running(#[allow(dead_code, reason = "dropping it stops the timer")] CpuTimer),
    /// When it was first seen, and when it is next tried.
    Waiting {
        since: u64,
        due: u64,
    },
}

pub(super) struct ByTimer {
    order: Order,
    period_nanos: u64,
    roll: Roll,
    /// By tid. They stop before the handler goes.
    timers: HashMap<u32, Clockwork>,
    handler: Option<Handler>,
    mask_checks: Pace,
    samples: u64,
    /// The CPU time that the process had used by the start, and that solco's threads have used since.
    cpu_before: u64,
    own_cpu: HashMap<u32, [u64; 2]>,
}

fn process_cpu() -> u64 {
    os::cpu_time().unwrap_or_default().as_nanos() as u64
}

impl ByTimer {
    pub fn start(order: Order, world: &mut World) -> io::Result<Self> {
        let mut own = Self {
            order,
            period_nanos: order.period_nanos().max(timer::tick_nanos()),
            roll: Roll::new(order.target),
            timers: HashMap::new(),
            handler: order.wish.stacks.then(Handler::install).transpose()?,
            mask_checks: Pace::default(),
            samples: 0,
            cpu_before: process_cpu(),
            own_cpu: HashMap::new(),
        };
        own.collect(world);
        Ok(own)
    }

    fn wind_up(&mut self, world: &mut World) {
        let (alive, now): (HashSet<_>, _) =
            (self.roll.threads.iter().map(|it| it.tid).collect(), clock::boot_nanos());
        self.timers.retain(|tid, _| alive.contains(tid));
        let Some(handler) = &self.handler else { return };
        // A thread can start to wait for signals at any time.
        self.mask_checks.run(20_000_000, || {
            let pid = std::process::id();
            self.timers.retain(|&tid, it| {
                matches!(it, Clockwork::Waiting { .. })
                    || ThreadId { pid, tid }.blocks_signal(handler.signal) != Some(true)
            });
        });
        for &id in &self.roll.threads {
            if world.thread(id).is_own() {
                let used = id.cpu_nanos().into_iter();
                used.for_each(|used| self.own_cpu.entry(id.tid).or_insert([used; 2])[1] = used);
                continue;
            }
            let clockwork =
                self.timers.entry(id.tid).or_insert(Clockwork::Waiting { since: now, due: now });
            if let Clockwork::Waiting { since, due } = *clockwork
                && now >= due
            {
                // A thread that waits for signals would be handed this one.
                let is_open = id.blocks_signal(handler.signal) == Some(false);
                // At a random phase, so that short threads get their share.
                let first = 1 + crate::encode::mix(now, id.tid.into()) % self.period_nanos;
                let timer = is_open
                    .then(|| CpuTimer::start(id.tid, handler, first, self.period_nanos).ok())
                    .flatten();
                let later =
                    Clockwork::Waiting { since, due: now + (now - since).min(MAX_RETRY_NANOS) };
                *clockwork = timer.map_or(later, Clockwork::Running);
            }
        }
    }
}

impl Capture for ByTimer {
    fn method(&self) -> (SamplingMethod, u32) {
        (SamplingMethod::Timer, (1e9 / self.period_nanos as f64).round() as u32)
    }

    fn pause(&self) -> Duration {
        Duration::from_millis(8)
    }

    fn collect(&mut self, world: &mut World) -> bool {
        let pid = std::process::id();
        let lost = timer::take_samples(|sample| {
            let word = |index: u64| sample.stack.get(index as usize).map(|word| word.load(Relaxed));
            let (id, periods) =
                (ThreadId { pid, tid: sample.tid }, sample.periods.min(MAX_REPEATS));
            let stack = world.checked_stack(id, sample.nanos, sample.registers, &word);
            for stack in std::iter::repeat_n(stack, periods as usize) {
                world.note(id, sample.nanos, Fact::Sample(stack));
            }
            self.samples += periods;
        });
        (world.lost, self.samples) = (world.lost + lost, self.samples + lost);
        if self.roll.call(world) {
            self.wind_up(world);
        }
        if self.order.wish.thread_states {
            self.roll.look_for_sleepers(world);
        }
        self.handler.as_ref().is_none_or(Handler::is_installed)
    }

    fn gaps(&self) -> Option<String> {
        let own: u64 = self.own_cpu.values().map(|[first, last]| last - first).sum();
        let due = process_cpu().saturating_sub(self.cpu_before + own) / self.period_nanos;
        // Fewer are within the noise of the kernel's ticks.
        let missed = due.checked_sub(self.samples).filter(|missed| *missed > 25 + due / 5)?;
        self.handler.as_ref().map(|_| {
            format!(
                "about {}% of the CPU time has no samples: timers miss threads that block SIGURG, and \
                 each thread's first few milliseconds",
                100 * missed / due
            )
        })
    }
}
