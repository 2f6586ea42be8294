//! Books where a task waited, and what kept it from going on.

use std::ops::Range;

use solco_format::code::{self, culprit};
use solco_format::vocabulary::{self, category, key, prefix};
use solco_read::{Frame, OwnNumber, Role, Slice, SliceDetails, SliceKind, Value};

use super::Sweep;
use super::ownership::Ties;
use crate::code::sampled_nanos;
use crate::explain::account::Section;
use crate::explain::path::graph::{Activity, Awaited};
use crate::explain::starvation::{LatestAwait, is_for_driver};

/// When the task of `poll` was woken, as far as that is known.
#[inline]
pub fn woken_at(poll: &Slice) -> u64 {
    poll.start().saturating_sub(poll.own_number(OwnNumber::WakeDelay).unwrap_or(0))
}

#[inline]
fn is_park(slice: &Slice) -> bool {
    slice.name() == vocabulary::PARK && slice.category() == category::TOKIO
}

impl Sweep {
    #[inline]
    pub(super) fn begin_turn(&mut self, slice: &Slice, ties: &Ties) {
        let is_poll = slice.kind() == SliceKind::Poll;
        let Some(thread) = slice.thread().filter(|_| is_poll || is_park(slice)) else { return };
        let turn = &mut self.threads.of(thread).turn;
        let long = (turn.polls == 0).then(|| turn.end(thread.tid, slice.start(), None)).flatten();
        turn.polls += u32::from(is_poll);
        turn.shows_parks |= !is_poll;
        long.into_iter().for_each(|it| self.long_polls.entry(thread.pid).or_default().add(it));
        if is_poll && ties.is_top && !self.long_polls.is_empty() {
            self.blame_long_polls(slice, thread.tid, ties);
        }
    }

    #[inline]
    pub(super) fn end_turn(&mut self, slice: &Slice, end: u64) {
        let is_poll = slice.kind() == SliceKind::Poll;
        let Some(thread) = slice.thread().filter(|_| is_poll || is_park(slice)) else { return };
        let turn = &mut self.threads.of(thread).turn;
        turn.polls = turn.polls.saturating_sub(is_poll.into());
        if turn.polls == 0 && !is_poll {
            turn.restart(end);
        } else if turn.polls == 0
            && let Some(long) = turn.end(thread.tid, end, Some(slice))
        {
            self.long_polls.entry(thread.pid).or_default().add(long);
        }
    }

    /// `poll` is one of a call's own, and is about to run.
    #[inline(never)]
    fn blame_long_polls(&mut self, poll: &Slice, tid: u64, ties: &Ties) {
        let Some((call, long_polls)) = ties.owner.as_ref().zip(self.long_polls.get(&poll.pid()))
        else {
            return;
        };
        let progress = &mut *call.progress.borrow_mut();
        let woken = woken_at(poll);
        let has_waited =
            progress.idle.since != 0 && poll.own_number(OwnNumber::WakeDelay).is_some();
        let before = long_polls.before_wake(&progress.idle, woken).filter(|_| has_waited);
        let before = before.filter(|(long, _)| long.task.as_ref() != Some(&call.slice));
        if let Some((_, times)) = &before {
            let nanos = times.end.saturating_sub(times.start);
            progress.idle.starved += nanos;
            let awaited = progress.idle.awaited.as_ref().filter(|it| it.end > times.start);
            if let Some(part) = awaited.and_then(|it| progress.account.parts.get_mut(&it.part)) {
                part.nanos = part.nanos.saturating_sub(nanos);
            }
        }
        for (long, times) in before.into_iter().chain(long_polls.during(tid, woken..poll.start())) {
            let name = match &long.task {
                _ if times.is_empty() => continue,
                Some(task) => format!("by task {}", task.name()),
                None => "by a task that is not traced".to_owned(),
            };
            let part = self.names.id_at(
                Section::Starved,
                &name,
                &long.place.clone().unwrap_or_default(),
                None,
            );
            progress.account.add(part, times.end - times.start, 1);
        }
    }

