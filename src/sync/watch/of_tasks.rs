//! The watch on a lock that tasks take.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::task::Poll;

use super::events;
use super::party::{LockClaim, Party};
use super::queues::{Ticket, Watched};
use crate::Span;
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
    slots: Vec<Option<LockClaim>>,
    free: Vec<usize>,
}

impl Watched for SharedWatch {
    fn name(&self) -> LockName {
        self.name
    }

    fn queue_stamp(&self) -> &AtomicU32 {
        &self.queue_stamp
    }

    fn holders(&self, most: usize) -> Vec<LockClaim> {
        self.holders.lock().slots.iter().flatten().take(most).copied().collect()
    }
}

/// A place among a lock's holders, until it is dropped.
pub(in crate::sync) struct Holding {
    watch: Arc<SharedWatch>,
    slot: usize,
}

impl Holding {
    fn new(watch: &Arc<SharedWatch>, claim: LockClaim) -> Self {
        let (_own, mut holders) = (Uncounted::begin(), watch.holders.lock());
        let slot = holders.free.pop().unwrap_or(holders.slots.len());
        match holders.slots.get_mut(slot) {
            Some(free) => *free = Some(claim),
            None => holders.slots.push(Some(claim)),
        }
        Self { watch: Arc::clone(watch), slot }
    }
}

impl Drop for Holding {
    fn drop(&mut self) {
        let (_own, mut holders) = (Uncounted::begin(), self.watch.holders.lock());
        let Some(claim) = holders.slots.get_mut(self.slot).and_then(Option::take) else { return };
        holders.free.push(self.slot);
        drop(holders);
        if self.watch.queue_stamp.load(Relaxed) != 0 {
            events::release(&*self.watch, claim.party, claim.access, 1);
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
    fn begin(watch: &Arc<SharedWatch>, claim: LockClaim) -> Self {
        let _own = Uncounted::begin();
        let _urgent = Urgent::begin();
        // tokio also yields at a free lock, once a task has used up its budget. A semaphore can be empty
        // with no holder, so for one that cannot be told.
        let is_in_the_way =
            |it: &LockClaim| it.access != Access::Shared || claim.access != Access::Shared;
        let is_real = claim.access == Access::Permit
            || watch.queue_stamp.load(Relaxed) != 0
            || watch.holders(1).iter().any(is_in_the_way);
        let slice = if is_real { events::begin_tasks_wait(&**watch, claim) } else { Span::none() };
        Self { ticket: Ticket::for_task(Arc::<SharedWatch>::clone(watch), claim), slice }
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
        poll_fn(move |context| {
            let (watch, claim) = (
                self.shared(),
                LockClaim { party: Party::this_task(context.waker()), access, line },
            );
            let Poll::Ready(result) = future.as_mut().poll(context) else {
                wait.get_or_insert_with(|| Wait::begin(watch, claim));
                return Poll::Pending;
            };
            let is_taken = is_success(&result);
            wait.take().into_iter().for_each(|wait| wait.end(watch, access, is_taken));
            Poll::Ready((result, is_taken.then(|| Holding::new(watch, claim))))
        })
        .await
    }
}
