//! The waiters of each lock that has any, and the arrows that releases have left for them.
//!
//! Nothing is recorded under a shard's lock: that could wait for the drain, which takes these locks too.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::collections::{BTreeMap, VecDeque};
use std::iter::repeat_n;
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use super::holder::{Holder, Tenure};
use super::party::{LockClaim, Party, PartyKey};
use super::wakeups::{LastPoll, Progress};
use crate::event::task::CurrentTask;
use crate::os::fork_safe::{self, Guard, Lock};
use crate::record::allocations::Uncounted;
use crate::sync::terms::{Access, LockName, Patience};
use crate::{Flow, clock};

const SHARDS: usize = 16;
/// Further waiters that one release wakes get no arrow.
const MAX_ARROWS: usize = 32;
/// A thread can release a lock many times before a waiter wakes up. It records that only so often.
const RELEASES_APART_NANOS: u64 = 20_000;

/// A lock, as its waiters see it.
pub(super) trait Watched: Send + Sync + 'static {
    fn name(&self) -> LockName;
    /// 0 while its queue is empty. It changes whenever the queue does.
    fn queue_stamp(&self) -> &AtomicU32;
    /// Up to `most` of its holders.
    fn holders(&self, most: usize) -> Vec<Holder>;
}

fn address_of(lock: &dyn Watched) -> usize {
    std::ptr::from_ref(lock).addr()
}

/// The lock of a queue.
#[derive(Clone)]
enum LockRef {
    /// By each waiter, for the length of a call of `wait_in_queue`.
    Borrowed(NonNull<dyn Watched>),
    Owned(Arc<dyn Watched>),
}

// SAFETY: it stands for a shared reference to a `Watched`, which is `Sync`.
unsafe impl Send for LockRef {}

#[derive(Clone, Copy)]
pub(super) struct Waiter {
    pub claim: LockClaim,
    pub patience: Patience,
    pub since: u64,
    /// The traced task that a waiting thread is polling.
    pub task: Option<CurrentTask>,
    /// For a future.
    pub last_poll: Option<LastPoll>,
}

/// A waiter in its queue.
struct Entry {
    claim: LockClaim,
    patience: Patience,
    since: u64,
    task: Option<CurrentTask>,
    progress: Option<Arc<Progress>>,
}

impl Entry {
    fn waiter(&self) -> Waiter {
        let Self { claim, patience, since, task, .. } = *self;
        let last_poll = self.progress.as_ref().map(|it| it.last_poll());
        Waiter { claim, patience, since, task, last_poll }
    }

    /// It as a holder, if it is a future that has been woken.
    fn grant(&self) -> Option<Holder> {
        let progress = self.progress.as_ref()?;
        let tenure =
            Tenure::Granted { thread: progress.last_poll().thread, since: progress.woken()? };
        Some(Holder { claim: self.claim, tenure })
    }
}

#[derive(Clone, Copy)]
pub(super) struct Arrow {
    pub flow: Flow,
    pub from: Party,
    /// A waiter with a later ticket came after the release.
    last_ticket: u64,
    is_for_reader: bool,
}

struct Queue {
    lock: LockRef,
    /// By ticket, so the oldest is first.
    waiters: BTreeMap<u64, Entry>,
    readers: usize,
    arrows: VecDeque<Arrow>,
}

#[derive(Default)]
struct Shard {
    /// By the lock's address. None is empty.
    queues: BTreeMap<usize, Queue>,
    /// Rises with each change. Tickets and stamps come from it.
    changes: u64,
    process: u32,
}

/// On a cache line of its own.
#[repr(align(64))]
struct LockedShard(Lock<Shard>);

static ALL: [LockedShard; SHARDS] =
    [const { LockedShard(Lock::new(Shard { queues: BTreeMap::new(), changes: 0, process: 0 })) };
        SHARDS];

impl LockedShard {
    fn lock(&self) -> Guard<'_, Shard> {
        fork_safe::watch_for_forks();
        let (mut shard, process) = (self.0.lock(), fork_safe::process_mark());
        // The parent's waiters are not in this process, and borrow nothing here.
        if std::mem::replace(&mut shard.process, process) != process {
            shard.queues.clear();
        }
        shard
    }
}

