//! The watch on a lock that tasks take.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::sync::{Arc, OnceLock};
use std::task::Poll;

use super::holder::{Holder, Tenure};
use super::party::{LockClaim, Party};
use super::queues::{Ticket, Watched};
use super::wakeups::{LazyProgress, Progress};
use super::{events, threads};
use crate::Span;
use crate::event::task::CurrentTask;
use crate::os::fork_safe::{self, Lock};
use crate::record::allocations::Uncounted;
use crate::record::writer::urgent::Urgent;
use crate::sync::terms::{Access, Line, LockName};

pub(in crate::sync) struct AsyncWatch {
    name: LockName,
    /// On the heap, because an owned guard can outlive the lock's wrapper.
    shared: OnceLock<Arc<SharedWatch>>,
}

struct SharedWatch {
    name: LockName,
    queue_stamp: AtomicU32,
    holders: Lock<Holders>,
}

#[derive(Default)]
struct Holders {
    slots: Vec<Option<Slot>>,
    free: Vec<usize>,
    /// Guards from these lines have been dropped by another task than solco thought had them.
    handing_on: Vec<Line>,
}

/// A guard. Rust moves it unseen, so solco learns where it is only when it is used or dropped.
#[derive(Clone, Copy)]
struct Slot {
    /// Its party is the one that used the guard last.
    claim: LockClaim,
    thread: u32,
    /// Who took the lock, if another has used the guard since.
    taken_by: Option<Party>,
    guard_type: fn() -> &'static str,
}

impl Holders {
    /// Also makes room to free it, so that a release does not allocate.
    #[cold]
    fn add_slot(&mut self, slot: Slot) {
        let _own = Uncounted::begin();
        self.slots.push(Some(slot));
        self.free.reserve(self.slots.len());
    }

    fn holder(&self, slot: &Slot) -> Holder {
        let Slot { claim, thread, taken_by, guard_type } = *slot;
        let may_have_moved = self.handing_on.contains(&claim.line)
            || taken_by.is_none() && is_made_to_move(guard_type());
        Holder { claim, tenure: Tenure::Guard { thread, taken_by, may_have_moved } }
    }
}

/// Whether a guard owns its lock, as tokio's and futures' `Owned…` and async-lock's `…Arc` do. Only the name
/// can tell, since lifetimes are gone at run time.
fn is_made_to_move(type_name: &str) -> bool {
    let outer = type_name.trim_start_matches("core::result::Result<").split(['<', ',']).next();
    let name = outer.and_then(|path| path.rsplit("::").next()).unwrap_or_default();
    name.starts_with("Owned") || name.ends_with("Arc")
}

/// The outermost traced task that this thread is polling, or 0.
#[inline(always)]
fn current_root() -> u64 {
    CurrentTask::get().map_or(0, |task| task.root)
}

impl Watched for SharedWatch {
    fn name(&self) -> LockName {
        self.name
    }

    fn queue_stamp(&self) -> &AtomicU32 {
        &self.queue_stamp
    }

    fn holders(&self, most: usize) -> Vec<Holder> {
        let holders = self.holders.lock();
        holders.slots.iter().flatten().take(most).map(|slot| holders.holder(slot)).collect()
    }
}

/// A place among a lock's holders, until it is dropped.
pub(in crate::sync) struct Holding {
    watch: Arc<SharedWatch>,
    slot: usize,
    /// The `current_root` of its last use.
    user: AtomicU64,
}

impl Holding {
    fn new(watch: &Arc<SharedWatch>, claim: LockClaim, guard_type: fn() -> &'static str) -> Self {
        let taken = Slot { claim, thread: threads::own_number(), taken_by: None, guard_type };
        let mut holders = watch.holders.lock();
        let slot = holders.free.pop().unwrap_or(holders.slots.len());
        match holders.slots.get_mut(slot) {
            Some(free) => *free = Some(taken),
            None => holders.add_slot(taken),
        }
        let user = if let Party::Task(task) = claim.party { task.root } else { 0 };
        Self { watch: Arc::clone(watch), slot, user: user.into() }
    }

    /// Makes the task that uses the guard the holder.
    #[inline]
    pub fn note_use(&self) {
        if self.user.load(Relaxed) != current_root() {
            self.follow();
        }
    }

