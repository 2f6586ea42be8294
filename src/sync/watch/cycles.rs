//! Finds the waits that wait for each other.

use std::collections::HashMap;

use super::party::{LockClaim, PartyKey};
use super::queues::{ContendedLock, Waiter};
use crate::sync::terms::{Access, Patience};

/// A wait that could end by itself must be this old to be part of a cycle. So must a reader's that is
/// only behind a writer, since it may have got the lock just now.
const SETTLED_NANOS: u64 = 50_000_000;
/// Of each lock's holders that wait themselves, only so many are followed.
const MAX_BLOCKERS: usize = 64;

/// A wait, and who is in its way.
#[derive(Clone, Copy)]
pub(super) struct Step<'a> {
    pub contest: &'a ContendedLock,
    pub waiter: &'a Waiter,
    pub blocker: Blocker,
}

#[derive(Clone, Copy)]
pub(super) struct Blocker {
    pub claim: LockClaim,
    /// When it began to wait, if it is no holder but a writer that goes first.
    pub since: Option<u64>,
}

struct Graph<'a> {
    /// Each wait, with the index of its contest.
    waits: Vec<(usize, &'a Waiter)>,
    waits_of: HashMap<PartyKey, Vec<usize>>,
    /// By contest: those in the way that wait themselves.
    blockers: Vec<Vec<Blocker>>,
    now: u64,
}

impl<'a> Graph<'a> {
    fn new(contests: &'a [ContendedLock], now: u64) -> Self {
        let all = contests
            .iter()
            .enumerate()
            .flat_map(|(at, it)| it.waiters.iter().map(move |it| (at, it)));
        let mut graph =
            Self { waits: Vec::new(), waits_of: HashMap::new(), blockers: Vec::new(), now };
        for (contest, waiter) in all {
            if let Some(key) = waiter.claim.party.key()
                && (waiter.patience == Patience::Endless || graph.is_settled(waiter))
            {
                graph.waits_of.entry(key).or_default().push(graph.waits.len());
                graph.waits.push((contest, waiter));
            }
        }
        graph.blockers = contests.iter().enumerate().map(|it| graph.blockers_in(it)).collect();
        graph
    }

    fn is_settled(&self, waiter: &Waiter) -> bool {
        self.now.saturating_sub(waiter.since) >= SETTLED_NANOS
    }

    /// The waits that keep `claim`'s party from giving up its claim in `contest`. A task that has taken a
    /// permit and waits for the next has usually handed the first one on.
    fn waits_of(&self, claim: LockClaim, contest: usize) -> impl Iterator<Item = usize> {
        let waits = claim.party.key().and_then(|key| self.waits_of.get(&key)).into_iter().flatten();
        let is_elsewhere =
            move |wait: usize| self.waits.get(wait).is_some_and(|it| it.0 != contest);
        waits.copied().filter(move |wait| claim.access != Access::Permit || is_elsewhere(*wait))
    }

    fn blockers_in(&self, (index, contest): (usize, &ContendedLock)) -> Vec<Blocker> {
        let is_waiting = |claim: &&LockClaim| self.waits_of(**claim, index).next().is_some();
        // Any one holder of a semaphore can let its waiters go on.
        if contest.holders.iter().any(|it| it.access == Access::Permit && !is_waiting(&it)) {
            return Vec::new();
        }
        // A writer keeps new readers out once only readers are left in its way.
        let has_only_readers = contest.holders.iter().all(|it| it.access == Access::Shared);
        let goes_first = if has_only_readers { Access::Exclusive } else { Access::Upgrade };
        let writer = contest.waiters.iter().find(|it| it.claim.access == goes_first);
        let writer = writer.map(|it| Blocker { claim: it.claim, since: Some(it.since) });
        let holders = contest.holders.iter().filter(is_waiting).take(MAX_BLOCKERS);
        holders.map(|&claim| Blocker { claim, since: None }).chain(writer).collect()
    }

    /// The waits that must end before this one can, each with the blocker whose it is.
    fn edges(&self, wait: usize) -> Vec<(Blocker, usize)> {
        use Access::{Exclusive, Shared, Upgradable, Upgrade};
        let Some(&(contest, waiter)) = self.waits.get(wait) else { return Vec::new() };
        let is_in_the_way = |it: &&Blocker| match (waiter.claim.access, it.claim.access) {
            (own, _) if it.since.is_some() => {
                matches!(own, Shared | Upgradable) && self.is_settled(waiter)
            }
            (Shared, held) => held == Exclusive,
            (Upgradable, held) => held != Shared,
            (Upgrade, held) => held == Shared,
            _ => true,
        };
        let blockers = self.blockers.get(contest).into_iter().flatten().filter(is_in_the_way);
        blockers.flat_map(|it| self.waits_of(it.claim, contest).map(|next| (*it, next))).collect()
    }
}

/// A depth-first search, with a stack of its own since a chain of waits can be of any length. No wait is
/// in two of the cycles.
pub(super) fn find(contests: &[ContendedLock], now: u64) -> Vec<Vec<Step<'_>>> {
    struct PathStep {
        wait: usize,
        edges: Vec<(Blocker, usize)>,
        taken: Option<Blocker>,
    }
    let graph = Graph::new(contests, now);
    let step = |visit: PathStep| {
        let (contest, waiter) = *graph.waits.get(visit.wait)?;
        Some(Step { contest: contests.get(contest)?, waiter, blocker: visit.taken? })
    };
    // By wait: how deep on the path it was put.
    let (mut depths, mut cycles) = (HashMap::new(), Vec::new());
    for start in 0..graph.waits.len() {
        let (mut path, mut next) = (Vec::<PathStep>::new(), Some(start));
        loop {
            if let Some(wait) = next.take() {
                match depths.get(&wait).copied() {
                    None => {
                        depths.insert(wait, path.len());
                        path.push(PathStep { wait, edges: graph.edges(wait), taken: None });
                    }
                    Some(depth) if path.get(depth).is_some_and(|it| it.wait == wait) => {
                        cycles.push(path.drain(depth..).filter_map(step).collect());
                    }
                    Some(_) => {}
                }
            }
            let Some(visit) = path.last_mut() else { break };
            match visit.edges.pop() {
                Some((blocker, wait)) => (visit.taken, next) = (Some(blocker), Some(wait)),
                None => drop(path.pop()),
            }
        }
    }
    cycles
}
