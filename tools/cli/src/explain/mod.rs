//! `solco explain`.

mod account;
mod calls;
mod cause;
mod chain;
mod choice;
mod frames;
mod json;
mod path;
mod remote;
mod report;
mod starvation;
mod sweep;
mod text;
mod threads;

use std::io::{self, Write};
use std::ops::Range;
use std::path::PathBuf;
use std::rc::Rc;

use anyhow::{Result, bail};
use chain::Link;
use choice::Choice;
use report::{Report, Subject};
use solco_read::Slice;
use sweep::{Findings, Sweep};

use crate::input::{Input, Reading};
use crate::names::RowName;
use crate::request::Request;
use crate::terminal::{counted, say};

#[derive(clap::Args)]
pub struct Options {
    /// The trace or buffer to read
    trace: PathBuf,
    /// The name of a slice, a task or a frame, as `summary` prints it. With --trace-id, the default is its outermost
    #[arg(required_unless_present = "trace_id")]
    name: Option<String>,
    #[command(flatten)]
    choice: choice::Options,
    /// Print JSON, with times in nanoseconds
    #[arg(long)]
    json: bool,
}

fn sweep(input: &Input<'_>, choice: Choice) -> Result<(Findings, Reading)> {
    let mut reading = input.read()?;
    let mut sweep = Sweep::new(choice, reading.reader.sampled());
    reading.reader.visit(&mut sweep);
    let (mut findings, reader) = (sweep.finish(), &reading.reader);
    findings.processes = reader.processes().map(|(pid, name)| (pid, name.to_owned())).collect();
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

/// Also prints and returns the warnings.
fn find(
    input: &Input<'_>,
    name: &str,
    choice: impl Fn(&str) -> Result<Choice>,
) -> Result<(Findings, Vec<String>)> {
    let (mut findings, mut reading) = sweep(input, choice(name)?)?;
    let spelt_otherwise =
        |it: &&str| it.to_lowercase() == name.trim().to_lowercase() && *it != name;
    let others: Vec<_> =
        similar(&findings.other_names, name).into_iter().filter(spelt_otherwise).collect();
    if let [only] = others[..] {
        drop(reading);
        (findings, reading) = sweep(input, choice(only)?)?;
    }
    let (local, remote) = (findings.not_followed, findings.calls.remote.not_followed);
    let more = [
        (local != 0).then(|| format!("over a million delegations waited at once, so the work of {local} is left out")),
        (remote != 0).then(|| {
            format!("there was no room to follow {} into other processes: choose one with --trace-id, or `solco cut` the trace", counted(remote, "call"))
        }),
        findings.calls.sum.paths.is_partial.then(|| {
            "a call has over a million slices, so its critical path takes the later ones for its own time".to_owned()
        }),
    ];
    let mut warnings = reading.finish("").warnings();
    for warning in more.into_iter().flatten() {
        say(format_args!("warning: {warning}"));
        warnings.push(warning);
    }
    Ok((findings, warnings))
}

fn report<'a>(findings: &'a Findings, subject: Subject, input: &Input<'_>) -> Result<Report<'a>> {
    let (categories, choice): (Vec<_>, _) =
        (findings.categories.iter().collect(), &findings.calls.choice);
    let name = &choice.name;
    let report = match (Report::of(findings, subject), &categories[..]) {
        (Some(report), [_]) => report,
        (Some(_), _) => bail!(
            "slices of the categories {categories:?} are named {name:?}: choose one with --category"
        ),
        (None, [_, ..]) => bail!(
            "{:?} has {} of {name:?}, but none that matches: `solco summary --group-by KEY` lists an argument's values",
            input.path,
            counted(findings.calls.passed_over, "call")
        ),
        (None, []) => {
            let advice = match similar(&findings.other_names, name) {
                names if names.contains(&&**name) => {
                    "it has that name in another category".to_owned()
                }
                names if names.is_empty() => "`solco summary` lists its names".to_owned(),
                names => format!("the closest names are {:?}", &names[..names.len().min(5)]),
            };
            bail!("{:?} has no slice named {name:?}: {advice}", input.path)
        }
    };
    if let Some((part, _)) =
        choice.what_if.iter().find(|(part, _)| !findings.changed.contains(part))
    {
        let names: Vec<_> = report
            .critical_path()
            .into_iter()
            .map(|it| it.name)
            .filter(|it| !it.contains(": "))
            .take(10)
            .collect();
        bail!(
            "no call of {name:?} has a slice named {part:?}: those on its critical path are {names:?}"
        );
    }
    Ok(report)
}

/// A name and its times.
pub type NamedStep = (String, Range<u64>);

/// The slowest call of `name`, or the one that begins at `start`, and the steps of its critical path.
pub fn path_of(
    input: &Input<'_>,
    name: &str,
    start: Option<u64>,
) -> Result<(Slice, Vec<NamedStep>)> {
    let (findings, _) =
        find(input, name, |name| Ok(Choice { name: name.to_owned(), start, ..Choice::default() }))?;
    let call = report(&findings, Subject::Slowest, input)?.slowest;
    let mut steps = Vec::<NamedStep>::new();
    for (key, times) in &call.account.paths.steps {
        let title = Link::of(*key, &findings).title();
        match steps.last_mut().filter(|(last, _)| *last == title) {
            Some((_, last)) => last.end = times.end,
            None => steps.push((title, times.clone())),
        }
    }
    if steps.is_empty() {
        steps.push((
            name.to_owned(),
            call.slice.start()..call.slice.start().saturating_add(call.account.nanos),
        ));
    }
    Ok((call.slice.clone(), steps))
}

pub fn run(options: &Options) -> Result<()> {
    let (input, chosen) = (Input::open(&options.trace)?, &options.choice);
    let request = chosen
        .trace_id
        .map(|id| Request::find(&input, id, &input.title()))
        .transpose()?
        .map(Rc::new);
    let name = options
        .name
        .clone()
        .or_else(|| Some(request.as_ref()?.outermost_name()))
        .unwrap_or_default();
    let (findings, warnings) = find(&input, &name, |name| chosen.choice(name, request.clone()))?;
    let subject = if chosen.slowest { Subject::Slowest } else { Subject::Average };
    let report = report(&findings, chosen.percentile.map_or(subject, Subject::Percentile), &input)?;
    let mut out = io::BufWriter::new(io::stdout().lock());
    if options.json {
        crate::json::write(&mut out, &json::Answer::of(&report, input.path, &warnings))?;
    } else {
        text::write(&mut out, &report, input.path)?;
    }
    Ok(out.flush()?)
}
