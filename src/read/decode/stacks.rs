//! Sampled stacks and thread states.

use std::sync::Arc;

use foldhash::HashMap;

use super::{Decoder, Event, What};
use crate::read::item::Stack;
use crate::read::omissions::Omission;
use crate::read::packets::Damage;
use crate::read::recent::Recent;
use crate::read::wire::{Field, fields, number, pick, text};
use crate::read::{Thread, ThreadState};

const MAX_FRAMES: usize = 4096;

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
    stacks: Recent<u64, InternedStack, { 1 << 16 }>,
}

/// Its frames may be defined after it, so their names are found at its first use.
enum InternedStack {
    Frames(Vec<u64>),
    Names(Stack),
}

impl Code {
    /// Returns how many entries it now keeps for good that it did not before.
    pub fn add(&mut self, entry: Field<'_>) -> Result<usize, Damage> {
        let [iid, second, third, seventh] = pick(entry.body, [1, 2, 3, 7])?;
        let is_new = match (entry.number, number(iid)) {
            (5, iid) => self.functions.insert(iid, text(second)).is_none(),
            (6, iid) => self.frames.insert(iid, (number(second), number(third))).is_none(),
            (17, iid) => {
                let path: String = text(second);
                let name = format!(
                    "[{}]",
                    path.rsplit('/').next().unwrap_or_default().trim_matches(['[', ']'])
                );
                self.paths.insert(iid, name.into()).is_none()
            }
            (19, iid) => self
                .mappings
                .insert(iid, seventh.and_then(|it| it.varints().last()).unwrap_or(0))
                .is_none(),
            (_, iid) => {
                let frames = fields(entry.body)
                    .flatten()
                    .filter(|it| it.number == 2)
                    .flat_map(Field::varints);
                self.stacks.insert(iid, InternedStack::Frames(frames.take(MAX_FRAMES).collect()));
                false
            }
        };
        Ok(is_new.into())
    }

    fn stack(&mut self, iid: u64) -> Option<Stack> {
        let frames = match self.stacks.get(iid)? {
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
        self.stacks.insert(iid, InternedStack::Names(Arc::clone(&stack)));
        Some(stack)
    }
}

/// By tid.
#[derive(Default)]
pub(super) struct SampledThreads(Recent<u64, Arc<Thread>, { 1 << 17 }>);

impl SampledThreads {
    /// Takes in a ProcessTree.
    pub fn add_tree(&mut self, tree: &[u8]) -> Result<(), Damage> {
        for thread in fields(tree).flatten().filter(|field| field.number == 2) {
            let [tid, name, pid] = pick(thread.body, [1, 2, 3])?;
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
    pub(super) fn stack_sample(&mut self, body: &[u8], time: u64) -> Result<Option<Event>, Damage> {
        let [pid, tid, stack] = pick(body, [2, 3, 4])?.map(number);
        let Some(stack) = self.current.1.interned.code.as_mut().and_then(|code| code.stack(stack))
        else {
            self.omissions.count(Omission::UnknownStack);
            return Ok(None);
        };
        let thread = self.sampled.get(Some(pid as u32), tid);
        Ok(Some(Event {
            time,
            uuid: 0,
            pid: thread.pid,
            what: What::Stack { thread, stack },
            details: None,
        }))
    }

    pub(super) fn state_change(&mut self, body: &[u8], time: u64) -> Result<Option<Event>, Damage> {
        let [tid, state] = pick(body, [3, 4])?.map(number);
        let state = match state {
            1 | 2 => ThreadState::Runnable,
            3 => ThreadState::Running,
            4..=6 => ThreadState::Asleep,
            _ => ThreadState::Gone,
        };
        let thread = self.sampled.get(None, tid);
        Ok(Some(Event {
            time,
            uuid: 0,
            pid: thread.pid,
            what: What::State { thread, state },
            details: None,
        }))
    }
}
