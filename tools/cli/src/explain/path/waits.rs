//! Finds when a strand waited, and what ended each wait.

use std::ops::Range;

use super::graph::{Activity, Awaited, Graph, Interval, Label, Point, Sender, Signal, StrandId};

/// Work that tells of its result may go on for so long before its slice ends.
pub const SLACK_NANOS: u64 = 200_000;
/// With nothing else to go by, a child's end is taken for the cause of a wake-up that follows within this time, or
/// within a tenth of the wait.
const TASKS_PATIENCE_NANOS: u64 = 1_000_000;
/// The states do not tell a thread's wait for a CPU after a sleep from the sleep.
const THREADS_PATIENCE_NANOS: u64 = 4_000_000;

#[derive(Clone, Debug, Default)]
pub struct Wait<'a> {
    pub times: Range<u64>,
    /// A task then waits to be polled until here.
    pub resumed: u64,
    pub cause: Option<Point>,
    /// When work that is not the call's ended it, and that work's slices.
    pub borrowed: Option<(u64, &'a [(u64, Label)])>,
    /// Whether it only lasts as long as a child that the next poll polls.
    pub is_for_inner_task: bool,
    is_between_polls: bool,
    awaited: Option<Awaited>,
}

/// One strand's share of a graph.
pub struct Record<'a> {
    pub graph: &'a Graph,
    pub id: StrandId,
    /// In the order of their starts, the longer first.
    pub intervals: &'a [Interval],
    pub signals: &'a [Signal],
    /// The strands that it may have waited for, in the order of their ends.
    pub children: &'a [StrandId],
}

/// A stretch in which a strand's innermost slice stays the same.
#[derive(Clone)]
pub struct Stretch {
    pub times: Range<u64>,
    pub label: Label,
    /// The times of that slice.
    whole: Range<u64>,
}

fn during<'a>(times: Range<u64>) -> Wait<'a> {
    Wait { resumed: times.end, times, ..Wait::default() }
}

pub fn stretch_at(stretches: &[Stretch], time: u64) -> Option<&Stretch> {
    stretches.get(stretches.partition_point(|it| it.times.end < time))
}

/// The index of the last wait that began before `time`.
fn last_before(waits: &[Wait<'_>], time: u64) -> Option<usize> {
    waits.partition_point(|it| it.times.start < time).checked_sub(1)
}

impl Wait<'_> {
    /// Of several causes, the latest has ended it.
    fn offer(&mut self, strand: StrandId, time: u64) {
        let time = time.min(self.times.end);
        if time > self.times.start && self.cause.is_none_or(|known| known.time < time) {
            self.cause = Some(Point { strand, time });
        }
    }

    fn could_end_with_child(&self, end: u64) -> bool {
        let patience =
            if self.is_between_polls { TASKS_PATIENCE_NANOS } else { THREADS_PATIENCE_NANOS };
        let is_near = self.times.end.saturating_sub(end)
            <= patience.max((self.times.end - self.times.start) / 10);
        end <= self.times.end.saturating_add(SLACK_NANOS)
            && self.borrowed.is_none()
            && match self.awaited {
                Some(Awaited::Timer) => false,
                Some(Awaited::Task) => true,
                _ => is_near,
            }
    }
}

impl<'a> Record<'a> {
    /// They follow each other, and fill the strand's time.
    pub fn stretches(&self) -> Vec<Stretch> {
        let strand = self.graph.strand(self.id);
        let Range { start: mut time, end } = strand.times;
        let slices = self.intervals.iter().filter_map(|it| match it.activity {
            Activity::Slice(label) | Activity::LockWait(label) => Some((it.times.clone(), label)),
            _ => None,
        });
        let (mut open, mut stretches) = (vec![(strand.times.clone(), strand.label)], Vec::new());
        for next in slices.map(Some).chain([None]) {
            let until = next.as_ref().map_or(end, |(times, _)| times.start.min(end));
            while time < until
                && let Some((whole, label)) = open.last().cloned()
            {
                if whole.end <= time {
                    open.pop();
                    continue;
                }
                let start = std::mem::replace(&mut time, whole.end.min(until));
                stretches.push(Stretch { times: start..time, label, whole });
            }
            open.extend(next);
        }
        stretches
    }

    /// Those that the trace shows outright.
    fn seen_waits(&self) -> Vec<Wait<'a>> {
        let (strand, mut waits) = (self.graph.strand(self.id), Vec::<Wait<'a>>::new());
        let (mut polled_until, mut latest_gap) = (None, None);
        for Interval { times, activity, .. } in self.intervals {
            match *activity {
                Activity::Poll { woken } => {
                    let since = polled_until.unwrap_or(strand.times.start);
                    latest_gap = (since < times.start).then_some(waits.len());
                    if since < times.start {
                        let gap = during(since..woken.clamp(since, times.start));
                        waits.push(Wait { resumed: times.start, is_between_polls: true, ..gap });
                    }
                    polled_until = Some(times.end.max(since));
                }
                Activity::Lent(child) => {
                    if let Some(gap) = latest_gap.map(|index| &mut waits[index]) {
                        gap.is_for_inner_task |=
                            self.graph.strand(child).times.start < gap.times.start;
                    }
                    waits.push(Wait {
                        cause: Some(Point { strand: child, time: times.end }),
                        ..during(times.clone())
                    });
                }
                Activity::Asleep | Activity::LockWait(_) => waits.push(during(times.clone())),
                _ => {}
            }
        }
        let last_gap =
            polled_until.map(|since| since..strand.times.end).filter(|it| !it.is_empty());
        waits.extend(last_gap.map(|times| Wait { is_between_polls: true, ..during(times) }));
        waits
    }

