//! Samples from a timer on each thread, of this process or of programs with the preloaded library.
//!
//! Nothing announces a new library here. So a sample waits for the next listing of its process's code, and
//! is unwound with that and the one before. A process sends one itself around each `dlclose`.

use std::collections::HashMap;
use std::io;
use std::time::Duration;

use solco_os::clock;
use solco_os::procfs::ThreadId;
use solco_os::sampling::own_timers::tick_nanos;

use super::gaps::Gaps;
use super::mail::{Mail, Message, Sample};
use super::nudge::Nudgers;
use super::thread_list::{Pace, ThreadList};
use super::{CaptureSettings, Method, SampleCapture, Target};
use crate::finding::Observation;
use crate::space::{AddressSpace, Listing};
use crate::targets::{Targets, is_own};
use crate::waits::WaitSampler;

/// A viewer has no weight for a sample, so one that stands for several periods is written so many times.
const MAX_REPEATS: u64 = 1000;

/// A process that has sent something.
#[derive(Default)]
struct Process {
    space: AddressSpace,
    /// Its program's file name, in case it has ended before its own name could be read.
    program: String,
    waiting: Vec<Sample>,
}

impl Process {
    fn unwind_waiting(&mut self, targets: &mut Targets) {
        for sample in self.waiting.drain(..) {
            let Sample { thread, nanos, registers, .. } = sample;
            let word = |index: u64| sample.stack.get(index as usize).copied();
            let stack = targets.unwind_in(&self.space, thread, nanos, registers, &word);
            targets.introduce(thread, sample.thread_name, &self.program);
            for stack in std::iter::repeat_n(stack, sample.periods.min(MAX_REPEATS) as usize) {
                targets.note(thread, nanos, Observation::Sample(stack));
            }
        }
    }

    fn take_listing(&mut self, listing: &Listing, targets: &mut Targets) {
        self.space.add_all(listing, &mut targets.modules);
        self.unwind_waiting(targets);
        self.space.forget_all_but(listing);
    }
}

pub(super) struct ByTimer {
    wanted: CaptureSettings,
    period_nanos: u64,
    mail: Mail,
    /// By pid.
    processes: HashMap<u32, Process>,
    thread_list: ThreadList,
    nudgers: Option<Nudgers>,
    gaps: Gaps,
    upkeep: Pace,
    waits: WaitSampler,
}

impl ByTimer {
    pub fn start(wanted: CaptureSettings, targets: &mut Targets) -> io::Result<Self> {
        let period_nanos = wanted.period_nanos().max(tick_nanos());
        let mail = match wanted.target {
            _ if !wanted.request.stacks => Mail::None,
            Target::ThisProcess => {
                // That keeps its modules, and so their symbols, for the next client.
                let pid = std::process::id();
                targets.thread(ThreadId { pid, tid: pid });
                targets.refresh_mappings(pid);
                Mail::own(period_nanos)?
            }
            Target::ChildrenOf(_, mailboxes) => Mail::Preloaded(mailboxes, HashMap::new()),
            Target::Process(_) => {
                return Err(io::Error::other(
                    "without perf_event_open, a running process has to sample itself: build it \
                     with solco's `stacks` feature, or start it with `solco record --stacks`",
                ));
            }
        };
        let mut own = Self {
            wanted,
            period_nanos,
            mail,
            processes: HashMap::new(),
            thread_list: ThreadList::new(wanted),
            nudgers: wanted.request.stacks.then(Nudgers::new),
            gaps: Gaps::new(wanted.target, period_nanos),
            upkeep: Pace::default(),
            waits: WaitSampler::default(),
        };
        own.collect(targets, false);
        Ok(own)
    }

