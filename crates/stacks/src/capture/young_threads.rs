//! Gives threads that live for less than a sampling period their share of the samples.
//!
//! The kernel takes a thread's first sample after a whole period, so a program with a thread for each request would
//! get none. Once several threads have ended *young*, before that first sample, the threads that started them get an
//! extra event with a much shorter period, which their new threads inherit. To keep that cheap, it is switched on only
//! now and then. Of its samples in young threads, as many are kept as the usual rate would have given.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use solco_format::hash::mix;
use solco_os::clock;
use solco_os::sampling::perf::{Origin, PerfEvent, Settings};

/// The extra event's period is the usual one divided by this. A shorter one would slow the thread too much.
const DENSITY: u64 = 32;
const SHORTEST_PERIOD_NANOS: u64 = 25_000;
/// It is on for so long at a time, and then off for three times as long on average.
const ON_NANOS: u64 = 1_000_000;
/// It starts once so many threads have ended young, none of them long after the one before.
const ENOUGH_ENDS: u32 = 4;
const CLOSE_NANOS: u64 = 50_000_000;
/// It stops when none has for so long.
const MEMORY_NANOS: u64 = 1_000_000_000;
const MAX_STARTERS: usize = 16;

struct Young {
    starter: u32,
    inherits_extra: bool,
    has_extra_sample: bool,
}

pub(super) struct YoungThreads {
    settings: Settings,
    usual_period: u64,
    /// By tid.
    young: HashMap<u32, Young>,
    /// The threads that have the extra event, whether of their own or inherited.
    with_extra: HashSet<u32>,
    events: Vec<PerfEvent>,
    /// By tid, for the threads that start young ones.
    kept_apart: HashMap<u32, PerfEvent>,
    /// The threads that are to get both.
    starters: HashSet<u32>,
    ends_in_a_row: u32,
    /// Boot times.
    last_end: u64,
    last_switch: u64,
    next_switch: u64,
    is_on: bool,
    nanos_on: u64,
    nanos_off: u64,
}

impl YoungThreads {
    /// `None` if no stacks are sampled, or often enough for any thread.
    pub fn new(usual: Settings, ring_bytes: usize) -> Option<Self> {
        let usual_period = usual.period_nanos.filter(|it| *it >= 8 * SHORTEST_PERIOD_NANOS)?;
        let settings = Settings {
            period_nanos: Some((usual_period / DENSITY).max(SHORTEST_PERIOD_NANOS)),
            // A young thread's stack is shallow, and its samples come in bursts.
            stack_bytes: usual.stack_bytes.min(ring_bytes / 256),
            notes_switches: false,
            waits_for_exec: false,
            is_extra: true,
            ..usual
        };
        Some(Self {
            settings,
            usual_period,
            young: HashMap::new(),
            with_extra: HashSet::new(),
            events: Vec::new(),
            kept_apart: HashMap::new(),
            starters: HashSet::new(),
            ends_in_a_row: 0,
            last_end: 0,
            last_switch: 0,
            next_switch: 0,
            is_on: false,
            nanos_on: ON_NANOS,
            nanos_off: 3 * ON_NANOS,
        })
    }

    pub fn note_start(&mut self, tid: u32, starter: u32) {
        let inherits_extra = self.with_extra.contains(&starter);
        self.with_extra.extend(inherits_extra.then_some(tid));
        self.young.insert(tid, Young { starter, inherits_extra, has_extra_sample: false });
    }

    pub fn note_end(&mut self, tid: u32, nanos: u64) {
        self.with_extra.remove(&tid);
        self.kept_apart.remove(&tid);
        self.starters.remove(&tid);
        let Some(young) = self.young.remove(&tid) else { return };
        self.ends_in_a_row = if nanos < self.last_end + CLOSE_NANOS {
            self.ends_in_a_row.saturating_add(1)
        } else {
            1
        };
        self.last_end = nanos;
        if self.ends_in_a_row >= ENOUGH_ENDS
            && !self.kept_apart.contains_key(&young.starter)
            && self.starters.len() < MAX_STARTERS
        {
            self.starters.insert(young.starter);
        }
    }

    /// After lost records, which may have told of ends.
    pub fn forget_threads(&mut self) {
        self.young.clear();
    }

    /// Whether a sample of the usual event counts. A thread's first stands for the half periods on both sides of it,
    /// and the extra event has had one of them.
    pub fn keeps_usual(&mut self, Origin { thread, nanos, .. }: Origin) -> bool {
        self.young.remove(&thread.tid).is_none_or(|it| !it.inherits_extra || mix(nanos, 0) & 1 == 0)
    }

    pub fn keeps_extra(&mut self, Origin { thread, nanos, .. }: Origin) -> bool {
        let Some(young) = self.young.get_mut(&thread.tid) else { return false };
        // The same holds at this scale: on average, a thread ends half a period after its last sample.
        let periods = if std::mem::replace(&mut young.has_extra_sample, true) { 1.0 } else { 1.5 };
        let share_on = self.nanos_on as f64 / (self.nanos_on + self.nanos_off) as f64;
        let stands_for = periods * self.settings.period_nanos.unwrap_or(0) as f64 / share_on;
        ((mix(nanos, 1) % self.usual_period) as f64) < stands_for
    }

    /// How long the collector may sleep.
    pub fn pause(&self) -> Duration {
        match self.events.is_empty() {
            true => Duration::MAX,
            false => Duration::from_nanos(self.next_switch.saturating_sub(clock::boot_nanos())),
        }
    }

    /// Opens, switches and closes the extra events. `owners` have the rings, one for each of `cpus`.
    pub fn keep_up(&mut self, cpus: &[usize], owners: &[PerfEvent]) {
        let now = clock::boot_nanos();
        if now > self.last_end + MEMORY_NANOS {
            self.events.clear();
            self.with_extra.clear();
            self.kept_apart.clear();
        }
        if self.events.is_empty() {
            self.last_switch = now;
        }
        for tid in std::mem::take(&mut self.starters) {
            if self.kept_apart.len() < MAX_STARTERS {
                self.kept_apart.extend(PerfEvent::keep_apart(tid).map(|event| (tid, event)));
            }
            if self.events.len() < MAX_STARTERS * cpus.len() && !self.with_extra.contains(&tid) {
                let open = |(cpu, owner): (&usize, _)| {
                    let event = PerfEvent::open(self.settings, tid, *cpu).ok()?;
                    event.share_ring_of(owner).ok().map(|()| event)
                };
                // It may have ended meanwhile.
                if let Some(events) = cpus.iter().zip(owners).map(open).collect::<Option<Vec<_>>>()
                {
                    self.events.extend(events);
                    self.with_extra.insert(tid);
                }
            }
        }
        if !self.events.is_empty() && now >= self.next_switch {
            self.switch();
        }
    }

    fn switch(&mut self) {
        self.events.iter().for_each(|event| event.switch(!self.is_on));
        let now = clock::boot_nanos();
        *(if self.is_on { &mut self.nanos_on } else { &mut self.nanos_off }) +=
            now - self.last_switch;
        // The share follows the machine's load, which delays these switches.
        if self.nanos_on + self.nanos_off > MEMORY_NANOS {
            self.nanos_on = self.nanos_on.div_ceil(2);
            self.nanos_off /= 2;
        }
        self.is_on = !self.is_on;
        self.last_switch = now;
        // At random, so that it keeps in step with no rhythm of the program's.
        self.next_switch =
            now + if self.is_on { ON_NANOS } else { ON_NANOS + mix(now, 2) % (4 * ON_NANOS) };
    }
}
