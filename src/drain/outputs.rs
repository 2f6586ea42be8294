//! Outputs join the drain, change their filters and leave it, always between two passes.

use std::sync::Arc;
use std::sync::mpsc::Sender;
use std::time::Duration;

use super::sink::{Delivery, Sink};
use super::worker::{Pass, Route};
use super::worker_pool::{self, WorkerPool};
use super::{Categories, Selection};
use crate::encode::Tally;
use crate::record::gpu::MissingCounts;
use crate::record::recorder::Losses;
use crate::{Error, MisnestedScope, MissingCause, MissingStages, Report};

const BLOCKED: &str = "the destination was too slow or blocked, so events were left out of it";
const LACKS_COUNTERS: &str = "there are too many counters, so some start without their last value";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct OutputId(pub u64);

impl OutputId {
    pub const MAIN: Self = Self(0);
}

pub(crate) struct NewOutput {
    pub id: OutputId,
    pub sink: Box<dyn Sink>,
    /// `None` for a main output that starts alone.
    pub categories: Option<Categories>,
    /// Hears when it leaves.
    pub owner: Option<Sender<ClosedOutput>>,
}

/// An output that the drain has done with. Its last packets may still be in its queue.
#[derive(Clone)]
pub(crate) struct ClosedOutput {
    pub id: OutputId,
    report: Report,
    result: Result<(), Error>,
    queue: Option<Arc<dyn Delivery>>,
}

impl ClosedOutput {
    /// Waits for the queue, and counts what is left in it as lost.
    pub fn settle(mut self, patience: Duration) -> (Report, Result<(), Error>) {
        let Some(queue) = self.queue else { return (self.report, self.result) };
        let (delivered, (events, bytes)) = (queue.wait(patience), queue.abandon());
        self.report.events_written -= events;
        self.report.events_lost += events;
        self.report.bytes_written -= bytes;
        (self.report, self.result.and(delivered))
    }
}

struct Member {
    id: OutputId,
    owner: Option<Sender<ClosedOutput>>,
    /// What the rings had lost before it joined.
    earlier: Losses,
    missing_earlier: MissingCounts,
    lacks_counters: bool,
}

#[derive(Default)]
pub(super) struct Outputs(Vec<Member>);

impl Outputs {
    pub fn ids(&self) -> Vec<OutputId> {
        self.0.iter().map(|member| member.id).collect()
    }

    pub fn add(&mut self, workers: &mut WorkerPool, output: NewOutput, pass: Pass<'_>) {
        let NewOutput { id, mut sink, categories, owner } = output;
        if sink.shared_encoder().is_none() {
            workers.gather();
        }
        let selection = categories.map(|it| Selection::of(it, pass.context.catalog));
        let mut route = Route { output: id, selection: selection.unwrap_or_default(), sink };
        route.sink.start(pass.view(&route.selection));
        for worker in &mut workers.workers[1..] {
            let Some(mut branch) = worker_pool::branch(&mut route) else { break };
            if let Some((first, own)) =
                route.sink.shared_encoder().zip(branch.sink.shared_encoder())
            {
                worker.rings.iter().for_each(|ring| first.hand_over(ring.index, own));
            }
            worker.routes.push(branch);
        }
        workers.workers[0].routes.push(route);
        let (_, lacks_counters) = pass.live.lock().lacks_counters();
        let (earlier, missing_earlier) = (workers.losses(pass), pass.recorder.gpu.missing());
        self.0.push(Member { id, owner, earlier, missing_earlier, lacks_counters });
    }

    /// Changes what output `id` gets from now on.
    pub fn select(
        workers: &mut WorkerPool,
        id: OutputId,
        change: impl FnOnce(&mut Selection),
        pass: Pass<'_>,
    ) {
        let Some(Route { selection, .. }) = workers.workers[0].route(id) else { return };
        let new = selection.changed(change, pass.live.lock().all(), pass.context.catalog);
        let routes = workers.workers.iter_mut().filter_map(|worker| worker.route(id));
        routes.for_each(|route| route.selection.adopt(&new));
    }

