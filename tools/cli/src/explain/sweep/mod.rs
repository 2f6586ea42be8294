//! Goes through a trace in the order of time, and books what happens to the calls that it is part of.

mod ends;
mod links;
mod ownership;
mod samples;
mod tasks;

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::rc::Rc;

use foldhash::HashMap;
use links::Links;
use ownership::Ties;
use solco_format::sampling::SamplerRequest;
use solco_format::vocabulary::category;
use solco_read::{
    Role, Slice, SliceDetails, SliceKind, StackSample, StateChange, Thread, ThreadState, Visitor,
};

use super::account::{PartNames, Section, state};
use super::calls::{Call, Calls};
use super::choice::Choice;
use super::path::graph::{Activity, Label};
use super::starvation::LongPolls;
use super::threads::{ThreadNow, Threads};
use crate::code::StackTexts;
use crate::names::{BySite, RowName, Rows, is_call, name_of, site_of};

/// What a trace has at all, in any slice.
#[derive(Clone, Copy, Default)]
pub struct Recorded {
    pub stacks: bool,
    pub states: bool,
    pub allocations: bool,
    pub locks: bool,
    pub stages: bool,
    pub awaits: bool,
    /// These come from what the trace says about itself.
    pub sampled: SamplerRequest,
    pub samples_per_second: Option<f64>,
    pub sample_coverage: Option<f64>,
}

pub struct Findings {
    pub calls: Calls,
    pub names: PartNames,
    pub recorded: Recorded,
    pub categories: BTreeSet<String>,
    /// Delegations and GPU issues for which there was no room.
    pub not_followed: u64,
    /// The trace's names, if it has no call.
    pub other_names: Vec<RowName>,
    /// The names after `--what-if` that some part of a call has.
    pub changed: BTreeSet<String>,
    /// The names of the processes, by pid.
    pub processes: HashMap<u32, String>,
}

#[derive(Default)]
pub struct Sweep {
    choice: Rc<Choice>,
    all: Rc<RefCell<Calls>>,
    names: PartNames,
    recorded: Recorded,
    categories: BTreeSet<String>,
    other_names: Rows<()>,
    wanted: BySite<bool>,
    labels: BySite<Label>,
    changed: BTreeSet<String>,
    /// By the slice's id, for those that have any.
    ties: HashMap<u64, Ties>,
    threads: Threads,
    /// The open frame of each process, if frames are what is explained.
    frames: HashMap<u32, Rc<Call>>,
    has_frames: bool,
    links: Links,
    /// By pid.
    long_polls: HashMap<u32, LongPolls>,
    /// By the id of a task's bar: its latest poll, and the ties of the call that it polled there, unless those were several.
    spans_in_tasks: HashMap<u64, (Slice, Option<Ties>)>,
    stack_texts: StackTexts,
    /// The slice that has begun last, while it belongs to no call. An arrow may yet make it part of one.
    stray: Option<u64>,
    latest: u64,
}

impl Visitor for Sweep {
    fn begin(&mut self, slice: &Slice) {
        self.begin_slice(slice);
    }

    fn slice(&mut self, slice: &Slice) {
        match slice.kind() {
            SliceKind::Instant if slice.role() == Role::WaitSample => self.wait_sample(slice),
            SliceKind::Instant => self.instant(slice),
            SliceKind::GpuStage => self.stage(slice),
            _ => self.end(slice),
        }
    }

    fn flow(&mut self, _: u64, earlier: &Slice, later: &Slice) {
        self.arrow(earlier, later);
    }

    fn stack(&mut self, sample: &StackSample) {
        self.sample(sample);
    }

    fn state(&mut self, change: &StateChange) {
        self.recorded.states = true;
        let now = self.catch_up(change.thread(), change.time);
        let since = std::mem::replace(&mut now.state_since, change.time);
        let before = now.state.replace(change.state);
        let Some(ties) = now.stack.last().map(Slice::id).and_then(|id| self.ties.get(&id)) else {
            return;
        };
        match (before, &ties.owner) {
            (Some(ThreadState::Asleep), _) => ties.note(since..change.time, Activity::Asleep),
            (Some(ThreadState::Runnable), Some(call)) => {
                let graph = &mut call.progress.borrow_mut().graph;
                graph.runnable = graph.runnable.saturating_add(change.time.saturating_sub(since));
            }
            _ => {}
        }
    }
}