    /// A `tracing` span never sees a waker, so its awaits are those of the traced task around it.
    #[inline]
    pub(super) fn note_span_in_task(&mut self, slice: &Slice, ties: &Ties) {
        let is_tasks_poll =
            |it: &Slice| it.kind() == SliceKind::Poll && it.own_number(OwnNumber::TaskId).is_some();
        let thread =
            slice.thread().filter(|_| slice.kind() == SliceKind::Poll && !is_tasks_poll(slice));
        let around = thread.and_then(|it| {
            self.threads.get(it.pid, it.tid)?.stack.iter().rfind(|it| is_tasks_poll(it))
        });
        let Some(poll) = around else { return };
        let is_another_open_call = |known: &Ties| {
            let owners = known.owner.as_ref().zip(ties.owner.as_ref());
            owners.is_some_and(|(one, other)| {
                one.slice != other.slice && one.slice.duration().is_none()
            })
        };
        let known =
            self.spans_in_tasks.get(&poll.or_its_task().id()).filter(|(its, _)| its == poll);
        let is_one_of_several =
            known.is_some_and(|(_, known)| known.as_ref().is_none_or(is_another_open_call));
        self.spans_in_tasks.insert(
            poll.or_its_task().id(),
            (poll.clone(), (!is_one_of_several).then(|| ties.clone())),
        );
    }

    /// `slice` has ended, and may be a task or a later poll of one.
    pub(super) fn forget_span_unless_polled(&mut self, slice: &Slice) {
        let task = slice.or_its_task().id();
        if self.spans_in_tasks.get(&task).is_some_and(|(poll, _)| poll != slice) {
            self.spans_in_tasks.remove(&task);
        }
    }

    #[inline]
    pub(super) fn ties_through_span(&self, slice: &Slice) -> Option<Ties> {
        let task = slice.parent().filter(|_| slice.role() == Role::Await)?;
        let ties = self.spans_in_tasks.get(&task.id())?.1.as_ref()?;
        ties.owner.as_ref()?.slice.duration().is_none().then(|| ties.clone())
    }

    pub(super) fn end_await(&mut self, wait: &Slice, times: Range<u64>, ties: &Ties) {
        let Some(target) = ties.source() else { return };
        let (stack, waker) =
            (self.stack_texts.of(wait), wait.argument(key::WOKEN_BY).and_then(Value::as_str));
        // A task can consist of a library's future alone.
        let is_telling =
            |it: &&Frame| it.is_own() || it.function.contains("::") && !it.is_plumbing();
        let of_task = || Frame::named(&format!("task {}", wait.parent().map_or("", Slice::name)));
        let place = culprit(&*stack).filter(is_telling).cloned().unwrap_or_else(of_task);
        let part = self.names.id_at(
            Section::Await,
            wait.name(),
            &place,
            waker.map(|it| format!("woken by {it}")).as_deref(),
        );
        let task = waker.and_then(|it| it.strip_prefix(prefix::TASK));

        let needs_worker = task.is_none() && is_for_driver(wait.name());
        {
            let progress = &mut *target.call.progress.borrow_mut();
            progress.account.add(part, sampled_nanos(wait), 1);
            progress.idle.awaited = Some(LatestAwait { part, end: times.end, needs_worker });
        }
        let awaited = match wait.name().strip_prefix(prefix::AWAIT) {
            Some(words) if words == code::Awaited::Timer.words() => Awaited::Timer,
            Some(words) if words == code::Awaited::Task.words() => Awaited::Task,
            _ => Awaited::Other,
        };
        ties.note(times.clone(), Activity::Await(awaited));
        ties.note(times.clone(), Activity::Sample(part, sampled_nanos(wait)));

        // The task that has woken it is being polled at this very moment.
        let is_waker = |it: &Slice| {
            it.kind() == SliceKind::Poll
                && it.pid() == wait.pid()
                && Some(it.or_its_task().name()) == task
        };
        let stacks = self.threads.iter().filter(|_| task.is_some()).map(|it| &it.stack);
        let found =
            { stacks }.find_map(|stack| Some(stack[stack.iter().position(is_waker)?..].to_vec()));
        if let Some(slices) = found {
            let source = self.ties_of(slices.last()).and_then(Ties::source);
            self.signal(source, slices.iter().rev(), times.end, &target);
        }
    }
}
