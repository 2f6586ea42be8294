//! Samples and states from `perf_event_open`.
//!
//! Each thread that exists at the start gets an event for each CPU, and later threads inherit those. Their
//! descriptors are in the collector's own table, so the program has as many left as before.

use std::collections::{HashMap, HashSet};
use std::io;
use std::time::Duration;

use solco_os::clock;
use solco_os::procfs::{self, ThreadId};
use solco_os::sampling::perf::{Origin, PerfEvent, PerfRecord, PerfRing, Settings};
use solco_os::sampling::{STACK_BYTES, limit_on, online_cpus, sandbox};

use super::thread_list::Pace;
use super::young_threads::YoungThreads;
use super::{CaptureSettings, Method, SampleCapture, Target};
use crate::finding::ThreadState;
use crate::space::Listing;
use crate::targets::{Targets, is_own};
use crate::waits::WaitSampler;

/// What the kernel allows every user for each CPU.
const LEAST_RING_BYTES: usize = 512 << 10;
const MAX_DESCRIPTORS: u64 = 16 << 10;

pub(super) struct ByPerf {
    wanted: CaptureSettings,
    settings: Settings,
    /// The first thread's events come first, and own the rings.
    events: Vec<PerfEvent>,
    /// One for each of `cpus`, with the time of the last record that was read from it.
    rings: Vec<PerfRing>,
    read_until: Vec<u64>,
    cpus: Vec<usize>,
    young: Option<YoungThreads>,
    ring_bytes: usize,
    /// By an event's id: the thread that it was opened for.
    opened_for: HashMap<u64, u32>,
    /// By tid: whose events count for it. One that started during the opening can have two sets.
    listens_to: HashMap<u32, u32>,
    upkeep: Pace,
    waits: WaitSampler,
    /// Those that have exited lately, whose last switches may still come.
    gone: [HashSet<u32>; 2],
    /// The processes that have mapped code lately, and so may have unmapped some, which nothing tells.
    mappers: HashSet<u32>,
}

/// The best settings that the kernel accepts.
fn choose_settings(wanted: CaptureSettings, tid: u32, cpu: usize) -> io::Result<Settings> {
    let mut settings = Settings {
        period_nanos: wanted.request.stacks.then(|| wanted.period_nanos()),
        stack_bytes: STACK_BYTES,
        notes_switches: wanted.request.thread_states,
        includes_kernel: true,
        skips_forks: !matches!(wanted.target, Target::ChildrenOf(..)),
        waits_for_exec: matches!(wanted.target, Target::ChildrenOf(..)),
        is_extra: false,
    };
    loop {
        match PerfEvent::open(settings, tid, cpu).map_err(|cause| (cause.kind(), cause)) {
            Err((io::ErrorKind::InvalidInput, _)) if settings.skips_forks => {
                settings.skips_forks = false
            }
            Err(_) if settings.includes_kernel => settings.includes_kernel = false,
            opened => return opened.map(|_| settings).map_err(|(_, cause)| cause),
        }
    }
}

impl ByPerf {
    pub fn start(
        wanted: CaptureSettings,
        targets: &mut Targets,
        limits: &mut Vec<String>,
    ) -> io::Result<Self> {
        let is_guest = wanted.target == Target::ThisProcess;
        if is_guest && !wanted.has_own_descriptors {
            return Err(io::Error::other("it would take the program's descriptors"));
        }
        sandbox::check_filter_allows_perf(!is_guest)?;
        let (pid, first) = match wanted.target {
            Target::ThisProcess => (Some(std::process::id()), solco_os::thread_id() as u32),
            Target::Process(pid) => (Some(pid), procfs::threads_of(pid).pop().unwrap_or(pid)),
            Target::ChildrenOf(tid, _) => (None, tid),
        };
        let cpus = online_cpus();
        let settings = choose_settings(wanted, first, cpus.first().copied().unwrap_or(0))?;
        let most = (limit_on(libc::RLIMIT_NOFILE) * 3 / 4).min(MAX_DESCRIPTORS);
        let (events, rings, opened_for, listens_to, upkeep, gone, mappers) = Default::default();
        let mut own = Self {
            wanted,
            settings,
            events,
            rings,
            read_until: vec![clock::boot_nanos(); cpus.len()],
            cpus: cpus.clone(),
            young: None,
            ring_bytes: 0,
            opened_for,
            listens_to,
            upkeep,
            waits: WaitSampler::default(),
            gone,
            mappers,
        };
        own.open_rings(first, &cpus)?;
        own.young = YoungThreads::new(own.settings, own.ring_bytes);
        // Threads can start meanwhile, and one whose parent has no events yet inherits none.
        for pid in pid.into_iter().cycle().take(4) {
            let mut new = procfs::threads_of(pid);
            new.retain(|tid| {
                // In this order, since a process with no known thread is forgotten.
                !targets.thread(ThreadId { pid, tid: *tid }).is_own()
                    && !own.listens_to.contains_key(tid)
            });
            let needed = own.events.len() + new.len() * cpus.len();
            if needed as u64 > most {
                return Err(io::Error::other(format!(
                    "it would need {needed} descriptors: start the session before the threads, or \
                     raise `ulimit -n`"
                )));
            }
            new.into_iter().try_for_each(|tid| own.open_thread(tid, &cpus))?;
        }
        if let Some(pid) = pid {
            procfs::code_mappings(pid).into_iter().for_each(|mapping| targets.map(pid, mapping, 0));
        }
        if wanted.request.stacks && !settings.includes_kernel {
            limits.push("time in the kernel is not sampled, which needs `sysctl kernel.perf_event_paranoid=1`".to_owned());
        }
        Ok(own)
    }

