//! Makes a smaller trace of a part of another.
//!
//! A reader pairs the begins with their ends, and a [`Choice`] notes the numbers of the packets to keep. Those are then
//! copied, with all that they depend on. So nothing is lost of an event, even if the reader does not understand it.

mod choice;
mod copy;
mod symbols;

use std::io::{self, Read, Seek};

pub use choice::{Choice, Part, Selection};
use copy::Copier;
use serde::Deserialize;
use solco_format::description::Description;
use solco_format::vocabulary::GAP_IN_JSON;

use crate::blocks::{Blocks, Reading, Rewindable};
use crate::json::JsonReader;
use crate::{OpenError, PacketReader, Stop};

/// About how much is read between two writes.
const STEP_BYTES: u64 = 1 << 20;

/// The trace that a `Choice` was made from.
pub struct Cutter {
    input: Rewindable,
    title: String,
}

impl Cutter {
    /// `title` is what messages call the trace.
    pub fn new(input: impl Read + Seek + Send + 'static, title: String) -> Self {
        Self { input: Rewindable::new(input), title }
    }

    /// Gives `write` the cut trace, in the format of the whole one. `gaps` say what it lacks.
    pub fn copy<E: From<OpenError>>(
        &self,
        choice: &Choice,
        gaps: Vec<String>,
        mut write: impl FnMut(&[u8]) -> Result<(), E>,
    ) -> Result<(), E> {
        let blocks =
            Blocks::open(&self.input).map_err(|refusal| OpenError::new(&self.title, refusal))?;
        let mut write = |result: Result<bool, Stop>, bytes: &mut Vec<u8>| {
            let has_more = result.map_err(|stop| match stop {
                Stop::Io(cause) => OpenError::Io(self.title.clone(), cause),
                Stop::Damage(why) => OpenError::Io(self.title.clone(), io::Error::other(why)),
            })?;
            write(bytes)?;
            bytes.clear();
            Ok(has_more)
        };
        match blocks.reading {
            Reading::Packets(packets) => copy_packets(packets, choice, gaps, &mut write),
            Reading::Json(events) => copy_json(events, choice, gaps, &mut write),
        }
    }
}

/// Takes the result of a step and what that has made, and says whether the input goes on.
type Write<'a, E> = &'a mut dyn FnMut(Result<bool, Stop>, &mut Vec<u8>) -> Result<bool, E>;

fn copy_packets<E>(
    mut packets: PacketReader,
    choice: &Choice,
    gaps: Vec<String>,
    write: Write<'_, E>,
) -> Result<(), E> {
    let (mut copier, mut has_more) = (Copier::new(choice), true);
    while has_more && packets.offset() < choice.end_offset {
        let result = packets.visit(STEP_BYTES, choice.end_offset, &mut copier);
        has_more = write(result, &mut copier.out)?;
    }
    write(Ok(false), &mut [copier.finish(), Description::of_gaps(gaps).to_trace()].concat())
        .map(drop)
}

fn copy_json<E>(
    mut events: JsonReader,
    choice: &Choice,
    gaps: Vec<String>,
    write: Write<'_, E>,
) -> Result<(), E> {
    #[derive(Deserialize)]
    struct Phase {
        ph: String,
    }
    let gap = |gap| {
        serde_json::json!({"ph": "M", "name": GAP_IN_JSON, "args": {"name": gap}}).to_string()
    };
    let gaps: Vec<_> = gaps.into_iter().map(gap).collect();
    let (mut out, mut number, mut has_more) =
        (format!("[{}", gaps.join(",\n")).into_bytes(), 0, true);
    while has_more && events.offset() < choice.end_offset {
        let result = events.visit(choice.end_offset.min(events.offset() + STEP_BYTES), |event| {
            number += 1;
            if choice.has(number) || serde_json::from_str(event).is_ok_and(|it: Phase| it.ph == "M")
            {
                out.extend([",\n", event].concat().bytes());
            }
            Ok(())
        });
        has_more = write(result, &mut out)?;
    }
    out.extend(b"]\n");
    write(Ok(false), &mut out).map(drop)
}
