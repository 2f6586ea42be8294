//! Books a slice as it ends.

use std::ops::Range;
use std::rc::Rc;

use solco_format::vocabulary::{category, key, prefix};
use solco_read::{Frame, OwnNumber, Role, Slice, SliceDetails, SliceKind};

use super::Sweep;
use super::ownership::{Position, Ties};
use super::tasks::woken_at;
use crate::explain::account::{Section, state};
use crate::explain::calls::Call;
use crate::explain::path::graph::Activity;

impl Sweep {
    pub(super) fn end(&mut self, slice: &Slice) {
        let end =
            slice.nanos_so_far().map_or(self.latest, |nanos| slice.start().saturating_add(nanos));
        self.latest = self.latest.max(end);
        let mut has_states = false;
        if let Some(thread) = slice.thread() {
            let now = self.catch_up(thread, end);
            now.stack.truncate(
                now.stack.iter().rposition(|open| open == slice).unwrap_or(now.stack.len()),
            );
            has_states = now.state.is_some();
            self.end_turn(slice, end);
        }
        let allocated = slice
            .own_number(OwnNumber::AllocatedBytes)
            .zip(slice.own_number(OwnNumber::Allocations));
        self.recorded.allocations |= allocated.is_some();
        self.recorded.locks |= slice.category() == category::LOCK;
        self.recorded.awaits |= slice.role() == Role::Await;
        if !self.spans_in_tasks.is_empty() {
            self.forget_span_unless_polled(slice);
        }
        let Some(ties) = self.ties.remove(&slice.id()).or_else(|| self.ties_through_span(slice))
        else {
            return;
        };
        let Some(call) = &ties.owner else { return };
        let (times, duration) = (slice.start()..end, end.saturating_sub(slice.start()));
        if slice.role() == Role::Await {
            return self.end_await(slice, times, &ties);
        }
        self.note_end(slice, times.clone(), &ties, has_states);
        if let Some(parent) = &ties.child_of {
            let (mut progress, end) = (parent.progress.borrow_mut(), parent.clip(end));
            progress.account.add(
                self.names.of(Section::Child, slice),
                end.saturating_sub(slice.start()),
                1,
            );
            progress.end_child(end);
        }
        if ties.is_top {
            self.note_span_in_task(slice, &ties);
            let progress = &mut *call.progress.borrow_mut();
            progress.idle.since = end;
            // A call's own slice or its polls, where there are no thread states.
            if let Some(cpu) = slice.own_number(OwnNumber::CpuTime) {
                progress.account.add(self.names.fixed(Section::State, state::RUNNING), cpu, 0);
                progress.account.add(
                    self.names.fixed(Section::State, state::OFF_CPU),
                    duration.saturating_sub(cpu),
                    0,
                );
            }
        }
        let is_hosted = ties.host.as_ref().is_some_and(|host| Rc::ptr_eq(host, call));
        let is_in_frame = call.slice.kind() == SliceKind::Frame
            && slice.parent().is_none_or(|it| it.start() < call.slice.start());
        // A call's own count has whatever ran inside it on its thread.
        if call.slice == *slice || ties.is_delegated && !is_hosted || is_in_frame {
            allocated
                .into_iter()
                .for_each(|it| call.progress.borrow_mut().account.add_allocated(it));
        }
        if call.slice == *slice {
            self.frames.retain(|_, frame| frame.slice != *slice);
            self.close(call, duration);
        } else if ties.is_delegated {
            call.progress.borrow_mut().account.add(
                self.names.of(Section::Delegated, slice),
                duration,
                1,
            );
        } else if slice.sleeper().is_some() {
            self.end_long_sleep(slice, duration, call);
        } else if slice.category() == category::LOCK {
            self.end_lock_wait(slice, times, &ties);
        }
    }

    /// Adds it to its call's graph.
    #[inline]
    fn note_end(&mut self, slice: &Slice, times: Range<u64>, ties: &Ties, has_states: bool) {
        let Some((call, id)) = ties.owner.as_ref().zip(ties.strand) else { return };
        let label = matches!(ties.position, Position::InFrame | Position::Inside)
            .then(|| self.label(slice));
        let graph = &mut call.progress.borrow_mut().graph;
        let strand = graph.strand_mut(id);
        strand.has_states |= has_states;
        let is_in_frame = call.slice.kind() == SliceKind::Frame && call.slice.duration().is_none();
        if ties.position == Position::Whole || is_in_frame && slice.thread().is_some() {
            strand.times.end = strand.times.end.max(times.end);
        }
        ties.lent_by
            .into_iter()
            .for_each(|around| graph.add(around, times.clone(), Activity::Lent(id)));
        if matches!(ties.position, Position::Poll | Position::InFrame) {
            graph.add(id, times.clone(), Activity::Poll { woken: woken_at(slice) });
        }
        if let Some(label) = label {
            let blocks = slice.category() == category::LOCK && slice.thread().is_some();
            graph.add(
                id,
                times,
                if blocks { Activity::LockWait(label) } else { Activity::Slice(label) },
            );
        }
    }

    fn end_lock_wait(&mut self, wait: &Slice, times: Range<u64>, ties: &Ties) {
        let Some(lock) = wait.name().strip_prefix(prefix::WAIT) else { return };
        let text = |key| wait.argument(key).map(ToString::to_string);
        let holder = text(key::HOLDER).zip(text(key::HELD_AT));
        let group = holder
            .as_ref()
            .map(|(who, place)| format!("held by {} at {place}", without_task_ids(who)));
        // The holder's line is the one to change.
        let line =
            holder.map(|(_, places)| places).filter(|it| it.contains(':')).or(text(key::WAITS_AT));
        let place = Frame::parse(&format!(
            " at {}",
            line.unwrap_or_default().split(", ").next().unwrap_or_default()
        ));
        let id = self.names.id_at(Section::Lock, lock, &place, group.as_deref());
        self.book(ties, id, times);
    }

    /// Books what a call's own slice tells.
    pub(super) fn close(&mut self, call: &Call, duration: u64) {
        let (slice, mut progress) = (&call.slice, call.progress.borrow_mut());
        let covered = progress.covered_until(slice.start().saturating_add(duration));
        let starved = progress.idle.starved;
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
            let rest = duration
                .saturating_sub(busy)
                .saturating_sub(delay.unwrap_or(0))
                .saturating_sub(starved);
            if starved != 0 {
                add(Section::Phase, "starved, with no worker free to wake it", starved, 0);
            }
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
}

/// Tasks from one callsite are the same holder here, and so are all that are not traced.
fn without_task_ids(holders: &str) -> String {
    let shorten = |holder: &str| match holder.rsplit_once(" (id ").or(holder.rsplit_once(" 0x")) {
        Some((name, _)) if !holder.starts_with("thread ") => name.to_owned(),
        _ => holder.to_owned(),
    };
    holders.split(", ").map(shorten).collect::<Vec<_>>().join(", ")
}
