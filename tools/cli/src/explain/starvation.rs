//! Finds the long polls that kept a task from being woken or polled.

use std::collections::VecDeque;
use std::ops::Range;

use solco_format::code::Awaited;
use solco_read::{Frame, Slice};

use super::account::PartId;

const LONG_NANOS: u64 = 1_000_000;
/// A timer that fires so soon after a long poll was due before.
const SOON_NANOS: u64 = 500_000;
const REMEMBERED: usize = 64;
const MAX_PLACES: usize = 64;

/// A time in which a worker ran one task.
pub struct LongPoll {
    pub tid: u64,
    pub times: Range<u64>,
    /// `None` if the task is not traced.
    pub task: Option<Slice>,
    /// Where most of its samples were.
    pub place: Option<Frame>,
}

/// What a thread has done since it last began or ended a poll, or was idle.
#[derive(Default)]
pub struct Turn {
    since: u64,
    /// How many polls it is in.
    pub polls: u32,
    /// Whether it has ever polled a task or parked.
    pub is_worker: bool,
    /// Whether it shows when it parks. If so, any other time is work.
    pub shows_parks: bool,
    samples: Vec<(Frame, u64)>,
}

/// What is known of a task's latest wait.
#[derive(Default)]
pub struct Idle {
    /// The end of its last poll.
    pub since: u64,
    pub awaited: Option<LatestAwait>,
    /// All the time before wake-ups that counts as starved.
    pub starved: u64,
}

pub struct LatestAwait {
    pub part: PartId,
    pub end: u64,
    /// Whether it was for a timer or a socket, which a worker must look at.
    pub needs_worker: bool,
}

/// Whether the await with this name is for a timer or a socket, which any of a runtime's threads may wake.
pub fn is_for_driver(name: &str) -> bool {
    [Awaited::Timer, Awaited::Socket].iter().any(|kind| name.contains(kind.words()))
}

impl Turn {
    pub fn add_sample(&mut self, place: &Frame, nanos: u64) {
        match self.samples.iter().position(|(known, _)| known == place) {
            Some(index) => self.samples[index].1 += nanos,
            None if self.samples.len() < MAX_PLACES => self.samples.push((place.clone(), nanos)),
            None => {}
        }
    }

    pub fn restart(&mut self, time: u64) {
        self.since = time;
        self.samples.clear();
    }

    /// `poll` is the one that it consisted of.
    #[inline]
    pub fn end(&mut self, tid: u64, time: u64, poll: Option<&Slice>) -> Option<LongPoll> {
        let is_work =
            poll.is_some() || self.is_worker && (self.shows_parks || !self.samples.is_empty());
        let long = (is_work && time.saturating_sub(self.since) >= LONG_NANOS).then(|| LongPoll {
            tid,
            times: self.since..time,
            task: poll.map(|poll| {
                poll.parent().filter(|it| it.polls().is_some()).unwrap_or(poll).clone()
            }),
            place: self
                .samples
                .iter()
                .max_by_key(|(_, nanos)| *nanos)
                .map(|(place, _)| place.clone()),
        });
        self.is_worker = true;
        self.restart(time);
        long
    }
}

/// The latest of one process, in the order of their ends.
#[derive(Default)]
pub struct LongPolls(VecDeque<LongPoll>);

impl LongPolls {
    pub fn add(&mut self, poll: LongPoll) {
        if self.0.len() == REMEMBERED {
            self.0.pop_front();
        }
        self.0.push_back(poll);
    }

    /// The one after which a timer or a socket was looked at, and woke a task at `woken`.
    pub fn before_wake(&self, idle: &Idle, woken: u64) -> Option<(&LongPoll, Range<u64>)> {
        let awaited = idle.awaited.as_ref().filter(|it| it.end.abs_diff(woken) < SOON_NANOS);
        let needs_worker = awaited.map(|it| it.needs_worker);
        let fits = |it: &&LongPoll| match it.task {
            Some(_) => {
                needs_worker != Some(false)
                    && woken.checked_sub(it.times.end).is_some_and(|gap| gap < SOON_NANOS)
            }
            // Nothing tells the end of its poll from the look at the timers.
            None => needs_worker == Some(true) && woken.abs_diff(it.times.end) < SOON_NANOS,
        };
        let poll = self.0.iter().rev().take_while(|it| it.times.end > idle.since).find(fits)?;
        Some((poll, poll.times.start.max(idle.since)..poll.times.end.min(woken)))
    }

    /// Those that kept the thread `tid` from a task during `delay`.
    pub fn during(
        &self,
        tid: u64,
        delay: Range<u64>,
    ) -> impl Iterator<Item = (&LongPoll, Range<u64>)> {
        let recent = self.0.iter().rev().take_while(move |it| it.times.end > delay.start);
        let on_thread = recent.filter(move |it| it.tid == tid);
        on_thread.map(move |it| (it, it.times.start.max(delay.start)..it.times.end.min(delay.end)))
    }
}
