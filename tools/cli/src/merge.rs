//! `solco merge`. Traces can simply follow each other in one file once no two share a sequence
//! id: solco salts everything else, and uses one clock.

use std::collections::HashMap;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use prost::Message;
use prost::encoding::{decode_varint, message, uint32};
use solco::__private::REPLAY_SEQUENCE_IDS;
use tempfile::NamedTempFile;

use crate::packets::{self, BufferStats, Damage, TraceStats, for_each_field};
use crate::terminal::progress;

const SEQUENCE_ID: u32 = 10;
const TRACE_STATS: u32 = 35;
const TRACE_UUID: u32 = 89;
const MAX_SEQUENCES: usize = 1 << 19;

/// solco's use of TraceUuid.
#[derive(Message)]
struct Part {
    #[prost(int64, tag = "1")]
    session: i64,
    /// The file's number in its session, or -1 for a snapshot.
    #[prost(int64, tag = "2")]
    number: i64,
}

/// A file that takes `path`'s place only once it is complete.
pub struct Output<'a> {
    path: &'a Path,
    file: BufWriter<NamedTempFile>,
}

impl<'a> Output<'a> {
    pub fn create(path: &'a Path) -> Result<Self> {
        let replaceable = path.metadata().map_or(true, |found| found.is_file());
        ensure!(replaceable, "cannot write {path:?}: it is not a plain file");
        let folder =
            path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
        ensure!(
            folder.is_dir(),
            "cannot write {path:?}: folder {folder:?} does not exist, so create it first"
        );
        // Not the default opening, whose file only its owner could read.
        let file = tempfile::Builder::new()
            .prefix(".solco")
            .make_in(folder, |name| std::fs::File::create_new(name));
        let file = file.with_context(|| format!("cannot write {path:?}"))?;
        Ok(Self { path, file: BufWriter::with_capacity(256 << 10, file) })
    }

    fn packet(&mut self, packet: &[u8], frame: &mut Vec<u8>) -> Result<()> {
        frame.clear();
        frame.push(0x0a);
        prost::encode_length_delimiter(packet.len(), frame)?;
        let written = self.file.write_all(frame).and_then(|()| self.file.write_all(packet));
        written.with_context(|| format!("cannot write {:?}", self.path))
    }

    fn finish(self) -> Result<()> {
        let failed = || format!("cannot write {:?}", self.path);
        let file =
            self.file.into_inner().map_err(|error| error.into_error()).with_context(failed)?;
        file.persist(self.path).map(drop).map_err(|error| error.error).with_context(failed)
    }
}

pub fn refuse_to_overwrite(input: &Path, output: &Path) -> Result<()> {
    let is_same = input.is_file() && output.is_file() && same_file::is_same_file(input, output)?;
    ensure!(!is_same, "{output:?} is also an input: choose another name for the output");
    Ok(())
}

pub fn run(inputs: &[PathBuf], output: &Path) -> Result<()> {
    inputs.iter().try_for_each(|input| refuse_to_overwrite(input, output))?;
    merge(inputs, Output::create(output)?)
}

pub fn merge(inputs: &[PathBuf], mut output: Output<'_>) -> Result<()> {
    // Before the long work, so that a bad last input is found at once.
    inputs
        .iter()
        .filter(|input| input.is_file() || !input.exists())
        .try_for_each(|input| packets::open(input).map(drop))?;
    let total =
        inputs.iter().filter_map(|input| input.metadata().ok()).map(|found| found.len()).sum();
    let progress = progress("merging", Some(total));
    let mut latest_parts = HashMap::<i64, (i64, &Path)>::new();
    // By session, since each of its files counts from the session's start.
    let mut losses = HashMap::new();
    let (mut sequences_used, mut copy, mut frame) = (0, Vec::new(), Vec::new());

    for (index, input) in inputs.iter().enumerate() {
        let (mut ids, mut continues, mut session) = (HashMap::new(), false, index as i64);
        // Most packets follow one of the same sequence.
        let mut last_id = (u64::MAX, 0);
        packets::for_each(input, &progress, |packet| {
            let (mut id, mut part, mut stats) = (None, None, None);
            copy.clear();
            for_each_field(packet, |mut field| match field.number {
                SEQUENCE_ID => id = decode_varint(&mut field.body).ok(),
                TRACE_UUID => part = Part::decode(field.body).ok(),
                TRACE_STATS => stats = TraceStats::decode(field.body).ok(),
                _ => copy.extend_from_slice(field.whole),
            });
            if let Some(part) = part {
                session = part.session;
                if let Some((number, earlier)) =
                    latest_parts.insert(session, (part.number, input)).filter(|_| !continues)
                {
                    if number < 0 || part.number.checked_sub(1) != Some(number) {
                        bail!(
                            "{earlier:?} and {input:?} are from one session, and would show its \
                             events twice or out of order: give one snapshot of a session, or its \
                             rotated files in order with none left out"
                        );
                    }
                    continues = true;
                }
            }
            losses.extend(stats.map(|stats| (session, stats.lost())));
            // The file before has these begins where they belong.
            if copy.is_empty() || continues && id.is_some_and(|id| id >= REPLAY_SEQUENCE_IDS.into())
            {
                return Ok(());
            }
            if let Some(id) = id {
                if id != last_id.0 {
                    ensure!(
                        ids.len() < MAX_SEQUENCES,
                        Damage("it has over 500,000 packet sequences")
                    );
                    let next = sequences_used + ids.len() as u32 + 1;
                    last_id = (id, *ids.entry(id).or_insert(next));
                }
                uint32::encode(SEQUENCE_ID, &last_id.1, &mut copy);
            }
            output.packet(&copy, &mut frame)
        })?;
        sequences_used += ids.len() as u32;
    }

    if let lost @ 1.. = losses.into_values().fold(0, u64::saturating_add) {
        copy.clear();
        message::encode(
            TRACE_STATS,
            &TraceStats { buffers: vec![BufferStats { lost }] },
            &mut copy,
        );
        output.packet(&copy, &mut frame)?;
    }
    output.finish()
}
