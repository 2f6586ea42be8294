//! `solco merge`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use indicatif::ProgressBar;
use solco_read::{Alignment, Calls, InputClock, MergeError, Merger, has_scheduler_events};

use crate::buffer::{Buffer, take_snapshot};
use crate::input::Input;
use crate::output::Output;
use crate::request::{Request, parse_trace_id};
use crate::terminal::{counted, progress, say, time};
use crate::{folders, packets};

const MAX_CLOCKS: usize = 256;

#[derive(clap::Args)]
pub struct Options {
    /// The traces or buffers; give the files of a rotating recording in order
    #[arg(required_unless_present = "pid")]
    traces: Vec<PathBuf>,
    /// Also take what the flight recorder of this listening process holds. It may be repeated
    #[arg(short, long)]
    pid: Vec<u32>,
    /// Keep only this request, by its 32 hexadecimal digits or a whole `traceparent`
    #[arg(long, value_name = "ID", value_parser = parse_trace_id)]
    trace_id: Option<u128>,
    /// The trace to write
    #[arg(short, long)]
    output: PathBuf,
}

/// The inputs as files that can be read more than once, each with what to call it.
fn files_of(options: &Options, folder: &Path) -> Result<(Vec<PathBuf>, Vec<String>)> {
    let (mut files, mut titles) = (Vec::new(), Vec::new());
    for input in &options.traces {
        let copy = folder.join(files.len().to_string());
        if input.exists() && !input.is_file() && !input.is_dir() {
            let copied = std::io::copy(
                &mut Input::open(input)?.bytes()?,
                &mut std::fs::File::create(&copy)?,
            );
            copied.with_context(|| format!("cannot read {input:?}"))?;
        } else if Buffer::is_at(input) {
            take_snapshot(input, &copy, None)?;
        }
        files.push(if copy.exists() { copy } else { input.clone() });
        titles.push(format!("{input:?}"));
    }
    for pid in &options.pid {
        files.push(folder.join(files.len().to_string()));
        std::fs::write(&files[files.len() - 1], crate::attach::snapshot(*pid)?)?;
        titles.push(format!("process {pid}"));
    }
    Ok((files, titles))
}

fn sentence_about(title: &str, Alignment { calls, error, misfits, .. }: Alignment) -> String {
    let how = match (calls, error) {
        (0, _) => "by its wall clock alone, since no call links it to the others, so it is off by as much as that is".to_owned(),
        (_, None) => format!("from {}, which limit it only from one side, and otherwise by its wall clock", counted(calls, "call")),
        (_, Some(error)) => format!("from {}, to within {}", counted(calls, "call"), time(error)),
    };
    let misfits = (misfits != 0).then(|| {
        format!("; {misfits} of them do not fit, because their callers did not wait for them, or the clocks have drifted")
    });
    format!("the clock of {title} was aligned {how}{}", misfits.unwrap_or_default())
}

/// Returns a sentence about each clock but the first.
fn align(
    merger: &mut Merger,
    files: &[PathBuf],
    titles: &[String],
    clocks: &[InputClock],
) -> Result<Vec<String>> {
    let is_first = |(index, it): &(usize, Alignment)| it.first == *index && *index != 0;
    let others = Alignment::group(clocks).into_iter().enumerate().filter(is_first).count();
    ensure!(others < MAX_CLOCKS, "the inputs are from over {MAX_CLOCKS} machines");
    if others == 0 {
        return Ok(Vec::new());
    }
    let mut calls = Vec::new();
    for file in files {
        let mut found = Calls::default();
        Input::open(file)?.read()?.reader.visit(&mut found);
        calls.push(found);
    }
    merger.alignments = Alignment::of(clocks, &calls);
    for ((clock, alignment), title) in clocks.iter().zip(&merger.alignments).zip(titles) {
        ensure!(
            !clock.is_from_daemon || alignment.shift == 0,
            "{title} is from `traced`, so its times cannot be moved to another machine's clock: give it first, or \
             record all machines at once with `traced_relay`"
        );
    }
    let firsts = merger.alignments.iter().copied().enumerate().filter(is_first);
    Ok(firsts.map(|(index, alignment)| sentence_about(&titles[index], alignment)).collect())
}

pub fn run(options: &Options) -> Result<()> {
    let mut output = Output::derived_from(&options.traces, &options.output)?;
    let folder = folders::private_in(&std::env::temp_dir())?;
    let (files, titles) = files_of(options, folder.path())?;
    // Before the long work, so that a bad last input is found at once.
    for file in &files {
        packets::open(file, &ProgressBar::hidden())?;
    }
    let (mut merger, mut clocks) = (Merger::default(), vec![InputClock::default(); files.len()]);
    let progress = progress_of("looking", &files);
    for (file, clock) in files.iter().zip(&mut clocks) {
        packets::for_each(file, &progress, |packet| {
            merger.drops_thread_states |= has_scheduler_events(packet);
            clock.add(packet);
            Ok(())
        })?;
    }
    progress.finish_and_clear();
    let gaps = align(&mut merger, &files, &titles, &clocks)?;
    gaps.iter().for_each(say);
    let Some(id) = options.trace_id else { return merge(merger, &files, gaps, output) };

    // All calls tell more about the clocks than this request's alone.
    let whole = folder.path().join("all");
    merge(merger, &files, gaps, Output::create(&whole)?)?;
    let input = Input::open(&whole)?;
    let slices = Request::find(&input, id, "the inputs")?.cut(&input, &mut output)?;
    output.finish()?;
    say(format_args!("wrote {:?}, with {}", options.output, counted(slices, "slice")));
    Ok(())
}

fn progress_of(work: &'static str, inputs: &[PathBuf]) -> ProgressBar {
    let sizes = inputs.iter().filter_map(|input| input.metadata().ok()).map(|found| found.len());
    progress(work, Some(sizes.sum()))
}

/// `gaps` say what the trace lacks besides what its inputs say.
pub fn merge(
    mut merger: Merger,
    inputs: &[PathBuf],
    mut gaps: Vec<String>,
    mut output: Output<'_>,
) -> Result<()> {
    let (progress, mut bytes) = (progress_of("merging", inputs), Vec::new());
    for (index, input) in inputs.iter().enumerate() {
        merger.start_input(index);
        let damage = packets::for_each(input, &progress, |packet| {
            bytes.clear();
            merger.copy(packet, &mut bytes).map_err(|error| match error {
                MergeError::Damage(damage) => anyhow!(damage),
                MergeError::SameSessionAs(earlier) => anyhow!(
                    "{:?} and {input:?} are from one session, and would show its events twice or out \
                     of order: give one snapshot of a session, or its rotated files in order with none \
                     left out",
                    inputs[earlier]
                ),
            })?;
            output.write(&bytes)
        })?;
        if let Some(damage) = damage {
            progress.suspend(|| say(format_args!("warning: {damage}")));
            gaps.push(damage);
        }
    }
    if merger.has_dropped_states() {
        progress.suspend(|| say("left out solco's thread states, since an input has the kernel's"));
    }
    bytes.clear();
    merger.finish(gaps, &mut bytes);
    output.write(&bytes)?;
    output.finish()
}
