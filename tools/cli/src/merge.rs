//! `solco merge`.

use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};
use solco_read::{MergeError, Merger};

use crate::output::Output;
use crate::packets;
use crate::terminal::progress;

pub fn run(inputs: &[PathBuf], output: &Path) -> Result<()> {
    merge(inputs, Output::derived_from(inputs, output)?)
}

pub fn merge(inputs: &[PathBuf], mut output: Output<'_>) -> Result<()> {
    // Before the long work, so that a bad last input is found at once.
    for input in inputs.iter().filter(|input| input.is_file() || !input.exists()) {
        packets::open(input)?;
    }
    let sizes = inputs.iter().filter_map(|input| input.metadata().ok()).map(|found| found.len());
    let progress = progress("merging", Some(sizes.sum()));
    let (mut merger, mut bytes) = (Merger::default(), Vec::new());
    for (index, input) in inputs.iter().enumerate() {
        merger.start_input(index);
        packets::for_each(input, &progress, |packet| {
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
    }
    bytes.clear();
    merger.finish(&mut bytes);
    output.write(&bytes)?;
    output.finish()
}
