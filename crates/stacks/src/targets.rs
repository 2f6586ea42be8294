//! The sampled processes and threads as the collector knows them, and its findings about them.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use solco_os::procfs::{Mapping, SyscallFile, ThreadId};
use solco_os::sampling::{Registers, THREAD_NAMES};

use super::blocked;
use super::finding::{Finding, NamedThread, Observation, ThreadState};
use super::memory::stack_of_sample;
use super::modules::{Module, Modules};
use super::space::{AddressSpace, Listing};
use super::unwind::{KnownRegisters, Memory, Stack, Unwinder};
use super::waits::Wait;

/// A sleep that lasts this long gets its stack.
pub const LONG_SLEEP_NANOS: u64 = 20_000_000;

pub enum Sleep {
    /// Nothing is known yet.
    Unknown,
    /// It is awake, or its stack has been dealt with.
    Settled,
    Since(u64),
    Shown,
}

pub struct Thread {
    pub named: Arc<NamedThread>,
    pub state: Option<ThreadState>,
    /// When it came into that state, and on which CPU.
    pub state_since: u64,
    pub cpu: u32,
    pub has_exited: bool,
    pub sleep: Sleep,
    pub(crate) wait: Option<Wait>,
    /// The boot time of the last look at whether it waits.
    pub(crate) looked_at: Option<u64>,
    /// Time in which it was seen asleep, and that no stack stands for yet.
    pub(crate) unread_nanos: u64,
    syscall_file: Option<SyscallFile>,
}

/// solco's own threads are left out of the trace.
pub fn is_own(id: ThreadId, name: &str) -> bool {
    id.tid != id.pid && THREAD_NAMES.contains(&name)
}

impl Thread {
    fn new(named: Arc<NamedThread>, sleep: Sleep, keeps_syscall_file: bool) -> Self {
        let is_kept = keeps_syscall_file && named.id.pid == std::process::id();
        let syscall_file = is_kept.then(|| named.id.syscall_file()).flatten();
        Self {
            named,
            state: None,
            state_since: 0,
            cpu: 0,
            has_exited: false,
            sleep,
            wait: None,
            looked_at: None,
            unread_nanos: 0,
            syscall_file,
        }
    }

    pub fn is_own(&self) -> bool {
        is_own(self.named.id, &self.named.name)
    }
}

#[derive(Clone, Default)]
struct Process {
    name: Option<String>,
    space: AddressSpace,
}

#[derive(Default)]
pub struct Targets {
    /// By tid.
    pub threads: HashMap<u32, Thread>,
    processes: HashMap<u32, Process>,
    pub modules: Modules,
    unwinder: Unwinder,
    /// This process's code, as the heap profile sees it.
    own_space: AddressSpace,
    /// Whether to open each thread's file early, for a process that may give up its privileges.
    pub keeps_syscall_files: bool,
    pub has_sleeps_without_stacks: bool,
    pub findings: Vec<Finding>,
    pub lost: u64,
}

fn process_in(processes: &mut HashMap<u32, Process>, pid: u32) -> &mut Process {
    let name = || ThreadId { pid, tid: pid }.name().filter(|_| pid != std::process::id());
    processes.entry(pid).or_insert_with(|| Process { name: name(), ..Process::default() })
}

impl Targets {
    fn process(&mut self, pid: u32) -> &mut Process {
        process_in(&mut self.processes, pid)
    }

