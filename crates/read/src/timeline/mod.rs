//! Turns events that are in the order of time into items: pairs begins with ends, and finds parents.

mod foreign;
mod links;

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use foldhash::HashMap;
use foreign::KnownEnds;
use links::Links;
use solco_format::wire::Damage;

use crate::decode::{Details, Event, FOREIGN, Label, Track, What};
use crate::omissions::{Omission, Omissions};
use crate::slice::{Node, UNFINISHED, add};
use crate::{CounterSample, Item, Slice, SliceKind, StackSample, StateChange};

const MAX_OPEN: usize = 2_000_000;
/// Dropping a slice drops its ancestors, each in a call of its own.
const MAX_LEVEL: u32 = 1000;
/// The tracks of threads are kept while they are empty, until there are this many more.
const IDLE_THREADS: usize = 1 << 14;

/// An item, or the news that a slice has begun.
#[derive(Debug)]
pub enum Step {
    /// Instants and GPU stages have none.
    Begin(Slice),
    /// What [`Reader`](crate::Reader) gives.
    Item(Item),
}

struct Open {
    slice: Slice,
    /// The id that it has among the bars, or 0.
    bar: u64,
    /// When it ends, if that is known ahead.
    end: Option<u64>,
}

/// The slices that are open on one uuid.
#[derive(Default)]
struct Stack {
    open: Vec<Open>,
    /// The time of the latest begin or end.
    latest: u64,
    is_threads: bool,
}

impl Stack {
    /// What the track was in at `time`, as far as that is still open.
    #[inline(always)]
    fn innermost(&self, time: u64) -> Option<&Slice> {
        self.open
            .iter()
            .rev()
            .map(|it| &it.slice)
            .find(|it| it.start() <= time)
            .map(Slice::or_its_task)
    }
}

#[derive(Default)]
pub(crate) struct Timeline {
    pub steps: VecDeque<Step>,
    pub tells_begins: bool,
    pub omissions: Omissions,
    /// The thread whose event came last is kept out of the map.
    thread: (u64, Stack),
    stacks: HashMap<u64, Stack>,
    /// The uuid of each thread that has a stack, by its pid and tid.
    threads: HashMap<(u32, u64), u64>,
    threads_kept: usize,
    links: Links,
    known_ends: KnownEnds,
    /// Bars of `tracing` spans that wait for their first slice, which tells what they began in.
    waiting: Vec<Event>,
    /// The uuid and time of an end without a begin. The first mark of a frame is one.
    stray_end: Option<(u64, u64)>,
    /// By pid: the time of its last event. That of the latest process is kept out of the map.
    last_times: HashMap<u32, u64>,
    last_time: (u32, u64),
    open: usize,
    last_id: u64,
}

impl Timeline {
    #[inline]
    pub fn add(&mut self, event: Event) -> Result<(), Damage> {
        if self.waiting.first().is_some_and(|bar| bar.time != event.time) {
            self.stop_waiting();
        }
        if let Some(stray) =
            self.stray_end.take().filter(|(uuid, time)| *uuid == event.uuid || *time != event.time)
            && stray != (event.uuid, event.time)
        {
            self.omissions.count(Omission::EndWithoutBegin);
        }
        if event.pid != self.last_time.0 {
            self.last_times.insert(self.last_time.0, self.last_time.1);
            self.last_time = (event.pid, self.last_times.get(&event.pid).copied().unwrap_or(0));
        }
        self.last_time.1 = self.last_time.1.max(event.time);
        if event.pid == FOREIGN {
            self.add_foreign(event);
        } else if event.begins_tracing_bar() {
            self.waiting.push(event);
        } else {
            self.place(event, None);
        }
        if self.open > MAX_OPEN {
            Err(Damage("it has over 2,000,000 slices open at once"))
        } else {
            Ok(())
        }
    }

    fn stop_waiting(&mut self) {
        std::mem::take(&mut self.waiting).into_iter().for_each(|bar| self.place(bar, None));
    }

    /// `first_slice` is the uuid of the thread that a bar was first entered on, and any delegation.
    #[inline(always)]
    fn place(&mut self, event: Event, first_slice: Option<(u64, Option<Slice>)>) {
        let Event { time, uuid, what, details, .. } = event;
        match what {
            What::Begin { label, track, .. } if details.is_none() && track.thread.is_some() => {
                let node = self.node(SliceKind::Scope, label, track, time);
                self.begin_plain_scope(uuid, node);
            }
            What::End => self.end(uuid, time, details),
            What::Begin { label, track, writer } => {
                let (writer, origin) = first_slice.unwrap_or((writer, None));
                let node = Node { origin, ..self.node(SliceKind::Span, label, track, time) };
                self.begin(uuid, node, writer, details.map(|it| *it).unwrap_or_default());
            }
            what => self.place_whole(uuid, time, what, details.map(|it| *it).unwrap_or_default()),
        }
    }

