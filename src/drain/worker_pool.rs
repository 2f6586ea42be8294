//! The drain's workers, their threads, and how the rings are shared among them.

use std::sync::Arc;
use std::time::Duration;

use super::growth::{Growth, Usage};
use super::helpers::HelperThread;
use super::worker::{Pass, Route, Worker};
use super::{Selection, Shared};
use crate::record::recorder::Losses;
use crate::record::ring_reader::RingReader;
use crate::{clock, os};

/// A backlog, in words, that takes several times as long to encode as a thread does to wake.
const WORTH_A_THREAD: usize = 32 << 10;

pub(super) struct WorkerPool {
    /// The first works on the drain's thread. It has the common ring and a route to every output.
    pub workers: Vec<Worker>,
    /// For the other workers, in their order.
    helpers: Vec<HelperThread>,
    /// How many workers the session asked for. Without that, they are added as they are needed.
    fixed: Option<usize>,
    growth: Growth,
    shared: Arc<Shared>,
}

/// A route to the same output for another worker, if the output can have one.
pub(super) fn branch(route: &mut Route) -> Option<Route> {
    let mut selection = Selection::default();
    selection.adopt(&route.selection);
    Some(Route { output: route.output, selection, sink: route.sink.as_stream()?.helper()? })
}

impl WorkerPool {
    pub fn new(fixed: Option<usize>, shared: Arc<Shared>) -> Self {
        let (workers, helpers) = (vec![Worker::default()], Vec::new());
        Self { workers, helpers, fixed, growth: Growth::default(), shared }
    }

    pub fn hire_fixed(&mut self) {
        (1..self.fixed.unwrap_or(1)).for_each(|_| self.hire());
    }

    pub fn rings(&self) -> impl Iterator<Item = &RingReader> + Clone {
        self.workers.iter().flat_map(|worker| &worker.rings)
    }

    pub fn losses(&self, pass: Pass<'_>) -> Losses {
        Losses::read(&pass.recorder.losses, self.rings().map(RingReader::ring))
    }

    /// Whether every output can take packets from several workers.
    fn can_share(&mut self) -> bool {
        self.workers[0].routes.iter_mut().all(|route| route.sink.shared_encoder().is_some())
    }

    /// Gives all rings to the first worker.
    pub fn gather(&mut self) {
        let [first, others @ ..] = &mut self.workers[..] else { return };
        for other in others {
            (0..other.rings.len()).for_each(|_| other.hand_over(0, first));
        }
    }

    /// Drains every ring up to its mark. The first worker has yet to end its pass.
    pub fn drain(&mut self, pass: Pass<'_>) {
        let is_behind = self.rings().any(|it| it.backlog() >= it.ring().capacity() / 2);
        let busy_rings =
            self.rings().filter(|it| it.backlog() >= it.ring().capacity() / 64).count();
        let can_share = self.can_share();
        if can_share {
            self.balance();
        }

        let lend = |(worker, helper): (Worker, &HelperThread)| {
            if worker.backlog() < WORTH_A_THREAD {
                return Some(worker);
            }
            helper.start_pass(worker);
            None
        };
        let kept: Vec<_> = self.workers.drain(1..).zip(&self.helpers).map(lend).collect();
        self.workers[0].drain(pass);
        for (mut kept, helper) in kept.into_iter().zip(&self.helpers) {
            kept.iter_mut().for_each(|worker| worker.drain_and_write(pass));
            self.workers.push(kept.unwrap_or_else(|| helper.end_pass()));
        }

        if is_behind && can_share && busy_rings > self.workers.len() && self.fixed.is_none() {
            self.grow_if_it_helps();
        } else {
            self.growth.note_keeping_up();
        }
    }

    /// Moves rings from the worker with most to do to the one with least, while that is worth their
    /// starting new sequences.
    fn balance(&mut self) {
        let mut loads: Vec<_> = self.workers.iter().map(Worker::backlog).collect();
        loop {
            let by_load = || (0..loads.len()).map(|at| (loads[at], at));
            let (Some((most, from)), Some((least, to))) = (by_load().max(), by_load().min()) else {
                return;
            };
            let Ok([giver, taker]) = self.workers.get_disjoint_mut([from, to]) else { return };
            let gap = most - least;
            // The first worker keeps the common ring, whose sequence also shows the losses.
            let movable = giver.rings.iter().enumerate().filter(|(_, ring)| ring.index != 0);
            let backlogs = movable.map(|(at, ring)| (ring.backlog(), at));
            let helpful = backlogs.filter(|(backlog, _)| (1..=gap / 4 * 3).contains(backlog));
            let Some((backlog, at)) = helpful.max().filter(|_| gap >= WORTH_A_THREAD) else {
                return;
            };
            giver.hand_over(at, taker);
            (loads[from], loads[to]) = (most - backlog, least + backlog);
        }
    }

    fn grow_if_it_helps(&mut self) {
        self.workers[0].note_cpu_time();
        let usage = Usage {
            wall: Duration::from_nanos(clock::boot_nanos()),
            process_cpu: os::cpu_time().unwrap_or_default(),
            drain_cpu: self.workers.iter().map(|worker| worker.cpu_time).sum(),
        };
        let cores = || std::thread::available_parallelism().map_or(1, usize::from);
        if self.growth.wants_worker(usage, self.workers.len(), cores) {
            self.hire();
        }
    }

    fn hire(&mut self) {
        if let Some(helper) = HelperThread::spawn(Arc::clone(&self.shared)) {
            let mut worker = Worker::default();
            worker.routes.extend(self.workers[0].routes.iter_mut().filter_map(branch));
            self.workers.push(worker);
            self.helpers.push(helper);
        }
    }
}
