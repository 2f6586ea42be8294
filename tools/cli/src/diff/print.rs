//! A comparison, for people and for programs.

use std::io::{self, Write};

use serde_json::{Value, json};

use super::compare::{Comparison, Row, Side, Verdict};
use super::run::Run;
use crate::names::titles;
use crate::table::Table;
use crate::terminal::{counted, number, time};

/// Of the rows that have not changed, a table has only the largest.
const MAX_UNCHANGED: usize = 15;

fn word(verdict: Verdict) -> &'static str {
    ["regression", "slower", "faster", "new", "gone", "unsure", "same"][verdict as usize]
}

fn table(rows: &[Row<'_>], [count, name]: [&str; 2]) -> Table {
    let (title, mut table) = (
        titles(rows.iter().map(|it| it.name)),
        Table::new(&["", "before", "after", "change", "noise", count, name]),
    );
    let changed = rows.iter().filter(|row| row.verdict != Verdict::Same).count();
    let (shown, rest) = rows.split_at(rows.len().min(changed + MAX_UNCHANGED));
    for row in shown {
        let show = |side: Option<Side>| {
            side.and_then(|it| it.nanos).map_or("-".to_owned(), |it| time(it as u64))
        };
        let [old, new] =
            [row.before, row.after].map(|side| number(side.map_or(0.0, |it| it.count)));
        let counts = if old == new { new } else { format!("{old}>{new}") };
        let change = row.change.map_or("-".to_owned(), |it| format!("{:+.1}%", 100.0 * it));
        let noise = row
            .noise
            .map_or("-".to_owned(), |it| format!("{}%", number((1000.0 * it).round() / 10.0)));
        table.add(
            [
                word(row.verdict).to_owned(),
                show(row.before),
                show(row.after),
                change,
                noise,
                counts,
            ],
            &title(row.name),
        );
    }
    if !rest.is_empty() {
        table
            .add(["same", "", "", "", "", ""].map(String::from), &format!("({} more)", rest.len()));
    }
    table
}

pub fn text(out: &mut impl Write, comparison: &Comparison<'_>) -> io::Result<()> {
    let (before, after) = comparison.runs;
    writeln!(
        out,
        "{} before and {after} after. A slice's time is that of one call.\n",
        counted(before as u64, "run")
    )?;
    for (rows, headings) in
        [(&comparison.slices, ["calls", "slice"]), (&comparison.functions, ["samples", "function"])]
    {
        if !rows.is_empty() {
            writeln!(out, "{}", table(rows, headings))?;
        }
    }
    let count = |verdict| comparison.slices.iter().filter(|row| row.verdict == verdict).count();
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

pub fn json<'a>(comparison: &Comparison<'_>, runs: impl Iterator<Item = &'a Run>) -> Value {
    let side =
        |side: Option<Side>| side.map(|it| json!({ "count": it.count, "time_ns": it.nanos }));
    let row = |row: &Row<'_>| {
        json!({
            "name": row.name.name, "category": row.name.category, "verdict": word(row.verdict),
            "before": side(row.before), "after": side(row.after), "change": row.change, "noise": row.noise,
        })
    };
    json!({
        "runs_before": comparison.runs.0, "runs_after": comparison.runs.1, "regressions": comparison.regressions(),
        "slices": comparison.slices.iter().map(row).collect::<Value>(),
        "functions": comparison.functions.iter().map(row).collect::<Value>(),
        "warnings": runs.flat_map(|run| &run.warnings).collect::<Vec<_>>(),
    })
}