impl Sweep {
    /// `sampled` is what the trace says was switched on.
    pub fn new(choice: Choice, sampled: SamplerRequest) -> Self {
        let sweep = Self {
            choice: Rc::new(choice),
            recorded: Recorded { sampled, ..Recorded::default() },
            ..Self::default()
        };
        sweep.all.borrow_mut().choice = Rc::clone(&sweep.choice);
        sweep
    }

    pub fn finish(self) -> Findings {
        let not_followed = self.links.not_followed;
        drop((self.ties, self.frames, self.links));
        let Self { names, recorded, categories, changed, .. } = self;
        let others = self.other_names.into_vec().into_iter().map(|(name, ())| name);
        let other_names = others.filter(|_| categories.is_empty()).collect();
        let mut calls = self.all.take();
        calls.finish();
        let processes = HashMap::default();
        Findings {
            calls,
            names,
            recorded,
            categories,
            not_followed,
            other_names,
            changed,
            processes,
        }
    }

    #[inline]
    fn is_wanted(&mut self, slice: &Slice) -> bool {
        let site = site_of(slice);
        is_call(slice) && self.wanted.get(site).unwrap_or_else(|| self.look_at_site(slice))
    }

    #[inline(never)]
    fn look_at_site(&mut self, slice: &Slice) -> bool {
        let is_wanted =
            name_of(slice) == self.choice.name && self.choice.categories.matches(slice.category());
        if is_wanted && self.categories.len() < 10 && !self.categories.contains(slice.category()) {
            self.categories.insert(slice.category().to_owned());
        } else if self.categories.is_empty() {
            self.other_names.of(slice);
        }
        self.wanted.set(site_of(slice), is_wanted)
    }

    #[inline]
    fn label(&mut self, slice: &Slice) -> Label {
        self.labels.get(site_of(slice)).unwrap_or_else(|| self.find_label(slice))
    }

    #[inline(never)]
    fn find_label(&mut self, slice: &Slice) -> Label {
        let name = name_of(slice);
        let is_meant = |typed: &str| {
            [&*name, slice.name()].iter().any(|it| it.to_lowercase() == typed.to_lowercase())
        };
        let change = self.choice.what_if.iter().rfind(|(typed, _)| is_meant(typed));
        self.changed.extend(change.map(|(typed, _)| typed.clone()));
        let label = Label {
            name: self.names.of(Section::Child, slice).1,
            factor: change.map(|(_, factor)| *factor),
        };
        self.labels.set(site_of(slice), label)
    }

    /// Books a thread's time up to `time`.
    #[inline(always)]
    fn catch_up(&mut self, thread: &Thread, time: u64) -> &mut ThreadNow {
        self.latest = self.latest.max(time);
        let now = self.threads.of(thread);
        let since = std::mem::replace(&mut now.since, time);
        if (self.recorded.states || self.has_frames)
            && let Some(top) = now.stack.last()
            && let Some(call) = self.ties.get(&top.id()).and_then(|ties| ties.host.as_ref())
            && let nanos @ 1.. = call.clip(time).saturating_sub(since)
        {
            let account = &mut call.progress.borrow_mut().account;
            let state = match now.state {
                Some(ThreadState::Running) => Some(state::RUNNING),
                Some(ThreadState::Runnable) => Some(state::RUNNABLE),
                Some(ThreadState::Asleep) => Some(state::ASLEEP),
                _ => self.recorded.states.then_some("in no known state"),
            };
            state
                .into_iter()
                .for_each(|state| account.add(self.names.fixed(Section::State, state), nanos, 0));
            let is_waiting = now.state == Some(ThreadState::Asleep)
                || [category::LOCK, category::TOKIO].contains(&top.category());
            if call.slice.kind() == SliceKind::Frame && !is_waiting {
                account.add(
                    self.names.id(Section::Thread, &format!("{} ({})", thread.name, thread.tid)),
                    nanos,
                    0,
                );
            }
        }
        now
    }
}
