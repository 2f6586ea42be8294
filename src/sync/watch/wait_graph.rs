//! Which waits must end before which others can.

use std::cmp::Reverse;
use std::collections::HashMap;

use super::holder::{Holder, Tenure};
use super::party::{Party, PartyKey};
use super::queues::{ContendedLock, Waiter};
use super::threads;
use crate::sync::terms::{Access, Patience};

/// A wait that could end by itself must be this old to be part of a cycle. So must a reader's that is
/// only behind a writer, since it may have got the lock just now, and so must a grant.
const SETTLED_NANOS: u64 = 50_000_000;
/// Of each lock's holders that wait themselves, only so many are followed.
const MAX_BLOCKERS: usize = 64;

#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(super) enum Evidence {
    /// The holder may be stuck in that wait, but solco cannot see whether it is.
    Unconfirmed,
    Confirmed,
}

#[derive(Clone, Copy)]
pub(super) struct Wait<'a> {
    /// An index into the graph's locks.
    pub lock: usize,
    pub waiter: &'a Waiter,
}

/// `blocker` cannot let go of its lock until the wait with the index `next` ends.
#[derive(Clone, Copy)]
pub(super) struct Link {
    pub blocker: Holder,
    pub next: usize,
}

pub(super) struct WaitGraph<'a> {
    locks: &'a [ContendedLock],
    pub waits: Vec<Wait<'a>>,
    /// A thread's wait is also that of the task that it is polling.
    waits_of: HashMap<PartyKey, Vec<usize>>,
    /// By thread: the task that last had to wait there. The thread may be blocking on it.
    latest_task_of: HashMap<u32, Party>,
    /// By lock.
    links: Vec<Vec<Link>>,
    least: Evidence,
    now: u64,
}

impl<'a> WaitGraph<'a> {
    /// It has the links for which there is at `least` so much evidence.
    pub fn new(locks: &'a [ContendedLock], least: Evidence, now: u64) -> Self {
        let mut graph = Self {
            locks,
            waits: Vec::new(),
            waits_of: HashMap::new(),
            latest_task_of: HashMap::new(),
            links: Vec::new(),
            least,
            now,
        };
        for (lock, contended) in locks.iter().enumerate() {
            contended.waiters.iter().for_each(|waiter| graph.add(Wait { lock, waiter }));
        }
        graph.merge_like_waits();
        graph.links = locks.iter().enumerate().map(|(at, it)| graph.links_of(at, it)).collect();
        while graph.unlink_semaphores_that_can_go_on() {}
        graph
    }

    fn is_settled(&self, since: u64) -> bool {
        self.now.saturating_sub(since) >= SETTLED_NANOS
    }

    fn add(&mut self, wait: Wait<'a>) {
        let waiter = wait.waiter;
        if waiter.patience == Patience::Limited && !self.is_settled(waiter.since) {
            return;
        }
        let parties = [Some(waiter.claim.party), waiter.task.map(Party::Task)];
        for key in parties.into_iter().flatten().filter_map(Party::key) {
            self.waits_of.entry(key).or_default().push(self.waits.len());
        }
        if let Some(poll) = waiter.last_poll
            && threads::round_of(poll.thread) == Some(poll.round)
        {
            self.latest_task_of.insert(poll.thread, waiter.claim.party);
        }
        self.waits.push(wait);
    }

    /// A task can have thousands of waits at one line. The one that it polled last stands for them all.
    fn merge_like_waits(&mut self) {
        let wait = |index: &usize| self.waits.get(*index);
        let place = |it: &Wait<'_>| (it.lock, it.waiter.claim.line);
        let polled = |it: &Wait<'_>| it.waiter.last_poll.map(|poll| poll.nanos);
        for own in self.waits_of.values_mut() {
            own.sort_by_key(|index| wait(index).map(|it| (place(it), Reverse(polled(it)))));
            own.dedup_by_key(|index| wait(index).map(place));
        }
    }

    fn waits_of(&self, party: Party) -> impl Iterator<Item = (usize, Wait<'a>)> {
        let own = party.key().and_then(|key| self.waits_of.get(&key)).into_iter().flatten();
        own.filter_map(|&index| Some((index, *self.waits.get(index)?)))
    }

    /// Whether its party's `wait` keeps `holder` from letting go of the lock with the index `lock`.
    /// `is_alone` says that no other party holds that lock.
    fn evidence(
        &self,
        holder: &Holder,
        lock: usize,
        is_alone: bool,
        wait: Wait<'_>,
    ) -> Option<Evidence> {
        match holder.tenure {
            Tenure::Locked { .. } | Tenure::Queued { .. } => Some(Evidence::Confirmed),
            // Unless the task has run since and passed the future by, its executor is merely late.
            Tenure::Granted { since, .. } => {
                let has_run = wait.waiter.last_poll.is_none_or(|poll| poll.nanos >= since);
                (has_run && self.is_settled(since)).then_some(Evidence::Confirmed)
            }
            Tenure::Guard { may_have_moved, .. } => {
                // A loop hands each guard on, or a task runs many like futures, which go on by themselves.
                let asks_again = wait.lock == lock;
                let is_loop = asks_again && wait.waiter.claim.line == holder.claim.line;
                let is_permit = holder.claim.access == Access::Permit;
                if is_loop && is_permit && (is_alone || may_have_moved) {
                    None
                } else if is_loop || may_have_moved || asks_again && is_permit && is_alone {
                    Some(Evidence::Unconfirmed)
                } else {
                    Some(Evidence::Confirmed)
                }
            }
        }
    }

