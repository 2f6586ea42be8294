//! The summary for people.

use std::io::{self, Write};

use solco_read::SliceDetails;

use super::Summary;
use super::figures::{CounterRow, Figures};
use super::tree::CallTree;
use crate::names::{RowName, arguments_of, name_of, titles};
use crate::open::TimeRange;
use crate::table::Table;
use crate::terminal::{bytes, counted, number, time};

/// Logs can give every instant a name of its own.
const MAX_INSTANT_ROWS: usize = 30;
const MAX_FUNCTION_ROWS: usize = 15;
/// Deeper rows of the tree have their depth as a number.
const MAX_INDENT: usize = 16;

fn unfinished(count: u64) -> String {
    if count == 0 { String::new() } else { format!("  (and {count} unfinished)") }
}

fn maybe(nanos: Option<u64>) -> String {
    nanos.map_or("-".to_owned(), time)
}

pub fn write(out: &mut impl Write, summary: &Summary) -> io::Result<()> {
    let tables = match &summary.tree {
        Some(tree) => vec![tree_table(tree)],
        None => {
            let figures = &summary.figures;
            let [slices, tasks] = slice_tables(figures);
            [slices, tasks, instant_table(figures), counter_table(figures)]
                .into_iter()
                .flatten()
                .collect()
        }
    };
    if let Some(profile) = &summary.profile {
        writeln!(
            out,
            "{}{}`solco profile` tells more.\n",
            profile.function_table(MAX_FUNCTION_ROWS),
            profile.footnote()
        )?;
    } else if tables.is_empty() {
        writeln!(out, "There are no slices, instants or counters here.\n")?;
    }
    for table in tables.into_iter().chain(slowest_table(summary)) {
        writeln!(out, "{table}")?;
    }
    writeln!(out, "{} lost", counted(summary.events_lost, "event"))
}

fn slice_tables(figures: &Figures) -> [Option<Table>; 2] {
    let rows = figures.slices();
    let (title, has_delays) =
        (titles(rows.iter().map(|it| &it.0)), rows.iter().any(|it| it.1.wake_delay.is_some()));
    let (mut slices, mut tasks) = (None, None);
    for (name, row) in &rows {
        let [p50, p90, p99, max] =
            [50, 90, 99, 100].map(|percent| maybe(row.durations.percentile(percent)));
        let (count, total) = (row.count.to_string(), time(row.durations.total));
        let (table, cells) = if row.has_tasks {
            let headings =
                ["count", "total", "busy", "polls", "delay", "p50", "p99", "max", "task"];
            let headings: Vec<_> =
                headings.into_iter().filter(|it| has_delays || *it != "delay").collect();
            let first = [count, total, time(row.busy), row.polls.to_string()].into_iter();
            let cells =
                first.chain(has_delays.then(|| maybe(row.wake_delay))).chain([p50, p99, max]);
            (tasks.get_or_insert_with(|| Table::new(&headings)), cells.collect())
        } else {
            let headings = ["count", "total", "self", "p50", "p90", "p99", "max", "slice"];
            (
                slices.get_or_insert_with(|| Table::new(&headings)),
                vec![count, total, time(row.own), p50, p90, p99, max],
            )
        };
        table.add_with_note(cells, &title(name), unfinished(row.unfinished));
    }
    [slices, tasks]
}

fn instant_table(figures: &Figures) -> Option<Table> {
    let (rows, mut table) = (figures.instants(), Table::new(&["count", "instant"]));
    let title = titles(rows.iter().map(|it| &it.0));
    let (shown, rest) = rows.split_at(rows.len().min(MAX_INSTANT_ROWS));
    shown.iter().for_each(|(name, count)| table.add([count.to_string()], &title(name)));
    if !rest.is_empty() {
        let text = format!(
            "({} that --json or --name would show)",
            counted(rest.len() as u64, "more name")
        );
        table.add([rest.iter().map(|it| it.1).sum::<u64>().to_string()], &text);
    }
    (!rows.is_empty()).then_some(table)
}

fn counter_table(figures: &Figures) -> Option<Table> {
    let (rows, mut table) =
        (figures.counters(), Table::new(&["count", "min", "mean", "max", "last", "counter"]));
    let has_many_processes = rows.iter().any(|(_, row)| row.pid != rows[0].1.pid);
    let plain = |(name, row): &&(RowName, CounterRow)| {
        let track = if row.track.is_empty() { String::new() } else { format!("{}: ", row.track) };
        RowName { name: track + &name.name, category: name.category.clone(), group: None }
    };
    let names: Vec<_> = rows.iter().map(plain).collect();
    let title = titles(names.iter());
    for (name, (_, row)) in names.iter().zip(&rows) {
        let show = |value: f64| match &*row.unit {
            "ns" if value >= 0.0 => time(value as u64),
            "bytes" if value >= 0.0 => bytes(value as u64),
            _ => number(value),
        };
        let unit = if ["", "ns", "bytes", "count"].contains(&&*row.unit) {
            String::new()
        } else {
            format!(", in {}", row.unit)
        };
        let pid = if has_many_processes { format!("  (pid {})", row.pid) } else { String::new() };
        let values = [row.min, row.mean(), row.max, row.last].map(show);
        table.add_with_note(
            [row.samples.to_string()].into_iter().chain(values),
            &(title(name) + &unit),
            pid,
        );
    }
    (!rows.is_empty()).then_some(table)
}

fn tree_table(tree: &CallTree) -> Table {
    let (title, mut table) =
        (titles(tree.names()), Table::new(&["count", "total", "mean", "slice"]));
    for (depth, name, node) in tree.rows() {
        let level = if depth > MAX_INDENT { format!("[{depth}] ") } else { String::new() };
        let text = format!("{}{level}{}", "  ".repeat(depth.min(MAX_INDENT)), title(name));
        let cells = [
            node.count.to_string(),
            time(node.total),
            maybe(node.total.checked_div(node.count + node.unfinished)),
        ];
        table.add_with_note(cells, &text, unfinished(node.unfinished));
    }
    table
}

fn slowest_table(summary: &Summary) -> Option<Table> {
    let mut table = Table::new(&["duration", "start", "for `open --at`", "slowest"]);
    for slice in summary.figures.slowest()? {
        let cells = [
            maybe(slice.nanos_so_far()),
            time(slice.start().saturating_sub(summary.start)),
            TimeRange::of(slice).to_string(),
        ];
        let note = if slice.duration().is_some() { "" } else { "  (unfinished)" };
        table.add_with_note(
            cells,
            &format!("{}  {}", name_of(slice), arguments_of(slice)),
            note.to_owned(),
        );
    }
    Some(table)
}
