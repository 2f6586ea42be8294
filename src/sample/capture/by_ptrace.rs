//! Samples of other processes where `perf_event_open` is denied: a running thread is stopped for a moment.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use super::roll::Roll;
use super::{Capture, Order};
use crate::os::sampling::procfs::ThreadId;
use crate::os::sampling::ptrace::{self, Stopped};
use crate::os::sampling::{STACK_BYTES, read_memory};
use crate::sample::Target;
use crate::sample::finding::Fact;
use crate::sample::memory::word_in;
use crate::sample::world::World;
use crate::{SamplingMethod, clock};

/// The kernel brings a running thread's CPU time up to date only in its ticks.
const MIN_PERIOD_NANOS: u64 = 4_000_000;
const NAP: Duration = Duration::from_micros(20);

pub(super) struct ByPtrace {
    order: Order,
    period_nanos: u64,
    roll: Roll,
    /// By tid: the CPU time at which its next sample is due.
    due: HashMap<u32, u64>,
    /// The threads that were asked to stop, and have not yet.
    stopping: HashMap<u32, ThreadId>,
    samples: u64,
    missed: u64,
    refusal: Option<std::io::Error>,
}

impl ByPtrace {
    pub fn start(order: Order) -> Self {
        let (due, stopping, samples, missed, refusal) = Default::default();
        let (period_nanos, roll) =
            (order.period_nanos().max(MIN_PERIOD_NANOS), Roll::new(order.target));
        Self { order, period_nanos, roll, due, stopping, samples, missed, refusal }
    }

    fn interrupt_if_due(&mut self, id: ThreadId) {
        let Some(used) = id.cpu_nanos().filter(|_| !self.stopping.contains_key(&id.tid)) else {
            return;
        };
        // What a child ran before it was found counts as missed.
        let is_child = matches!(self.order.target, Target::ChildrenOf(_));
        let due = self.due.entry(id.tid).or_insert(if is_child { 1 } else { used + 1 });
        if used < *due || !id.is_runnable() {
            return;
        }
        // It may catch up a little, since looks and ticks do not keep in step.
        let behind = ((used - *due) / self.period_nanos).saturating_sub(2);
        (*due, self.missed) = (*due + (1 + behind) * self.period_nanos, self.missed + behind);
        match ptrace::interrupt(id.tid) {
            Ok(()) => _ = self.stopping.insert(id.tid, id),
            Err(cause) if cause.raw_os_error() == Some(libc::ESRCH) => {}
            Err(cause) => (self.missed, self.refusal) = (self.missed + 1, Some(cause)),
        }
    }

    /// With the thread's id, if it was asked to stop.
    fn next_stop(&mut self) -> Option<(Stopped, Option<ThreadId>)> {
        let is_own_child = |tid| {
            let own = ThreadId { pid: tid, tid }.parent_process() == Some(std::process::id());
            own && self.stopping.get(&tid).is_none_or(|id| id.pid == tid)
        };
        let stopped = ptrace::next_stop(is_own_child)?;
        let id = self.stopping.remove(&stopped.tid);
        Some((stopped, id))
    }

    /// Returns whether there was one.
    fn take_stop(&mut self, world: &mut World) -> bool {
        let Some((stopped, id)) = self.next_stop() else { return false };
        let nanos = clock::boot_nanos();
        let Some((id, registers)) = id.zip(stopped.registers) else { return id.is_some() };
        let stack =
            read_memory(id.tid, registers[crate::sample::unwind::STACK_POINTER], STACK_BYTES);
        drop(stopped);
        let stack = world
            .checked_stack(id, nanos, registers, &|index| word_in(&stack, index.checked_mul(8)?));
        world.note(id, nanos, Fact::Sample(stack));
        self.samples += 1;
        true
    }
}

impl Drop for ByPtrace {
    /// The kernel would let them go on only when this thread ends, which waits for the symbols.
    fn drop(&mut self) {
        let start = Instant::now();
        while !self.stopping.is_empty() && start.elapsed() < Duration::from_secs(1) {
            if self.next_stop().is_none() {
                self.stopping.retain(|_, id| id.name().is_some());
                std::thread::sleep(NAP);
            }
        }
    }
}

impl Capture for ByPtrace {
    fn method(&self) -> (SamplingMethod, u32) {
        (SamplingMethod::Ptrace, (1e9 / self.period_nanos as f64).round() as u32)
    }

    fn pause(&self) -> Duration {
        if self.stopping.is_empty() { Duration::from_nanos(self.period_nanos / 2) } else { 5 * NAP }
    }

    fn collect(&mut self, world: &mut World) -> bool {
        if self.roll.call(world) {
            self.due.retain(|tid, _| world.threads.contains_key(tid));
            self.stopping.retain(|_, id| self.roll.threads.contains(id));
        }
        for id in self
            .roll
            .threads
            .clone()
            .into_iter()
            .filter(|_| self.order.wish.stacks)
            .collect::<Vec<_>>()
        {
            if !world.thread(id).is_own() {
                self.interrupt_if_due(id);
            }
            while !self.stopping.is_empty() && self.take_stop(world) {}
        }
        // A thread stops only once it has a CPU.
        let start = Instant::now();
        while self.take_stop(world) || !self.stopping.is_empty() && start.elapsed() < 25 * NAP {
            std::thread::sleep(NAP);
        }
        if self.order.wish.thread_states {
            self.roll.look_for_sleepers(world);
        }
        true
    }

    fn gaps(&self) -> Option<String> {
        let why = match &self.refusal {
            Some(cause) if self.missed > self.samples / 100 => {
                format!("ptrace was refused: {cause}")
            }
            _ if self.missed > 25 + self.samples / 4 => {
                "threads ran only for moments, or the sampler fell behind".to_owned()
            }
            _ => return None,
        };
        Some(format!(
            "about {}% of the CPU time has no samples: {why}",
            100 * self.missed / (self.missed + self.samples)
        ))
    }
}
