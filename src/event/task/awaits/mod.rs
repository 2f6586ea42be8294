//! Finds out where a task waits.
//!
//! A future that returns `Pending` has cloned its waker, from deep inside the chain of awaits. That clone copies the
//! frames between there and the task's poll. The sampler gets the copy only if the wait turns out long enough.

mod raw_waker;

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::sync::{Arc, Weak};

use raw_waker::Polling;
pub(super) use raw_waker::{are_same, clone_unseen, waker_of};
use solco_format::hash::mix;

use super::state;
use crate::os::fork_safe::{self, Lock};
use crate::os::sampling::own_frames::FrameCopy;
use crate::record::allocations::Uncounted;
use crate::record::layout::Group;
use crate::record::{Callsite, clock, ids, writer};

/// A `select!` or a timeout clones the waker for each of its futures. Later ones are left out.
const MAX_COPIES: usize = 3;
const MAX_NOTICES: usize = 4096;

/// The generation of the session that samples awaits, or 0. Each start has a number of its own.
static GENERATION: AtomicU32 = AtomicU32::new(0);
static ROUND: AtomicU32 = AtomicU32::new(0);
/// A shorter wait is sampled only with a chance of its length over this.
pub(crate) static LEAST_NANOS: AtomicU64 = AtomicU64::new(0);
static INBOX: Lock<Inbox> = Lock::new(Inbox { notices: Vec::new(), probes: Vec::new(), lost: 0 });

/// What the tasks have left for the sampler.
#[derive(Default)]
pub(crate) struct Inbox {
    pub notices: Vec<Notice>,
    /// Those of the tasks that have begun to wait for the first time.
    pub probes: Vec<Weak<Probe>>,
    pub lost: u64,
}

/// The begin of a wait, its end, or both.
pub(crate) struct Notice {
    /// That of its span.
    pub id: u64,
    pub begin: Option<Begin>,
    pub end: Option<End>,
}

pub(crate) struct Begin {
    pub task: u64,
    pub group: Group,
    pub nanos: u64,
    pub copies: Vec<FrameCopy>,
    /// If it stands for more than its own time.
    pub sampled_nanos: Option<u64>,
}

#[derive(Clone, Copy)]
pub(crate) struct End {
    pub nanos: u64,
    /// `None` if the task was polled or dropped without a wake-up.
    pub waker: Option<Awakener>,
}

#[derive(Clone, Copy)]
pub(crate) enum Awakener {
    Task(&'static Callsite),
    /// With its tid.
    Thread(u32),
}

#[derive(Default)]
struct Wait {
    /// The first `count` are from the latest poll.
    copies: Vec<FrameCopy>,
    count: usize,
    /// How many more clones that poll has made, and the mark that they all have.
    uncopied: usize,
    mark: usize,
    /// The task's id and group, and the boot time, while it waits.
    since: Option<(u64, Group, u64)>,
    woken: Option<End>,
    /// The id of its span, once that has begun.
    shown: Option<u64>,
    /// The round in which the sampler has been told of this probe.
    round: u32,
}

/// What a task, its wakers and the sampler share.
#[derive(Default)]
pub(crate) struct Probe(Lock<Wait>);

/// With the generation of a session, or with 0 to stop.
pub(crate) fn sample_for(generation: u32) {
    fork_safe::watch_for_forks();
    drop(take_inbox());
    ROUND.fetch_add(1, Relaxed);
    GENERATION.store(generation, Relaxed);
}

pub(crate) fn take_inbox() -> Inbox {
    std::mem::take(&mut *INBOX.lock())
}

/// It spares a thread that has recorded the system call.
fn own_tid() -> u32 {
    match writer::identity() {
        (0, _) => crate::os::thread_id() as u32,
        (_, (_, tid)) => tid,
    }
}

impl Wait {
    fn begin(&self, sampled_nanos: Option<u64>) -> Option<Begin> {
        let (task, group, nanos) = self.since?;
        Some(Begin {
            task,
            group,
            nanos,
            copies: self.copies.get(..self.count)?.to_vec(),
            sampled_nanos,
        })
    }

