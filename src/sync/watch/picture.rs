//! Describes the locks that are waited for, for `solco stuck`.

use std::sync::Arc;

use prost::Message;
use solco_format::locks::{Deadlock, DeadlockStep, LockPicture, WaitedLock};

use super::cycles::{self, Step};
use super::holder::Holder;
use super::party::Party;
use super::queues::{self, ContendedLock};
use crate::clock;
use crate::record::source::{self, Source};
use crate::sync::terms::{Access, Patience};

/// Of each lock's holders, and of its waiters.
const MAX_USERS: usize = 8;
/// What a field's key and length take at most, and the counts.
const FRAMING_BYTES: usize = 4;
const COUNTS_BYTES: usize = 24;

/// Tells the drain of them while it lives.
pub(crate) struct WaitedLocks(());

impl WaitedLocks {
    pub fn add_to_drain() -> Arc<Self> {
        let locks = Arc::new(Self(()));
        source::add_to_drain(Arc::<Self>::downgrade(&locks));
        locks
    }
}

impl Source for WaitedLocks {
    fn waited_locks(&self, max_bytes: usize) -> Option<LockPicture> {
        picture(max_bytes)
    }
}

fn name(contest: &ContendedLock) -> String {
    contest.name.title(Access::Exclusive).to_string()
}

fn waited_lock(contest: &ContendedLock) -> WaitedLock {
    let ContendedLock { holders, waiters, .. } = contest;
    WaitedLock {
        name: name(contest),
        holders: holders.iter().take(MAX_USERS).map(Holder::describe).collect(),
        waiters: waiters
            .iter()
            .take(MAX_USERS)
            .map(|it| it.claim.describe(Some(it.since)))
            .collect(),
        holder_count: holders.len() as u64,
        waiter_count: waiters.len() as u64,
    }
}

/// `earlier` is the step before it, whose blocker cannot go on during this wait.
fn deadlock_step(step: &Step<'_>, earlier: &Step<'_>) -> DeadlockStep {
    let Step { contest, waiter, blocker } = step;
    let mut user = waiter.claim.describe(Some(waiter.since));
    if earlier.blocker.claim.party.key() != waiter.claim.party.key() {
        let thread = waiter.last_poll.map(|poll| Party::Thread(poll.thread));
        user.within = waiter.task.map(Party::Task).or(thread).map(|it| it.to_string());
    }
    DeadlockStep { lock: name(contest), waiter: user, blocker: blocker.describe() }
}

fn deadlock(steps: &[Step<'_>]) -> Deadlock {
    let earlier = steps.last().into_iter().chain(steps);
    Deadlock {
        steps: steps.iter().zip(earlier).map(|(step, it)| deadlock_step(step, it)).collect(),
        is_certain: steps.iter().all(|step| step.waiter.patience == Patience::Endless),
    }
}

/// The first of `messages` that fit into `room`, which shrinks by them.
fn fitting<T: Message>(messages: impl Iterator<Item = T>, room: &mut usize) -> Vec<T> {
    let fits = |it: &T| {
        room.checked_sub(it.encoded_len() + FRAMING_BYTES).map(|left| *room = left).is_some()
    };
    messages.take_while(fits).collect()
}

/// As much as takes `max_bytes`, the deadlocks first. `None` if no lock is waited for.
fn picture(max_bytes: usize) -> Option<LockPicture> {
    let mut contests = Some(queues::contests()).filter(|all| !all.is_empty())?;
    contests.sort_by_key(|contest| contest.waiters.first().map(|oldest| oldest.since));
    let cycles = cycles::find(&contests, clock::boot_nanos());
    let mut room = max_bytes.saturating_sub(COUNTS_BYTES);
    let deadlocks = fitting(cycles.deadlocks.iter().map(|steps| deadlock(steps)), &mut room);
    let unconfirmed = fitting(cycles.unconfirmed.iter().map(|steps| deadlock(steps)), &mut room);
    let found = cycles.deadlocks.len() + cycles.unconfirmed.len();
    let locks = fitting(contests.iter().map(waited_lock), &mut room);
    Some(LockPicture {
        locks_left_out: (contests.len() - locks.len()) as u64,
        deadlocks_left_out: (found - deadlocks.len() - unconfirmed.len()) as u64,
        locks,
        deadlocks,
        unconfirmed,
    })
}