    /// Ends the first worker's pass. An output that is blocked is left out of the next.
    pub fn end_pass(&self, workers: &mut WorkerPool, pass: Pass<'_>) {
        let in_rings = workers.losses(pass).events;
        for Member { id, earlier, .. } in &self.0 {
            let branches = workers.workers[1..].iter_mut().filter_map(|worker| worker.route(*id));
            let by_helpers: u64 = branches.map(|it| it.sink.tally().lost + it.selection.lost).sum();
            let Some(Route { selection, sink, .. }) = workers.workers[0].route(*id) else {
                continue;
            };
            let lost = in_rings.saturating_sub(earlier.events) + by_helpers + selection.lost;
            sink.end_pass(lost, pass.view(selection));
            if sink.as_stream().is_some_and(|it| it.is_blocked()) != selection.is_paused {
                Self::select(workers, *id, |new| new.is_paused = !new.is_paused, pass);
            }
        }
    }

    /// The destination is closed by the time that anyone hears of it, unless it has a queue.
    pub fn remove(
        &mut self,
        workers: &mut WorkerPool,
        id: OutputId,
        pass: Pass<'_>,
    ) -> Option<ClosedOutput> {
        let losses = workers.losses(pass);
        let Member { owner, earlier, missing_earlier, lacks_counters, .. } =
            self.0.extract_if(.., |it| it.id == id).next()?;
        let workers = workers.workers.iter_mut();
        let mut routes: Vec<_> = workers
            .filter_map(|it| it.routes.extract_if(.., |it| it.output == id).next())
            .collect();
        let tally = |routes: &[Route]| {
            routes.iter().map(|it| it.sink.tally()).fold(Tally::default(), Tally::add)
        };
        let in_rings = losses.events.saturating_sub(earlier.events);
        let arguments_lost = tally(&routes).lost_arguments + losses.arguments - earlier.arguments;
        let while_blocked: u64 = routes.iter().map(|route| route.selection.lost).sum();
        let causes = pass.recorder.problems().filter(|_| id == OutputId::MAIN || in_rings != 0);
        let causes = causes.chain((while_blocked != 0).then_some(BLOCKED));
        let causes: Vec<_> =
            causes.chain(lacks_counters.then_some(LACKS_COUNTERS)).map(str::to_owned).collect();

        let arguments =
            (arguments_lost != 0).then(|| format!("{arguments_lost} arguments found no room"));
        let gaps = causes.iter().cloned().chain(arguments).collect();
        let first = routes.first_mut()?;
        let result = first.sink.close(gaps, pass.view(&first.selection));
        let queue = first.sink.queue();

        let tally = tally(&routes);
        let misnested = tally.misnested.iter().filter_map(|(&id, &count)| {
            let site = pass.context.catalog.site(id)?;
            let (name, file) = (site.title().to_owned(), site.file.clone());
            Some(MisnestedScope { name, file, line: site.line, count })
        });
        let missing_stages = missing_since(missing_earlier, pass.recorder.gpu.missing());
        let gpu_causes = missing_stages.iter().filter(|it| it.cause.is_problem());
        let report = Report {
            events_written: tally.written,
            events_lost: tally.lost + in_rings + while_blocked,
            arguments_lost,
            bytes_written: tally.bytes,
            waits: tally.waits,
            starts_not_kept: tally.starts_not_kept,
            misnested_scopes: misnested.collect(),
            problems: causes.into_iter().chain(gpu_causes.map(ToString::to_string)).collect(),
            missing_stages,
            ..Report::default()
        };
        drop(routes);
        let closed = ClosedOutput { id, report, result, queue };
        owner.into_iter().for_each(|owner| drop(owner.send(closed.clone())));
        Some(closed)
    }
}

fn missing_since(earlier: MissingCounts, now: MissingCounts) -> Vec<MissingStages> {
    let since =
        |cause| MissingStages { cause, count: now[cause as usize] - earlier[cause as usize] };
    MissingCause::ALL.into_iter().map(since).filter(|it| it.count != 0).collect()
}