    /// Follows the messages so far. With them it reads the mappings of each process whose samples wait.
    fn take_mail(&mut self, targets: &mut Targets, is_urgent: bool) {
        let now = clock::boot_nanos();
        let mut listings = Vec::new();
        for (pid, process) in &mut self.processes {
            if !process.waiting.is_empty() && (is_urgent || now >= process.space.due) {
                let listing = Listing::read(*pid);
                process.space.due = listing.next_due();
                listings.push(listing);
            }
        }
        let mut messages = self.mail.take(clock::boot_nanos());
        // If the process changed its code meanwhile, only its own listings are in a known order.
        let is_overtaken = |read: &Listing| {
            messages.iter().any(|(nanos, message)| match message {
                Message::Mappings(sent) | Message::FirstMappings(sent) => {
                    sent.pid == read.pid && (read.start..=read.end).contains(nanos)
                }
                _ => false,
            })
        };
        listings.retain(|read| !is_overtaken(read));
        messages.extend(listings.into_iter().map(|it| (it.start, Message::Mappings(it))));
        messages.sort_by_key(|(nanos, _)| *nanos);
        messages.into_iter().for_each(|(_, message)| self.follow(message, targets));
        let lost = self.mail.take_lost();
        targets.lost = targets.lost.saturating_add(lost);
        self.gaps.count_periods(lost);
    }

    fn look_for_threads_without_timers(&mut self, targets: &mut Targets) {
        if matches!(self.mail, Mail::Own(_)) {
            self.gaps.look_at(&self.thread_list.threads, targets);
        }
    }

    fn follow(&mut self, message: Message, targets: &mut Targets) {
        match message {
            Message::Sample(sample) => {
                self.gaps.count_periods(sample.periods);
                if !is_own(sample.thread, &sample.thread_name) {
                    self.nudgers.iter_mut().for_each(|it| it.note_sample(sample.periods));
                    targets.lost += sample.periods.saturating_sub(MAX_REPEATS).min(u32::MAX.into());
                    self.processes.entry(sample.thread.pid).or_default().waiting.push(sample);
                }
            }
            Message::Mappings(listing) => {
                self.processes.entry(listing.pid).or_default().take_listing(&listing, targets);
            }
            Message::FirstMappings(listing) => {
                let process = self.processes.entry(listing.pid).or_default();
                process.unwind_waiting(targets);
                targets.forget_process(listing.pid);
                let path = listing.mappings.first().map_or("", |mapping| &mapping.name);
                let program = path.rsplit('/').next().unwrap_or_default().to_owned();
                *process = Process { program, ..Process::default() };
                process.take_listing(&listing, targets);
            }
            Message::Unreached { program, reason, change } => {
                self.gaps.count_program(program, reason, change);
            }
        }
    }
}

impl SampleCapture for ByTimer {
    fn method(&self) -> (Method, u32) {
        (Method::Timer, (1e9 / self.period_nanos as f64).round() as u32)
    }

    fn pause(&self) -> Duration {
        let waits = self.wanted.request.thread_states.then(|| self.waits.nanos_until_due());
        Duration::from_nanos(waits.unwrap_or(u64::MAX).min(8_000_000))
    }

    fn collect(&mut self, targets: &mut Targets, is_urgent: bool) {
        // Before their last messages are taken.
        let ended = self.upkeep.run(200_000_000, || {
            self.mail.free_abandoned();
            let pids = self.processes.keys().copied();
            pids.filter(|&pid| !ThreadId { pid, tid: pid }.exists()).collect::<Vec<_>>()
        });
        self.take_mail(targets, false);
        if is_urgent {
            self.take_mail(targets, true);
        }
        let ended = ended.into_iter().flatten().filter_map(|pid| self.processes.remove(&pid));
        ended.for_each(|mut process| process.unwind_waiting(targets));
        self.nudgers.iter_mut().for_each(Nudgers::look_at_load);
        if self.thread_list.call(targets) {
            self.look_for_threads_without_timers(targets);
        }
        if self.wanted.request.thread_states {
            self.waits.look(targets);
            targets.show_long_sleeps(None);
        }
    }

    fn finish(&mut self, targets: &mut Targets) -> Vec<String> {
        self.look_for_threads_without_timers(targets);
        self.mail.close();
        self.take_mail(targets, true);
        self.processes.values_mut().for_each(|process| process.unwind_waiting(targets));
        if self.mail.has_reached_any() { self.gaps.sentences() } else { Vec::new() }
    }
}
