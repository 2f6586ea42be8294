//! Sampled stacks, thread states and dumps of the heap.

use std::sync::Arc;

use solco_format::field::profile_packet::{heap_sample, process_heap_samples};
use solco_format::field::{
    generic_kernel_task_state_event as task_state, perf_sample, process_tree, profile_packet,
};
use solco_format::wire::{Damage, all, number, pick, text};

use super::Decoder;
use crate::event::{Block, Event, Kind, Sampled};
use crate::omissions::Omission;
use crate::recent::Recent;
use crate::{HeapChange, Stack, Thread, ThreadState};

/// The kernel keeps 15.
const MAX_THREAD_NAME_BYTES: usize = 256;

/// By tid.
#[derive(Default)]
pub(super) struct SampledThreads(Recent<u64, Arc<Thread>, { 1 << 17 }>);

impl SampledThreads {
    /// Takes in a ProcessTree.
    pub fn add_tree(&mut self, tree: &[u8]) -> Result<(), Damage> {
        for thread in all(tree, process_tree::THREADS) {
            let [tid, name, pid] = pick(
                thread.body,
                [process_tree::thread::TID, process_tree::thread::NAME, process_tree::thread::TGID],
            )?;
            let name = name.filter(|it| it.body.len() <= MAX_THREAD_NAME_BYTES);
            let thread = Thread { pid: number(pid) as u32, tid: number(tid), name: text(name) };
            self.0.insert(thread.tid, Arc::new(thread));
        }
        Ok(())
    }

    pub fn pid_of(&mut self, tid: u64) -> Option<u32> {
        self.0.get(tid).map(|thread| thread.pid)
    }

    fn get(&mut self, pid: Option<u32>, tid: u64) -> Arc<Thread> {
        let known =
            self.0.get(tid).filter(|thread| pid.is_none_or(|pid| pid == thread.pid)).cloned();
        known
            .unwrap_or_else(|| Arc::new(Thread { pid: pid.unwrap_or(0), tid, name: String::new() }))
    }
}

impl Decoder {
    pub(super) fn stack_sample(
        &mut self,
        body: &[u8],
        time: u64,
        block: &mut Block,
    ) -> Result<Option<Event>, Damage> {
        let [pid, tid, stack] =
            pick(body, [perf_sample::PID, perf_sample::TID, perf_sample::CALLSTACK_IID])?
                .map(number);
        let Some(stack) = self.interned_stack(stack)? else { return Ok(None) };
        let thread = self.machine.sampled.get(Some(pid as u32), tid);
        Ok(Some(self.sampled_event(thread.pid, time, Sampled::Stack(thread, stack), block)))
    }

    fn interned_stack(&mut self, iid: u64) -> Result<Option<Stack>, Damage> {
        let code = self.current.1.interned.code.get_or_insert_default();
        let stack = code.stack(iid, &mut self.lines, &self.budget)?;
        self.omissions.add(Omission::UnknownStack, stack.is_none().into());
        Ok(stack)
    }

    fn sampled_event(&mut self, pid: u32, time: u64, sampled: Sampled, block: &mut Block) -> Event {
        let (pid, site) = (self.authorship.pid_of_sample(pid), block.sampled.len() as u32);
        block.sampled.push(sampled);
        Event { pid, site, ..self.event(Kind::Sampled, time, 0) }
    }

    /// solco's ProfilePackets have one dump each, with the totals since their sequence was opened.
    pub(super) fn heap_dump(
        &mut self,
        body: &[u8],
        time: u64,
        block: &mut Block,
    ) -> Result<Option<Event>, Damage> {
        use heap_sample::{ALLOC_COUNT, CALLSTACK_ID, SELF_ALLOCATED, SELF_FREED};

        let Some(dump) = all(body, profile_packet::PROCESS_DUMPS).next() else { return Ok(None) };
        let mut changes = Vec::new();
        for sample in all(dump.body, process_heap_samples::SAMPLES) {
            let [iid, totals @ ..] =
                pick(sample.body, [CALLSTACK_ID, SELF_ALLOCATED, SELF_FREED, ALLOC_COUNT])?
                    .map(number);
            let Some(stack) = self.interned_stack(iid)? else { continue };
            let code = self.current.1.interned.code.get_or_insert_default();
            let before = code.heap_totals.insert(iid, totals).unwrap_or_default();
            let [allocated, freed, allocations] =
                [0, 1, 2].map(|at| totals[at].saturating_sub(before[at]));
            changes.push(HeapChange { stack, allocated, freed, allocations });
        }
        let [pid] = pick(dump.body, [process_heap_samples::PID])?.map(number);
        Ok(Some(self.sampled_event(pid as u32, time, Sampled::Heap(changes.into()), block)))
    }

    pub(super) fn state_change(
        &mut self,
        body: &[u8],
        time: u64,
        block: &mut Block,
    ) -> Result<Option<Event>, Damage> {
        let [tid, state] = pick(body, [task_state::TID, task_state::STATE])?.map(number);
        let state = match state {
            task_state::TASK_STATE_CREATED | task_state::TASK_STATE_RUNNABLE => {
                ThreadState::Runnable
            }
            task_state::TASK_STATE_RUNNING => ThreadState::Running,
            // solco writes that where it does not know the state.
            task_state::TASK_STATE_STOPPED if self.current.1.is_solcos => ThreadState::Gone,
            task_state::TASK_STATE_INTERRUPTIBLE_SLEEP..=task_state::TASK_STATE_STOPPED => {
                ThreadState::Asleep
            }
            _ => ThreadState::Gone,
        };
        let thread = self.machine.sampled.get(None, tid);
        Ok(Some(self.sampled_event(thread.pid, time, Sampled::State(thread, state), block)))
    }
}
