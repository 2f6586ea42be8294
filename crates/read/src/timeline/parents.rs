//! Tells what kind of slice an event begins, and what that is part of.

use super::Timeline;
use super::pool::Placement;
use crate::event::{Details, Event, Kind, OwnNumber, Site};
use crate::omissions::Omission;
use crate::{Slice, SliceKind};

/// Dropping a slice drops its ancestors, each in a call of its own.
const MAX_LEVEL: u32 = 1000;

/// solco's ids of the task that an event is or is in, of that one's parent, and of its `tracing` span, or 0.
#[derive(Clone, Copy, Default)]
pub(super) struct Ids {
    task: u64,
    parent_task: u64,
    pub span: u64,
}

impl Ids {
    #[inline(always)]
    pub fn of(details: Details<'_>) -> Self {
        let mut ids = Self::default();
        for (which, number) in details.marks() {
            match which {
                _ if which == OwnNumber::SpanId as u8 => {
                    return Self { span: number, ..Self::default() };
                }
                _ if which == OwnNumber::TaskId as u8 => ids.task = number,
                _ if which == OwnNumber::ParentTaskId as u8 => ids.parent_task = number,
                _ => {}
            }
        }
        ids
    }

    /// That of its bar.
    pub fn own(self) -> u64 {
        self.task.max(self.span)
    }
}

impl Timeline {
    #[inline(always)]
    pub(super) fn innermost(&self, uuid: u64, time: u64) -> Option<&Slice> {
        self.stacks.get(uuid)?.innermost(time)
    }

    /// A slice with an `origin` has that one's parent.
    #[inline(always)]
    pub(super) fn placement(
        &self,
        kind: SliceKind,
        uuid: u64,
        parent: Option<&Slice>,
        origin: Option<Slice>,
    ) -> Placement {
        let parent = origin.as_ref().map_or(parent, Slice::parent).cloned();
        let depth = self.stacks.get(uuid).map_or(0, |stack| stack.open.len() as u32);
        Placement { kind, depth, parent, origin }
    }

    #[inline(always)]
    pub(super) fn limit_level(&mut self, placement: &mut Placement) {
        if placement.parent.take_if(|parent| parent.0.level >= MAX_LEVEL).is_some() {
            self.omissions.count(Omission::TooDeep);
        }
    }

    #[inline(always)]
    pub(super) fn place_on_thread(
        &self,
        event: &Event,
        pid: u32,
        ids: Ids,
        mut origin: Option<Slice>,
    ) -> Placement {
        let task = self.links.bar(pid, ids.own());
        // The bar has taken the delegation over.
        origin.take_if(|origin| task.is_some_and(|it| it.0.origin.as_ref() == Some(origin)));
        let kind = if task.is_some() || ids.task != 0 { SliceKind::Poll } else { SliceKind::Scope };
        // A poll whose bar is missing must not pass for one of the task around it.
        let around = || {
            self.innermost(event.uuid, event.time)
                .filter(|it| ids.task == 0 || it.kind() != SliceKind::Task)
        };
        self.placement(kind, event.uuid, task.or_else(around), origin)
    }

    /// `writer` is the uuid of the thread that it began on, or 0.
    #[inline(always)]
    pub(super) fn place_span(
        &self,
        event: &Event,
        site: &Site,
        ids: Ids,
        writer: u64,
        origin: Option<Slice>,
    ) -> Placement {
        let track = &site.track;
        if track.never_merges && writer != 0 {
            return self.placement(SliceKind::Frame, event.uuid, None, origin);
        }
        // A span in a task has the task's id too, but lies on a track with another name.
        let is_bar = ids.span != 0
            || ids.task != 0
                && (ids.parent_task != 0 || site.is_on_own_track)
                && self.links.bar(track.pid, ids.task).is_none();
        let task = self.links.bar(track.pid, if is_bar { ids.parent_task } else { ids.task });
        let parent = self
            .innermost(event.uuid, event.time)
            .or_else(|| self.began_in(writer, task, event.time));
        self.placement(
            if is_bar { SliceKind::Task } else { SliceKind::Span },
            event.uuid,
            parent,
            origin,
        )
    }

    /// For an instant or a GPU stage.
    #[inline(always)]
    pub(super) fn place_whole(
        &mut self,
        event: &Event,
        site: &Site,
        details: Details<'_>,
    ) -> Placement {
        let Event { time, uuid, .. } = *event;
        match event.kind {
            Kind::GpuStage => {
                let origin = self.links.latest_of(uuid).filter(|_| uuid != 0);
                Placement { depth: 0, ..self.placement(SliceKind::GpuStage, uuid, None, origin) }
            }
            Kind::Delegation => {
                let parent = self.delegator(event, site.track.pid, Ids::of(details).task);
                self.placement(SliceKind::Instant, uuid, parent.as_ref(), None)
            }
            _ => {
                let origin = self.links.delegation(details);
                let around = match site.track.sleeper {
                    Some(tid) => {
                        self.stacks.of_thread(site.track.pid, tid).and_then(|it| it.innermost(time))
                    }
                    None => self
                        .innermost(uuid, time)
                        .or_else(|| self.began_in(event.value, None, time)),
                };
                self.placement(SliceKind::Instant, uuid, around, origin)
            }
        }
    }

    /// The slice that the thread `writer` is in, unless that lies outside `task`, whose polls are then not shown.
    #[inline]
    fn began_in<'a>(
        &'a self,
        writer: u64,
        task: Option<&'a Slice>,
        time: u64,
    ) -> Option<&'a Slice> {
        let is_in_task = |it: &&Slice| {
            task.is_none_or(|task| *it == task || it.ancestors().any(|it| it == task))
        };
        let around = if writer == 0 { None } else { self.innermost(writer, time) };
        around.filter(is_in_task).or(task)
    }

    /// The slice that a delegation's `Parent` stands for.
    #[inline(never)]
    fn delegator(&mut self, event: &Event, pid: u32, task: u64) -> Option<Slice> {
        let Event { time, uuid, .. } = *event;
        if let Some(known) = self.links.parents.get((uuid, time)) {
            return known.clone();
        }
        let parent = self.began_in(uuid, self.links.bar(pid, task), time).cloned();
        if self.stacks.get(uuid).is_some_and(|stack| time < stack.latest) {
            self.omissions.count(Omission::OutOfOrder);
        }
        self.links.parents.insert((uuid, time), parent.clone());
        parent
    }
}
