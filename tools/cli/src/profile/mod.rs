//! `solco profile`.

pub mod samples;
pub mod tables;

use std::collections::BTreeMap;
use std::io::{self, Write};

use anyhow::Result;
use samples::{Measure, Profile};
use serde::Serialize;
use solco_read::Frame;
use tables::Row;

use crate::code::{Sources, base_name, short_path};
use crate::input::coverage_in_words;
use crate::table::{Table, wrapped};
use crate::terminal::{bytes, share, time};

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    samples: samples::Options,
    /// List the lines that call this function. A part of its name will do
    #[arg(long, value_name = "FUNCTION")]
    callers: Option<String>,
    /// List this function's hottest lines
    #[arg(long, value_name = "FUNCTION")]
    lines: Option<String>,
    /// How many rows each table has at most
    #[arg(short = 'n', long, default_value_t = 20)]
    rows: usize,
    /// Print JSON, with all rows
    #[arg(long)]
    json: bool,
}

/// The fields of `solco profile --json`.
#[derive(Serialize)]
struct Answer<'a> {
    /// `cpu`, `waits`, `allocated` or `live`.
    measure: Measure,
    /// That of all values: `ns`, `bytes`, or `samples` if the trace does not tell their rate.
    unit: &'static str,
    total: u64,
    /// The share of the trace's CPU time that its samples stand for.
    sample_coverage: Option<f64>,
    /// The one with the largest `self` first.
    functions: Vec<Row<'a>>,
    /// The largest total first. With `--lines` they are that function's. Without it, each sample counts for the
    /// innermost line of the program's own source.
    lines: Vec<Line<'a>>,
    /// With `--callers`, the lines that call that function. Their `self` is the function's.
    callers: Option<Vec<Line<'a>>>,
    warnings: &'a [String],
}

#[derive(Serialize)]
struct Line<'a> {
    #[serde(flatten)]
    row: Row<'a>,
    /// `null` if the file is not here, or has changed since the trace was written.
    source: Option<String>,
}

impl Profile {
    pub fn unit(&self) -> &'static str {
        match self.measure {
            Measure::Allocated | Measure::Live => "bytes",
            _ if self.lacks_rate => "samples",
            _ => "ns",
        }
    }

    fn show(&self, value: u64) -> String {
        match self.unit() {
            "bytes" => bytes(value),
            "ns" => time(value),
            _ => value.to_string(),
        }
    }

    fn figures(&self, row: &Row<'_>, total: u64) -> [String; 4] {
        [self.show(row.own), share(row.own, total), self.show(row.total), share(row.total, total)]
    }

    pub fn function_table(&self, rows: usize) -> Table {
        let (mut table, total) = (Table::new(&["self", "", "total", "", "function"]), self.total());
        for row in self.functions().iter().take(rows) {
            let file = short_path(row.file).rsplit("/src/").next().filter(|it| !it.is_empty());
            table.add(
                self.figures(row, total),
                &format!(
                    "{}{}",
                    row.function,
                    file.map(|it| format!("  ({it})")).unwrap_or_default()
                ),
            );
        }
        table
    }

    fn line_table(&self, heading: &str, lines: &[Line<'_>], rows: usize) -> Table {
        let (mut table, total) = (Table::new(&["self", "", "total", "", heading]), self.total());
        for Line { row, source } in lines.iter().take(rows) {
            let place = match row.line {
                0 => String::new(),
                line => format!("  at {}:{line}", short_path(row.file)),
            };
            table.add(self.figures(row, total), &format!("{}{place}", row.function));
            source
                .iter()
                .for_each(|text| table.add([const { String::new() }; 4], &format!("    {text}")));
        }
        table
    }

    /// It is about the function that has most of the program's own `lines`, and its hottest one.
    fn headline(&self, lines: &[Line<'_>], sources: &mut Sources) -> String {
        let mut functions = BTreeMap::new();
        for Line { row, .. } in lines {
            functions
                .entry((base_name(row.function), row.file))
                .or_insert(Row { total: 0, ..*row })
                .total += row.total;
        }
        let Some(first) = functions.values().max_by_key(|it| it.total) else {
            return String::new();
        };
        let what = match self.measure {
            Measure::Cpu if self.lacks_rate => "samples",
            Measure::Cpu => "of CPU time",
            Measure::Waits => "of waiting",
            Measure::Allocated => "that were allocated",
            Measure::Live => "that were not freed",
        };
        let (total, Row { function, file, line, .. }) = (self.total(), *first);
        let sentence = format!(
            "Of the {} {what}, the largest part is in {function}: {}.",
            self.show(total),
            share(first.total, total)
        );
        wrapped("", &sentence)
            + &sources.quote(&Frame { function: function.to_owned(), file: file.to_owned(), line })
    }

    /// What the figures leave out.
    pub fn footnote(&self) -> String {
        let text = match self.measure {
            Measure::Cpu => format!("The trace's samples {}.", coverage_in_words(self.coverage)),
            Measure::Waits => {
                format!("Workers with nothing to do waited for {} more.", time(self.idle_nanos))
            }
            _ => "These are estimates from a sample of the allocations.".to_owned(),
        };
        let has_lines = self.frames.iter().any(Frame::is_own);
        let advice = " For lines and inlined functions, build with `debug = \"line-tables-only\"`.";
        wrapped("", &(text + if has_lines { "" } else { advice }))
    }
}

fn with_sources<'a>(rows: Vec<Row<'a>>, sources: &mut Sources) -> Vec<Line<'a>> {
    rows.into_iter()
        .map(|row| Line { source: sources.text(row.file, row.line).ok(), row })
        .collect()
}

