//! Sets the runs of both sides against each other, row by row.

use std::collections::BTreeSet;

use super::noise::{self, Estimate};
use super::run::{Batches, Run};
use crate::names::RowName;

/// How often noise alone may make any row of a table count as slower.
const FALSE_ALARMS: f64 = 0.02;
/// A function with fewer samples than this in every run is left out.
const FEWEST_SAMPLES: u64 = 10;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    /// Slower by more than the limit.
    Regression,
    Slower,
    Faster,
    New,
    Gone,
    /// There is too little to tell its noise from.
    Unsure,
    Same,
}

/// The mean of a side's runs.
#[derive(Clone, Copy)]
pub struct Side {
    /// Of calls or samples.
    pub count: f64,
    /// Of one call, or of all samples. `None` if the trace does not tell the time between samples.
    pub nanos: Option<f64>,
}

pub struct Row<'a> {
    pub name: &'a RowName,
    pub before: Option<Side>,
    pub after: Option<Side>,
    estimate: Option<Estimate>,
    /// Both as fractions.
    pub change: Option<f64>,
    pub noise: Option<f64>,
    pub verdict: Verdict,
}

pub struct Comparison<'a> {
    pub runs: (usize, usize),
    pub limit: Option<f64>,
    pub slices: Vec<Row<'a>>,
    pub functions: Vec<Row<'a>>,
}

fn mean(values: impl ExactSizeIterator<Item = f64>) -> f64 {
    let count = values.len();
    values.sum::<f64>() / count as f64
}

impl<'a> Row<'a> {
    fn new(
        name: &'a RowName,
        [before, after]: [Option<Side>; 2],
        estimate: impl FnOnce() -> Estimate,
    ) -> Self {
        let estimate = before.and(after).map(|_| estimate());
        let verdict = if before.is_none() {
            Verdict::New
        } else if after.is_none() {
            Verdict::Gone
        } else {
            Verdict::Unsure
        };
        Self {
            name,
            before,
            after,
            estimate,
            change: estimate.map(|it| it.change.exp_m1()),
            noise: None,
            verdict,
        }
    }

    /// How much time it gains or loses in a run.
    fn weight(&self, is_per_call: bool) -> f64 {
        let total = |side: Side| {
            side.nanos
                .map_or(side.count, |nanos| if is_per_call { nanos * side.count } else { nanos })
        };
        let [before, after] = [self.before, self.after].map(|side| side.map_or(0.0, total));
        if self.verdict == Verdict::Same { before } else { (after - before).abs() }
    }
}

/// Gives each row its verdict, and sorts them by that and by how much they matter.
fn judge(rows: &mut [Row<'_>], limit: Option<f64>, is_per_call: bool) {
    // The more rows, the likelier it is that one is far out by chance.
    let chance = FALSE_ALARMS
        / rows.iter().filter(|row| row.estimate.is_some_and(|it| it.error.is_some())).count()
            as f64;
    for row in rows.iter_mut() {
        let Some((change, noise)) =
            row.estimate.and_then(|it| Some((it.change, it.noise(chance)?)))
        else {
            continue;
        };
        row.noise = Some(noise.exp_m1());
        row.verdict = match change {
            _ if change > noise && limit.is_some_and(|limit| change.exp_m1() > limit) => {
                Verdict::Regression
            }
            _ if change > noise => Verdict::Slower,
            _ if change < -noise => Verdict::Faster,
            _ => Verdict::Same,
        };
    }
    rows.sort_by(|a, b| {
        a.verdict.cmp(&b.verdict).then(b.weight(is_per_call).total_cmp(&a.weight(is_per_call)))
    });
}

fn slice_rows<'a>(before: &'a [Run], after: &'a [Run]) -> Vec<Row<'a>> {
    let names: BTreeSet<_> = before.iter().chain(after).flat_map(|run| run.slices.keys()).collect();
    let row = |name| {
        let [old, new]: [Vec<&Batches>; 2] = [before, after]
            .map(|runs| runs.iter().filter_map(|run| run.slices.get(name)).collect());
        let side = |runs: &[&Batches]| {
            let (count, total) = (
                mean(runs.iter().map(|it| it.count as f64)),
                mean(runs.iter().map(|it| it.total as f64)),
            );
            (!runs.is_empty()).then_some(Side { count, nanos: Some(total / count) })
        };
        Row::new(name, [side(&old), side(&new)], || noise::of_slice(&old, &new))
    };
    names.into_iter().map(row).collect()
}

fn function_rows<'a>(before: &'a [Run], after: &'a [Run]) -> Vec<Row<'a>> {
    let [before, after]: [Vec<&Run>; 2] =
        [before, after].map(|runs| runs.iter().filter(|run| !run.functions.is_empty()).collect());
    let all =
        || before.iter().chain(&after).copied().filter(|_| !before.is_empty() && !after.is_empty());
    let names: BTreeSet<_> = all()
        .flat_map(|run| &run.functions)
        .filter(|it| *it.1 >= FEWEST_SAMPLES)
        .map(|it| it.0)
        .collect();
    let has_times = all().all(|run| run.sample_nanos.is_some());
    let row = |name| {
        let of_run = |run: &&Run| {
            (
                run.functions.get(name).copied().unwrap_or(0),
                run.sample_nanos.filter(|_| has_times).unwrap_or(1.0),
            )
        };
        let [old, new]: [Vec<_>; 2] =
            [&before, &after].map(|runs| runs.iter().map(of_run).collect());
        let side = |runs: &[(u64, f64)]| {
            let (count, nanos) = (
                mean(runs.iter().map(|it| it.0 as f64)),
                mean(runs.iter().map(|it| it.0 as f64 * it.1)),
            );
            (count != 0.0).then_some(Side { count, nanos: has_times.then_some(nanos) })
        };
        Row::new(name, [side(&old), side(&new)], || noise::of_function(&old, &new))
    };
    names.into_iter().map(row).collect()
}

impl<'a> Comparison<'a> {
    pub fn of(before: &'a [Run], after: &'a [Run], limit: Option<f64>) -> Self {
        let (mut slices, mut functions) = (slice_rows(before, after), function_rows(before, after));
        judge(&mut slices, limit, true);
        // Time moves between functions whenever inlining does, so they decide only where no slice can.
        judge(
            &mut functions,
            limit.filter(|_| slices.iter().all(|row| row.noise.is_none())),
            false,
        );
        Self { runs: (before.len(), after.len()), limit, slices, functions }
    }

    fn rows(&self) -> impl Iterator<Item = &Row<'a>> {
        self.slices.iter().chain(&self.functions)
    }

    pub fn has_judged_any(&self) -> bool {
        self.rows().any(|row| row.noise.is_some())
    }

    pub fn regressions(&self) -> u64 {
        self.rows().filter(|row| row.verdict == Verdict::Regression).count() as u64
    }

    pub fn unjudged_above_limit(&self) -> u64 {
        let is_above = |row: &&Row<'_>| {
            row.change.zip(self.limit).is_some_and(|(change, limit)| change > limit)
        };
        self.slices
            .iter()
            .filter(|row| matches!(row.verdict, Verdict::Unsure | Verdict::Same))
            .filter(is_above)
            .count() as u64
    }
}
