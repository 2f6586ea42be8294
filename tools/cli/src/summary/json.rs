//! The summary for programs.

use serde_json::{Value, json};

use super::Summary;
use super::figures::SliceRow;
use crate::names::{RowName, json_of};

/// `figures`, with the row's name added.
fn named(name: &RowName, mut figures: Value) -> Value {
    figures["name"] = json!(name.name);
    figures["category"] = json!(name.category);
    if let Some(group) = &name.group {
        figures["group"] = json!(group);
    }
    figures
}

fn slice_row((name, row): &(RowName, SliceRow)) -> Value {
    let [p50, p90, p99, max] = [50, 90, 99, 100].map(|percent| row.durations.percentile(percent));
    let figures = json!({
        "count": row.durations.count, "unfinished": row.unfinished,
        "total_ns": row.durations.total, "self_ns": row.own,
        "p50_ns": p50, "p90_ns": p90, "p99_ns": p99, "max_ns": max,
        "busy_ns": row.has_tasks.then_some(row.busy), "polls": row.has_tasks.then_some(row.polls),
        "wake_delay_ns": row.wake_delay,
    });
    named(name, figures)
}

pub fn of(summary: &Summary) -> Value {
    let figures = &summary.figures;
    let instants =
        figures.instants().into_iter().map(|(name, count)| named(name, json!({ "count": count })));
    let counters = figures.counters().into_iter().map(|(name, row)| {
        json!({
            "name": name.name, "category": name.category, "track": row.track, "pid": row.pid, "unit": row.unit,
            "count": row.samples, "min": row.min, "mean": row.mean(), "max": row.max, "last": row.last,
        })
    });
    let mut all = json!({
        "events_lost": summary.events_lost, "read_to_end": summary.is_whole, "warnings": summary.warnings,
        "slices": figures.slices().into_iter().map(slice_row).collect::<Value>(),
        "instants": instants.collect::<Value>(), "counters": counters.collect::<Value>(),
    });
    if let Some(slowest) = figures.slowest() {
        all["slowest"] = slowest.map(json_of).collect();
    }
    if let Some(tree) = &summary.tree {
        let row = |(depth, name, node): (_, _, &super::tree::Node)| {
            named(
                name,
                json!({ "depth": depth, "count": node.count, "unfinished": node.unfinished, "total_ns": node.total }),
            )
        };
        all["tree"] = tree.rows().into_iter().map(row).collect();
    }
    all
}