pub fn run(options: &Options) -> Result<()> {
    let profile = options.samples.read(false)?;
    let find =
        |typed: &Option<String>| typed.as_deref().map(|it| profile.find_function(it)).transpose();
    let (callee, function) = (find(&options.callers)?, find(&options.lines)?);
    let mut sources = Sources::for_trace(&options.samples.trace);
    let mut lines = |rows| with_sources(rows, &mut sources);
    let callers = callee.map(|it| lines(profile.callers_of(it)));
    let lines = lines(function.map_or_else(|| profile.own_lines(), |it| profile.lines_of(it)));

    let mut out = io::BufWriter::new(io::stdout().lock());
    if options.json {
        let answer = Answer {
            measure: profile.measure,
            unit: profile.unit(),
            total: profile.total(),
            sample_coverage: profile.coverage,
            functions: profile.functions(),
            lines,
            callers,
            warnings: &profile.warnings,
        };
        crate::json::write(&mut out, &answer)?;
        return Ok(out.flush()?);
    }
    let mut tables = Vec::new();
    tables.extend(
        callee
            .zip(callers)
            .map(|(name, it)| profile.line_table(&format!("caller of {name}"), &it, options.rows)),
    );
    tables.extend(function.map(|_| profile.line_table("line", &lines, options.rows)));
    if let Some(first) = lines.first().filter(|_| tables.is_empty()) {
        writeln!(out, "{}", profile.headline(&lines, &mut sources))?;
        tables.push(profile.function_table(options.rows));
        let heading = "innermost line of the program";
        tables.extend(
            (first.row.line != 0)
                .then(|| profile.line_table(heading, &lines, options.rows.div_ceil(2))),
        );
    }
    tables.iter().try_for_each(|table| writeln!(out, "{table}"))?;
    if let Some(Line { row, .. }) = lines.first().filter(|it| it.row.line != 0)
        && let Err(why) = sources.text(row.file, row.line)
    {
        write!(
            out,
            "{}",
            wrapped("", &format!("There is no text from {}: {why}.", short_path(row.file)))
        )?;
    }
    write!(out, "{}", profile.footnote())?;
    Ok(out.flush()?)
}
