//! The sampled processes and threads as the collector knows them, and its findings about them.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::blocked;
use super::finding::{Fact, Finding, NamedThread, ThreadState};
use super::memory::stack_of_sample;
use super::modules::{AddressSpace, Module, Modules};
use super::unwind::{Memory, Stack, Unwinder};
use crate::clock;
use crate::os::sampling::procfs::{self, Mapping, ThreadId};
use crate::os::sampling::{Registers, THREAD_NAMES};

/// A sleep that lasts this long gets its stack.
pub(super) const LONG_SLEEP_NANOS: u64 = 20_000_000;

pub(super) enum Sleep {
    /// Nothing is known yet.
    Unknown,
    /// It is awake, or its stack has been dealt with.
    Settled,
    Since(u64),
    /// Its stack was read by the boot time `until`. It is this sleep's if no wake-up comes before then.
    Read {
        since: u64,
        until: u64,
        stack: Stack,
    },
    Shown,
}

pub(super) struct Thread {
    pub named: Arc<NamedThread>,
    pub state: Option<ThreadState>,
    pub sleep: Sleep,
    /// Its CPU time when it was last looked at.
    pub cpu_nanos: Option<u64>,
}

/// solco's own threads are left out of the trace.
pub(super) fn is_own(id: ThreadId, name: &str) -> bool {
    id.tid != id.pid && THREAD_NAMES.contains(&name)
}

impl Thread {
    pub fn is_own(&self) -> bool {
        is_own(self.named.id, &self.named.name)
    }
}

#[derive(Clone, Default)]
struct Process {
    name: Option<String>,
    space: AddressSpace,
    /// The boot time before which its mappings are not read again.
    mappings_due: u64,
}

#[derive(Default)]
pub(super) struct World {
    /// By tid.
    pub threads: HashMap<u32, Thread>,
    processes: HashMap<u32, Process>,
    modules: Modules,
    unwinder: Unwinder,
    pub findings: Vec<Finding>,
    pub lost: u64,
}

fn process_in(processes: &mut HashMap<u32, Process>, pid: u32) -> &mut Process {
    let name = || ThreadId { pid, tid: pid }.name().filter(|_| pid != std::process::id());
    processes.entry(pid).or_insert_with(|| Process { name: name(), ..Process::default() })
}

impl World {
    fn process(&mut self, pid: u32) -> &mut Process {
        process_in(&mut self.processes, pid)
    }

    pub fn thread(&mut self, id: ThreadId) -> &mut Thread {
        let (threads, processes) = (&mut self.threads, &mut self.processes);
        let mut fresh = || {
            let process = process_in(processes, id.pid).name.clone();
            let named = Arc::new(NamedThread { id, name: id.name().unwrap_or_default(), process });
            Thread { named, state: None, sleep: Sleep::Unknown, cpu_nanos: None }
        };
        let thread = threads.entry(id.tid).or_insert_with(&mut fresh);
        if thread.named.id != id {
            *thread = fresh();
        }
        thread
    }

    fn named(&mut self, id: ThreadId, name: String) -> Arc<NamedThread> {
        Arc::new(NamedThread { id, name, process: self.process(id.pid).name.clone() })
    }

    pub fn note(&mut self, id: ThreadId, nanos: u64, fact: Fact) {
        let thread = self.thread(id);
        if !thread.is_own() {
            let thread = Arc::clone(&thread.named);
            self.findings.push(Finding { thread, nanos, fact });
        }
    }

    pub fn rename(&mut self, id: ThreadId, name: String) {
        if id.tid == id.pid && id.pid != std::process::id() {
            self.process(id.pid).name = Some(name.clone());
        }
        self.thread(id).named = self.named(id, name);
    }

    /// Asks the system for the names of those `threads` that are still there.
    pub fn refresh_names(&mut self, threads: &[ThreadId]) {
        let names = threads.iter().filter_map(|id| Some((*id, id.name()?)));
        names.for_each(|(id, name)| self.rename(id, name));
    }

    /// A new thread or process has its parent's name, and a new process its parent's code.
    pub fn start(&mut self, id: ThreadId, parent: ThreadId) {
        if id.pid != parent.pid {
            let process = self.process(parent.pid).clone();
            self.processes.insert(id.pid, process);
        }
        let name = self.thread(parent).named.name.clone();
        let named = self.named(id, name);
        self.threads
            .insert(id.tid, Thread { named, state: None, sleep: Sleep::Settled, cpu_nanos: None });
    }

    pub fn exec(&mut self, pid: u32) {
        self.process(pid).space = AddressSpace::default();
    }

