//! Reads a trace one packet at a time, in bounded memory.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use indicatif::ProgressBar;
use prost::encoding::{DecodeContext, WireType, decode_key, decode_varint, skip_field};

use crate::terminal::say;

/// The most that one packet may take, compressed or not. solco's stay under 2 MiB.
const MAX_PACKET_BYTES: u64 = 64 << 20;
const PACKET_KEY: u8 = 0x0a;
const COMPRESSED_PACKETS: u32 = 50;

/// One top-level field of a packet.
pub struct Field<'a> {
    pub number: u32,
    /// With its key.
    pub whole: &'a [u8],
    /// Without its key and length.
    pub body: &'a [u8],
}

/// Calls `visit` for each field, and returns whether `message` is well-formed.
pub fn for_each_field<'a>(mut message: &'a [u8], mut visit: impl FnMut(Field<'a>)) -> bool {
    let mut next = || -> Result<bool, prost::DecodeError> {
        let start = message;
        if start.is_empty() {
            return Ok(false);
        }
        let (number, wire_type) = decode_key(&mut message)?;
        let mut body = message;
        skip_field(wire_type, number, &mut message, DecodeContext::default())?;
        if wire_type == WireType::LengthDelimited {
            decode_varint(&mut body)?;
        }
        visit(Field {
            number,
            whole: &start[..start.len() - message.len()],
            body: &body[..body.len() - message.len()],
        });
        Ok(true)
    };
    loop {
        match next() {
            Ok(true) => {}
            result => return result.is_ok(),
        }
    }
}

/// Why a trace cannot be read any further.
#[derive(Debug)]
pub struct Damage(pub &'static str);

impl std::fmt::Display for Damage {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(self.0)
    }
}

impl std::error::Error for Damage {}

/// Reads the next packet into `packet`, and returns its size in the file, or 0 at the end.
fn read_packet(input: &mut impl BufRead, packet: &mut Vec<u8>) -> Result<u64> {
    const TRUNCATED: Damage = Damage("it is cut short inside a packet");
    let (mut bytes, mut length, mut head) = (input.bytes(), 0, 1);
    match bytes.next().transpose()? {
        None => return Ok(0),
        Some(key) => {
            ensure!(key == PACKET_KEY, Damage("there is no packet where one should start"))
        }
    }
    loop {
        let byte = bytes.next().transpose()?.ok_or(TRUNCATED)?;
        length |= u64::from(byte & 0x7f) << (7 * (head - 1));
        head += 1;
        ensure!(
            head <= 6 && length <= MAX_PACKET_BYTES,
            Damage("a packet claims to be over 64 MiB")
        );
        if byte < 0x80 {
            break;
        }
    }
    packet.clear();
    while let missing @ 1.. = length as usize - packet.len() {
        let available = input.fill_buf()?;
        let taken = available.len().min(missing);
        ensure!(taken != 0, TRUNCATED);
        packet.extend_from_slice(&available[..taken]);
        input.consume(taken);
    }
    Ok(head + length)
}

fn unpack(
    packet: &[u8],
    visit: &mut impl FnMut(&[u8]) -> Result<()>,
    is_nested: bool,
) -> Result<()> {
    let mut compressed = None;
    let is_sound = for_each_field(packet, |field| {
        if field.number == COMPRESSED_PACKETS {
            compressed = Some(field.body);
        }
    });
    ensure!(is_sound && !(is_nested && compressed.is_some()), Damage("a packet is malformed"));
    let Some(compressed) = compressed else { return visit(packet) };
    let plain = miniz_oxide::inflate::decompress_to_vec_zlib_with_limit(
        compressed,
        MAX_PACKET_BYTES as usize,
    );
    let plain = plain.map_err(|_| Damage("a compressed packet is malformed or over 64 MiB"))?;
    let (mut rest, mut inner) = (plain.as_slice(), Vec::new());
    while read_packet(&mut rest, &mut inner)? != 0 {
        unpack(&inner, visit, true)?;
    }
    Ok(())
}

/// Opens a file that starts as a trace does.
pub fn open(path: &Path) -> Result<BufReader<File>> {
    let cannot_read = || format!("cannot read {path:?}");
    let mut input =
        BufReader::with_capacity(256 << 10, File::open(path).with_context(cannot_read)?);
    match input.fill_buf().with_context(cannot_read)? {
        [] => bail!("{path:?} is empty, so it is not a trace"),
        [PACKET_KEY, ..] => Ok(input),
        [0x1f, 0x8b, ..] => bail!("{path:?} is compressed with gzip: run gunzip on it first"),
        start if start.starts_with(b"solcobuf") => {
            bail!("{path:?} is a buffer: make a trace of it with `solco snapshot`")
        }
        _ => bail!("{path:?} is not a Perfetto protobuf trace"),
    }
}

/// Visits every packet, and unpacks compressed ones. At damage, which `visit` may also report,
/// it stops with a warning and returns false, unless nothing came before it.
pub fn for_each(
    path: &Path,
    progress: &ProgressBar,
    mut visit: impl FnMut(&[u8]) -> Result<()>,
) -> Result<bool> {
    let (mut input, mut packet, mut offset, mut shown) = (open(path)?, Vec::new(), 0, 0);
    loop {
        let step = read_packet(&mut input, &mut packet).and_then(|size| {
            if size != 0 {
                unpack(&packet, &mut visit, false)?;
            }
            Ok(size)
        });
        match step {
            Ok(0) => return Ok(true),
            Ok(size) => offset += size,
            Err(error) if !error.is::<Damage>() => return Err(error),
            Err(error) if offset == 0 => {
                bail!("{path:?} is not a Perfetto protobuf trace: {error}")
            }
            Err(error) => {
                progress.suspend(|| {
                    say(format_args!(
                        "warning: {path:?} was read only up to byte {offset}: {error}"
                    ))
                });
                return Ok(false);
            }
        }
        if offset - shown >= 1 << 20 {
            progress.inc(offset - std::mem::replace(&mut shown, offset));
        }
    }
}

/// The part of TraceStats that counts losses.
#[derive(prost::Message)]
pub struct TraceStats {
    #[prost(message, repeated, tag = "1")]
    pub buffers: Vec<BufferStats>,
}

#[derive(prost::Message)]
pub struct BufferStats {
    #[prost(uint64, tag = "19")]
    pub lost: u64,
}

impl TraceStats {
    pub fn lost(&self) -> u64 {
        self.buffers.iter().map(|buffer| buffer.lost).fold(0, u64::saturating_add)
    }
}
