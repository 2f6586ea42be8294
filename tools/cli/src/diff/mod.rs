//! `solco diff`.

mod calls;
mod compare;
mod json;
mod noise;
mod run;
mod student;
mod text;

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};
use compare::Comparison;
use run::Run;

use crate::filter;
use crate::terminal::{counted, say};

/// Apart from 1 for an error, and 2 for a mistake in the arguments.
const REGRESSION: u8 = 3;

#[derive(clap::Args)]
#[command(
    override_usage = "solco diff [OPTIONS] BEFORE AFTER\n       solco diff [OPTIONS] BEFORE... --after AFTER..."
)]
pub struct Options {
    /// Traces, or folders in which each file is the trace of one run
    #[arg(required = true, value_name = "BEFORE AFTER")]
    paths: Vec<PathBuf>,
    /// The runs from after the change. The other paths are then all from before it
    #[arg(short, long, num_args = 1.., value_name = "AFTER")]
    after: Vec<PathBuf>,
    /// Exit with status 3 if a slice is slower by more than this, such as 10%, and noise cannot explain it
    #[arg(short, long, value_name = "PERCENT", value_parser = percentage)]
    fail_above: Option<f64>,
    #[command(flatten)]
    filter: filter::Options,
    /// Print JSON, with times in nanoseconds
    #[arg(long)]
    json: bool,
}

/// As a fraction.
fn percentage(text: &str) -> Result<f64, String> {
    let (number, has_sign) =
        text.trim().strip_suffix('%').map_or((text, false), |number| (number, true));
    match number.trim().parse::<f64>() {
        Ok(percent) if !has_sign && percent > 0.0 && percent < 1.0 => {
            Err(format!("that could mean {percent}% or {}%: write the % sign", 100.0 * percent))
        }
        Ok(percent) if percent.is_finite() && percent >= 0.0 => Ok(percent / 100.0),
        _ => Err("write a percentage that is not negative, like 10%".to_owned()),
    }
}

/// The traces that `path` stands for.
fn traces(path: &Path) -> Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let entries = path.read_dir().and_then(Iterator::collect::<io::Result<Vec<_>>>);
    let entries = entries.with_context(|| format!("cannot read {path:?}"))?.into_iter();
    let shown = entries.filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
    let mut files: Vec<_> = shown.map(|entry| entry.path()).filter(|path| path.is_file()).collect();
    ensure!(!files.is_empty(), "the folder {path:?} has no traces");
    files.sort();
    Ok(files)
}

fn read_all(paths: &[PathBuf], filter: &filter::Options) -> Result<Vec<Run>> {
    let files = paths.iter().map(|path| traces(path)).collect::<Result<Vec<_>>>()?;
    files.iter().flatten().map(|path| Run::read(path, filter)).collect()
}

pub fn run(options: &Options) -> Result<ExitCode> {
    let (before, after) = match (&options.paths[..], &options.after[..]) {
        (both @ [_, _], []) => both.split_at(1),
        (_, []) => {
            bail!("give two paths, or else put the runs from after the change behind --after")
        }
        sides => sides,
    };
    let (before, after) = (read_all(before, &options.filter)?, read_all(after, &options.filter)?);
    let comparison = Comparison::of(&before, &after, options.fail_above);
    if options.fail_above.is_some() {
        ensure!(
            comparison.has_judged_any(),
            "nothing can be judged: both sides need the same slices with {} or more each, or several runs",
            counted(noise::FEWEST_CALLS, "call"),
        );
    }

    let mut out = io::BufWriter::new(io::stdout().lock());
    let printed = if options.json {
        let warnings =
            before.iter().chain(&after).flat_map(|run| &run.warnings).map(String::as_str);
        crate::json::write(&mut out, &json::Answer::of(&comparison, warnings.collect()))
    } else {
        text::write(&mut out, &comparison)
    };
    let printed = printed.and_then(|()| out.flush());
    if let count @ 1.. = comparison.unjudged_above_limit() {
        say(format_args!(
            "warning: {} above the limit had too few calls or too much noise to judge: give more runs on each side",
            counted(count, "slice")
        ));
    }
    // Even if a reader such as `head` has gone.
    if comparison.regressions() != 0 {
        return Ok(REGRESSION.into());
    }
    Ok(printed.map(|()| ExitCode::SUCCESS)?)
}
