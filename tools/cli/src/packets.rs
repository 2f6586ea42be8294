//! Goes through a trace's packets as they are, for the commands that copy them.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail};
use indicatif::ProgressBar;
use solco_format::field::trace_packet::COMPRESSED_PACKETS;
use solco_format::wire::{Damage, Field, fields};
use solco_read::{PacketReader, Stop, check_start};

use crate::terminal::say;

/// Opens a file that starts as a trace does.
pub fn open(path: &Path) -> Result<BufReader<File>> {
    let cannot_read = || format!("cannot read {path:?}");
    let mut input = BufReader::new(File::open(path).with_context(cannot_read)?);
    check_start(input.fill_buf().with_context(cannot_read)?)
        .map_err(|why| anyhow!("{path:?} {why}"))?;
    Ok(input)
}

/// Visits every packet, and unpacks compressed ones. At damage, which `visit` may also report, it stops
/// with a warning, unless nothing came before it.
pub fn for_each(
    path: &Path,
    progress: &ProgressBar,
    mut visit: impl FnMut(&[u8]) -> Result<()>,
) -> Result<()> {
    let (mut packets, mut failure) = (PacketReader::new(open(path)?), None);
    loop {
        let before = packets.offset();
        let result = packets.visit(1 << 20, |packet| {
            for field in fields(packet) {
                if let Field { number: COMPRESSED_PACKETS, body, .. } = field? {
                    return Ok(Some(body));
                }
            }
            visit(packet).map(|()| None).map_err(|error| {
                error.downcast().unwrap_or_else(|error| {
                    failure = Some(error);
                    Damage("")
                })
            })
        });
        let offset = packets.offset();
        progress.inc(offset - before);
        match (result, failure.take()) {
            (_, Some(error)) => return Err(error),
            (Ok(true), _) => {}
            (Ok(false), _) => return Ok(()),
            (Err(Stop::Io(cause)), _) => {
                return Err(cause).with_context(|| format!("cannot read {path:?}"));
            }
            (Err(Stop::Damage(why)), _) if offset == 0 => {
                bail!("{path:?} is not a Perfetto protobuf trace: {why}")
            }
            (Err(Stop::Damage(why)), _) => {
                progress.suspend(|| {
                    say(format_args!("warning: {path:?} was read only up to byte {offset}: {why}"))
                });
                return Ok(());
            }
        }
    }
}
