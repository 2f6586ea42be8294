//! Follows a call's work to other threads, tasks, GPUs and processes, and the arrows that come back.

use std::collections::VecDeque;
use std::rc::Rc;

use foldhash::HashMap;
use solco_format::hash::hash;
use solco_format::vocabulary::prefix;
use solco_read::{OwnNumber, Role, Slice, SliceDetails, SliceKind};

use super::Sweep;
use super::ownership::Ties;
use crate::explain::account::Section;
use crate::explain::calls::Call;
use crate::explain::path::graph::{Lane, Point, Sender, Signal, Strand, StrandId};
use crate::names::nanos;

/// How many delegations, spawns and GPU issues may wait for their work, and how many slices that have delegated
/// are remembered after their ends.
const MAX_PENDING: usize = 1 << 20;
const RECENT_PARENTS: usize = 1 << 12;
/// A flow need never go on, so only the latest are kept.
const RECENT_ARROWS: usize = 1 << 15;
const MAX_BORROWED_SLICES: usize = 16;

/// Where something that a call has started comes from.
#[derive(Clone)]
pub struct Source {
    pub call: Rc<Call>,
    pub strand: Option<StrandId>,
}

impl Source {
    pub fn at(&self, time: u64) -> Option<Point> {
        Some(Point { strand: self.strand?, time })
    }

    /// Notes that a context from `time` has left the process.
    pub fn request(&self, span_id: u64, time: u64) {
        self.at(time)
            .into_iter()
            .for_each(|from| self.call.progress.borrow_mut().graph.add_request(span_id, from));
    }
}

#[derive(Default)]
pub struct Links {
    /// By the id of a delegation or a GPU issue.
    pending: HashMap<u64, Source>,
    /// By a pid and a task's id, with the time of the spawn.
    spawns: HashMap<(u32, u64), (Source, u64)>,
    recent_parents: VecDeque<(u64, Source)>,
    /// By the id of a slice at which a flow starts, and those ids in their order.
    arrows: HashMap<u64, Source>,
    arrow_ids: VecDeque<u64>,
    pub not_followed: u64,
}

impl Links {
    fn has_room(&mut self) -> bool {
        let has_room = self.pending.len() + self.spawns.len() < MAX_PENDING;
        self.not_followed += u64::from(!has_room);
        has_room
    }

    pub fn add_arrow(&mut self, slice: &Slice, source: Option<Source>) {
        let Some(source) = source else { return };
        if self.arrow_ids.len() == RECENT_ARROWS {
            self.arrow_ids.pop_front().and_then(|id| self.arrows.remove(&id));
        }
        self.arrow_ids.push_back(slice.id());
        self.arrows.insert(slice.id(), source);
    }
}

impl Sweep {
    /// The call that has handed `work` over, and when.
    #[inline]
    pub(super) fn take_delegator(
        &mut self,
        work: &Slice,
        is_wanted: bool,
    ) -> Option<(Source, u64)> {
        let is_awaited = work.kind() == SliceKind::Task && !self.links.spawns.is_empty();
        let task = is_awaited.then(|| work.own_number(OwnNumber::TaskId)).flatten();
        let spawn = task.and_then(|id| self.links.spawns.remove(&(work.pid(), id)));
        let (source, time) = match work.origin() {
            Some(origin) => (self.links.pending.remove(&origin.id())?, origin.start()),
            // A call that spawns the next one is not made of it.
            None => spawn.filter(|_| !is_wanted && self.ties_of(work.parent()).is_none())?,
        };
        let mut progress = source.call.progress.borrow_mut();
        if !std::mem::replace(&mut progress.has_delegated, true) {
            let id =
                self.names.fixed(Section::Queue, "from its first delegation until that work began");
            progress.account.add(id, work.start().saturating_sub(time), 1);
        }
        drop(progress);
        Some((source, time))
    }

    pub(super) fn instant(&mut self, instant: &Slice) {
        self.latest = self.latest.max(instant.start());
        instant
            .origin()
            .into_iter()
            .for_each(|origin| drop(self.links.pending.remove(&origin.id())));
        let Some(thread) = instant.thread() else { return };
        let is_delegation = instant.role() == Role::Delegation;
        let source = match instant.own_number(OwnNumber::Context) {
            Some(span_id) => {
                return self
                    .source_of_delegation(instant)
                    .iter()
                    .for_each(|it| it.request(span_id, instant.start()));
            }
            None if is_delegation => self.source_of_delegation(instant),
            None if instant.starts_flow() => self.source_on(thread.pid, thread.tid),
            None => None,
        };
        let Some(source) = source else { return };
        let task = instant
            .own_number(OwnNumber::TaskId)
            .filter(|_| instant.name().starts_with(prefix::SPAWN));
        if !is_delegation && task.is_none() && !instant.name().starts_with(prefix::ISSUE) {
            self.links.add_arrow(instant, Some(source));
        } else if self.links.has_room() {
            match task {
                Some(id) => {
                    drop(self.links.spawns.insert((thread.pid, id), (source, instant.start())))
                }
                None => drop(self.links.pending.insert(instant.id(), source)),
            }
        }
    }

