//! The fields of `solco diff --json`.

use serde::Serialize;

use super::compare::{self, Comparison, Finding, Verdict};
use super::noise::Measure;
use crate::names::RowName;

#[derive(Serialize)]
pub struct Answer<'a> {
    runs_before: usize,
    runs_after: usize,
    /// How many rows are.
    regressions: u64,
    /// The worst verdict first.
    slices: Vec<Row<'a>>,
    functions: Vec<Row<'a>>,
    /// The share of the CPU time that their samples stand for, in the run where that is least.
    sample_coverage: Option<f64>,
    warnings: Vec<&'a str>,
}

/// Its times, change and noise are those of its first measure, which decides.
#[derive(Serialize)]
struct Row<'a> {
    #[serde(flatten)]
    name: &'a RowName,
    /// `regression`, `slower`, `faster`, `new`, `gone`, `unsure` or `same`.
    verdict: Verdict,
    /// The measures that have changed in that way.
    moved: Vec<Measure>,
    before: Option<Side>,
    after: Option<Side>,
    /// Both as fractions of the time before.
    change: Option<f64>,
    noise: Option<f64>,
    measures: Vec<Figure>,
}

#[derive(Serialize)]
struct Side {
    /// Of calls or samples, in the average run.
    count: f64,
    /// Of those calls, the ones that never end.
    unfinished: f64,
    /// Of one call, or of all of a function's samples.
    time_ns: Option<f64>,
}

#[derive(Serialize)]
struct Figure {
    /// `total`, `median`, `p99` or `unfinished`.
    measure: Measure,
    verdict: Verdict,
    before_ns: Option<f64>,
    after_ns: Option<f64>,
    change: f64,
    noise: Option<f64>,
}

impl<'a> Row<'a> {
    fn of(row: &compare::Row<'a>, has_times: bool) -> Self {
        let [old, new] = row.times().map(|time| time.filter(|_| has_times));
        let side = |side: Option<compare::Side>, time_ns| {
            side.map(|it| Side { count: it.count, unfinished: it.unfinished, time_ns })
        };
        let figure = |it: &Finding| Figure {
            measure: it.measure,
            verdict: it.verdict,
            before_ns: has_times.then_some(it.estimate.before),
            after_ns: has_times.then_some(it.estimate.after),
            change: it.estimate.change(),
            noise: it.noise,
        };
        Self {
            name: row.name,
            verdict: row.verdict(),
            moved: row.moved().collect(),
            before: side(row.before, old),
            after: side(row.after, new),
            change: row.findings.first().map(|it| it.estimate.change()),
            noise: row.findings.first().and_then(|it| it.noise),
            measures: row.findings.iter().map(figure).collect(),
        }
    }
}

impl<'a> Answer<'a> {
    pub fn of(comparison: &Comparison<'a>, warnings: Vec<&'a str>) -> Self {
        let Comparison { runs_before, runs_after, ref slices, ref functions, .. } = *comparison;
        Self {
            runs_before,
            runs_after,
            regressions: comparison.regressions(),
            slices: slices.iter().map(|row| Row::of(row, true)).collect(),
            functions: functions
                .iter()
                .map(|row| Row::of(row, comparison.functions_have_times))
                .collect(),
            sample_coverage: comparison.sample_coverage,
            warnings,
        }
    }
}
