//! Sets the runs of both sides against each other, row by row.

use std::collections::BTreeSet;

use super::calls::Calls;
use super::noise::{self, Estimate, FEWEST_CALLS, Measure, Samples};
use super::run::Run;
use crate::names::RowName;

/// How often noise alone may make anything in a table count as slower.
const FALSE_ALARMS: f64 = 0.01;
/// A function with fewer samples than this in every run is left out.
const FEWEST_SAMPLES: u64 = 10;
/// With fewer calls, p99 is the slowest one.
const FEWEST_CALLS_FOR_P99: u64 = 100;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
#[serde(rename_all = "lowercase")]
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
    pub unfinished: f64,
    /// Of one call, or of all samples.
    pub nanos: f64,
}

/// One measure of one row.
pub struct Finding {
    pub measure: Measure,
    pub estimate: Estimate,
    pub noise: Option<f64>,
    pub verdict: Verdict,
}

pub struct Row<'a> {
    pub name: &'a RowName,
    pub before: Option<Side>,
    pub after: Option<Side>,
    /// The one that decides comes first. There are none unless both sides have the row.
    pub findings: Vec<Finding>,
}

pub struct Comparison<'a> {
    pub runs_before: usize,
    pub runs_after: usize,
    pub limit: Option<f64>,
    pub slices: Vec<Row<'a>>,
    pub functions: Vec<Row<'a>>,
    /// Whether the functions' figures are times, and not only counts of samples.
    pub functions_have_times: bool,
    /// The share of the CPU time that their samples stand for, in the run where that is least.
    pub sample_coverage: Option<f64>,
}

fn mean(values: impl ExactSizeIterator<Item = f64>) -> f64 {
    let count = values.len();
    values.sum::<f64>() / count as f64
}

impl Finding {
    fn new(measure: Measure, estimate: Estimate) -> Self {
        Self { measure, estimate, noise: None, verdict: Verdict::Unsure }
    }

    fn judge(&mut self, chance: f64, measures: usize, limit: Option<f64>) {
        self.noise = self.estimate.noise(chance, measures);
        let Some(noise) = self.noise else { return };
        self.verdict = match self.estimate.change() {
            change if change > noise && limit.is_some_and(|it| change > it) => Verdict::Regression,
            change if change > noise => Verdict::Slower,
            change if change < -noise => Verdict::Faster,
            _ => Verdict::Same,
        };
    }
}

impl Row<'_> {
    pub fn verdict(&self) -> Verdict {
        match self.findings.first() {
            Some(finding) => finding.verdict,
            None if self.before.is_none() => Verdict::New,
            None => Verdict::Gone,
        }
    }

    /// The measures that have its verdict, if that is a change.
    pub fn moved(&self) -> impl Iterator<Item = Measure> {
        let has_moved =
            |it: &&Finding| it.verdict == self.verdict() && it.verdict <= Verdict::Faster;
        self.findings.iter().filter(has_moved).map(|it| it.measure)
    }

    /// The times before and after that its verdict rests on.
    pub fn times(&self) -> [Option<f64>; 2] {
        match self.findings.first() {
            Some(Finding { estimate, .. }) => [Some(estimate.before), Some(estimate.after)],
            None => [self.before, self.after].map(|side| side.map(|it| it.nanos)),
        }
    }

    /// How much time it gains or loses in a run.
    fn weight(&self, is_per_call: bool) -> f64 {
        let total = |side: Side| if is_per_call { side.nanos * side.count } else { side.nanos };
        let [before, after] = [self.before, self.after].map(|side| side.map_or(0.0, total));
        if self.verdict() == Verdict::Same { before } else { (after - before).abs() }
    }

    fn is_judged(&self) -> bool {
        self.findings.iter().any(|it| it.estimate.can_be_judged())
    }
}