    pub fn thread(&mut self, id: ThreadId) -> &mut Thread {
        let (threads, processes) = (&mut self.threads, &mut self.processes);
        let mut fresh = || {
            let process = process_in(processes, id.pid).name.clone();
            let named = Arc::new(NamedThread { id, name: id.name().unwrap_or_default(), process });
            Thread::new(named, Sleep::Unknown, self.keeps_syscall_files)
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

    pub fn note(&mut self, id: ThreadId, nanos: u64, observation: Observation) {
        let thread = self.thread(id);
        if !thread.is_own() {
            let thread = Arc::clone(&thread.named);
            self.findings.push(Finding { thread, nanos, observation });
        }
    }

    pub fn rename(&mut self, id: ThreadId, name: String) {
        if id.tid == id.pid && id.pid != std::process::id() {
            self.process(id.pid).name = Some(name.clone());
        }
        self.thread(id).named = self.named(id, name);
    }

    /// Notes a thread's name. Its process is called `program` if that has ended without telling its own.
    pub fn introduce(&mut self, id: ThreadId, name: String, program: &str) {
        let is_nameless = id.pid != std::process::id() && self.process(id.pid).name.is_none();
        if is_nameless {
            self.process(id.pid).name = Some(program.to_owned());
        }
        if is_nameless || self.thread(id).named.name != name {
            self.rename(id, name);
        }
    }

    pub fn forget_process(&mut self, pid: u32) {
        self.threads.retain(|_, thread| thread.named.id.pid != pid);
        self.processes.remove(&pid);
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
        self.threads.insert(id.tid, Thread::new(named, Sleep::Settled, self.keeps_syscall_files));
    }

    pub fn exec(&mut self, pid: u32) {
        self.process(pid).space = AddressSpace::default();
        self.thread(ThreadId { pid, tid: pid }).has_exited = false;
    }

    /// Forgets the threads that are not `alive`, and their processes.
    pub fn keep_only(&mut self, alive: impl Fn(ThreadId) -> bool) {
        self.write_waits(|id| !alive(id));
        let ids = self.threads.values().map(|thread| thread.named.id);
        let pids: HashSet<_> = ids.filter(|id| alive(*id)).map(|id| id.pid).collect();
        // A main thread that has exited stays until its process ends, since that gives it its last state.
        let stays = |id: ThreadId| alive(id) || id.tid == id.pid && pids.contains(&id.pid);
        self.threads.retain(|_, thread| stays(thread.named.id));
        self.processes.retain(|pid, _| pids.contains(pid));
    }

    pub fn map(&mut self, pid: u32, mapping: Mapping, nanos: u64) {
        process_in(&mut self.processes, pid).space.add(mapping, pid, nanos, &mut self.modules);
    }

    pub fn forget_unmapped(&mut self, listing: &Listing) {
        if let Some(process) = self.processes.get_mut(&listing.pid) {
            process.space.forget_all_but(listing);
        }
    }

    /// Reads a process's mappings again if that is due. Returns whether it was.
    pub fn refresh_mappings(&mut self, pid: u32) -> bool {
        process_in(&mut self.processes, pid).space.refresh(pid, &mut self.modules)
    }

    /// `copy` gives the words from the stack pointer on.
    pub fn unwind_in(
        &mut self,
        space: &AddressSpace,
        id: ThreadId,
        nanos: u64,
        registers: Registers,
        copy: Memory<'_>,
    ) -> Stack {
        stack_of_sample(id.tid, registers, copy, space, nanos, &mut self.unwinder)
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
            let space = &process_in(&mut self.processes, id.pid).space;
            let unwind = |it| stack_of_sample(id.tid, it, copy, space, nanos, &mut self.unwinder);
            let stack = registers.map_or_else(Stack::unknown, unwind);
            self.note(id, nanos, Observation::Sample(stack));
        }
    }

    /// Unwinds the copies that this process's threads have made of their own stacks, each with its
    /// time and registers. Nothing tells of a new library, so it checks the mappings once for all of them.
    pub fn own_stacks<'a>(
        &mut self,
        copies: impl Iterator<Item = (u64, KnownRegisters, &'a [u8])> + Clone,
        is_whole: fn(&Stack) -> bool,
    ) -> Vec<Stack> {
        let pid = std::process::id();
        let unwind_all = |targets: &mut Self| -> Vec<Stack> {
            let space = &targets.own_space;
            let unwind = |(nanos, registers, copy): (u64, KnownRegisters, &[u8])| {
                let start = registers[super::unwind::STACK_POINTER].unwrap_or(u64::MAX);
                let word = |address: u64| super::memory::word_in(copy, address.checked_sub(start)?);
                targets.unwinder.unwind(space, nanos, registers, &word)
            };
            copies.clone().map(unwind).collect()
        };
        if copies.clone().next().is_none() {
            return Vec::new();
        }
        let (is_fresh, stacks) = (self.own_space.refresh(pid, &mut self.modules), unwind_all(self));
        let mut used = std::collections::BTreeSet::new();
        stacks.iter().flat_map(|stack| &stack.frames).for_each(|it| _ = used.insert(it.module.id));
        if is_fresh
            || stacks.iter().all(is_whole)
                && self.own_space.is_current(pid, |it| used.contains(&it.id))
        {
            return stacks;
        }
        self.own_space.due = 0;
        self.own_space.refresh(pid, &mut self.modules);
        unwind_all(self)
    }

    /// The same as `blocked_stack`, also where nothing tells of new mappings.
    pub(crate) fn fresh_blocked_stack(&mut self, id: ThreadId) -> Option<Stack> {
        let stack = self.blocked_stack(id)?;
        let is_used = |module: &Module| stack.frames.iter().any(|it| it.module.id == module.id);
        let is_told = self.thread(id).state.is_some();
        let is_current = is_told || self.process(id.pid).space.is_current(id.pid, is_used);
        if is_told || is_current && !stack.is_cut || !self.refresh_mappings(id.pid) {
            // Without a new listing, the frames could be those of a library that has gone.
            return is_current.then_some(stack);
        }
        self.blocked_stack(id)
    }

    /// `None` if the thread is running.
    pub fn blocked_stack(&mut self, id: ThreadId) -> Option<Stack> {
        let kept = self.threads.get(&id.tid).and_then(|thread| thread.syscall_file.as_ref());
        let opened = kept.is_none().then(|| id.syscall_file()).flatten();
        match kept.or(opened.as_ref()).filter(|file| file.blocked().is_some()) {
            Some(file) => {
                let space = &self.processes.get(&id.pid)?.space;
                blocked::stack_of(id, file, space, &mut self.unwinder)
            }
            None => {
                let is_asleep = id.is_asleep();
                self.has_sleeps_without_stacks |= is_asleep;
                is_asleep.then(Stack::unknown)
            }
        }
    }
}
