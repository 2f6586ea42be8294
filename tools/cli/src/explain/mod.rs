//! `solco explain`.

mod account;
mod calls;
mod frames;
mod json;
mod report;
mod sweep;
mod text;
mod threads;

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::{Result, bail};
use report::Report;
use sweep::{Findings, Sweep};

use crate::filter::CategoryOption;
use crate::input::{Input, Reading};
use crate::names::RowName;
use crate::terminal::say;

#[derive(clap::Args)]
pub struct Options {
    /// The trace or buffer to read
    trace: PathBuf,
    /// The name of a slice, a task or a frame, as `summary` prints it
    name: String,
    /// Explain the slowest call, instead of the average of all
    #[arg(short, long)]
    slowest: bool,
    #[command(flatten)]
    categories: CategoryOption,
    /// Print JSON, with times in nanoseconds
    #[arg(long)]
    json: bool,
}

fn sweep(input: &Input<'_>, name: &str, options: &Options) -> Result<(Findings, Reading)> {
    let (mut reading, mut sweep) = (input.read()?, Sweep::new(name, options.categories.parse()?));
    reading.reader.visit(&mut sweep);
    let (mut findings, reader) = (sweep.finish(), &reading.reader);
    findings.recorded.sampled = reader.sampled();
    findings.recorded.samples_per_second = reader.samples_per_second();
    findings.recorded.sample_coverage = reader.sample_coverage();
    Ok((findings, reading))
}

/// The names in the trace that the user may have meant, each once, with the likeliest first.
fn similar<'a>(names: &'a [RowName], typed: &str) -> Vec<&'a str> {
    let typed = typed.trim().to_lowercase();
    let likeness = |name: &&str| {
        strsim::jaro_winkler(&name.to_lowercase(), &typed)
            + f64::from(name.to_lowercase().contains(&typed))
    };
    let mut names: Vec<_> =
        names.iter().map(|it| &*it.name).filter(|it| likeness(it) > 0.75).collect();
    names.sort_by(|a, b| likeness(b).total_cmp(&likeness(a)).then(a.cmp(b)));
    names.dedup();
    names
}

pub fn run(options: &Options) -> Result<()> {
    let (input, mut name) = (Input::open(&options.trace)?, options.name.clone());
    let (mut findings, mut reading) = sweep(&input, &name, options)?;
    let spelt_otherwise =
        |it: &&str| it.to_lowercase() == name.trim().to_lowercase() && *it != name;
    let others: Vec<_> =
        similar(&findings.other_names, &name).into_iter().filter(spelt_otherwise).collect();
    if let [only] = others[..] {
        drop(reading);
        name = only.to_owned();
        (findings, reading) = sweep(&input, &name, options)?;
    }
    let mut warnings = reading.finish("").warnings();
    if let count @ 1.. = findings.not_followed {
        warnings.push(format!(
            "over a million delegations waited at once, so the work of {count} is left out"
        ));
        warnings.last().into_iter().for_each(|warning| say(format_args!("warning: {warning}")));
    }

    let categories: Vec<_> = findings.categories.iter().collect();
    let report = match (Report::of(&findings, options.slowest), &categories[..]) {
        (Some(report), [_]) => report,
        (Some(_), _) => bail!(
            "slices of the categories {categories:?} are named {name:?}: choose one with --category"
        ),
        (None, _) => {
            let advice = match similar(&findings.other_names, &name) {
                names if names.contains(&&*name) => {
                    "it has that name in another category".to_owned()
                }
                names if names.is_empty() => "`solco summary` lists its names".to_owned(),
                names => format!("the closest names are {:?}", &names[..names.len().min(5)]),
            };
            bail!("{:?} has no slice named {name:?}: {advice}", input.path)
        }
    };
    let mut out = io::BufWriter::new(io::stdout().lock());
    if options.json {
        crate::json::write(&mut out, &json::Answer::of(&report, input.path, &warnings))?;
    } else {
        text::write(&mut out, &report, input.path)?;
    }
    Ok(out.flush()?)
}
