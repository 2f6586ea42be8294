//! A task's bar and polls, and the thread's current task.
//!
//! A task outside any other takes a lane of its callsite, which the viewer draws as one track.
//! Whatever starts inside the task is drawn in that lane. A child task also shares its parent's
//! track uuid, and so truly nests, if it is stored inside the parent and no sibling is there.

use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::ops::Range;
use std::sync::Arc;
use std::task::{Context, Waker};

use super::awaits::Probe;
use super::waker::Wakers;
use super::{lanes, wake_delays};
use crate::event::builder::form;
use crate::event::context::ambient;
use crate::event::span::{later_than, ticks_after, track_id};
use crate::event::{Flow, Track};
use crate::record::allocations::{self, Allocated, Uncounted};
use crate::record::field::{Fields, Fixed, Number, number};
use crate::record::layout::{Group, Kind, OpenScope, Outcome, Tag, flag};
use crate::record::scratch::{InlineFields, StoredFields};
use crate::record::traces::Trace;
use crate::record::{Callsite, RecordPermit, clock, ids, writer};

// Without a destructor: the box is only on loan, for the length of a poll.
thread_local!(static CURRENT: Cell<Option<ManuallyDrop<Box<TaskState>>>> = const { Cell::new(None) });

#[inline(always)]
fn swap_current(task: Option<Box<TaskState>>) -> Option<Box<TaskState>> {
    CURRENT.replace(task.map(ManuallyDrop::new)).map(ManuallyDrop::into_inner)
}

/// Whether this thread is polling a traced task.
#[inline(always)]
pub(in crate::event) fn is_inside_one() -> bool {
    CURRENT.with(|current| {
        let task = current.take();
        let is_inside = task.is_some();
        current.set(task);
        is_inside
    })
}

/// Calls `work` with the task that this thread is polling, if its bar is in `permit`'s session.
#[inline(always)]
pub(in crate::event) fn with_current<R>(
    permit: RecordPermit,
    work: impl FnOnce(Option<&TaskState>) -> R,
) -> R {
    let task = CURRENT.take();
    let result = work(task.as_ref().map(|task| &***task).filter(|task| task.is_drawn_in(permit)));
    CURRENT.set(task);
    result
}

/// The id of the traced task that this thread is polling, or 0.
#[inline(always)]
pub(crate) fn current_id() -> u64 {
    let task = CURRENT.take();
    let id = task.as_ref().map_or(0, |task| task.id);
    CURRENT.set(task);
    id
}

/// The same, and that task's W3C trace.
#[inline(always)]
pub(in crate::event) fn current_trace() -> (u64, Option<Trace>) {
    let task = CURRENT.take();
    let found = task.as_ref().map_or((0, None), |task| (task.id, Some(task.trace)));
    CURRENT.set(task);
    found
}

/// The callsite of the traced task that this thread is polling.
#[cfg(has_stacks)]
pub(super) fn current_callsite() -> Option<&'static Callsite> {
    let task = CURRENT.take();
    let callsite = task.as_ref().map(|task| task.callsite);
    CURRENT.set(task);
    callsite
}

/// The id and group of the task that this thread is polling, if its bar is in the session of `generation`.
#[cfg(feature = "record")]
pub(crate) fn current_in(generation: u32) -> Option<(u64, Group)> {
    let task = CURRENT.take();
    let is_drawn = |task: &&ManuallyDrop<Box<TaskState>>| matches!(task.bar, Bar::Open(it) if it.generation() == generation);
    let found = task.as_ref().filter(is_drawn).map(|task| (task.id, task.group));
    CURRENT.set(task);
    found
}

/// The traced task that this thread is polling.
#[cfg(all(feature = "locks", feature = "record"))]
#[derive(Clone, Copy)]
pub(crate) struct CurrentTask {
    pub id: u64,
    /// The id of the outermost traced task around it, or else its own.
    pub root: u64,
    pub callsite: &'static Callsite,
}

