//! `solco merge`.

use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};
use indicatif::ProgressBar;
use solco_read::{MergeError, Merger, has_scheduler_events};

use crate::output::Output;
use crate::packets;
use crate::terminal::{progress, say};

pub fn run(inputs: &[PathBuf], output: &Path) -> Result<()> {
    let output = Output::derived_from(inputs, output)?;
    // A pipe can be read only once.
    let files: Vec<_> = inputs.iter().filter(|input| input.is_file() || !input.exists()).collect();
    // Before the long work, so that a bad last input is found at once.
    for file in &files {
        packets::open(file, &ProgressBar::hidden())?;
    }
    let mut merger = Merger::default();
    let progress = progress_of("looking", inputs);
    for file in files {
        packets::for_each(file, &progress, |packet| {
            merger.drops_thread_states |= has_scheduler_events(packet);
            Ok(())
        })?;
    }
    progress.finish_and_clear();
    merge(merger, inputs, Vec::new(), output)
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
