//! Keeps timers firing on a crowded machine.
//!
//! The kernel looks at a thread's timer only in a tick that finds the thread running. Where threads wait
//! for a CPU, one that gives it up between ticks gets it back just after a tick, and can go on so for
//! seconds. Wake-ups at random moments break that rhythm.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use solco_format::hash::mix;
use solco_os::sampling::online_cpus;
use solco_os::{self as os, clock, procfs};

/// How long a reason to nudge holds.
const MEMORY_NANOS: u64 = 2_000_000_000;
const LOOK_NANOS: u64 = 20_000_000;
const MAX_THREADS: usize = 16;
const STOP: u64 = u64::MAX;

pub(super) struct Nudgers {
    cpus: usize,
    /// The boot time until which they nudge, or `STOP`.
    until: Arc<AtomicU64>,
    threads: Vec<JoinHandle<()>>,
    /// The boot time at which the sampled programs were last known to work.
    last_work: u64,
    last_look: u64,
}

fn nudge(until: &AtomicU64, seed: u64) {
    loop {
        match (until.load(Relaxed), clock::boot_nanos()) {
            (STOP, _) => return,
            (until, now) if now >= until => thread::park(),
            (_, now) => {
                thread::park_timeout(Duration::from_micros(1000 + mix(now, seed) % 3000));
            }
        }
    }
}

impl Nudgers {
    pub fn new() -> Self {
        let (cpus, last_work) = (online_cpus().len(), clock::boot_nanos());
        Self { cpus, until: Arc::default(), threads: Vec::new(), last_work, last_look: 0 }
    }

    /// A sample has come that stands for so many `periods`.
    pub fn note_sample(&mut self, periods: u64) {
        self.last_work = clock::boot_nanos();
        if periods > 2 {
            self.begin(self.last_work);
        }
    }

    /// A thread that the ticks miss gives no sign of it, so this goes by the machine's load.
    pub fn look_at_load(&mut self) {
        let now = clock::boot_nanos();
        if now >= self.last_look + LOOK_NANOS && now < self.last_work + MEMORY_NANOS {
            self.last_look = now;
            // This thread is one of them.
            if procfs::runnable_threads().is_some_and(|threads| threads > self.cpus + 1) {
                self.begin(now);
            }
        }
    }

    fn begin(&mut self, now: u64) {
        if self.until.swap(now + MEMORY_NANOS, Relaxed) > now + LOOK_NANOS {
            return;
        }
        self.threads.iter().for_each(|it| it.thread().unpark());
        // They are not tied to CPUs, since sandboxes forbid that. With two for each, few are left out.
        for seed in self.threads.len()..(2 * self.cpus).min(MAX_THREADS) {
            let until = Arc::clone(&self.until);
            self.threads.extend(os::spawn("solco-nudge", move || nudge(&until, seed as u64)));
        }
    }
}

impl Drop for Nudgers {
    fn drop(&mut self) {
        self.until.store(STOP, Relaxed);
        self.threads.iter().for_each(|it| it.thread().unpark());
        self.threads.drain(..).for_each(|it| drop(it.join()));
    }
}
