//! The critical path: the chain of work and waits that decided a call's length.
//!
//! The sweep notes a call's [`graph`]. [`waits`] and [`schedule`] cut each of its strands into segments, and walk back
//! through those. [`replay`] does the same for `--what-if`.

pub mod graph;
mod replay;
mod schedule;
mod waits;

use std::collections::BTreeMap;

use graph::{Activity, Graph};
use replay::Joins;
use schedule::Schedule;
pub use schedule::{Phase, Step};

use super::account::PartId;

/// Steps with the same one are added up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct StepKey {
    pub name: usize,
    pub phase: Phase,
    /// 0 for the call's own process.
    pub pid: u32,
}

#[derive(Clone, Copy, Default)]
pub struct StepSum {
    pub nanos: u64,
    /// Each step's time, multiplied by where in its call the step lies, from 0 to 1.
    pub moment: f64,
}

/// What this lacks of the calls' time is their own work.
#[derive(Default)]
pub struct PathSum(pub BTreeMap<StepKey, StepSum>);

impl PathSum {
    fn add(&mut self, key: StepKey, more: StepSum) {
        let sum = self.0.entry(key).or_default();
        (sum.nanos, sum.moment) = (sum.nanos.saturating_add(more.nanos), sum.moment + more.moment);
    }

    fn of(steps: &[Step], graph: &Graph) -> Self {
        let (mut sum, start) = (Self::default(), graph.root.times.start);
        let length = steps.last().map_or(1, |last| last.times.end - start) as f64;
        for step in steps {
            let (nanos, middle) =
                (step.times.end - step.times.start, step.times.start.midpoint(step.times.end));
            sum.add(
                key_of(step, graph),
                StepSum { nanos, moment: nanos as f64 * (middle - start) as f64 / length },
            );
        }
        sum
    }

    fn add_all(&mut self, other: &Self) {
        other.0.iter().for_each(|(key, more)| self.add(*key, *more));
    }
}

fn key_of(step: &Step, graph: &Graph) -> StepKey {
    let pid = graph.strand(step.strand).pid;
    StepKey { name: step.name, phase: step.phase, pid: if pid == graph.root.pid { 0 } else { pid } }
}

/// What the paths of one call, or of many, come to.
#[derive(Default)]
pub struct Paths {
    pub sum: PathSum,
    /// Only those of one call are kept.
    pub steps: Vec<(StepKey, std::ops::Range<u64>)>,
    /// For the parts with a line: the weight of their samples on the path, and that of all.
    pub samples: BTreeMap<PartId, (f64, f64)>,
    /// With `--what-if`: the length, the same if children that were done early are not waited for, and the new path.
    pub predicted: u64,
    pub predicted_without_joins: u64,
    pub predicted_sum: PathSum,
    /// How long the threads that worked for it waited for a CPU.
    pub runnable: u64,
    /// Whether threads worked side by side, and the trace lacks their states.
    pub has_guesses: bool,
    pub is_partial: bool,
}

impl Paths {
    #[inline]
    pub fn of(graph: &mut Graph, predicts: bool) -> Self {
        let nanos = graph.root.times.end.saturating_sub(graph.root.times.start);
        let is_one_poll = |it: &graph::Interval| {
            matches!(it.activity, Activity::Poll { .. }) && it.times == graph.root.times
        };
        if graph.others.is_empty() && graph.intervals.iter().all(is_one_poll) {
            let predicted = (nanos as f64 * graph.root.label.factor.unwrap_or(1.0)) as u64;
            return Self { predicted, predicted_without_joins: predicted, ..Self::default() };
        }
        Self::of_parts(graph, predicts)
    }

    #[inline(never)]
    fn of_parts(graph: &mut Graph, predicts: bool) -> Self {
        let schedule = Schedule::of(graph);
        let steps = schedule.critical_path();
        let is_guessed =
            |it: &graph::Strand| !it.has_states && matches!(it.lane, Some(graph::Lane::Thread(..)));
        let mut paths = Self {
            sum: PathSum::of(&steps, graph),
            steps: steps.iter().map(|step| (key_of(step, graph), step.times.clone())).collect(),
            has_guesses: graph.others.iter().any(|it| is_guessed(it) && !it.is_remote),
            is_partial: graph.is_partial,
            runnable: graph.runnable,
            ..Self::default()
        };
        paths.weigh_samples(&steps, graph);
        if predicts {
            let [joined, unjoined] =
                [Joins::AtOnce, Joins::OnlyInWaits].map(|joins| schedule.replay(joins));
            [paths.predicted, paths.predicted_without_joins] =
                [&joined, &unjoined].map(|it| it.times().end - it.times().start);
            paths.predicted_sum = PathSum::of(&joined.critical_path(), graph);
        }
        paths
    }

    fn weigh_samples(&mut self, steps: &[Step], graph: &Graph) {
        for interval in &graph.intervals {
            let Activity::Sample(part, weight) = interval.activity else { continue };
            let (start, end) = (interval.times.start, interval.times.end);
            let later = &steps[steps.partition_point(|it| it.times.end <= start)..];
            let own = later
                .iter()
                .take_while(|it| it.times.start < end)
                .filter(|it| it.strand == interval.strand);
            let nanos: u64 = own.map(|it| it.times.end.min(end) - it.times.start.max(start)).sum();
            let (on_path, all) = self.samples.entry(part).or_default();
            *on_path += weight as f64 * nanos as f64 / (end - start) as f64;
            *all += weight as f64;
        }
    }

    #[inline]
    pub fn add_all(&mut self, other: &Self) {
        self.predicted = self.predicted.saturating_add(other.predicted);
        self.predicted_without_joins =
            self.predicted_without_joins.saturating_add(other.predicted_without_joins);
        if other.steps.is_empty() {
            return;
        }
        self.sum.add_all(&other.sum);
        self.predicted_sum.add_all(&other.predicted_sum);
        for (part, (on_path, all)) in &other.samples {
            let sum = self.samples.entry(*part).or_default();
            *sum = (sum.0 + on_path, sum.1 + all);
        }
        self.runnable = self.runnable.saturating_add(other.runnable);
        self.has_guesses |= other.has_guesses;
        self.is_partial |= other.is_partial;
    }
}