#[allow(clippy::indexing_slicing, reason = "the remainder is in range")]
fn shard_of(address: usize) -> Guard<'static, Shard> {
    ALL[((address as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 40) as usize % SHARDS].lock()
}

/// A place in a lock's queue, until it is dropped.
pub(super) struct Ticket {
    address: usize,
    number: Option<u64>,
}

impl Queue {
    fn stamp(&self, changes: u64) -> u32 {
        let stamp = if self.waiters.is_empty() { 0 } else { (changes as u32) << 1 | 1 };
        self.lock().queue_stamp().store(stamp, Relaxed);
        stamp
    }

    fn contest(&self) -> ContendedLock {
        let mut holders = self.lock().holders(usize::MAX);
        let mut waiters = Vec::new();
        for entry in self.waiters.values() {
            // A future is also woken to try again, so one that cannot have the lock still waits.
            let can_have_it = |grant: &Holder| {
                holders.first().is_none_or(|it| it.claim.access.admits(grant.claim.access))
            };
            match entry.grant().filter(can_have_it) {
                Some(grant) => holders.push(grant),
                None => waiters.push(entry.waiter()),
            }
        }
        ContendedLock { name: self.lock().name(), holders, waiters }
    }

    fn lock(&self) -> &dyn Watched {
        match &self.lock {
            // SAFETY: a queue exists only while it has a waiter, and that one cannot leave it, and so end
            // its borrow, while the shard is locked. A forked child drops its parent's queues unread.
            LockRef::Borrowed(lock) => unsafe { lock.as_ref() },
            LockRef::Owned(lock) => &**lock,
        }
    }
}

impl Ticket {
    fn draw(address: usize, lock: LockRef, entry: Entry) -> Self {
        let _own = Uncounted::begin();
        let shard = &mut *shard_of(address);
        shard.changes += 1;
        let (waiters, readers, arrows) = Default::default();
        let empty = Queue { lock, waiters, readers, arrows };
        let queue = shard.queues.entry(address).or_insert(empty);
        queue.readers += usize::from(entry.claim.access == Access::Shared);
        queue.waiters.insert(shard.changes, entry);
        queue.stamp(shard.changes);
        Self { address, number: Some(shard.changes) }
    }

    /// For a future, which can be leaked.
    pub fn for_task(lock: Arc<dyn Watched>, claim: LockClaim, progress: Arc<Progress>) -> Self {
        let (patience, since) = (Patience::Limited, clock::boot_nanos());
        let entry = Entry { claim, patience, since, task: None, progress: Some(progress) };
        Self::draw(address_of(&*lock), LockRef::Owned(lock), entry)
    }

    /// Leaves the queue. A waiter that `has_succeeded` takes the arrow from the release with it.
    pub fn leave(&mut self, has_succeeded: bool) -> Option<Arrow> {
        let (number, _own) = (self.number.take()?, Uncounted::begin());
        let shard = &mut *shard_of(self.address);
        shard.changes += 1;
        let queue = shard.queues.get_mut(&self.address)?;
        let is_reader = queue.waiters.remove(&number)?.claim.access == Access::Shared;
        queue.readers -= usize::from(is_reader);
        let is_own =
            |arrow: &Arrow| arrow.last_ticket >= number && arrow.is_for_reader == is_reader;
        let own = queue.arrows.iter().position(is_own);
        let arrow = own.filter(|_| has_succeeded).and_then(|at| queue.arrows.remove(at));
        let oldest = queue.waiters.keys().next().copied().unwrap_or(u64::MAX);
        while queue.arrows.front().is_some_and(|arrow| arrow.last_ticket < oldest) {
            queue.arrows.pop_front();
        }
        queue.stamp(shard.changes);
        if queue.waiters.is_empty() {
            shard.queues.remove(&self.address);
        }
        arrow
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        self.leave(false);
    }
}

/// Is in `lock`'s queue while `block` runs, which returns whether it has succeeded.
pub(super) fn wait_in_queue(
    lock: &dyn Watched,
    claim: LockClaim,
    patience: Patience,
    block: impl FnOnce() -> bool,
) -> (bool, Option<Arrow>) {
    let (since, task) = (clock::boot_nanos(), CurrentTask::get());
    let entry = Entry { claim, patience, since, task, progress: None };
    let mut ticket = Ticket::draw(address_of(lock), LockRef::Borrowed(lock.into()), entry);
    let has_succeeded = block();
    (has_succeeded, ticket.leave(has_succeeded))
}