    /// Forgets the threads that are not `alive`, and their processes.
    pub fn keep_only(&mut self, alive: impl Fn(ThreadId) -> bool) {
        self.threads.retain(|_, thread| alive(thread.named.id));
        let pids: HashSet<_> = self.threads.values().map(|thread| thread.named.id.pid).collect();
        self.processes.retain(|pid, _| pids.contains(pid));
    }

    pub fn map(&mut self, pid: u32, mapping: Mapping, nanos: u64) {
        process_in(&mut self.processes, pid).space.add(mapping, (pid, nanos), &mut self.modules);
    }

    /// Reads a process's mappings again, as often as takes a hundredth of a core. Returns whether it did.
    pub fn refresh_mappings(&mut self, pid: u32) -> bool {
        let start = clock::boot_nanos();
        if start < self.process(pid).mappings_due {
            return false;
        }
        let (mappings, end) = (procfs::code_mappings(pid), clock::boot_nanos());
        mappings.into_iter().for_each(|mapping| self.map(pid, mapping, end));
        self.process(pid).mappings_due =
            start + (100 * (end - start)).clamp(1_000_000, 200_000_000);
        true
    }

    /// `copy` gives the words from the stack pointer on.
    fn unwind(
        &mut self,
        id: ThreadId,
        nanos: u64,
        registers: Registers,
        copy: Memory<'_>,
    ) -> Stack {
        let space = &process_in(&mut self.processes, id.pid).space;
        stack_of_sample((id.tid, registers, copy), (space, nanos), &mut self.unwinder)
    }

    /// A sample from a kernel that also tells of each new mapping.
    pub fn sample(
        &mut self,
        id: ThreadId,
        nanos: u64,
        registers: Option<Registers>,
        copy: Memory<'_>,
    ) {
        if !self.thread(id).is_own() {
            let stack = registers.map(|registers| self.unwind(id, nanos, registers, copy));
            self.note(
                id,
                nanos,
                Fact::Sample(stack.unwrap_or(Stack { is_cut: true, ..Stack::default() })),
            );
        }
    }

    /// The stack of a sample, where nothing tells of a new library, or of one that has replaced another.
    pub fn checked_stack(
        &mut self,
        id: ThreadId,
        nanos: u64,
        registers: Registers,
        copy: Memory<'_>,
    ) -> Stack {
        let is_fresh = self.refresh_mappings(id.pid);
        let mut stack = self.unwind(id, nanos, registers, copy);
        let (process, frames) = (self.process(id.pid), &stack.frames);
        let is_used = |module: &Module| frames.iter().any(|frame| frame.module.id == module.id);
        if !is_fresh && (frames.is_empty() || !process.space.is_current(id.pid, is_used)) {
            process.mappings_due = 0;
            self.refresh_mappings(id.pid);
            stack = self.unwind(id, nanos, registers, copy);
        }
        stack
    }

    /// The same for many copies that this process's threads have made of their own stacks, each with
    /// its time and registers. It checks the mappings once for all of them.
    #[cfg(feature = "heap")]
    pub fn own_stacks<'a>(
        &mut self,
        copies: impl Iterator<Item = (u64, Registers, &'a [u8])> + Clone,
    ) -> Vec<Stack> {
        let pid = std::process::id();
        let unwind_all = |world: &mut Self| -> Vec<Stack> {
            let space = &process_in(&mut world.processes, pid).space;
            let unwind = |(nanos, registers, copy): (u64, Registers, &[u8])| {
                let start = registers[super::unwind::STACK_POINTER];
                let word = |address: u64| super::memory::word_in(copy, address.checked_sub(start)?);
                world.unwinder.unwind((space, nanos), registers.map(Some), &word)
            };
            copies.clone().map(unwind).collect()
        };
        if copies.clone().next().is_none() {
            return Vec::new();
        }
        let (is_fresh, stacks) = (self.refresh_mappings(pid), unwind_all(self));
        let mut used = std::collections::BTreeSet::new();
        stacks.iter().flat_map(|stack| &stack.frames).for_each(|it| _ = used.insert(it.module.id));
        let process = self.process(pid);
        let is_whole = stacks.iter().all(|stack| !stack.is_cut);
        if is_fresh || is_whole && process.space.is_current(pid, |it| used.contains(&it.id)) {
            return stacks;
        }
        process.mappings_due = 0;
        self.refresh_mappings(pid);
        unwind_all(self)
    }

    pub fn blocked_stack(&mut self, id: ThreadId) -> Option<Stack> {
        blocked::stack_of(id, &self.processes.get(&id.pid)?.space, &mut self.unwinder)
    }
}