    /// What the sampler must be told, if anything.
    fn end(&mut self) -> Option<Notice> {
        let (task, _, since) = self.since?;
        let end = self.woken.unwrap_or_else(|| End { nanos: clock::boot_nanos(), waker: None });
        let (end, least) =
            (End { nanos: end.nanos.max(since + 1), ..end }, LEAST_NANOS.load(Relaxed).max(1));
        let (shown, nanos) = (self.shown.take(), end.nanos - since);
        let is_chosen = shown.is_none() && mix(task, since) % least < nanos;
        let begin = is_chosen.then(|| self.begin((nanos < least).then_some(least))).flatten();
        self.since = None;
        let is_wanted = (shown.is_some() || is_chosen) && self.round == ROUND.load(Relaxed);
        is_wanted.then(|| Notice { id: shown.unwrap_or_else(ids::next), begin, end: Some(end) })
    }
}

impl Probe {
    #[inline(always)]
    pub(super) fn if_wanted() -> Option<Arc<Self>> {
        (GENERATION.load(Relaxed) != 0).then(Arc::default)
    }

    /// Until the result is dropped, clones of the task's waker on this thread copy its frames, up to the address `outer`.
    pub(super) fn begin_poll(&self, outer: usize) -> Polling<'_> {
        self.end_wait();
        let mut wait = self.0.lock();
        (wait.count, wait.uncopied, wait.woken) = (0, 0, None);
        Polling::begin(self, if GENERATION.load(Relaxed) == 0 { 0 } else { outer })
    }

    /// For a clone of the waker. The innermost frames of the copy are `FrameCopy::take` and this one's caller.
    #[inline(always)]
    fn copy_frames(&self, outer: usize, mark: usize) {
        let (_own, wait) = (Uncounted::begin(), &mut *self.0.lock());
        if wait.copies.len() == wait.count && wait.count < MAX_COPIES {
            wait.copies.push(FrameCopy::default());
        }
        let is_copied = wait.copies.get_mut(wait.count).is_some_and(|copy| copy.take(outer));
        wait.count += usize::from(is_copied);
        wait.uncopied += usize::from(!is_copied);
        wait.mark = mark;
    }

    /// A future that was ready after all drops its clone at once, and is not what the task waits for.
    fn note_release(&self, mark: usize) {
        let wait = &mut *self.0.lock();
        if mark == wait.mark {
            let count = if wait.uncopied == 0 { &mut wait.count } else { &mut wait.uncopied };
            *count = count.saturating_sub(1);
        }
    }

    fn note_wake(&self) {
        let mut wait = self.0.lock();
        wait.woken.get_or_insert_with(|| {
            let thread = || Awakener::Thread(own_tid());
            End {
                nanos: clock::boot_nanos(),
                waker: Some(state::current_callsite().map_or_else(thread, Awakener::Task)),
            }
        });
    }

    /// After a poll that has left the task pending, with its bar in the session of `generation`.
    pub(super) fn begin_wait(self: &Arc<Self>, generation: u32, task: u64, group: Group) {
        let (mut wait, round) = (self.0.lock(), ROUND.load(Relaxed));
        if wait.count == 0 || wait.woken.is_some() || generation != GENERATION.load(Relaxed) {
            return;
        }
        wait.since = Some((task, group, clock::boot_nanos()));
        if std::mem::replace(&mut wait.round, round) != round {
            drop(wait);
            let _own = Uncounted::begin();
            INBOX.lock().probes.push(Arc::downgrade(self));
        }
    }

    /// As the task is polled again, or dropped.
    pub(super) fn end_wait(&self) {
        let _own = Uncounted::begin();
        let Some(notice) = self.0.lock().end() else { return };
        let mut inbox = INBOX.lock();
        // An end alone is never left out, or its span would stay open.
        if inbox.notices.len() < MAX_NOTICES || notice.begin.is_none() {
            inbox.notices.push(notice);
        } else {
            inbox.lost += 1;
        }
    }

    /// For a stream that has given an item after all.
    #[cfg_attr(not(feature = "stream"), allow(dead_code))]
    pub(super) fn forget_wait(&self) {
        self.0.lock().since.take();
    }

    /// For the sampler: the begin of a wait from `before` that boot time, or the end of one whose task was not polled.
    pub fn news(&self, before: u64) -> Option<Notice> {
        let mut wait = self.0.lock_unless(true)?;
        if wait.woken.is_some() {
            return wait.end();
        }
        wait.since.filter(|(_, _, since)| *since < before && wait.shown.is_none())?;
        Some(Notice { id: *wait.shown.insert(ids::next()), begin: wait.begin(None), end: None })
    }
}