    /// When the reply of a child in another process came at the latest. That child may go on afterwards.
    fn end_of(&self, child: StrandId, stretches: &[Stretch]) -> u64 {
        let child = self.graph.strand(child);
        let request = child.launch.filter(|it| child.is_remote && it.strand == self.id);
        let around = request.and_then(|it| stretch_at(stretches, it.time));
        // A slice that ends before the child begins has only made the request.
        let reply = around.map(|it| it.whole.end).filter(|end| *end > child.times.start);
        reply.unwrap_or(u64::MAX).min(child.times.end)
    }

    /// Without thread states, a slice is taken to wait for the work that it has launched, and for what ends with it.
    fn guessed_waits(&self, stretches: &[Stretch], waits: &mut Vec<Wait<'a>>) {
        let is_poll = |it: &&Interval| matches!(it.activity, Activity::Poll { .. });
        let polls: Vec<_> = self.intervals.iter().filter(is_poll).map(|it| &it.times).collect();
        let is_task = !polls.is_empty() && self.graph.strand(self.id).lane.is_none();
        // A task's thread can only have waited for other threads, and within one poll.
        let is_possible = |id: &&StrandId| {
            let child = self.graph.strand(**id);
            let poll = polls.get(polls.partition_point(|it| it.end < child.times.end));
            !is_task
                || child.lane.is_some()
                    && poll
                        .zip(child.launch)
                        .is_some_and(|(poll, launch)| poll.start <= launch.time)
        };
        for &id in self.children.iter().filter(is_possible) {
            let (end, launch) =
                (self.end_of(id, stretches), self.graph.strand(id).launch.map_or(0, |it| it.time));
            let guess = |time| {
                let Stretch { times, whole, .. } = stretch_at(stretches, time)?;
                let is_near = times.end.saturating_sub(end)
                    <= SLACK_NANOS.max((times.end - times.start) / 20);
                let wait = times.start.max(launch)..end.min(times.end);
                (is_near || launch >= whole.start).then_some(wait)
            };
            let guesses = [end, end.saturating_sub(SLACK_NANOS)].into_iter().filter_map(guess);
            waits.extend(guesses.max_by_key(|it| it.end.saturating_sub(it.start)).map(during));
        }
        for Signal { sent, .. } in self.signals.iter().filter(|_| !is_task) {
            waits.extend(stretch_at(stretches, *sent).map(|it| during(it.times.start..*sent)));
        }
    }

    /// In order, and without overlaps.
    pub fn waits(&self, stretches: &[Stretch]) -> Vec<Wait<'a>> {
        let (strand, mut found) = (self.graph.strand(self.id), self.seen_waits());
        if !strand.has_states {
            self.guessed_waits(stretches, &mut found);
        }
        found.sort_by_key(|it| it.times.start);
        let mut waits = Vec::<Wait<'a>>::with_capacity(found.len());
        for mut wait in found {
            wait.resumed = wait.resumed.min(strand.times.end);
            wait.times = wait.times.start.max(strand.times.start)..wait.times.end.min(wait.resumed);
            match waits.last_mut().filter(|last| last.resumed > wait.times.start) {
                _ if wait.times.start >= wait.resumed => {}
                Some(last) if last.resumed < wait.resumed => {
                    (last.times.end, last.resumed) =
                        (wait.times.end.max(last.times.end), wait.resumed);
                    last.cause = wait.cause.or(last.cause);
                }
                Some(_) => {}
                None => waits.push(wait),
            }
        }
        self.find_causes(&mut waits, stretches);
        waits
    }

    fn find_causes(&self, waits: &mut [Wait<'a>], stretches: &[Stretch]) {
        for interval in self.intervals {
            if let Activity::Await(awaited) = interval.activity
                && let Some(index) =
                    last_before(waits, interval.times.start.midpoint(interval.times.end))
            {
                waits[index].awaited = Some(awaited);
            }
        }
        for Signal { sender, sent, .. } in self.signals {
            let Some(wait) = last_before(waits, *sent).map(|index| &mut waits[index]) else {
                continue;
            };
            match sender {
                _ if *sent > wait.resumed.saturating_add(SLACK_NANOS) => {}
                Sender::Strand(strand) if *strand != self.id => wait.offer(*strand, *sent),
                Sender::Strand(_) => {}
                Sender::Others(slices) => {
                    wait.borrowed = Some(((*sent).min(wait.times.end), slices))
                }
            }
        }
        for &id in self.children {
            let (child, end) = (self.graph.strand(id), self.end_of(id, stretches));
            let Some(index) = last_before(waits, end) else { continue };
            // A child that ends just after the wake-up may end in the next wait.
            for wait in waits[index.saturating_sub(1)..=index]
                .iter_mut()
                .filter(|it| it.times.end > child.times.start)
            {
                let is_reply = child.is_remote
                    && end <= wait.resumed.max(child.times.end)
                    && wait.awaited != Some(Awaited::Timer);
                if is_reply || wait.could_end_with_child(end) {
                    wait.offer(id, end);
                }
            }
        }
    }
}
