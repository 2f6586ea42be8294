//! What timers have not sampled, and why.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use solco_os::procfs::ThreadId;
use solco_os::sampling::own_timers::{has_given_up, with_timers};

use super::Target;
use super::cpu_meter::cpu_nanos;
use crate::targets::Targets;

/// Of programs or threads, in one sentence.
const MAX_NAMES: usize = 8;
/// A thread without a timer is worth naming once it has run so long.
const NOTICEABLE_NANOS: u64 = 20_000_000;

pub(super) struct Gaps {
    target: Target,
    period_nanos: u64,
    cpu_before: u64,
    /// The CPU time that samples stand for, or whose lack of them has a known reason.
    explained_nanos: u64,
    /// By the reason: how often each program has started.
    programs: BTreeMap<&'static str, BTreeMap<String, i64>>,
    /// By tid: the first and the last CPU time of each thread that has no timer.
    without_timers: HashMap<u32, [u64; 2]>,
    thread_names: BTreeSet<String>,
}

fn listed<'a>(names: impl Iterator<Item = &'a String>) -> String {
    let mut names: Vec<_> = names.take(MAX_NAMES + 1).map(|name| format!("{name:?}")).collect();
    if let Some(last) = names.get_mut(MAX_NAMES) {
        "and others".clone_into(last);
    }
    names.join(", ")
}

/// For the programs with these `names`.
pub fn not_sampled(names: &str, reason: &str) -> String {
    format!("there are no samples of {names} or of what it starts, because {reason}")
}

impl Gaps {
    pub fn new(target: Target, period_nanos: u64) -> Self {
        let (programs, without_timers, thread_names) = Default::default();
        let cpu_before = cpu_nanos(target);
        Self {
            target,
            period_nanos,
            cpu_before,
            explained_nanos: 0,
            programs,
            without_timers,
            thread_names,
        }
    }

    /// Counts periods of CPU time that have a sample, or whose sample is known to be lost.
    pub fn count_periods(&mut self, periods: u64) {
        let nanos = periods.saturating_mul(self.period_nanos);
        self.explained_nanos = self.explained_nanos.saturating_add(nanos);
    }

    pub fn count_program(&mut self, program: String, reason: &'static str, change: i64) {
        let programs = self.programs.entry(reason).or_default();
        if programs.len() <= 2 * MAX_NAMES || programs.contains_key(&program) {
            *programs.entry(program).or_default() += change;
            programs.retain(|_, starts| *starts > 0);
        }
    }

    /// `threads` are all of this process's.
    pub fn look_at(&mut self, threads: &[ThreadId], targets: &mut Targets) {
        let (timed, before): (HashSet<_>, _) =
            (with_timers().collect(), std::mem::take(&mut self.without_timers));
        for id in threads.iter().filter(|id| !timed.contains(&id.tid)) {
            let Some(now) = id.cpu_nanos() else { continue };
            let [first, last] = before.get(&id.tid).copied().unwrap_or([now; 2]);
            self.without_timers.insert(id.tid, [first, now]);
            let thread = targets.thread(*id);
            self.explained_nanos += if thread.is_own() { 0 } else { now.saturating_sub(last) };
            let is_noticeable = now >= first + NOTICEABLE_NANOS && !thread.is_own();
            if is_noticeable && self.thread_names.len() <= MAX_NAMES {
                self.thread_names.insert(thread.named.name.clone());
            }
        }
    }

    pub fn sentences(&self) -> Vec<String> {
        let programs = self.programs.iter().filter(|(_, programs)| !programs.is_empty());
        let mut sentences: Vec<_> = programs
            .map(|(reason, programs)| not_sampled(&listed(programs.keys()), reason))
            .collect();
        let used = cpu_nanos(self.target).saturating_sub(self.cpu_before);
        let missed = used.saturating_sub(self.explained_nanos);
        // Less is within the noise of the kernel's ticks.
        if missed > 25 * self.period_nanos + used / 5 {
            let others = if sentences.is_empty() { "" } else { "those programs, and " };
            sentences.push(format!(
                "about {}% of the CPU time has no samples: timers miss {others}some threads, above all \
                 those that run for only a few milliseconds",
                100 * u128::from(missed) / u128::from(used)
            ));
        }
        if has_given_up() {
            sentences.push("the samples end where the program set up a seccomp filter".to_owned());
        } else if !self.thread_names.is_empty() {
            sentences.push(format!(
                "the threads {} have no samples: timers need a thread to start or to trace after \
                 the sampling has begun, and to let solco choose its signal stack",
                listed(self.thread_names.iter())
            ));
        }
        sentences
    }
}
