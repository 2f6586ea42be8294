//! The quick way through one of solco's events. `track_event` is the reference for this file, and takes each event
//! that this leaves: the first of its site, or one with anything rare.

use solco_format::field::debug_annotation;
use solco_format::field::track_event::*;
use solco_format::wire::varint;

use super::Decoder;
use super::annotations::Scanner;
use crate::event::{Block, DetailsWriter, Event, Kind, NONE, Rank};
use crate::packets::expect;

const BYTES: u32 = 2;
const FIXED64: u32 = 1;
/// The keys of fields.
const KIND: u64 = (TYPE << 3) as u64;
const OWN_TRACK: u64 = (TRACK_UUID << 3) as u64;
const LABEL_NAME: u64 = (NAME_IID << 3) as u64;
const CATEGORY: u64 = (CATEGORY_IIDS << 3) as u64;
const LOCATION: u64 = (SOURCE_LOCATION_IID << 3) as u64;
const ARGUMENT: u64 = (DEBUG_ANNOTATIONS << 3 | BYTES) as u64;
const FLOW: u64 = (FLOW_IDS << 3 | FIXED64) as u64;
const FLOW_END: u64 = (TERMINATING_FLOW_IDS << 3 | FIXED64) as u64;
const INTEGER: u64 = (COUNTER_VALUE << 3) as u64;
const FLOAT: u64 = (DOUBLE_COUNTER_VALUE << 3 | FIXED64) as u64;

#[inline(always)]
fn fixed64(bytes: &mut &[u8]) -> Option<u64> {
    let (word, rest) = bytes.split_first_chunk()?;
    *bytes = rest;
    Some(u64::from_le_bytes(*word))
}

impl Decoder {
    /// Pushes the event to `block`, or else returns `None`. It was recorded at `time`.
    #[inline(always)]
    pub(super) fn usual_event(
        &mut self,
        body: &[u8],
        time: u64,
        number: u64,
        block: &mut Block,
    ) -> Option<()> {
        let (uuid, pid) = (self.current.1.default_uuid, self.current.1.pid);
        if body == [KIND as u8, TYPE_SLICE_END as u8] {
            let (kind, rank) = (Kind::End, Rank::Usual);
            block.push(Event {
                time,
                uuid,
                value: 0,
                number,
                pid,
                site: NONE,
                details: NONE,
                kind,
                rank,
            });
            return Some(());
        }
        self.event_with_site(body, time, number, block)
    }

    #[inline(never)]
    fn event_with_site(
        &mut self,
        body: &[u8],
        time: u64,
        number: u64,
        block: &mut Block,
    ) -> Option<()> {
        let (mut rest, mut kind, mut own_uuid, mut label, mut value) = (body, 0, None, (0, 0), 0.0);
        let (mut details, mut is_tracing_span) = (NONE, false);
        // All that is constant comes first.
        while !rest.is_empty() {
            let from_here = rest;
            match varint(&mut rest)? {
                KIND => kind = varint(&mut rest)?,
                LABEL_NAME => label.0 = varint(&mut rest)?,
                CATEGORY if label.1 == 0 => label.1 = varint(&mut rest)?,
                OWN_TRACK => own_uuid = Some(varint(&mut rest)?),
                LOCATION => _ = varint(&mut rest)?,
                INTEGER => value = varint(&mut rest)? as i64 as f64,
                FLOAT => value = f64::from_bits(fixed64(&mut rest)?),
                _ => {
                    (details, is_tracing_span) =
                        self.usual_details(from_here, &mut label.0, &mut block.bytes)?;
                    break;
                }
            }
        }
        let (sequence, tracks) = (&mut *self.current.1, &mut self.machine.tracks);
        let (uuid, pid) = (own_uuid.unwrap_or(sequence.default_uuid), sequence.pid);
        let mut event = Event {
            time,
            uuid,
            value: 0,
            number,
            pid,
            site: NONE,
            details,
            kind: Kind::End,
            rank: Rank::Usual,
        };
        let track = match (kind, own_uuid) {
            (TYPE_SLICE_END, Some(uuid)) if details == NONE && label == (0, 0) => {
                return (!tracks.is_thread(uuid)).then(|| block.push(event));
            }
            (TYPE_SLICE_END, _) => &self.no_track,
            (TYPE_SLICE_BEGIN | TYPE_INSTANT, None) => sequence.default_track.as_ref()?,
            (TYPE_SLICE_BEGIN | TYPE_INSTANT, Some(uuid)) => {
                event.value = sequence.default_uuid;
                if is_tracing_span && kind == TYPE_SLICE_BEGIN {
                    event.rank = Rank::TracingBar;
                }
                tracks.get(uuid).filter(|track| track.thread.is_none())?
            }
            (TYPE_COUNTER, _) if label == (0, 0) => {
                let track = tracks.get(uuid).filter(|track| !track.is_incremental)?;
                event.value = (value * track.multiplier?).to_bits();
                track
            }
            _ => return None,
        };
        event.kind = match kind {
            TYPE_SLICE_BEGIN => Kind::Begin,
            TYPE_INSTANT => Kind::Instant,
            TYPE_COUNTER => Kind::Counter,
            _ => Kind::End,
        };
        event.site = sequence.interned.sites.known_index(label, track, block)?;
        block.push(event);
        Some(())
    }

    /// Takes the fields from an event's first argument or flow on. Returns their index, and whether they are a `tracing`
    /// span's.
    #[inline(always)]
    fn usual_details(
        &self,
        fields: &[u8],
        name: &mut u64,
        bytes: &mut Vec<u8>,
    ) -> Option<(u32, bool)> {
        let (interned, mut rest) = (&self.current.1.interned, fields);
        let (mut details, mut scanner) = (DetailsWriter::new(bytes, 0), Scanner::default());
        while !rest.is_empty() {
            match varint(&mut rest)? {
                ARGUMENT => {
                    let length = varint(&mut rest)?.try_into().ok()?;
                    let mut argument = rest.split_off(..length)?;
                    let meaning = interned
                        .meaning(expect(&mut argument, debug_annotation::NAME_IID << 3)?)?;
                    scanner.add_usual(meaning, argument, &mut details)?;
                }
                key @ (FLOW | FLOW_END) => details.flow(fixed64(&mut rest)?, key == FLOW_END),
                LABEL_NAME => *name = varint(&mut rest)?,
                _ => return None,
            }
        }
        Some((details.finish(fields), scanner.is_tracing_span))
    }
}
