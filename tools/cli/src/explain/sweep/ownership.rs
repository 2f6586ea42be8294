//! Tells which call a slice is done for, and which strand of that call it belongs to.

use std::ops::Range;
use std::rc::Rc;

use solco_read::{OwnNumber, Slice, SliceDetails, SliceKind};

use super::Sweep;
use super::links::Source;
use crate::explain::calls::Call;
use crate::explain::path::graph::{Activity, Lane, Point, Strand, StrandId};

/// What a slice is to its strand.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Position {
    Whole,
    Poll,
    /// One of a thread's outermost slices in a frame.
    InFrame,
    #[default]
    Inside,
}

/// What an open slice has to do with the calls.
#[derive(Clone, Default)]
pub struct Ties {
    /// The call that it is done for.
    pub owner: Option<Rc<Call>>,
    /// The call whose own time passes while the slice is on top of its thread.
    pub host: Option<Rc<Call>>,
    /// Whether it is its owner's own slice, or one of that one's polls.
    pub is_top: bool,
    pub child_of: Option<Rc<Call>>,
    /// Whether it was handed over, by a `Parent`, a spawn or an arrow.
    pub is_delegated: bool,
    /// `None` if its owner's graph has no room.
    pub strand: Option<StrandId>,
    pub position: Position,
    /// The strand of its owner that it interrupts on its thread.
    pub lent_by: Option<StrandId>,
}

impl Ties {
    #[inline]
    pub fn note(&self, times: Range<u64>, activity: Activity) {
        if let Some((call, strand)) = self.owner.as_ref().zip(self.strand) {
            call.progress.borrow_mut().graph.add(strand, times, activity);
        }
    }

    pub fn source(&self) -> Option<Source> {
        Some(Source { call: self.owner.clone()?, strand: self.strand })
    }

    #[inline]
    fn strand_in(&self, call: &Rc<Call>) -> Option<StrandId> {
        self.strand.filter(|_| self.owner.as_ref().is_some_and(|owner| Rc::ptr_eq(owner, call)))
    }
}

impl Sweep {
    /// What begins in a frame belongs to it only until the next.
    #[inline]
    pub(super) fn ties_of(&self, slice: Option<&Slice>) -> Option<&Ties> {
        let is_past_frame =
            |it: &Rc<Call>| it.slice.kind() == SliceKind::Frame && it.slice.duration().is_some();
        self.ties.get(&slice?.id()).filter(|ties| !ties.owner.as_ref().is_some_and(is_past_frame))
    }

    pub(super) fn ties_on(&self, pid: u32, tid: u64) -> Option<&Ties> {
        self.ties_of(self.threads.get(pid, tid)?.stack.last())
    }

    /// The call that a thread is working for.
    pub(super) fn source_on(&self, pid: u32, tid: u64) -> Option<Source> {
        let of_frame = || Some(Source { call: self.frames.get(&pid)?.clone(), strand: Some(0) });
        self.ties_on(pid, tid).and_then(Ties::source).or_else(of_frame)
    }

    pub(super) fn begin_slice(&mut self, slice: &Slice) {
        self.latest = self.latest.max(slice.start());
        let around = slice.thread().and_then(|thread| {
            let stack = &mut self.catch_up(thread, slice.start()).stack;
            let around = stack.last().cloned();
            stack.push(slice.clone());
            around
        });
        let is_wanted = self.is_wanted(slice);
        let delegator = self.take_delegator(slice, is_wanted);
        let mut ties =
            self.inherited_ties(slice, around.as_ref(), delegator.as_ref().map(|it| &it.0.call));
        let is_served =
            slice.kind() != SliceKind::Poll && slice.own_number(OwnNumber::Caller).is_some();
        let is_in_wanted = ties.owner.as_ref().is_some_and(|it| it.is_wanted);
        if is_wanted && is_in_wanted {
            self.all.borrow_mut().nested += 1;
        }
        if is_wanted && !is_in_wanted || is_served && ties.owner.is_none() {
            ties = self.begin_call(slice, is_wanted);
        } else if ties.owner.is_some() {
            self.find_strand(
                &mut ties,
                slice,
                around.as_ref(),
                delegator.and_then(|(source, time)| source.at(time)),
            );
        }
        ties.child_of.iter().for_each(|call| call.progress.borrow_mut().begin_child(slice.start()));
        self.begin_turn(slice, &ties);
        self.stray = (ties.owner.is_none() && slice.kind() != SliceKind::Poll).then(|| slice.id());
        if ties.owner.is_some() {
            self.keep_ties(slice, ties);
        }
    }

    #[inline]
    pub(super) fn keep_ties(&mut self, slice: &Slice, ties: Ties) {
        if slice.starts_flow() {
            self.links.add_arrow(slice, ties.source());
        }
        if let Some(span_id) = slice.own_number(OwnNumber::Context) {
            ties.source().iter().for_each(|source| source.request(span_id, slice.start()));
        }
        self.ties.insert(slice.id(), ties);
    }

