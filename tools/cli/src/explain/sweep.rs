//! Goes through a trace in the order of time, and books what happens to the calls that it is part of.

use std::cell::RefCell;
use std::collections::{BTreeSet, VecDeque};
use std::rc::Rc;

use foldhash::HashMap;
use solco_format::sampling::SamplerRequest;
use solco_format::vocabulary::{category, key, prefix};
use solco_read::{
    OwnNumber, Role, Slice, SliceDetails, SliceKind, StackSample, StateChange, Thread, ThreadState,
    Visitor, arrow,
};

use super::account::{PartNames, Section};
use super::calls::{Call, Calls};
use super::threads::{ThreadNow, Threads};
use crate::filter::Categories;
use crate::names::{BySite, RowName, Rows, is_call, name_of, nanos, site_of};

/// How many delegations and GPU issues may wait for their work, and how many slices that have delegated
/// are remembered after their ends.
const MAX_PENDING: usize = 1 << 20;
const RECENT_PARENTS: usize = 1 << 12;

/// What a trace has at all, in any slice.
#[derive(Clone, Copy, Default)]
pub struct Recorded {
    pub stacks: bool,
    pub states: bool,
    pub allocations: bool,
    pub locks: bool,
    pub stages: bool,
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
    /// Calls inside other calls, which count as their children.
    pub nested: u64,
    /// Delegations and GPU issues for which there was no room.
    pub not_followed: u64,
    /// The trace's names, if it has no call.
    pub other_names: Vec<RowName>,
}

/// What an open slice has to do with the calls.
#[derive(Clone, Default)]
struct Ties {
    /// The call that it is done for.
    owner: Option<Rc<Call>>,
    /// The call whose own time passes while the slice is on top of its thread.
    host: Option<Rc<Call>>,
    /// Whether it is its owner's own slice, or one of that one's polls.
    is_top: bool,
    child_of: Option<Rc<Call>>,
}

#[derive(Default)]
pub struct Sweep {
    name: String,
    wanted_categories: Categories,
    all: Rc<RefCell<Calls>>,
    names: PartNames,
    recorded: Recorded,
    categories: BTreeSet<String>,
    nested: u64,
    not_followed: u64,
    other_names: Rows<()>,
    wanted: BySite<bool>,
    /// By the slice's id, for those that have any.
    ties: HashMap<u64, Ties>,
    threads: Threads,
    /// The open frame of each process, if frames are what is explained.
    frames: HashMap<u32, Rc<Call>>,
    has_frames: bool,
    /// By the id of a delegation or a GPU issue.
    pending: HashMap<u64, Rc<Call>>,
    recent_parents: VecDeque<(u64, Rc<Call>)>,
    latest: u64,
}

impl Visitor for Sweep {
    fn begin(&mut self, slice: &Slice) {
        self.begin_slice(slice);
    }

    fn slice(&mut self, slice: &Slice) {
        match slice.kind() {
            SliceKind::Instant => self.instant(slice),
            SliceKind::GpuStage => self.stage(slice),
            _ => self.end(slice),
        }
    }

    fn flow(&mut self, _: u64, earlier: &Slice, later: &Slice) {
        let [from, to] = arrow(earlier, later);
        if from.name().starts_with(prefix::SPAWN) {
            self.spawn(from, to);
        }
    }

    fn stack(&mut self, sample: &StackSample) {
        self.sample(sample);
    }

    fn state(&mut self, change: &StateChange) {
        self.recorded.states = true;
        self.catch_up(change.thread(), change.time).state = Some(change.state);
    }
}

impl Sweep {
    pub fn new(name: &str, wanted_categories: Categories) -> Self {
        Self { name: name.to_owned(), wanted_categories, ..Self::default() }
    }