    fn add(&mut self, event: PerfEvent, tid: u32) {
        self.opened_for.insert(event.id, tid);
        self.listens_to.insert(tid, tid);
        self.events.push(event);
    }

    /// Takes the largest rings that leave the program half of its limit on locked memory.
    fn open_rings(&mut self, tid: u32, cpus: &[usize]) -> io::Result<()> {
        let spare = (limit_on(libc::RLIMIT_MEMLOCK) / 2).min(32 << 20) as usize;
        let share = (LEAST_RING_BYTES + spare / cpus.len().max(1)).min(4 << 20);
        self.ring_bytes =
            if self.wanted.request.stacks { 1 << share.ilog2() } else { LEAST_RING_BYTES };
        loop {
            self.settings.stack_bytes = STACK_BYTES.min(self.ring_bytes / 16);
            let open = |cpu: &usize| PerfEvent::open(self.settings, tid, *cpu);
            let events = cpus.iter().map(open).collect::<io::Result<Vec<_>>>()?;
            match events.iter().map(|event| event.map(self.ring_bytes)).collect() {
                Ok(rings) => {
                    self.rings = rings;
                    events.into_iter().for_each(|event| self.add(event, tid));
                    return Ok(());
                }
                Err(_) if self.ring_bytes > LEAST_RING_BYTES => self.ring_bytes /= 2,
                Err(cause) => {
                    return Err(io::Error::other(format!(
                        "this user has no locked memory left for its rings ({cause}): raise `ulimit -l`"
                    )));
                }
            }
        }
    }

    fn open_thread(&mut self, tid: u32, cpus: &[usize]) -> io::Result<()> {
        for (ring, cpu) in cpus.iter().enumerate() {
            let event = match PerfEvent::open(self.settings, tid, *cpu) {
                Err(cause) if cause.raw_os_error() == Some(libc::ESRCH) => break,
                event => event?,
            };
            event.share_ring_of(&self.events[ring])?;
            self.add(event, tid);
        }
        Ok(())
    }

    /// Whether the record is of the target, and is not a second copy.
    fn counts(&mut self, origin: Origin) -> bool {
        let is_target = match self.wanted.target {
            Target::ThisProcess => origin.thread.pid == std::process::id(),
            Target::Process(pid) => origin.thread.pid == pid,
            Target::ChildrenOf(..) => origin.thread.pid != std::process::id(),
        };
        let owner = self.opened_for.get(&origin.event_id).copied().unwrap_or(0);
        is_target
            && !self.gone.iter().any(|gone| gone.contains(&origin.thread.tid))
            && *self.listens_to.entry(origin.thread.tid).or_insert(owner) == owner
    }

