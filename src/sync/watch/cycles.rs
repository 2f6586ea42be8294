//! Finds the waits that wait for each other.

use std::collections::{HashMap, HashSet};
use std::ptr;

use super::holder::Holder;
use super::queues::{ContendedLock, Waiter};
use super::wait_graph::{Evidence, Link, WaitGraph};

/// A wait, and who is in its way.
#[derive(Clone, Copy)]
pub(super) struct Step<'a> {
    pub contest: &'a ContendedLock,
    pub waiter: &'a Waiter,
    pub blocker: Holder,
}

/// Each list has the shortest first.
pub(super) struct Cycles<'a> {
    pub deadlocks: Vec<Vec<Step<'a>>>,
    /// Those that rest on something that solco cannot see, among the other locks.
    pub unconfirmed: Vec<Vec<Step<'a>>>,
}

pub(super) fn find(contests: &[ContendedLock], now: u64) -> Cycles<'_> {
    let deadlocks = search(contests, Evidence::Confirmed, now);
    let known: HashSet<_> =
        deadlocks.iter().flatten().map(|it| ptr::from_ref(it.contest)).collect();
    let mut unconfirmed = search(contests, Evidence::Unconfirmed, now);
    unconfirmed.retain(|steps| steps.iter().all(|it| !known.contains(&ptr::from_ref(it.contest))));
    Cycles { deadlocks, unconfirmed }
}

/// A depth-first search, with a stack of its own since a chain of waits can be of any length. No wait is
/// in two of the cycles.
fn search(contests: &[ContendedLock], least: Evidence, now: u64) -> Vec<Vec<Step<'_>>> {
    struct PathStep {
        wait: usize,
        edges: Vec<Link>,
        taken: Option<Holder>,
    }
    let graph = WaitGraph::new(contests, least, now);
    let step = |visit: PathStep| {
        let wait = graph.waits.get(visit.wait)?;
        Some(Step { contest: contests.get(wait.lock)?, waiter: wait.waiter, blocker: visit.taken? })
    };
    // By wait: how deep on the path it was put.
    let (mut depths, mut cycles) = (HashMap::new(), Vec::<Vec<_>>::new());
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
                Some(link) => (visit.taken, next) = (Some(link.blocker), Some(link.next)),
                None => drop(path.pop()),
            }
        }
    }
    // All holders of a semaphore that is used up are in one deadlock, which one cycle shows.
    let mut semaphores = HashSet::new();
    cycles.retain(|steps| {
        only_semaphore(steps).is_none_or(|it| semaphores.insert(ptr::from_ref(it)))
    });
    cycles.sort_by_key(Vec::len);
    cycles
}

/// The semaphore that all `steps` wait for.
fn only_semaphore<'a>(steps: &[Step<'a>]) -> Option<&'a ContendedLock> {
    let first = steps.first()?.contest;
    (first.is_semaphore() && steps.iter().all(|it| ptr::eq(it.contest, first))).then_some(first)
}
