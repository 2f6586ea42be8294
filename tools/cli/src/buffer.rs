//! `solco snapshot`. A buffer holds raw records, so reading one takes the recorder's encoder.

use std::path::Path;

use anyhow::Result;
pub use solco::__private::{Buffer, Snapshot};

use crate::output::refuse_to_overwrite;
use crate::terminal::{progress, say};

pub fn snapshot(buffer: &Path, output: &Path) -> Result<()> {
    refuse_to_overwrite(buffer, output)?;
    let Snapshot { bytes, has_wrapped, .. } = take_snapshot(buffer, output, None)?;
    let extent = if has_wrapped { "the latest events" } else { "all events" };
    say(format_args!("wrote {output:?}: {extent}, {bytes} bytes"));
    Ok(())
}

/// Writes the trace, and prints its warnings.
pub fn take_snapshot(buffer: &Path, output: &Path, archives: Option<&Path>) -> Result<Snapshot> {
    let progress = progress("reading the buffer", None);
    let snapshot = Buffer::open(buffer)?.snapshot(output, archives)?;
    drop(progress);
    snapshot
        .losses
        .iter()
        .chain(&snapshot.warnings)
        .for_each(|warning| say(format_args!("warning: {warning}")));
    Ok(snapshot)
}