    /// The later delegations of a long job come out of order, perhaps after their parent has ended.
    fn source_of_delegation(&mut self, delegation: &Slice) -> Option<Source> {
        let (id, recent) = (delegation.parent()?.id(), &mut self.links.recent_parents);
        let Some(ties) = self.ties.get(&id) else {
            let has_ended = delegation.parent()?.duration().is_some();
            let mut earlier = recent.iter().rev().filter(|_| has_ended);
            return earlier.find(|(known, _)| *known == id).map(|(_, source)| source.clone());
        };
        let source = ties.source()?;
        if !recent.iter().rev().take(8).any(|(known, _)| *known == id) {
            if recent.len() == RECENT_PARENTS {
                recent.pop_front();
            }
            recent.push_back((id, source.clone()));
        }
        Some(source)
    }

    pub(super) fn stage(&mut self, stage: &Slice) {
        self.recorded.stages = true;
        let (duration, issue) = (nanos(stage).unwrap_or(0), stage.origin());
        let (source, times) = (
            issue.and_then(|it| self.links.pending.remove(&it.id())),
            stage.start()..stage.start().saturating_add(duration),
        );
        if self.is_wanted(stage) {
            let call = Call::new(stage.clone(), true, &self.all);
            call.progress.borrow_mut().graph.root = Strand { times, ..self.strand_of(stage, None) };
            self.close(&call, duration);
        } else if let Some((source, issue)) = source.zip(issue) {
            let mut progress = source.call.progress.borrow_mut();
            let id = self.names.id_in(Section::Gpu, stage.name(), stage.category(), None);
            progress.account.add(id, duration, 1);
            progress.add_stage(times.start, times.end);
            if let launch @ Some(_) = source.at(issue.start()) {
                let lane = Some(Lane::GpuQueue(hash(0, stage.track().as_bytes())));
                progress.graph.add_strand(Strand {
                    times,
                    lane,
                    has_states: true,
                    ..self.strand_of(stage, launch)
                });
            }
        }
    }

    #[inline]
    pub(super) fn arrow(&mut self, earlier: &Slice, later: &Slice) {
        if earlier.name().starts_with(prefix::SPAWN) {
            self.spawn(earlier, later);
        } else if later.origin() != Some(earlier) {
            self.plain_arrow(earlier, later);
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

    #[inline(never)]
    fn plain_arrow(&mut self, earlier: &Slice, later: &Slice) {
        let source = self.links.arrows.remove(&earlier.id());
        let sent = nanos(earlier)
            .map_or(u64::MAX, |it| earlier.start().saturating_add(it))
            .min(later.start());
        let is_instant = later.kind() == SliceKind::Instant;
        let target = match later.thread().filter(|_| is_instant) {
            Some(thread) => self.ties_on(thread.pid, thread.tid),
            None => self.ties.get(&later.id()),
        };
        if let Some(target) = target.and_then(Ties::source) {
            let slices = [earlier].into_iter().chain(earlier.ancestors());
            self.signal(source, slices.filter(|it| it.kind() != SliceKind::Instant), sent, &target);
        } else if let Some(source) = source.filter(|_| self.stray == Some(later.id())) {
            let mut ties = Ties {
                owner: Some(Rc::clone(&source.call)),
                is_delegated: true,
                ..Ties::default()
            };
            self.find_strand(&mut ties, later, None, source.at(sent));
            self.stray = None;
            self.keep_ties(later, ties);
        }
    }

    /// `slices` are those that the sender was in, from the inside out.
    pub(super) fn signal<'a>(
        &mut self,
        source: Option<Source>,
        slices: impl Iterator<Item = &'a Slice>,
        sent: u64,
        target: &Source,
    ) {
        let Some(to) = target.strand else { return };
        let sender =
            match source.filter(|it| Rc::ptr_eq(&it.call, &target.call)).and_then(|it| it.strand) {
                Some(strand) => Sender::Strand(strand),
                None => {
                    let mut slices: Vec<_> = slices
                        .take(MAX_BORROWED_SLICES)
                        .map(|it| (it.start(), self.label(it.or_its_task())))
                        .collect();
                    slices.reverse();
                    Sender::Others(slices)
                }
            };
        target.call.progress.borrow_mut().graph.add_signal(Signal { sender, sent, to });
    }
}
