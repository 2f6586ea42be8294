//! `solco summary`.

mod decode;
mod slices;
mod statistics;

use std::io::{self, Write};
use std::path::Path;

use anyhow::Result;
use serde_json::json;

use crate::packets;
use crate::terminal::{printable, progress, time};
use decode::Decoder;
use statistics::Statistics;

const PERCENTILES: [u64; 3] = [50, 90, 99];

pub fn run(trace: &Path, as_json: bool) -> Result<()> {
    let progress = progress("reading", trace.metadata().ok().map(|found| found.len()));
    let mut decoder = Decoder::default();
    let is_whole = packets::for_each(trace, &progress, |packet| decoder.packet(packet))?;
    drop(progress);
    let (lost, mut rows) = decoder.finish();
    rows.sort_by(|(a_name, a), (b_name, b)| b.total.cmp(&a.total).then(a_name.cmp(b_name)));

    let mut out = io::BufWriter::new(io::stdout().lock());
    if as_json {
        let slices: Vec<_> = rows.iter().map(|(name, row)| json_row(name, row)).collect();
        writeln!(
            out,
            "{:#}",
            json!({ "events_lost": lost, "read_to_end": is_whole, "slices": slices })
        )?;
    } else {
        write_table(&mut out, &rows)?;
        writeln!(out, "\n{lost} events lost")?;
    }
    Ok(out.flush()?)
}

fn json_row(name: &str, row: &Statistics) -> serde_json::Value {
    let [p50, p90, p99] = PERCENTILES.map(|percent| row.percentile(percent));
    json!({
        "name": name, "count": row.count, "unfinished": row.unfinished,
        "total_ns": row.total, "self_ns": row.own,
        "p50_ns": p50, "p90_ns": p90, "p99_ns": p99, "max_ns": row.percentile(100),
    })
}

fn write_table(out: &mut impl Write, rows: &[(String, Statistics)]) -> io::Result<()> {
    let mut line = |cells: &[String], name: &str| {
        cells.iter().try_for_each(|cell| write!(out, "{cell:>10} "))?;
        writeln!(out, " {name}")
    };
    line(&["count", "total", "self", "p50", "p90", "p99", "max"].map(String::from), "name")?;
    for (name, row) in rows {
        let percentiles =
            PERCENTILES.into_iter().chain([100]).map(|percent| row.percentile(percent));
        let times = [Some(row.total), Some(row.own)].into_iter().chain(percentiles);
        let cells: Vec<_> = [row.count.to_string()]
            .into_iter()
            .chain(times.map(|it| it.map_or("-".into(), time)))
            .collect();
        let unfinished = if row.unfinished == 0 {
            String::new()
        } else {
            format!("  (and {} unfinished)", row.unfinished)
        };
        line(&cells, &(printable(name) + &unfinished))?;
    }
    Ok(())
}