    /// The thread or task of the other kind that `holder` may depend on.
    fn partner(&self, holder: &Holder) -> Option<(Party, Evidence)> {
        match (holder.tenure, holder.claim.party) {
            (Tenure::Locked { round }, Party::Thread(thread)) => {
                let task = *self.latest_task_of.get(&thread)?;
                let Some(round) = round else { return Some((task, Evidence::Unconfirmed)) };
                // A thread that has taken the lock after that task's poll has gone on to other work.
                let is_earlier = round != threads::short_round(threads::round_of(thread)?);
                is_earlier.then_some((task, Evidence::Confirmed))
            }
            // The task may be the one that blocks this thread, or have no other thread to run on.
            (Tenure::Guard { thread, .. } | Tenure::Granted { thread, .. }, _) => {
                Some((Party::Thread(thread), Evidence::Unconfirmed))
            }
            _ => None,
        }
    }

    /// The waits that keep `holder` from letting go.
    fn waits_in_the_way(&self, holder: &Holder, lock: usize, is_alone: bool) -> Vec<usize> {
        let is_enough = |evidence| evidence >= self.least;
        let own = self.waits_of(holder.claim.party).filter(|(_, wait)| {
            self.evidence(holder, lock, is_alone, *wait).is_some_and(is_enough)
        });
        let partner = self.partner(holder).filter(|(_, evidence)| is_enough(*evidence));
        let partners = partner.into_iter().flat_map(|(party, _)| self.waits_of(party));
        own.chain(partners).map(|(index, _)| index).collect()
    }

    fn links_of(&self, index: usize, lock: &ContendedLock) -> Vec<Link> {
        // A writer keeps new readers out once only readers are left in its way.
        let has_only_readers = lock.holders.iter().all(|it| it.claim.access == Access::Shared);
        let goes_first = if has_only_readers { Access::Exclusive } else { Access::Upgrade };
        let writer = lock.waiters.iter().find(|it| it.claim.access == goes_first);
        let writer =
            writer.map(|it| Holder { claim: it.claim, tenure: Tenure::Queued { since: it.since } });

        let is_alone = lock.has_one_holding_party();
        let links = |blocker: &Holder| -> Vec<Link> {
            let waits = self.waits_in_the_way(blocker, index, is_alone);
            waits.into_iter().map(|next| Link { blocker: *blocker, next }).collect()
        };
        let holders = lock.holders.iter().map(links).filter(|links| !links.is_empty());
        holders.take(MAX_BLOCKERS).chain(writer.iter().map(links)).flatten().collect()
    }

    /// Any one holder of a semaphore can let its waiters go on. Returns whether it found such a one.
    fn unlink_semaphores_that_can_go_on(&mut self) -> bool {
        let has_links = |index: usize| self.links.get(index).is_some_and(|it| !it.is_empty());
        let all = self.locks.iter().enumerate();
        let semaphores: Vec<_> =
            all.filter(|(at, it)| it.is_semaphore() && has_links(*at)).collect();
        if semaphores.is_empty() {
            return false;
        }
        let (is_stuck, mut has_found_one) = (self.stuck_waits(), false);
        for (index, lock) in semaphores {
            let is_alone = lock.has_one_holding_party();
            let is_holder_stuck = |holder| {
                let waits = self.waits_in_the_way(holder, index, is_alone);
                waits.into_iter().any(|wait| is_stuck.get(wait) == Some(&true))
            };
            if !lock.holders.iter().all(is_holder_stuck) {
                self.links.get_mut(index).into_iter().for_each(Vec::clear);
                has_found_one = true;
            }
        }
        has_found_one
    }

    /// By wait: whether it leads to a cycle. The others are peeled off, from the ends of the chains.
    fn stuck_waits(&self) -> Vec<bool> {
        let (mut edges_left, mut earlier) = (Vec::new(), HashMap::<_, Vec<_>>::new());
        for wait in 0..self.waits.len() {
            let edges = self.edges(wait);
            edges.iter().for_each(|link| earlier.entry(link.next).or_default().push(wait));
            edges_left.push(edges.len());
        }
        let counts = edges_left.iter().enumerate();
        let mut ends: Vec<_> = counts.filter(|(_, left)| **left == 0).map(|(at, _)| at).collect();
        while let Some(end) = ends.pop() {
            for wait in earlier.remove(&end).unwrap_or_default() {
                let Some(left) = edges_left.get_mut(wait) else { continue };
                *left -= 1;
                ends.extend((*left == 0).then_some(wait));
            }
        }
        edges_left.into_iter().map(|left| left != 0).collect()
    }

    /// The links to the waits that must end before this one can. One back to itself comes first.
    pub fn edges(&self, wait: usize) -> Vec<Link> {
        use Access::{Exclusive, Shared, Upgradable, Upgrade};
        let Some(&Wait { lock, waiter }) = self.waits.get(wait) else { return Vec::new() };
        let is_in_the_way = |link: &&Link| match (waiter.claim.access, link.blocker.claim.access) {
            (own, _) if matches!(link.blocker.tenure, Tenure::Queued { .. }) => {
                matches!(own, Shared | Upgradable) && self.is_settled(waiter.since)
            }
            (Shared, held) => held == Exclusive,
            (Upgradable, held) => held != Shared,
            (Upgrade, held) => held == Shared,
            _ => true,
        };
        let links = self.links.get(lock).into_iter().flatten();
        let mut edges: Vec<_> = links.filter(is_in_the_way).copied().collect();
        edges.sort_by_key(|link| link.next != wait);
        edges
    }
}
