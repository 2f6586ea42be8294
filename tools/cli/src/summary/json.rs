//! The fields of `solco summary --json`.

use serde::Serialize;

use super::Summary;
use super::figures::{CounterRow, SliceRow};
use crate::json::Call;
use crate::names::RowName;
use crate::profile::tables::Row;

#[derive(Serialize)]
pub struct Answer<'a> {
    events_lost: u64,
    /// False if damage stopped the reading.
    read_to_end: bool,
    warnings: &'a [String],
    /// With the tasks, and the largest total first.
    slices: Vec<Slices<'a>>,
    instants: Vec<Instants<'a>>,
    counters: Vec<Counter<'a>>,
    /// As `profile` has them. Left out unless there are samples and no slices.
    #[serde(skip_serializing_if = "Option::is_none")]
    functions: Option<Vec<Row<'a>>>,
    /// Left out without `--slowest`.
    #[serde(skip_serializing_if = "Option::is_none")]
    slowest: Option<Vec<Call>>,
    /// Left out without `--tree`. Each row follows its parent.
    #[serde(skip_serializing_if = "Option::is_none")]
    tree: Option<Vec<TreeRow<'a>>>,
}

#[derive(Serialize)]
struct Slices<'a> {
    #[serde(flatten)]
    name: &'a RowName,
    /// How many ended.
    count: u64,
    /// How many did not. The times have them too, as long as they had lasted when the recording ended.
    unfinished: u64,
    total_ns: u64,
    /// The total, less the time of the slices that nest inside them on the same track.
    self_ns: u64,
    /// The percentiles are within 0.4%, and the maximum is exact.
    p50_ns: Option<u64>,
    p90_ns: Option<u64>,
    p99_ns: Option<u64>,
    max_ns: Option<u64>,
    /// For tasks: how long and how often they were polled, and how long they waited for that once woken.
    busy_ns: Option<u64>,
    polls: Option<u64>,
    wake_delay_ns: Option<u64>,
}

#[derive(Serialize)]
struct Instants<'a> {
    #[serde(flatten)]
    name: &'a RowName,
    count: u64,
}

#[derive(Serialize)]
struct Counter<'a> {
    name: &'a str,
    category: &'a str,
    /// The tracks that it is under.
    track: &'a str,
    pid: u32,
    unit: &'a str,
    /// Of its values.
    count: u64,
    min: f64,
    /// It weighs each value by how long that held.
    mean: f64,
    max: f64,
    last: f64,
}

#[derive(Serialize)]
struct TreeRow<'a> {
    #[serde(flatten)]
    name: &'a RowName,
    /// 0 for a root.
    depth: usize,
    count: u64,
    unfinished: u64,
    total_ns: u64,
}

impl<'a> Slices<'a> {
    fn of(name: &'a RowName, row: &SliceRow) -> Self {
        Self {
            name,
            count: row.count,
            unfinished: row.unfinished,
            total_ns: row.durations.total,
            self_ns: row.own,
            p50_ns: row.durations.percentile(50),
            p90_ns: row.durations.percentile(90),
            p99_ns: row.durations.percentile(99),
            max_ns: row.durations.percentile(100),
            busy_ns: row.has_tasks.then_some(row.busy),
            polls: row.has_tasks.then_some(row.polls),
            wake_delay_ns: row.wake_delay,
        }
    }
}

impl<'a> Counter<'a> {
    fn of(RowName { name, category, .. }: &'a RowName, row: &'a CounterRow) -> Self {
        let CounterRow { ref track, pid, ref unit, samples: count, min, max, last, .. } = *row;
        Self { name, category, track, pid, unit, count, min, mean: row.mean(), max, last }
    }
}

impl<'a> Answer<'a> {
    pub fn of(summary: &'a Summary) -> Self {
        let figures = &summary.figures;
        let tree = summary.tree.as_ref().map(|tree| {
            let rows = tree.rows().into_iter();
            rows.map(|(depth, name, node)| TreeRow {
                name,
                depth,
                count: node.count,
                unfinished: node.unfinished,
                total_ns: node.total,
            })
        });
        Self {
            events_lost: summary.events_lost,
            read_to_end: summary.is_whole,
            warnings: &summary.warnings,
            slices: figures.slices().into_iter().map(|(name, row)| Slices::of(name, row)).collect(),
            instants: figures
                .instants()
                .into_iter()
                .map(|(name, count)| Instants { name, count: *count })
                .collect(),
            counters: figures
                .counters()
                .into_iter()
                .map(|(name, row)| Counter::of(name, row))
                .collect(),
            functions: summary.profile.as_ref().map(|it| it.functions()),
            slowest: figures.slowest().map(|slices| slices.map(Call::of).collect()),
            tree: tree.map(Iterator::collect),
        }
    }
}