/// Gives each row its verdict, and sorts them by that and by how much they matter.
fn judge(rows: &mut [Row<'_>], limit: Option<f64>, is_per_call: bool) {
    // The more rows, the likelier it is that one is far out by chance.
    let chance = FALSE_ALARMS / rows.iter().filter(|row| row.is_judged()).count() as f64;
    for row in rows.iter_mut() {
        let measures = row.findings.len();
        row.findings.iter_mut().for_each(|finding| finding.judge(chance, measures, limit));
        row.findings.sort_by_key(|it| (it.verdict, it.measure));
    }
    rows.sort_by(|a, b| {
        a.verdict().cmp(&b.verdict()).then(b.weight(is_per_call).total_cmp(&a.weight(is_per_call)))
    });
}

/// If all calls used to end, and in each run one now goes on for over twice as long as any of those.
fn hang(before: &[&Calls], after: &[&Calls]) -> Option<Finding> {
    let slowest = before.iter().map(|run| run.slowest).max()?.max(1);
    let so_far = after.iter().map(|run| run.longest_unfinished).min()?;
    let is_hang = before.iter().all(|run| run.unfinished == 0) && so_far / 2 > slowest;
    is_hang.then(|| {
        Finding::new(Measure::Unfinished, Estimate::certain(slowest as f64, so_far as f64))
    })
}

fn slice_row<'a>(name: &'a RowName, before: &[&Calls], after: &[&Calls]) -> Row<'a> {
    let side = |runs: &[&Calls]| {
        (!runs.is_empty()).then(|| Side {
            count: mean(runs.iter().map(|it| it.count as f64)),
            unfinished: mean(runs.iter().map(|it| it.unfinished as f64)),
            nanos: mean(runs.iter().map(|it| it.mean())),
        })
    };
    let mut findings = Vec::new();
    if !before.is_empty() && !after.is_empty() {
        let fewest = before.iter().chain(after).map(|run| run.count).min().unwrap_or(0);
        let needs = [
            (Measure::Total, 0),
            (Measure::Median, FEWEST_CALLS),
            (Measure::P99, FEWEST_CALLS_FOR_P99),
        ];
        for (measure, _) in needs.into_iter().filter(|(_, calls)| fewest >= *calls) {
            findings.push(Finding::new(measure, noise::of_slice(measure, [before, after])));
        }
        findings.extend(hang(before, after));
    }
    Row { name, before: side(before), after: side(after), findings }
}

fn slice_rows<'a>(before: &'a [Run], after: &'a [Run]) -> Vec<Row<'a>> {
    let names: BTreeSet<_> = before.iter().chain(after).flat_map(|run| run.slices.keys()).collect();
    let row = |name| {
        let [old, new]: [Vec<&Calls>; 2] = [before, after]
            .map(|runs| runs.iter().filter_map(|run| run.slices.get(name)).collect());
        slice_row(name, &old, &new)
    };
    names.into_iter().map(row).collect()
}

/// Both sides have samples.
fn function_rows<'a>(sides: [&[&'a Run]; 2], has_times: bool) -> Vec<Row<'a>> {
    let functions = sides.into_iter().flatten().flat_map(|run| &run.functions);
    let names: BTreeSet<_> =
        functions.filter(|it| *it.1 >= FEWEST_SAMPLES).map(|it| it.0).collect();
    let row = |name| {
        let of_run = |run: &&Run| Samples {
            count: run.functions.get(name).copied().unwrap_or(0),
            nanos: run.sample_nanos.filter(|_| has_times).unwrap_or(1.0),
        };
        let [old, new]: [Vec<_>; 2] = sides.map(|runs| runs.iter().map(of_run).collect());
        let side = |runs: &[Samples]| {
            let count = mean(runs.iter().map(|it| it.count as f64));
            let nanos = mean(runs.iter().map(|it| it.count as f64 * it.nanos));
            (count != 0.0).then_some(Side { count, unfinished: 0.0, nanos })
        };
        let (before, after) = (side(&old), side(&new));
        let finding = before
            .and(after)
            .map(|_| Finding::new(Measure::Total, noise::of_function([&old, &new])));
        Row { name, before, after, findings: finding.into_iter().collect() }
    };
    names.into_iter().map(row).collect()
}