    #[cold]
    fn follow(&self) {
        let (user, thread) = (Party::this_user(), threads::own_number());
        let mut holders = self.watch.holders.lock();
        self.user.store(current_root(), Relaxed);
        if let Some(Some(slot)) = holders.slots.get_mut(self.slot) {
            let taker = slot.taken_by.unwrap_or(slot.claim.party);
            slot.taken_by = (user.key().is_none() || user.key() != taker.key()).then_some(taker);
            (slot.claim.party, slot.thread) = (user, thread);
        }
    }
}

impl Drop for Holding {
    fn drop(&mut self) {
        let new_user = (*self.user.get_mut() != current_root()).then(Party::this_user);
        let mut holders = self.watch.holders.lock();
        let Some(slot) = holders.slots.get_mut(self.slot).and_then(Option::take) else { return };
        let LockClaim { party, access, line } = slot.claim;
        holders.free.push(self.slot);
        if new_user.is_some() && !holders.handing_on.contains(&line) {
            let _own = Uncounted::begin();
            holders.handing_on.push(line);
        }
        drop(holders);
        if self.watch.queue_stamp.load(Relaxed) != 0 {
            events::release(&*self.watch, new_user.unwrap_or(party), access, 1);
        }
    }
}

/// A task's wait. If it is dropped before it ends, it was cancelled.
struct Wait {
    ticket: Ticket,
    slice: Span,
}

impl Wait {
    #[cold]
    fn begin(watch: &Arc<SharedWatch>, claim: LockClaim, progress: &Arc<Progress>) -> Self {
        let _own = Uncounted::begin();
        let _urgent = Urgent::begin();
        // tokio also yields at a free lock, once a task has used up its budget. A semaphore can be empty
        // with no holder, so for one that cannot be told.
        let is_in_the_way = |it: &Holder| !it.claim.access.admits(claim.access);
        let is_real = claim.access == Access::Permit
            || watch.queue_stamp.load(Relaxed) != 0
            || watch.holders(1).iter().any(is_in_the_way);
        let slice = if is_real { events::begin_tasks_wait(&**watch, claim) } else { Span::none() };
        let ticket =
            Ticket::for_task(Arc::<SharedWatch>::clone(watch), claim, Arc::clone(progress));
        Self { ticket, slice }
    }

    #[cold]
    fn end(mut self, watch: &SharedWatch, access: Access, is_taken: bool) {
        let _urgent = Urgent::begin();
        self.ticket.leave(is_taken).into_iter().for_each(|arrow| events::got(watch, access, arrow));
        let slice = std::mem::replace(&mut self.slice, Span::none());
        if !is_taken {
            slice.arg("failed", true);
        }
    }
}

impl Drop for Wait {
    fn drop(&mut self) {
        if self.slice.is_recording() {
            // The lock may have been handed to this task already.
            let _urgent = Urgent::begin();
            std::mem::replace(&mut self.slice, Span::none()).arg("cancelled", true);
        }
    }
}

impl AsyncWatch {
    pub const fn new(name: LockName) -> Self {
        Self { name, shared: OnceLock::new() }
    }

    #[inline]
    fn shared(&self) -> &Arc<SharedWatch> {
        self.shared.get_or_init(|| {
            let _own = Uncounted::begin();
            fork_safe::watch_for_forks();
            Arc::new(SharedWatch {
                name: self.name,
                queue_stamp: 0.into(),
                holders: Lock::default(),
            })
        })
    }

    /// Awaits `future`, which has taken the lock if its result `is_success`.
    pub async fn acquire<F: Future>(
        &self,
        access: Access,
        line: Line,
        future: F,
        is_success: fn(&F::Output) -> bool,
    ) -> (F::Output, Option<Holding>) {
        let (mut future, mut wait) = (pin!(future), None);
        let progress = LazyProgress::default();
        poll_fn(move |context| {
            let (watch, waker) = (self.shared(), context.waker());
            let claim = LockClaim { party: Party::this_task(waker), access, line };
            if wait.is_some() {
                progress.get().begin_poll();
            }
            let Poll::Ready(result) = progress.watch(waker, |it| future.as_mut().poll(it)) else {
                progress.get().end_poll();
                wait.get_or_insert_with(|| Wait::begin(watch, claim, progress.get()));
                return Poll::Pending;
            };
            let is_taken = is_success(&result);
            wait.take().into_iter().for_each(|wait| wait.end(watch, access, is_taken));
            let holding =
                is_taken.then(|| Holding::new(watch, claim, std::any::type_name::<F::Output>));
            Poll::Ready((result, holding))
        })
        .await
    }
}