    #[inline(always)]
    fn node(&mut self, kind: SliceKind, label: Arc<Label>, track: Arc<Track>, time: u64) -> Node {
        Node::new(self.next_id(), kind, label, track, time)
    }

    /// A slice's id is above those of its ancestors.
    #[inline(always)]
    fn next_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }

    #[inline(always)]
    fn stack(&self, uuid: u64) -> Option<&Stack> {
        if uuid == self.thread.0 && self.thread.1.is_threads {
            Some(&self.thread.1)
        } else {
            self.stacks.get(&uuid)
        }
    }

    #[inline(always)]
    fn stack_mut(&mut self, uuid: u64) -> Option<&mut Stack> {
        if uuid == self.thread.0 && self.thread.1.is_threads {
            Some(&mut self.thread.1)
        } else {
            self.stacks.get_mut(&uuid)
        }
    }

    fn innermost(&self, uuid: u64, time: u64) -> Option<Slice> {
        self.stack(uuid)?.innermost(time).cloned()
    }

    /// Makes the thread of `track` the one that is kept out of the map.
    #[inline(always)]
    fn turn_to(&mut self, uuid: u64, track: &Track) {
        if uuid != self.thread.0 || !self.thread.1.is_threads {
            self.switch_thread(uuid, track);
        }
    }

    #[inline(never)]
    fn switch_thread(&mut self, uuid: u64, track: &Track) {
        let known = self.stacks.remove(&uuid);
        let is_new = known.is_none();
        let next = Stack { is_threads: true, ..known.unwrap_or_default() };
        let (earlier, stack) = std::mem::replace(&mut self.thread, (uuid, next));
        if stack.is_threads {
            self.stacks.insert(earlier, stack);
        }
        if is_new && self.threads.len() > 2 * self.threads_kept + IDLE_THREADS {
            self.stacks.retain(|_, stack| !stack.open.is_empty());
            self.threads.retain(|_, uuid| self.stacks.contains_key(uuid));
            self.threads_kept = self.threads.len();
        }
        if is_new {
            self.threads.extend(track.thread.as_ref().map(|it| ((it.pid, it.tid), uuid)));
        }
    }

    #[inline(always)]
    fn adopt(&mut self, mut node: Node, parent: Option<Slice>) -> Slice {
        match parent {
            Some(parent) if parent.0.level >= MAX_LEVEL => self.omissions.count(Omission::TooDeep),
            Some(parent) => (node.level, node.parent) = (parent.0.level + 1, Some(parent)),
            None => {}
        }
        Slice(Arc::new(node))
    }

    #[inline(always)]
    fn begin_plain_scope(&mut self, uuid: u64, mut node: Node) {
        self.turn_to(uuid, &node.track);
        node.depth = self.thread.1.open.len() as u32;
        let parent = self.thread.1.innermost(node.start).cloned();
        let slice = self.adopt(node, parent);
        self.push(uuid, Open { slice, bar: 0, end: None });
    }

    #[inline(always)]
    fn push(&mut self, uuid: u64, open: Open) {
        if self.tells_begins {
            self.steps.push_back(Step::Begin(open.slice.clone()));
        }
        let is_here = uuid == self.thread.0 && self.thread.1.is_threads;
        let stack = if is_here { &mut self.thread.1 } else { self.stacks.entry(uuid).or_default() };
        if open.slice.start() < stack.latest {
            self.omissions.count(Omission::OutOfOrder);
        }
        stack.latest = stack.latest.max(open.slice.start());
        stack.open.push(open);
        self.open += 1;
    }

    #[inline(never)]
    fn begin(&mut self, uuid: u64, mut node: Node, writer: u64, details: Details) {
        let (pid, time, id) = (node.track.pid, node.start, details.task.max(details.span));
        node.origin = node.origin.or_else(|| self.links.delegation(&details.flows));
        let mut bar = 0;
        let parent = if node.track.thread.is_some() {
            let is_its_bar = |it: &Event| {
                it.pid == pid && it.details.as_ref().is_some_and(|it| it.span == details.span)
            };
            for its_bar in self.waiting.extract_if(.., |it| is_its_bar(it)).collect::<Vec<_>>() {
                self.place(its_bar, Some((uuid, node.origin.clone())));
                node.id = self.next_id();
            }
            self.turn_to(uuid, &node.track);
            let task = self.links.bar(pid, id).cloned();
            // The bar has taken the delegation over.
            node.origin.take_if(|origin| {
                task.as_ref().is_some_and(|it| it.0.origin.as_ref() == Some(origin))
            });
            node.kind = if task.is_some() || details.task != 0 {
                SliceKind::Poll
            } else {
                SliceKind::Scope
            };
            // A poll whose bar is missing must not pass for one of the task around it.
            task.or_else(|| {
                self.innermost(uuid, time)
                    .filter(|it| details.task == 0 || it.kind() != SliceKind::Task)
            })
        } else if node.track.never_merges && writer != 0 {
            node.kind = SliceKind::Frame;
            None
        } else {
            // A span in a task has the task's id too, but lies on a track with another name.
            let (track, label) = (&node.track, &node.label);
            let is_on_own_track =
                !track.is_named_by_solco || [&*label.name, &label.category].contains(&&*track.name);
            let is_first =
                self.links.bar(pid, id).is_none() && (details.parent_task != 0 || is_on_own_track);
            if details.span != 0 || id != 0 && is_first {
                (node.kind, bar) = (SliceKind::Task, id);
            }
            let task = if bar == 0 { details.task } else { details.parent_task };
            self.innermost(uuid, time)
                .or_else(|| self.began_in(writer, self.links.bar(pid, task), time))
        };
        let parent = node.origin.as_ref().map_or(parent, |origin| origin.parent().cloned());
        node.depth = self.stack(uuid).map_or(0, |stack| stack.open.len() as u32);
        node.arguments = details.arguments.into();
        let slice = self.adopt(node, parent);
        if bar != 0 {
            self.links.bars.insert((pid, bar), slice.clone());
        }
        self.push(uuid, Open { slice: slice.clone(), bar, end: None });
        self.follow(&details.flows, &slice);
    }

    /// The slice that the thread `writer` is in, unless that lies outside `task`, whose polls are then not shown.
    fn began_in(&self, writer: u64, task: Option<&Slice>, time: u64) -> Option<Slice> {
        let is_in_task = |it: &&Slice| {
            task.is_none_or(|task| *it == task || it.ancestors().any(|it| it == task))
        };
        let around =
            self.stack(writer).filter(|_| writer != 0).and_then(|stack| stack.innermost(time));
        around.filter(is_in_task).or(task).cloned()
    }

    #[inline(always)]
    fn follow(&mut self, flows: &[(u64, bool)], slice: &Slice) {
        for &(id, ends) in flows {
            let arrow = self.links.follow(id, ends, slice, &mut self.omissions);
            self.steps.extend(arrow.map(|(from, to)| Step::Item(Item::Flow { from, to })));
        }
    }

    #[inline(always)]
    fn end(&mut self, uuid: u64, time: u64, details: Option<Box<Details>>) {
        let is_here = uuid == self.thread.0 && self.thread.1.is_threads;
        let stack = if is_here { Some(&mut self.thread.1) } else { self.stacks.get_mut(&uuid) };
        let Some((Open { slice, bar, .. }, stack)) =
            stack.and_then(|it| Some((it.open.pop()?, it)))
        else {
            if self.stray_end.replace((uuid, time)).is_some() {
                self.omissions.count(Omission::EndWithoutBegin);
            }
            return;
        };
        if time < stack.latest {
            self.omissions.count(Omission::OutOfOrder);
        }
        let duration = time.saturating_sub(slice.start());
        (stack.latest, self.open) = (stack.latest.max(time), self.open - 1);
        match stack.open.last() {
            Some(around) => add(&around.slice.0.in_children, duration),
            None if !stack.is_threads => drop(self.stacks.remove(&uuid)),
            None => {}
        }
        if bar != 0 && self.links.bar(slice.pid(), bar) == Some(&slice) {
            self.links.bars.remove(&(slice.pid(), bar));
        } else if let task = slice.or_its_task()
            && *task != slice
        {
            add(&task.0.polls, 1);
            add(&task.0.busy, duration);
        }
        if let Some(details) = details {
            self.add_late(*details, &slice);
        }
        slice.0.finish(duration);
        self.steps.push_back(Step::Item(Item::Slice(slice)));
    }

    /// Gives `slice` what its end has.
    fn add_late(&mut self, details: Details, slice: &Slice) {
        self.follow(&details.flows, slice);
        _ = slice.0.late_arguments.set(details.arguments.into());
    }

    /// Places an event that is no half of a slice.
    #[inline(never)]
    fn place_whole(&mut self, uuid: u64, time: u64, what: What, details: Details) {
        let (mut node, parent) = match what {
            What::Instant { label, track, writer } => {
                let mut node = self.node(SliceKind::Instant, label, track, time);
                node.origin = self.links.delegation(&details.flows);
                node.depth = self.stack(uuid).map_or(0, |stack| stack.open.len() as u32);
                (node, self.innermost(uuid, time).or_else(|| self.began_in(writer, None, time)))
            }
            What::Delegation { label, track } => {
                let parent = self.links.parents.get((uuid, time)).cloned().unwrap_or_else(|| {
                    let parent = self.began_in(uuid, self.links.bar(track.pid, details.task), time);
                    if self.stack(uuid).is_some_and(|stack| time < stack.latest) {
                        self.omissions.count(Omission::OutOfOrder);
                    }
                    self.links.parents.insert((uuid, time), parent.clone());
                    parent
                });
                let depth = self.stack(uuid).map_or(0, |stack| stack.open.len() as u32);
                (
                    Node {
                        is_delegation: true,
                        depth,
                        ..self.node(SliceKind::Instant, label, track, time)
                    },
                    parent,
                )
            }
            What::GpuStage { label, track, duration } => {
                let origin = self.links.latest_of(uuid).filter(|_| uuid != 0);
                let node = Node { origin, ..self.node(SliceKind::GpuStage, label, track, time) };
                node.finish(duration);
                (node, None)
            }
            What::Counter { track, value } => {
                return self.give(Item::Counter(CounterSample { time, value, track }));
            }
            What::State { thread, state } => {
                return self.give(Item::State(StateChange { time, state, thread }));
            }
            What::Stack { thread, stack } => {
                let uuid = self.threads.get(&(thread.pid, thread.tid));
                let slice = uuid.and_then(|uuid| self.innermost(*uuid, time));
                return self.give(Item::Stack(StackSample { time, thread, stack, slice }));
            }
            What::Begin { .. } | What::End | What::NamedEnd { .. } | What::Complete { .. } => {
                return;
            }
        };
        let parent = node.origin.as_ref().map_or(parent, |origin| origin.parent().cloned());
        node.arguments = details.arguments.into();
        let slice = self.adopt(node, parent);
        self.give(Item::Slice(slice.clone()));
        self.follow(&details.flows, &slice);
    }

    fn give(&mut self, item: Item) {
        self.steps.push_back(Step::Item(item));
    }

    /// The slices that are open, in no order.
    pub fn open_slices(&self) -> impl Iterator<Item = &Slice> {
        self.stacks
            .values()
            .chain([&self.thread.1])
            .flat_map(|stack| &stack.open)
            .map(|it| &it.slice)
    }

    /// Gives the slices that never end, the latest first. `ends` are those of `Recordings`.
    pub fn finish(&mut self, ends: &BTreeMap<u32, BTreeMap<u64, bool>>) {
        self.stop_waiting();
        self.end_known(u64::MAX);
        if self.stray_end.take().is_some() {
            self.omissions.count(Omission::EndWithoutBegin);
        }
        self.last_times.insert(self.last_time.0, self.last_time.1);
        for stack in self.stacks.values().chain([&self.thread.1]) {
            let mut around = None::<&Slice>;
            for Open { slice, .. } in &stack.open {
                let of_process = self.last_times.get(&slice.pid());
                let last_event = of_process.or(self.last_times.get(&FOREIGN)).copied().unwrap_or(0);
                let own =
                    ends.get(&slice.pid()).and_then(|ends| ends.range(slice.start()..).next());
                let (end, is_over) = match own {
                    Some((end, true)) => (*end, true),
                    // A buffer notes the time only now and then.
                    Some((end, false)) => (last_event.max(*end), false),
                    None => (last_event, false),
                };
                // What follows the last frame of a session is no frame.
                let is_frame_of_nothing =
                    slice.kind() == SliceKind::Frame && (is_over || ends.is_empty());
                let so_far = end.saturating_sub(slice.start());
                slice
                    .0
                    .so_far
                    .store(if is_frame_of_nothing { UNFINISHED } else { so_far }, Relaxed);
                around.replace(slice).inspect(|around| add(&around.0.in_children, so_far));
            }
        }
        let mut open: Vec<_> = self.open_slices().cloned().collect();
        open.sort_unstable_by_key(|slice| std::cmp::Reverse(slice.id()));
        open.into_iter().for_each(|slice| self.give(Item::Slice(slice)));
        (self.thread, self.stacks, self.links) = Default::default();
    }
}