impl<'a> Comparison<'a> {
    pub fn of(before: &'a [Run], after: &'a [Run], limit: Option<f64>) -> Self {
        let mut slices = slice_rows(before, after);
        judge(&mut slices, limit, true);

        let [old, new]: [Vec<&Run>; 2] = [before, after]
            .map(|runs| runs.iter().filter(|run| !run.functions.is_empty()).collect());
        let functions_have_times = old.iter().chain(&new).all(|run| run.sample_nanos.is_some());
        let mut functions = match old.is_empty() || new.is_empty() {
            true => Vec::new(),
            false => function_rows([&old, &new], functions_have_times),
        };
        // Time moves between functions whenever inlining does, so they decide only where no slice can.
        judge(&mut functions, limit.filter(|_| !slices.iter().any(Row::is_judged)), false);
        let coverages: Option<Vec<_>> =
            old.iter().chain(&new).map(|run| run.sample_coverage).collect();
        let sample_coverage = coverages.and_then(|all| all.into_iter().reduce(f64::min));
        let (runs_before, runs_after) = (before.len(), after.len());
        Self {
            runs_before,
            runs_after,
            limit,
            slices,
            functions,
            functions_have_times,
            sample_coverage,
        }
    }

    fn rows(&self) -> impl Iterator<Item = &Row<'a>> {
        self.slices.iter().chain(&self.functions)
    }

    pub fn has_judged_any(&self) -> bool {
        self.rows().any(Row::is_judged)
    }

    pub fn regressions(&self) -> u64 {
        self.rows().filter(|row| row.verdict() == Verdict::Regression).count() as u64
    }

    /// The slices whose total or median lies above the limit, though that may be noise.
    pub fn unjudged_above_limit(&self) -> u64 {
        let is_above = |it: &Finding| {
            it.measure != Measure::P99
                && self.limit.is_some_and(|limit| it.estimate.change() > limit)
        };
        let passed = self.slices.iter().filter(|row| row.verdict() != Verdict::Regression);
        passed.filter(|row| row.findings.iter().any(is_above)).count() as u64
    }
}

#[cfg(test)]
#[path = "../../benches/noise/cases.rs"]
mod cases;

#[cfg(test)]
mod tests {
    use super::cases::{CASES, SLICES};
    use super::*;

    #[test]
    fn identical_runs_pass_and_regressions_of_a_fifth_are_caught() {
        let names =
            SLICES.map(|name| RowName { name: name.into(), category: String::new(), group: None });
        let (mut random, pairs) =
            (fastrand::Rng::with_seed(1), solco_test_support::rounds(20, 200));
        let (mut false_alarms, mut misses) = (Vec::new(), Vec::new());
        for case in CASES {
            let mut fails = || {
                let [before, after] = case.runs(&mut random).map(|side| -> Vec<Run> {
                    let calls = |durations: Vec<u64>| {
                        let mut calls = Calls::default();
                        durations.into_iter().for_each(|nanos| calls.add(nanos));
                        calls
                    };
                    let slices = |run: [_; 2]| names.iter().cloned().zip(run.map(calls)).collect();
                    side.into_iter()
                        .map(|run| Run { slices: slices(run), ..Run::default() })
                        .collect()
                });
                let comparison = Comparison::of(&before, &after, Some(0.1));
                let moved = comparison.slices[0].moved().map(|it| format!("{it:?}").to_lowercase());
                comparison.regressions() != 0
                    && case.moves.is_none_or(|it| moved.collect::<Vec<_>>().contains(&it.into()))
            };
            let share = (0..pairs).filter(|_| fails()).count() as f64 / pairs as f64;
            println!("{}, {} a side: {share} fail", case.title, case.runs);
            match case.moves {
                None => false_alarms.push(share),
                Some(_) => misses.push(1.0 - share),
            }
        }
        // One case has too few pairs to be held to the goal on its own.
        for (shares, goal) in [(false_alarms, 0.01), (misses, 0.05)] {
            let are_near = shares.iter().all(|share| *share <= goal + 0.11);
            assert!(are_near && mean(shares.iter().copied()) <= goal, "{shares:?}");
        }
    }
}
