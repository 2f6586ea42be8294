//! A comparison, for people.

use std::io::{self, Write};

use super::compare::{Comparison, Row, Verdict};
use super::noise::Measure;
use crate::input::coverage_in_words;
use crate::names::titles;
use crate::table::{Table, wrapped};
use crate::terminal::{counted, number, time};

/// Of the rows with each verdict that is no change, a table has only the largest.
const MAX_UNCHANGED: usize = 15;

fn word(verdict: Verdict) -> &'static str {
    ["regression", "slower", "faster", "new", "gone", "unsure", "same"][verdict as usize]
}

fn measure_word(measure: Measure) -> &'static str {
    ["total", "median", "p99", "unfinished"][measure as usize]
}

/// A line for each measure that has moved, or else for the one that decides.
fn add_row(table: &mut Table, row: &Row<'_>, title: &str, has_times: bool) {
    let show = |nanos: Option<f64>| {
        nanos.filter(|_| has_times).map_or("-".to_owned(), |it| time(it as u64))
    };
    let [old, new] = [row.before, row.after].map(|side| number(side.map_or(0.0, |it| it.count)));
    let counts = if old == new { new } else { format!("{old}>{new}") };
    if row.findings.is_empty() {
        let [before, after] = row.times().map(show);
        let cells = [word(row.verdict()), "total", &before, &after, "-", "-", &counts];
        return table.add(cells.map(String::from), title);
    }
    for finding in row.findings.iter().take(row.moved().count().max(1)) {
        let percent = |fraction: f64| format!("{}%", number((1000.0 * fraction).round() / 10.0));
        let cells = [
            word(finding.verdict).to_owned(),
            measure_word(finding.measure).to_owned(),
            show(Some(finding.estimate.before)),
            show(Some(finding.estimate.after)),
            format!("{:+.1}%", 100.0 * finding.estimate.change()),
            finding.noise.map_or("-".to_owned(), percent),
            counts.clone(),
        ];
        table.add(cells, title);
    }
}

fn table(rows: &[Row<'_>], count: &str, name: &str, has_times: bool) -> Table {
    let title = titles(rows.iter().map(|it| it.name));
    let mut table = Table::new(&["", "of", "before", "after", "change", "noise", count, name]);
    for alike in rows.chunk_by(|a, b| a.verdict() == b.verdict()) {
        let verdict = alike[0].verdict();
        let most = if verdict >= Verdict::Unsure { MAX_UNCHANGED } else { usize::MAX };
        alike
            .iter()
            .take(most)
            .for_each(|row| add_row(&mut table, row, &title(row.name), has_times));
        if let more @ 1.. = alike.len().saturating_sub(most) {
            table.add(
                [word(verdict), "", "", "", "", "", ""].map(String::from),
                &format!("({more} more)"),
            );
        }
    }
    table
}

pub fn write(out: &mut impl Write, comparison: &Comparison<'_>) -> io::Result<()> {
    let Comparison { runs_before, runs_after, slices, functions, functions_have_times, .. } =
        comparison;
    let before = counted(*runs_before as u64, "run");
    writeln!(
        out,
        "{before} before and {runs_after} after. A slice's total is divided by its calls.\n"
    )?;
    if !slices.is_empty() {
        writeln!(out, "{}", table(slices, "calls", "slice", true))?;
    }
    if !functions.is_empty() {
        writeln!(out, "{}", table(functions, "samples", "function", *functions_have_times))?;
        let coverage = coverage_in_words(comparison.sample_coverage);
        writeln!(out, "{}", wrapped("", &format!("At worst, a run's samples {coverage}.")))?;
    }
    let count = |verdict| comparison.slices.iter().filter(|row| row.verdict() == verdict).count();
    let slower = count(Verdict::Regression) + count(Verdict::Slower);
    let [faster, new, gone, unsure, same] =
        [Verdict::Faster, Verdict::New, Verdict::Gone, Verdict::Unsure, Verdict::Same].map(count);
    writeln!(
        out,
        "Slices: {slower} slower, {faster} faster, {same} the same, {unsure} with too few calls, {new} new, {gone} gone."
    )?;
    match comparison.limit {
        Some(limit) => writeln!(
            out,
            "{} above {}%.",
            counted(comparison.regressions(), "regression"),
            number(100.0 * limit)
        ),
        None => Ok(()),
    }
}