    pub fn finish(self) -> Findings {
        drop((self.ties, self.frames, self.pending, self.recent_parents));
        let Self { names, recorded, categories, nested, not_followed, .. } = self;
        let others = self.other_names.into_vec().into_iter().map(|(name, ())| name);
        let other_names = others.filter(|_| categories.is_empty()).collect();
        Findings {
            calls: self.all.take(),
            names,
            recorded,
            categories,
            nested,
            not_followed,
            other_names,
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
            name_of(slice) == self.name && self.wanted_categories.matches(slice.category());
        if is_wanted && self.categories.len() < 10 && !self.categories.contains(slice.category()) {
            self.categories.insert(slice.category().to_owned());
        } else if self.categories.is_empty() {
            self.other_names.of(slice);
        }
        self.wanted.set(site_of(slice), is_wanted)
    }

    /// What begins in a frame belongs to it only until the next.
    fn ties_of(&self, slice: Option<&Slice>) -> Option<&Ties> {
        let is_past_frame =
            |it: &Rc<Call>| it.slice.kind() == SliceKind::Frame && it.slice.duration().is_some();
        self.ties.get(&slice?.id()).filter(|ties| !ties.owner.as_ref().is_some_and(is_past_frame))
    }

    fn top_of(&self, pid: u32, tid: u64) -> Option<&Slice> {
        self.threads.get(pid, tid)?.stack.last()
    }

    /// The call that a thread is working for.
    fn owner_on(&self, pid: u32, tid: u64) -> Option<Rc<Call>> {
        let of_frame = || self.frames.get(&pid).cloned();
        self.ties_of(self.top_of(pid, tid)).and_then(|ties| ties.owner.clone()).or_else(of_frame)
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
                Some(ThreadState::Running) => Some("running"),
                Some(ThreadState::Runnable) => Some("runnable, waiting for a CPU"),
                Some(ThreadState::Asleep) => Some("asleep"),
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

    fn begin_slice(&mut self, slice: &Slice) {
        self.latest = self.latest.max(slice.start());
        let around = slice.thread().and_then(|thread| {
            let stack = &mut self.catch_up(thread, slice.start()).stack;
            let around = stack.last().cloned();
            stack.push(slice.clone());
            around
        });
        let mut ties = self.inherited_ties(slice, around.as_ref());
        if self.is_wanted(slice) {
            if ties.owner.is_some() {
                self.nested += 1;
            } else {
                let call = Call::new(slice.clone(), &self.all);
                if slice.kind() == SliceKind::Frame {
                    self.has_frames = true;
                    self.frames.insert(slice.pid(), Rc::clone(&call));
                }
                let host = slice.thread().map(|_| Rc::clone(&call));
                ties = Ties { owner: Some(call), host, is_top: true, child_of: None };
            }
        }
        ties.child_of.iter().for_each(|call| call.progress.borrow_mut().begin_child(slice.start()));
        if ties.owner.is_some() {
            self.ties.insert(slice.id(), ties);
        }
    }

    /// `around` is the slice below it on its thread.
    fn inherited_ties(&mut self, slice: &Slice, around: Option<&Slice>) -> Ties {
        let delegator = slice.origin().and_then(|origin| self.take_delegator(origin, slice));
        if let Some(tid) = slice.sleeper() {
            return Ties { owner: self.owner_on(slice.pid(), tid), ..Ties::default() };
        }
        let of_parent = self.ties_of(slice.parent()).filter(|_| slice.origin().is_none());
        let owner = delegator.or_else(|| of_parent?.owner.clone());
        let top_of = |ties: Option<&Ties>| ties.filter(|it| it.is_top)?.owner.clone();
        if slice.thread().is_none() {
            return Ties { owner, child_of: top_of(of_parent), ..Ties::default() };
        }
        let is_poll = slice.kind() == SliceKind::Poll;
        if let Some(call) =
            top_of(of_parent).filter(|call| is_poll && call.slice.kind() == SliceKind::Task)
        {
            return Ties { owner, host: Some(call), is_top: true, child_of: None };
        }
        let (of_around, frame) = (self.ties_of(around), self.frames.get(&slice.pid()).cloned());
        let frame = frame.filter(|_| of_around.is_none());
        // A child task's bar stands for its polls.
        let has_bar = is_poll && of_parent.is_some_and(|task| task.child_of.is_some());
        let host = of_around.and_then(|it| it.host.clone()).or(frame.clone());
        let owner = owner.or_else(|| of_around?.owner.clone()).or(host.clone());
        Ties {
            owner,
            host,
            is_top: false,
            child_of: top_of(of_around).or(frame).filter(|_| !has_bar),
        }
    }

    fn take_delegator(&mut self, delegation: &Slice, work: &Slice) -> Option<Rc<Call>> {
        let call = self.pending.remove(&delegation.id())?;
        let mut progress = call.progress.borrow_mut();
        if !std::mem::replace(&mut progress.has_delegated, true) {
            let id =
                self.names.fixed(Section::Queue, "from its first delegation until that work began");
            progress.account.add(id, work.start().saturating_sub(delegation.start()), 1);
        }
        drop(progress);
        Some(call)
    }

    fn end(&mut self, slice: &Slice) {
        let end =
            slice.nanos_so_far().map_or(self.latest, |nanos| slice.start().saturating_add(nanos));
        self.latest = self.latest.max(end);
        if let Some(thread) = slice.thread() {
            let stack = &mut self.catch_up(thread, end).stack;
            stack.truncate(stack.iter().rposition(|open| open == slice).unwrap_or(stack.len()));
        }
        let allocated = slice
            .own_number(OwnNumber::AllocatedBytes)
            .zip(slice.own_number(OwnNumber::Allocations));
        self.recorded.allocations |= allocated.is_some();
        self.recorded.locks |= slice.category() == category::LOCK;
        let Some(Ties { owner: Some(call), host, child_of, is_top }) =
            self.ties.remove(&slice.id())
        else {
            return;
        };
        let (duration, name, category) =
            (end.saturating_sub(slice.start()), name_of(slice), slice.category());
        if let Some(parent) = child_of {
            let (mut progress, end) = (parent.progress.borrow_mut(), parent.clip(end));
            progress.account.add(
                self.names.of(Section::Child, slice),
                end.saturating_sub(slice.start()),
                1,
            );
            progress.end_child(end);
        }
        // A call's own slice or its polls, where there are no thread states.
        if let Some(cpu) = slice.own_number(OwnNumber::CpuTime).filter(|_| is_top) {
            let account = &mut call.progress.borrow_mut().account;
            account.add(self.names.fixed(Section::State, "running"), cpu, 0);
            account.add(
                self.names.fixed(Section::State, "runnable or asleep"),
                duration.saturating_sub(cpu),
                0,
            );
        }
        if call.slice == *slice {
            self.frames.retain(|_, frame| frame.slice != *slice);
            allocated
                .into_iter()
                .for_each(|it| call.progress.borrow_mut().account.add_allocated(it));
            return self.close(&call, duration);
        }
        let account = &mut call.progress.borrow_mut().account;
        let is_hosted = host.is_some_and(|host| Rc::ptr_eq(&host, &call));
        let is_in_frame = call.slice.kind() == SliceKind::Frame
            && slice.parent().is_none_or(|it| it.start() < call.slice.start());
        // A call's own count has whatever ran inside it on its thread.
        if slice.origin().is_some() && !is_hosted || is_in_frame {
            allocated.into_iter().for_each(|it| account.add_allocated(it));
        }
        if slice.origin().is_some() {
            account.add(self.names.of(Section::Delegated, slice), duration, 1);
        } else if slice.sleeper().is_some() {
            account.add(self.names.id(Section::Sleep, &name), duration, 1);
        } else if let Some(lock) =
            name.strip_prefix(prefix::WAIT).filter(|_| category == category::LOCK)
        {
            let holder = slice.argument(key::HOLDER).zip(slice.argument(key::HELD_AT));
            let holder = holder.map(|(who, place)| {
                format!("held by {} at {place}", without_task_ids(&who.to_string()))
            });
            account.add(self.names.id_in(Section::Lock, lock, "", holder.as_deref()), duration, 1);
        }
    }

    /// Books what a call's own slice tells.
    fn close(&mut self, call: &Call, duration: u64) {
        let (slice, mut progress) = (&call.slice, call.progress.borrow_mut());
        let covered = progress.covered_until(slice.start().saturating_add(duration));
        let account = &mut progress.account;
        (account.calls, account.nanos) = (1, duration);
        let mut add = |section, name, nanos, count| {
            account.add(self.names.fixed(section, name), nanos, count)
        };
        if covered != 0 {
            add(Section::Child, "(outside its children)", duration.saturating_sub(covered), 0);
        }
        if let Some((polls, busy)) = slice.polls().zip(slice.busy_time()) {
            let (busy, delay) = (busy.as_nanos() as u64, slice.own_number(OwnNumber::WakeDelay));
            let rest = duration.saturating_sub(busy).saturating_sub(delay.unwrap_or(0));
            add(Section::Phase, "polled", busy, polls);
            delay
                .into_iter()
                .for_each(|delay| add(Section::Phase, "woken, and waiting to be polled", delay, 0));
            add(
                Section::Phase,
                if delay.is_some() { "idle, waiting to be woken" } else { "not polled" },
                rest,
                0,
            );
        }
    }

    fn instant(&mut self, instant: &Slice) {
        self.latest = self.latest.max(instant.start());
        let Some(thread) = instant.thread() else { return };
        let owner = if instant.role() == Role::Delegation {
            self.owner_of_delegation(instant)
        } else if instant.name().starts_with(prefix::ISSUE) {
            self.owner_on(thread.pid, thread.tid)
        } else {
            None
        };
        if self.pending.len() < MAX_PENDING {
            self.pending.extend(owner.map(|owner| (instant.id(), owner)));
        } else {
            self.not_followed += u64::from(owner.is_some());
        }
        instant.origin().into_iter().for_each(|origin| drop(self.pending.remove(&origin.id())));
    }

    /// The later delegations of a long job come out of order, perhaps after their parent has ended.
    fn owner_of_delegation(&mut self, delegation: &Slice) -> Option<Rc<Call>> {
        let id = delegation.parent()?.id();
        if let Some((_, owner)) =
            self.recent_parents.iter().rev().take(8).find(|(known, _)| *known == id)
        {
            return Some(owner.clone());
        }
        let Some(ties) = self.ties.get(&id) else {
            let has_ended = delegation.parent()?.duration().is_some();
            let mut earlier = self.recent_parents.iter().rev().filter(|_| has_ended);
            return earlier.find(|(known, _)| *known == id).map(|(_, owner)| owner.clone());
        };
        let owner = ties.owner.clone()?;
        if self.recent_parents.len() == RECENT_PARENTS {
            self.recent_parents.pop_front();
        }
        self.recent_parents.push_back((id, owner.clone()));
        Some(owner)
    }

    fn stage(&mut self, stage: &Slice) {
        self.recorded.stages = true;
        let (duration, owner) = (
            nanos(stage).unwrap_or(0),
            stage.origin().and_then(|it| self.pending.remove(&it.id())),
        );
        if self.is_wanted(stage) {
            self.close(&Call::new(stage.clone(), &self.all), duration);
        } else if let Some(call) = owner {
            let mut progress = call.progress.borrow_mut();
            progress.account.add(
                self.names.id_in(Section::Gpu, stage.name(), stage.category(), None),
                duration,
                1,
            );
            progress.add_stage(stage.start(), stage.start().saturating_add(duration));
        }
    }

    /// The arrow from where a task was made ends on its first poll, or on its bar.
    fn spawn(&mut self, spawn: &Slice, first: &Slice) {
        if let Some(Ties { owner: Some(call), is_top: true, .. }) = self.ties.get(&first.id()) {
            let id = self.names.fixed(Section::Queue, "from its creation until its first poll");
            call.progress.borrow_mut().account.add(
                id,
                first.start().saturating_sub(spawn.start()),
                1,
            );
        }
    }

    fn sample(&mut self, sample: &StackSample) {
        self.recorded.stacks = true;
        if let Some((owner, function)) =
            self.owner_on(sample.thread().pid, sample.thread().tid).zip(sample.functions().next())
        {
            owner.progress.borrow_mut().account.add(
                self.names.id(Section::Function, function),
                0,
                1,
            );
        }
    }
}

/// Tasks from one callsite are the same holder here, and so are all that are not traced.
fn without_task_ids(holders: &str) -> String {
    let shorten = |holder: &str| match holder.rsplit_once(" (id ").or(holder.rsplit_once(" 0x")) {
        Some((name, _)) if !holder.starts_with("thread ") => name.to_owned(),
        _ => holder.to_owned(),
    };
    holders.split(", ").map(shorten).collect::<Vec<_>>().join(", ")
}