    fn follow(&mut self, ring: usize, origin: Origin, record: PerfRecord, targets: &mut Targets) {
        let (Origin { thread, nanos, cpu, .. }, has_states) =
            (origin, self.wanted.request.thread_states);
        // A thread that calls `exec` takes the tid of the main thread, which has just exited.
        if matches!(record, PerfRecord::Started { .. } | PerfRecord::Named { is_exec: true, .. }) {
            self.gone.iter_mut().for_each(|gone| _ = gone.remove(&thread.tid));
        }
        let previous_nanos = std::mem::replace(&mut self.read_until[ring], nanos);
        let is_extra = !self.opened_for.contains_key(&origin.event_id);
        match record {
            PerfRecord::Lost(count) => {
                targets.lost += count;
                targets.forget_states(previous_nanos);
                self.young.iter_mut().for_each(YoungThreads::forget_threads);
            }
            PerfRecord::Sample { registers, stack } if is_extra => {
                if self.young.as_mut().is_some_and(|young| young.keeps_extra(origin)) {
                    targets.sample(thread, nanos, registers, &|at| {
                        self.rings[ring].stack_word(stack, at)
                    });
                }
            }
            _ if is_extra => {}
            PerfRecord::Throttled => targets.lost += 1,
            PerfRecord::Started { parent } if self.counts(origin) => {
                self.young.iter_mut().for_each(|young| young.note_start(thread.tid, parent.tid));
                targets.start(thread, parent);
            }
            // One thread can rename another, through its own events.
            PerfRecord::Named { name, is_exec }
                if self.counts(origin) || targets.threads.contains_key(&thread.tid) =>
            {
                if is_exec {
                    targets.exec(thread.pid);
                } else if has_states && is_own(thread, &name) {
                    targets.change_state(thread, nanos, ThreadState::Gone, cpu);
                }
                targets.rename(thread, name);
            }
            _ if !self.counts(origin) => {}
            PerfRecord::Sample { registers, stack } => {
                if self.young.as_mut().is_none_or(|young| young.keeps_usual(origin)) {
                    targets.sample(thread, nanos, registers, &|at| {
                        self.rings[ring].stack_word(stack, at)
                    });
                }
            }
            PerfRecord::Mapped(mapping) => {
                self.mappers.insert(thread.pid);
                targets.map(thread.pid, mapping, nanos);
            }
            PerfRecord::SwitchedIn => {
                targets.change_state(thread, nanos, ThreadState::Running, cpu)
            }
            PerfRecord::SwitchedOut { is_runnable } => {
                let state = if is_runnable { ThreadState::Runnable } else { ThreadState::Asleep };
                targets.change_state(thread, nanos, state, cpu);
            }
            PerfRecord::Exited => {
                if has_states {
                    targets.end_thread(thread, nanos, cpu);
                }
                self.young.iter_mut().for_each(|young| young.note_end(thread.tid, nanos));
                self.listens_to.remove(&thread.tid);
                self.gone[0].insert(thread.tid);
            }
            PerfRecord::Started { .. } | PerfRecord::Named { .. } | PerfRecord::Other => {}
        }
    }
}

impl SampleCapture for ByPerf {
    fn method(&self) -> (Method, u32) {
        (Method::Perf, self.wanted.rate)
    }

    /// A busy CPU fills a quarter of its ring in this time.
    fn pause(&self) -> Duration {
        let samples = (self.ring_bytes / self.settings.stack_bytes) as u64;
        let nanos =
            self.settings.period_nanos.map_or(u64::MAX, |it| it * samples / 4).min(10_000_000);
        let waits = self.wanted.request.thread_states.then(|| self.waits.nanos_until_due());
        Duration::from_nanos(nanos.min(waits.unwrap_or(u64::MAX)))
            .min(self.young.as_ref().map_or(Duration::MAX, YoungThreads::pause))
    }

    fn collect(&mut self, targets: &mut Targets, _: bool) {
        self.young.iter_mut().for_each(|young| young.keep_up(&self.cpus, &self.events));
        // Before the records, so that no later sample can be in code that they lack.
        let listings = self.upkeep.run(200_000_000, || {
            self.gone.swap(0, 1);
            targets.keep_only(|id| !self.gone[0].contains(&id.tid));
            self.gone[0].clear();
            self.mappers.drain().map(Listing::read).collect::<Vec<_>>()
        });
        let (until, lost) = (clock::boot_nanos(), targets.lost);
        let mut records = Vec::new();
        for (index, ring) in self.rings.iter_mut().enumerate() {
            records.extend(std::iter::from_fn(|| ring.next(until)).map(|record| (index, record)));
        }
        records.sort_by_key(|(_, (origin, _))| origin.nanos);
        for (ring, (origin, record)) in records {
            self.follow(ring, origin, record, targets);
        }
        self.rings.iter_mut().for_each(PerfRing::release);
        if targets.lost != lost {
            // Mappings and names may be among them.
            let ids: Vec<_> = targets.threads.values().map(|it| it.named.id).collect();
            let pids: HashSet<_> = ids.iter().map(|id| id.pid).collect();
            targets.refresh_names(&ids);
            pids.into_iter().for_each(|pid| _ = targets.refresh_mappings(pid));
        }
        if self.wanted.request.thread_states {
            targets.show_long_sleeps(Some(until));
            self.waits.look(targets);
        }
        listings.iter().flatten().for_each(|listing| targets.forget_unmapped(listing));
    }
}