/// A lock's address, its queue's stamp, and who released it.
type Release = (usize, u32, Option<PartyKey>);

// With its boot time.
thread_local!(static LAST_RELEASE: Cell<(Release, u64)> = const { Cell::new(((0, 0, None), 0)) });

/// Whether `from` has just left the same arrows as it would now.
pub(super) fn is_repeat(lock: &dyn Watched, from: Party) -> bool {
    let (last, nanos) = LAST_RELEASE.get();
    last == (address_of(lock), lock.queue_stamp().load(Relaxed), from.key())
        && clock::boot_nanos() < nanos + RELEASES_APART_NANOS
}

/// Leaves arrows for the waiters that `from` may wake by giving up `access`, and returns their flows. A
/// permit or a signal wakes up to `most`.
pub(super) fn leave_arrows(
    lock: &dyn Watched,
    from: Party,
    access: Access,
    most: usize,
) -> Vec<Flow> {
    let shard = &mut *shard_of(address_of(lock));
    let Some(queue) = shard.queues.get_mut(&address_of(lock)) else { return Vec::new() };
    let last_ticket = queue.waiters.keys().next_back().copied().unwrap_or(0);
    let others = queue.waiters.len() - queue.readers;
    let (for_readers, for_others) = if matches!(access, Access::Permit | Access::Signal) {
        (0, most.min(others.saturating_sub(queue.arrows.len())))
    } else {
        // A reader is in no other reader's way.
        queue.arrows.retain(|arrow| arrow.is_for_reader && access == Access::Shared);
        (if access == Access::Shared { 0 } else { queue.readers }, others.min(1))
    };
    shard.changes += 1;
    let stamp = queue.stamp(shard.changes);
    LAST_RELEASE.set(((address_of(lock), stamp, from.key()), clock::boot_nanos()));
    let kinds = repeat_n(false, for_others).chain(repeat_n(true, for_readers)).take(MAX_ARROWS);
    let first = queue.arrows.len();
    queue.arrows.extend(kinds.map(|is_for_reader| Arrow {
        flow: Flow::new(),
        from,
        last_ticket,
        is_for_reader,
    }));
    queue.arrows.range(first..).map(|arrow| arrow.flow).collect()
}

/// Whether `party` holds a lock that has waiters.
pub(super) fn is_in_anothers_way(party: Party) -> bool {
    let holds = |queue: &Queue| {
        queue.lock().holders(usize::MAX).iter().any(|it| it.claim.party.key() == party.key())
    };
    ALL.iter().any(|shard| shard.lock().queues.values().any(holds))
}

/// The futures among the `most` oldest waiters that `lock` has been handed to.
pub(super) fn grants(lock: &dyn Watched, most: usize) -> Vec<Holder> {
    let shard = shard_of(address_of(lock));
    let Some(queue) = shard.queues.get(&address_of(lock)) else { return Vec::new() };
    queue.waiters.values().take(most).filter_map(Entry::grant).collect()
}

/// A lock with waiters, at one moment.
pub(super) struct ContendedLock {
    pub name: LockName,
    pub holders: Vec<Holder>,
    pub waiters: Vec<Waiter>,
}

impl ContendedLock {
    pub fn is_semaphore(&self) -> bool {
        self.holders.iter().any(|it| it.claim.access == Access::Permit)
    }

    pub fn has_one_holding_party(&self) -> bool {
        let mut keys = self.holders.iter().map(|it| it.claim.party.key());
        keys.next().is_some_and(|first| keys.all(|key| key == first))
    }
}

/// All but the condvars. No waiter can leave meanwhile, so none can take or release another lock.
pub(super) fn contests() -> Vec<ContendedLock> {
    let shards: Vec<_> = ALL.iter().map(LockedShard::lock).collect();
    let is_lock =
        |queue: &&Queue| queue.waiters.values().all(|it| it.claim.access != Access::Signal);
    let queues = shards.iter().flat_map(|shard| shard.queues.values()).filter(is_lock);
    queues.map(Queue::contest).filter(|contest| !contest.waiters.is_empty()).collect()
}
