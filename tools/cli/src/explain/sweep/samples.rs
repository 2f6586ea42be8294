//! Books the samples of running and of blocked threads to their lines.

use std::ops::Range;
use std::rc::Rc;

use solco_format::code::{culprit, is_idle};
use solco_format::vocabulary::prefix;
use solco_read::{Slice, SliceDetails, StackSample};

use super::Sweep;
use super::ownership::Ties;
use crate::code::{function_of, sampled_nanos};
use crate::explain::account::{PartId, Section};
use crate::explain::calls::Call;
use crate::explain::path::graph::Activity;
use crate::names::is_no_work;

/// For weighing a sample against a wait, before the trace has told its rate.
const USUAL_PERIOD_NANOS: u64 = 1_000_000;

impl Sweep {
    /// Adds one wait to a part with a line.
    pub(super) fn book(&mut self, ties: &Ties, part: PartId, times: Range<u64>) {
        let nanos = times.end.saturating_sub(times.start);
        ties.owner.iter().for_each(|call| call.progress.borrow_mut().account.add(part, nanos, 1));
        ties.note(times, Activity::Sample(part, nanos));
    }

    pub(super) fn sample(&mut self, sample: &StackSample) {
        self.recorded.stacks = true;
        let thread = sample.thread();
        let (source, turn) =
            (self.source_on(thread.pid, thread.tid), &mut self.threads.of(thread).turn);
        if source.is_none() && !turn.is_worker {
            return;
        }
        let Some((innermost, place)) = sample.frames().next().zip(culprit(sample.frames())) else {
            return;
        };
        turn.add_sample(place, USUAL_PERIOD_NANOS);
        let Some(source) = source else { return };
        let line = self.names.id_at(Section::Line, function_of(place), place, None);
        let progress = &mut *source.call.progress.borrow_mut();
        progress.account.add(self.names.id(Section::Function, function_of(innermost)), 0, 1);
        progress.account.add(line, 0, 1);
        let moment = sample.time..sample.time.saturating_add(1);
        source
            .strand
            .into_iter()
            .for_each(|it| progress.graph.add(it, moment.clone(), Activity::Sample(line, 1)));
    }

    pub(super) fn wait_sample(&mut self, sample: &Slice) {
        let Some(tid) = sample.sleeper() else { return };
        let (stack, time) = (self.stack_texts.of(sample), sample.start());
        let Some(place) = culprit(&*stack) else { return };
        let now = self.threads.with_id(sample.pid(), tid);
        let top = now.stack.last().cloned();
        if now.turn.polls == 0 && is_idle(&stack) {
            now.turn.restart(time);
        } else {
            now.turn.add_sample(place, sampled_nanos(sample));
        }
        let Some(ties) = self.ties_of(top.as_ref().filter(|it| !is_no_work(it))).cloned() else {
            return;
        };
        let Some(call) = &ties.owner else { return };
        let is_own = ties.host.as_ref().is_some_and(|host| Rc::ptr_eq(host, call));
        let name = format!("{}{}", prefix::ASLEEP, function_of(place));
        let part = self.names.id_at(
            if is_own { Section::Sleep } else { Section::DelegatedSleep },
            &name,
            place,
            None,
        );
        let nanos = sampled_nanos(sample);
        call.progress.borrow_mut().account.add(part, nanos, 0);
        let since = time.saturating_sub(nanos).max(top.map_or(0, |it| it.start()));
        ties.note(since..time, Activity::Sample(part, nanos));
    }

    /// Earlier releases did not sample waits, nor say what they sampled.
    pub(super) fn end_long_sleep(&mut self, sleep: &Slice, nanos: u64, call: &Call) {
        if !self.recorded.sampled.thread_states {
            call.progress.borrow_mut().account.add(
                self.names.id(Section::Sleep, sleep.name()),
                nanos,
                1,
            );
        }
    }
}