    #[inline]
    pub(super) fn strand_of(&mut self, slice: &Slice, launch: Option<Point>) -> Strand {
        let thread = slice.thread().filter(|_| launch.is_some());
        Strand {
            label: self.label(slice),
            pid: slice.pid(),
            times: slice.start()..slice.start(),
            launch,
            lane: thread.map(|it| Lane::Thread(it.pid, it.tid)),
            is_remote: false,
            has_states: false,
        }
    }

    fn begin_call(&mut self, slice: &Slice, is_wanted: bool) -> Ties {
        let call = Call::new(slice.clone(), is_wanted, &self.all);
        call.progress.borrow_mut().graph.root = self.strand_of(slice, None);
        if slice.kind() == SliceKind::Frame {
            self.has_frames = true;
            self.frames.insert(slice.pid(), Rc::clone(&call));
        }
        let host = slice.thread().map(|_| Rc::clone(&call));
        Ties {
            owner: Some(call),
            host,
            is_top: true,
            strand: Some(0),
            position: Position::Whole,
            ..Ties::default()
        }
    }

    /// `around` is the slice below it on its thread.
    fn inherited_ties(
        &self,
        slice: &Slice,
        around: Option<&Slice>,
        delegator: Option<&Rc<Call>>,
    ) -> Ties {
        if let Some(tid) = slice.sleeper() {
            return Ties {
                owner: self.source_on(slice.pid(), tid).map(|it| it.call),
                ..Ties::default()
            };
        }
        let of_parent = self.ties_of(slice.parent()).filter(|_| slice.origin().is_none());
        let is_delegated = delegator.is_some() || slice.origin().is_some();
        let owner = delegator.cloned().or_else(|| of_parent?.owner.clone());
        let top_of = |ties: Option<&Ties>| ties.filter(|it| it.is_top)?.owner.clone();
        if slice.thread().is_none() {
            let child_of = top_of(of_parent)
                .filter(|_| crate::names::is_call(slice) || slice.kind() != SliceKind::Span);
            return Ties { owner, child_of, is_delegated, ..Ties::default() };
        }
        let is_poll = slice.kind() == SliceKind::Poll;
        if let Some(call) =
            top_of(of_parent).filter(|call| is_poll && call.slice.kind() == SliceKind::Task)
        {
            return Ties { owner, host: Some(call), is_top: true, ..Ties::default() };
        }
        let (of_around, frame) = (self.ties_of(around), self.frames.get(&slice.pid()).cloned());
        let frame = frame.filter(|_| of_around.is_none());
        // A child task's bar stands for its polls.
        let has_bar = is_poll && of_parent.is_some_and(|task| task.child_of.is_some());
        let host = of_around.and_then(|it| it.host.clone()).or(frame.clone());
        let owner = owner.or_else(|| of_around?.owner.clone()).or(host.clone());
        let child_of = top_of(of_around).or(frame).filter(|_| !has_bar);
        Ties { owner, host, child_of, is_delegated, ..Ties::default() }
    }

    pub(super) fn find_strand(
        &mut self,
        ties: &mut Ties,
        slice: &Slice,
        around: Option<&Slice>,
        launch: Option<Point>,
    ) {
        let Some(call) = ties.owner.clone().filter(|_| slice.sleeper().is_none()) else { return };
        let [of_parent, of_around] =
            [slice.parent(), around].map(|it| self.ties_of(it)?.strand_in(&call));
        let is_in_task = slice.parent().is_some_and(|it| it.kind() == SliceKind::Task);
        let start_in_parent = of_parent.map(|strand| Point { strand, time: slice.start() });
        let launch = launch.or(start_in_parent.filter(|_| slice.kind() == SliceKind::Task));
        (ties.strand, ties.position) = match (launch, slice.thread()) {
            _ if slice.kind() == SliceKind::Poll && is_in_task && of_parent.is_some() => {
                (of_parent, Position::Poll)
            }
            (Some(_), _) => {
                let strand = self.strand_of(slice, launch);
                (call.progress.borrow_mut().graph.add_strand(strand), Position::Whole)
            }
            (None, Some(thread))
                if of_around.is_none() && call.slice.kind() == SliceKind::Frame =>
            {
                let (graph, lane) = (
                    &mut call.progress.borrow_mut().graph,
                    Some(Lane::Thread(thread.pid, thread.tid)),
                );
                let launch = Some(Point { strand: 0, time: call.slice.start() });
                let known =
                    graph.others.iter().position(|it| (it.lane, it.launch) == (lane, launch));
                let new = Strand { lane, launch, ..graph.root.clone() };
                (known.map(|index| index + 1).or_else(|| graph.add_strand(new)), Position::InFrame)
            }
            (None, _) => (of_around.or(of_parent), Position::Inside),
        };
        ties.lent_by = of_around.filter(|it| Some(*it) != ties.strand);
    }
}