#[cfg(all(feature = "locks", feature = "record"))]
impl CurrentTask {
    #[inline]
    pub fn get() -> Option<Self> {
        let task = CURRENT.take();
        let found =
            task.as_ref().map(|it| Self { id: it.id, root: it.root, callsite: it.callsite });
        CURRENT.set(task);
        found
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Bar {
    /// Starts at the first poll.
    Due,
    Open(RecordPermit),
    /// Ended, lost, or from before the session.
    None,
}

pub(in crate::event) struct TaskState {
    callsite: &'static Callsite,
    options: form::Task,
    pub id: u64,
    #[cfg(all(feature = "locks", feature = "record"))]
    root: u64,
    pub trace: Trace,
    pub group: Group,
    pub track: Option<Track>,
    pub(super) name: StoredFields,
    pub(super) arguments: InlineFields<8>,
    bar: Bar,
    /// The id of the track uuid that the bar is on: its own, or an ancestor's.
    track_id: u64,
    /// The task whose bar this one's nests in.
    nested_in: Option<u64>,
    has_nested_child: bool,
    /// Whether no other bar has been on its track uuid.
    is_alone: bool,
    lane: Option<u8>,
    /// Where the wrapper future lies in memory.
    storage: Range<usize>,
    /// The time of the last record on the bar's uuid. Those come from several rings, so they
    /// must not tie.
    last_ticks: u64,
    /// The arrow from where the task was made, until it has arrived.
    arrow: Option<Flow>,
    waker: Option<Wakers>,
    /// `None` unless it is a stream.
    items: Option<u64>,
    polls: u64,
    busy_ticks: u64,
    /// In its turns so far. During one, less the thread's count at that turn's start.
    allocated: Allocated,
    outcome: Option<Outcome>,
}

impl TaskState {
    pub(super) fn new(callsite: &'static Callsite, options: form::Task) -> Box<Self> {
        let (id, _own) = (ids::next(), Uncounted::begin());
        // Written in place, where `Box::new` would copy it there.
        Box::write(
            Box::new_uninit(),
            Self {
                callsite,
                options,
                id,
                #[cfg(all(feature = "locks", feature = "record"))]
                root: id,
                trace: ambient::known().unwrap_or_else(|| Trace::beginning_at(id)),
                group: Group(0),
                track: None,
                name: StoredFields::new(),
                arguments: InlineFields::new(),
                bar: Bar::None,
                track_id: id,
                nested_in: None,
                has_nested_child: false,
                is_alone: true,
                lane: None,
                storage: 0..0,
                last_ticks: 0,
                arrow: None,
                waker: None,
                items: None,
                polls: 0,
                busy_ticks: 0,
                allocated: Allocated::default(),
                outcome: None,
            },
        )
    }

    #[inline(always)]
    fn is_drawn_in(&self, permit: RecordPermit) -> bool {
        matches!(self.bar, Bar::Open(own) if own.generation() == permit.generation())
    }

    #[inline(always)]
    fn identity(&self) -> impl Fields {
        (number(Tag::Task, self.id), &self.name)
    }

    /// Records where the task was made.
    pub(super) fn announce(&mut self, permit: RecordPermit) {
        let arrow = Flow::with_own_id(self.id);
        let fields = (self.identity(), number(Tag::Flow, arrow.id()));
        if let Some(ticks) = writer::event(permit, Kind::Instant, flag::SPAWN, clock::ticks, fields)
        {
            (self.arrow, self.last_ticks) = (Some(arrow), ticks);
        }
        self.bar = Bar::Due;
    }

    /// Returns the ticks of the begin, if it was recorded.
    #[inline(never)]
    fn begin_bar(&mut self, parent: Option<&mut Self>, storage: Range<usize>) -> Option<u64> {
        (self.bar, self.storage) = (Bar::None, storage);
        let permit = self.callsite.enabled()?;
        let mut parent = parent.filter(|parent| self.track.is_none() && parent.is_drawn_in(permit));
        let of_host =
            writer::task_of_host(permit).filter(|_| parent.is_none() && self.track.is_none());
        if let Some(parent) = &parent {
            (self.group, self.track) = (parent.group, parent.track.clone());
        } else if let Some((_, group)) = of_host {
            self.group = group;
        } else {
            self.lane = self.track.is_none().then(|| lanes::take(self.callsite));
            self.group = Group::new(permit.callsite(), self.lane.unwrap_or(Group::SHARED_LANE));
        }
        let owner = parent.as_ref().map(|it| it.id).or(of_host.map(|(id, _)| id));
        let owner = owner.map(|id| number(Tag::Parent, id));
        parent.take_if(|it| it.has_nested_child || !it.storage.contains(&self.storage.start));
        if let Some(parent) = &parent {
            (self.track_id, self.nested_in, self.is_alone) =
                (parent.track_id, Some(parent.id), false);
            self.last_ticks = self.last_ticks.max(parent.last_ticks);
        }

        let arrow = self.arrow.take_if(|_| !self.options.polls).map(arrive);
        let ticks = if self.track.is_none() && self.name.is_empty() && owner.is_none() {
            self.write_begin(permit, (number(Tag::Task, self.id), arrow))
        } else {
            let path = self.track.as_ref().map(Track::path);
            self.write_begin(permit, ((path, self.identity()), (owner, arrow)))
        };
        self.arguments.clear();
        (self.bar, self.last_ticks) = (Bar::Open(permit), ticks?);
        if let Some(parent) = parent {
            (parent.has_nested_child, parent.is_alone) = (true, false);
        }
        ticks
    }

    /// Apart for each type of `fields`, so that the usual task tests for nothing that it lacks.
    #[inline(never)]
    fn write_begin(&self, permit: RecordPermit, fields: impl Fields) -> Option<u64> {
        let fields = (track_id(self.track_id, self.group), (fields, &self.arguments));
        let time = || ticks_after(self.last_ticks);
        let wakes = if self.shows_wakes() { flag::SHOWS_WAKES } else { 0 };
        writer::event(permit, Kind::SpanBegin, flag::TASK_BAR | wakes, time, fields)
    }

    /// `poll_end` is the ticks at which its last poll has just ended, unless it is being dropped.
    #[inline(never)]
    fn finish(&mut self, outcome: Outcome, poll_end: Option<u64>) {
        let outcome = *self.outcome.get_or_insert(outcome);
        // A combinator can finish while it still holds a child. The bar then waits for the drop.
        if poll_end.is_none() || !self.has_nested_child {
            let mut parent = swap_current(None);
            self.end_bar(parent.as_deref_mut(), outcome, poll_end);
            swap_current(parent);
        }
    }

    #[inline(always)]
    fn end_bar(&mut self, parent: Option<&mut Self>, outcome: Outcome, ticks: Option<u64>) {
        if let Bar::Open(permit) = std::mem::replace(&mut self.bar, Bar::None) {
            let body = [self.polls, self.busy_ticks];
            let result = Fixed { tag: Tag::TaskEnd, extra: outcome as u32, body };
            let track_id = (track_id(self.track_id, self.group), number(Tag::Task, self.id));
            let ticks = later_than(self.last_ticks, ticks.unwrap_or_else(clock::ticks));
            let flags = flag::TASK_BAR | if self.is_alone { flag::ALONE } else { 0 };
            let allocated = allocations::are_recorded().then(|| self.allocated.field());
            if self.waker.is_none() && self.items.is_none() {
                writer::end_span(permit, flags, ticks, (track_id, (result, allocated)));
            } else {
                let items = self.items.map(|items| number(Tag::Items, items));
                let more = (self.waker.as_ref().map(Wakers::delays), items);
                writer::end_span(permit, flags, ticks, ((track_id, (result, allocated)), more));
            }
            if let Some(parent) = parent.filter(|parent| Some(parent.id) == self.nested_in) {
                (parent.has_nested_child, parent.last_ticks) = (false, ticks);
            }
        }
        if let Some(lane) = self.lane.take() {
            lanes::free(self.callsite, lane);
        }
    }

    #[inline(always)]
    fn begin_turn(&mut self) {
        #[cfg(all(feature = "locks", feature = "record"))]
        {
            self.root = CurrentTask::get().map_or(self.id, |parent| parent.root);
        }
        self.allocated = self.allocated.minus(Allocated::so_far());
    }

    #[cfg(feature = "stream")]
    #[inline(always)]
    pub(super) fn count_items(&mut self, more: u64) {
        *self.items.get_or_insert(0) += more;
        self.probe().filter(|_| more != 0).inspect(|probe| probe.forget_wait());
    }

    /// Whether it has ended, and has nothing left to record.
    #[inline(always)]
    pub(super) fn is_over(&self) -> bool {
        self.outcome.is_some() && self.bar == Bar::None && self.lane.is_none()
    }

    /// Begins the poll's slice if polls are shown, and returns its ticks either way. A first poll
    /// starts with the bar, at `bar_start`.
    #[inline(always)]
    fn begin_poll(&mut self, bar_start: Option<u64>) -> (OpenScope, u64) {
        self.polls += 1;
        let (start, delay) = match &mut self.waker {
            Some(waker) => {
                let start = bar_start.unwrap_or_else(clock::ticks);
                (Some(start), waker.begin_poll(start))
            }
            None => (bar_start, None),
        };
        if let Some(permit) = self.callsite.enabled().filter(|_| self.options.polls) {
            let is_plain = self.arrow.is_none() && self.name.is_empty();
            let (scope, ticks) = if is_plain && start.is_none() {
                writer::begin_scope(permit, flag::POLL, number(Tag::Task, self.id))
            } else {
                self.begin_poll_in_full(permit, start, delay)
            };
            if scope.is_recorded() {
                return (scope, ticks);
            }
        }
        (OpenScope::NONE, start.unwrap_or_else(clock::ticks))
    }

    #[inline(never)]
    fn begin_poll_in_full(
        &mut self,
        permit: RecordPermit,
        start: Option<u64>,
        delay: Option<Number>,
    ) -> (OpenScope, u64) {
        let time = || start.unwrap_or_else(clock::ticks);
        if let (Some(arrow), None, true) = (self.arrow, &self.waker, self.name.is_empty()) {
            self.arrow = None;
            let fields = (number(Tag::Task, self.id), arrive(arrow));
            return writer::begin_scope_at(permit, flag::POLL, time, fields);
        }
        let woken = self.waker.as_ref().and_then(|waker| waker.take_arrow());
        let arrows = (self.arrow.take().map(arrive), woken.map(arrive));
        writer::begin_scope_at(permit, flag::POLL, time, (self.identity(), (delay, arrows)))
    }

    #[inline(always)]
    fn shows_wakes(&self) -> bool {
        self.options.wakes && self.options.polls
    }

    #[inline(always)]
    fn probe(&self) -> Option<&Arc<Probe>> {
        self.waker.as_ref()?.probe.as_ref()
    }

    #[inline(never)]
    fn traced_waker(&mut self, inner: &Waker) -> Waker {
        let (_own, name) = (Uncounted::begin(), self.shows_wakes().then_some(&self.name));
        self.waker
            .get_or_insert_with(|| Wakers::new(self.callsite, self.id, name))
            .around(inner, self.polls)
    }
}

fn arrive(arrow: Flow) -> Number {
    number(Tag::FlowEnd, arrow.id())
}

/// Calls `future`, which says whether it has completed, as a poll of the task in `home`.
#[inline(never)]
pub(super) fn poll(
    home: &mut Option<Box<TaskState>>,
    storage: Range<usize>,
    context: &mut Context<'_>,
    future: &mut dyn FnMut(&mut Context<'_>) -> bool,
) {
    let Some(state) = home else { return };
    let has_waker =
        state.shows_wakes() || wake_delays::are_wanted() && state.callsite.enabled().is_some();
    if has_waker {
        return poll_with_traced_waker(home, storage, context, future);
    }
    let mut entered = Entered::for_poll(home, storage);
    entered.outcome = future(context).then_some(Outcome::Completed);
}

#[inline(never)]
fn poll_with_traced_waker(
    home: &mut Option<Box<TaskState>>,
    storage: Range<usize>,
    context: &Context<'_>,
    future: &mut dyn FnMut(&mut Context<'_>) -> bool,
) {
    let Some(state) = home else { return };
    // First, because cloning a waker runs the executor's code.
    let waker = state.traced_waker(context.waker());
    let probe = state.probe().cloned();
    let polling = probe.as_ref().map(|probe| probe.begin_poll(std::ptr::from_ref(&waker).addr()));
    let mut entered = Entered::for_poll(home, storage);
    entered.outcome = future(&mut Context::from_waker(&waker)).then_some(Outcome::Completed);
    drop((entered, polling));
    if let (Some(probe), Some(state)) = (&probe, home)
        && let (Bar::Open(permit), None) = (state.bar, state.outcome)
    {
        probe.begin_wait(permit.generation(), state.id, state.group);
    }
}

/// A task's turn as this thread's current one.
pub(super) struct Entered<'a> {
    home: &'a mut Option<Box<TaskState>>,
    /// Goes back to the thread at the end of the turn.
    parent: ManuallyDrop<Option<Box<TaskState>>>,
    /// The poll's slice and start. `None` if the future is being dropped.
    poll: Option<(OpenScope, u64)>,
    /// How the task ends, if it ends with this turn. A poll that unwinds leaves it `Panicked`.
    outcome: Option<Outcome>,
}

/// A poll that is not a call, and so must be kept between two.
#[cfg(any(feature = "c", all(feature = "tokio", tokio_unstable)))]
pub(super) struct Turn {
    parent: ManuallyDrop<Option<Box<TaskState>>>,
    poll: Option<(OpenScope, u64)>,
}

impl<'a> Entered<'a> {
    #[inline(always)]
    pub fn for_poll(home: &'a mut Option<Box<TaskState>>, storage: Range<usize>) -> Self {
        let poll = home.as_mut().map(
            #[inline(always)]
            |state| {
                let mut bar_start = None;
                if state.bar == Bar::Due {
                    let mut parent = swap_current(None);
                    bar_start = state.begin_bar(parent.as_deref_mut(), storage);
                    swap_current(parent);
                }
                let poll = state.begin_poll(bar_start);
                state.begin_turn();
                poll
            },
        );
        let parent = ManuallyDrop::new(swap_current(home.take()));
        Self { home, parent, poll, outcome: Some(Outcome::Panicked) }
    }

    /// Leaves the task as this thread's current one.
    #[cfg(any(feature = "c", all(feature = "tokio", tokio_unstable)))]
    pub fn into_turn(self) -> Turn {
        let mut this = ManuallyDrop::new(self);
        Turn { parent: ManuallyDrop::new(this.parent.take()), poll: this.poll }
    }

    /// Ends the turn, which must be this thread's current one, and with an `outcome` the task.
    #[cfg(any(feature = "c", all(feature = "tokio", tokio_unstable)))]
    pub fn end(
        home: &'a mut Option<Box<TaskState>>,
        Turn { parent, poll }: Turn,
        outcome: Option<Outcome>,
    ) {
        drop(Self { home, parent, poll, outcome });
    }

    /// Enters the task to drop its future.
    #[inline(never)]
    pub fn last_time(home: &'a mut Option<Box<TaskState>>) -> Self {
        let mut parent = swap_current(None);
        // A task that never ran still shows, as cancelled.
        if let Some(state) = home.as_mut().filter(|state| state.bar == Bar::Due) {
            state.options.polls = false;
            state.begin_bar(parent.as_deref_mut(), 0..0);
        }
        home.as_ref().and_then(|state| state.probe()).inspect(|probe| probe.end_wait());
        home.iter_mut().for_each(|state| state.begin_turn());
        swap_current(home.take());
        Self {
            home,
            parent: ManuallyDrop::new(parent),
            poll: None,
            outcome: Some(Outcome::Cancelled),
        }
    }
}

impl Drop for Entered<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        let Some(mut state) = swap_current(self.parent.take()) else { return };
        state.allocated = state.allocated.plus(Allocated::so_far());
        let poll_end = self.poll.map(|(scope, start)| {
            let ticks = clock::ticks();
            writer::end_scope(scope, ticks);
            state.busy_ticks += ticks.saturating_sub(start);
            state.waker.iter_mut().for_each(|waker| waker.end_poll(ticks));
            ticks
        });
        if let Some(outcome) = self.outcome {
            state.finish(outcome, poll_end);
        }
        // `home` is empty, so there is nothing to drop.
        std::mem::forget(self.home.replace(state));
    }
}
