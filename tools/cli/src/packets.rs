//! Goes through a trace's packets as they are, for the commands that copy them.

use std::fs::File;
use std::path::Path;

use anyhow::{Context, Result, bail};
use indicatif::ProgressBar;
use solco_format::field::trace_packet::{COMPRESSED_PACKETS, ZSTD_COMPRESSED_PACKETS};
use solco_format::wire::{Damage, Field, fields};
use solco_read::{Contents, Format, OpenError, PacketReader, PacketVisitor, Stop};

/// Opens a file that starts as a protobuf trace does.
pub fn open(path: &Path, progress: &ProgressBar) -> Result<PacketReader> {
    let file = File::open(path).with_context(|| format!("cannot read {path:?}"))?;
    let contents = Contents::of(progress.wrap_read(file));
    match contents.map_err(|refusal| OpenError::new(&format!("{path:?}"), refusal))? {
        Contents { format: Format::Protobuf, bytes, .. } => Ok(PacketReader::new(bytes)),
        _ => bail!("{path:?} is in Chrome's JSON, and this command takes only Perfetto's protobuf"),
    }
}

struct EachPacket<F> {
    visit: F,
    /// An error of `visit` that is no damage.
    failure: Option<anyhow::Error>,
}

impl<F: FnMut(&[u8]) -> Result<()>> PacketVisitor for EachPacket<F> {
    fn packet<'a>(
        &mut self,
        packet: &'a [u8],
        _: Option<u64>,
    ) -> Result<Option<Field<'a>>, Damage> {
        for field in fields(packet) {
            let field = field?;
            if matches!(field.number, COMPRESSED_PACKETS | ZSTD_COMPRESSED_PACKETS) {
                return Ok(Some(field));
            }
        }
        (self.visit)(packet).map(|()| None).map_err(|error| {
            error.downcast().unwrap_or_else(|error| {
                self.failure = Some(error);
                Damage("")
            })
        })
    }
}

/// Visits every packet, and unpacks compressed ones. At damage, which `visit` may also report, it stops and returns a
/// sentence about it, unless nothing came before it.
pub fn for_each(
    path: &Path,
    progress: &ProgressBar,
    visit: impl FnMut(&[u8]) -> Result<()>,
) -> Result<Option<String>> {
    let (mut packets, mut visitor) = (open(path, progress)?, EachPacket { visit, failure: None });
    let result = packets.visit(u64::MAX, u64::MAX, &mut visitor);
    match (result, visitor.failure, packets.offset()) {
        (_, Some(error), _) => Err(error),
        (Ok(_), ..) => Ok(None),
        (Err(Stop::Io(cause)), ..) => Err(cause).with_context(|| format!("cannot read {path:?}")),
        (Err(Stop::Damage(why)), _, 0) => bail!("{path:?} is not a trace: {why}"),
        (Err(Stop::Damage(why)), _, offset) => {
            let name = path.file_name().unwrap_or_default();
            Ok(Some(format!("{name:?} was read only up to byte {offset}: {why}")))
        }
    }
}
