//! Sampled stacks and thread states.

use std::sync::Arc;

use foldhash::HashMap;
use solco_format::field::{
    callstack, frame, generic_kernel_task_state_event as task_state, interned_data,
    interned_string, mapping, perf_sample, process_tree,
};
use solco_format::wire::{Damage, Field, fields, number, pick, text};

use super::Decoder;
use crate::budget::{Budget, Charge};
use crate::event::{Block, Event, Kind};
use crate::item::Stack;
use crate::omissions::Omission;
use crate::recent::Recent;
use crate::{Thread, ThreadState};

const MAX_FRAMES: usize = 4096;
/// The kernel keeps 15.
const MAX_THREAD_NAME_BYTES: usize = 256;

/// What a sequence has interned for its stacks.
#[derive(Default)]
pub(super) struct Code {
    functions: HashMap<u64, Arc<str>>,
    /// The last part of each path, in brackets.
    paths: HashMap<u64, Arc<str>>,
    /// The iid of each mapping's path.
    mappings: HashMap<u64, u64>,
    /// The iids of each frame's function and mapping.
    frames: HashMap<u64, (u64, u64)>,
    /// solco forgets its stacks after 32,768, and uses new iids.
    stacks: Recent<u64, (InternedStack, Option<Box<Charge>>), { 1 << 16 }>,
}

/// Its frames may be defined after it, so their names are found at its first use.
enum InternedStack {
    Frames(Vec<u64>),
    Names(Stack),
}

impl Code {
    /// Returns how many entries it now keeps for good that it did not before.
    pub fn add(&mut self, entry: Field<'_>, budget: &Budget) -> Result<usize, Damage> {
        let string = || pick(entry.body, [interned_string::IID, interned_string::STR]);
        let is_new = match entry.number {
            interned_data::FUNCTION_NAMES => {
                let [iid, name] = string()?;
                self.functions.insert(number(iid), text(name)).is_none()
            }
            interned_data::FRAMES => {
                let numbers = [frame::IID, frame::FUNCTION_NAME_ID, frame::MAPPING_ID];
                let [iid, function, mapping] = pick(entry.body, numbers)?.map(number);
                self.frames.insert(iid, (function, mapping)).is_none()
            }
            interned_data::MAPPING_PATHS => {
                let [iid, path] = string()?;
                let path: String = text(path);
                let file = path.rsplit('/').next().unwrap_or_default().trim_matches(['[', ']']);
                self.paths.insert(number(iid), format!("[{file}]").into()).is_none()
            }
            interned_data::MAPPINGS => {
                let [iid, path] = pick(entry.body, [mapping::IID, mapping::PATH_STRING_IDS])?;
                let last_part = path.and_then(|it| it.varints().last()).unwrap_or(0);
                self.mappings.insert(number(iid), last_part).is_none()
            }
            _ => {
                let [iid] = pick(entry.body, [callstack::IID])?.map(number);
                let frames =
                    fields(entry.body).flatten().filter(|it| it.number == callstack::FRAME_IDS);
                let frames: Vec<u64> = frames.flat_map(Field::varints).take(MAX_FRAMES).collect();
                let charge = budget.charge(frames.len() * size_of::<Arc<str>>())?;
                self.stacks.insert(iid, (InternedStack::Frames(frames), charge));
                false
            }
        };
        Ok(is_new.into())
    }

    fn stack(&mut self, iid: u64) -> Option<Stack> {
        let frames = match &self.stacks.get(iid)?.0 {
            InternedStack::Names(stack) => return Some(Arc::clone(stack)),
            InternedStack::Frames(frames) => frames,
        };
        let name = |frame| {
            let (function, mapping) = self.frames.get(frame)?;
            let module = || self.paths.get(self.mappings.get(mapping)?);
            let name = self.functions.get(function).filter(|name| !name.is_empty()).or_else(module);
            Some(name.cloned().unwrap_or_else(|| "[unknown]".into()))
        };
        let stack: Stack = frames.iter().rev().map(name).collect::<Option<_>>()?;
        let (_, charge) = self.stacks.remove(iid)?;
        self.stacks.insert(iid, (InternedStack::Names(Arc::clone(&stack)), charge));
        Some(stack)
    }
}

/// By tid.
#[derive(Default)]
pub(super) struct SampledThreads(Recent<u64, Arc<Thread>, { 1 << 17 }>);

impl SampledThreads {
    /// Takes in a ProcessTree.
    pub fn add_tree(&mut self, tree: &[u8]) -> Result<(), Damage> {
        for thread in fields(tree).flatten().filter(|field| field.number == process_tree::THREADS) {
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
        let Some(stack) = self.current.1.interned.code.as_mut().and_then(|code| code.stack(stack))
        else {
            self.omissions.count(Omission::UnknownStack);
            return Ok(None);
        };
        let thread = self.machine.sampled.get(Some(pid as u32), tid);
        Ok(Some(self.sampled_event(Kind::Stack, time, (thread, Some(stack)), block)))
    }

    fn sampled_event(
        &mut self,
        kind: Kind,
        time: u64,
        sampled: (Arc<Thread>, Option<Stack>),
        block: &mut Block,
    ) -> Event {
        let (pid, site) =
            (self.authorship.pid_of_sample(sampled.0.pid), block.sampled.len() as u32);
        block.sampled.push(sampled);
        Event { pid, site, ..self.event(kind, time, 0) }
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
        Ok(Some(self.sampled_event(Kind::State(state), time, (thread, None), block)))
    }
}
