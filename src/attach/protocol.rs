//! What a client and a process say to each other.
//!
//! ```text
//! frame  kind (one byte), length (four bytes, little-endian), body
//! ```
//!
//! Bodies are protobuf messages, so each side skips the fields that a later release adds.

use std::io::{self, Read};

use prost::Message;
use solco_format::sampling::SamplerRequest;

pub(super) const MAX_REQUEST_BYTES: usize = 16 << 10;
const HEAD_BYTES: usize = 5;

/// The kinds of frame. These first ones are requests.
pub(super) mod kind {
    pub const DESCRIBE: u8 = b'D';
    pub const RECORD: u8 = b'R';
    pub const STUCK: u8 = b'S';
    /// One `PACKETS` frame answers it.
    pub const SNAPSHOT: u8 = b'N';
    /// A `Description`. It answers `DESCRIBE`, and says that a recording has begun.
    pub const DESCRIPTION: u8 = b'd';
    /// Whole packets.
    pub const PACKETS: u8 = b'p';
    /// An `Outcome`, after the client has closed its writing side or the session has ended.
    pub const OUTCOME: u8 = b'o';
    pub const OPEN_SLICES: u8 = b's';
    /// A text that says why not.
    pub const REFUSAL: u8 = b'!';
}

#[derive(Debug, PartialEq)]
pub(super) enum Request {
    Describe,
    Snapshot,
    Record { categories: String, sampler_request: SamplerRequest },
    Stuck { skips_native_stacks: bool },
}

#[derive(Message)]
struct Settings {
    #[prost(string, tag = "1")]
    categories: String,
    #[prost(bool, tag = "2")]
    stacks: bool,
    #[prost(bool, tag = "3")]
    thread_states: bool,
    #[prost(bool, tag = "4")]
    heap: bool,
    #[prost(bool, tag = "5")]
    skips_native_stacks: bool,
    #[prost(bool, tag = "6")]
    awaits: bool,
}

/// A process that listens.
#[derive(Clone, Message)]
pub struct Description {
    /// The program's name.
    #[prost(string, tag = "1")]
    pub name: String,
    /// Its command line, unless the program has replaced that entry of its metadata.
    #[prost(string, tag = "2")]
    pub command_line: String,
    /// Whether any output takes events.
    #[prost(bool, tag = "3")]
    pub is_recording: bool,
    /// What a recording that starts now lacks.
    #[prost(string, repeated, tag = "4")]
    pub partial: Vec<String>,
    /// Whether it can sample its own threads.
    #[prost(bool, tag = "5")]
    pub can_sample: bool,
}

/// How a recording went.
#[derive(Clone, Message)]
pub struct Outcome {
    /// Events that were sent.
    #[prost(uint64, tag = "1")]
    pub events_written: u64,
    /// Events that were not.
    #[prost(uint64, tag = "2")]
    pub events_lost: u64,
    /// What went wrong, in words.
    #[prost(string, repeated, tag = "3")]
    pub problems: Vec<String>,
    /// Whether it ended because the session did.
    #[prost(bool, tag = "4")]
    pub has_session_ended: bool,
    /// How the process's sampling has gone, in words, if it sampled.
    #[prost(string, tag = "5")]
    pub sampling: String,
    /// The same for its heap.
    #[prost(string, tag = "6")]
    pub heap: String,
}

pub(super) fn head(kind: u8, body: &[u8]) -> io::Result<[u8; HEAD_BYTES]> {
    let [a, b, c, d] = u32::try_from(body.len()).map_err(io::Error::other)?.to_le_bytes();
    Ok([kind, a, b, c, d])
}

/// Reads a frame into `body`, and returns its kind.
pub(super) fn read_frame(from: &mut impl Read, body: &mut Vec<u8>) -> io::Result<u8> {
    let mut head = [0; HEAD_BYTES];
    from.read_exact(&mut head)?;
    let [kind, length @ ..] = head;
    let length = u32::from_le_bytes(length).into();
    body.clear();
    let is_whole = from.take(length).read_to_end(body)? as u64 == length;
    is_whole.then_some(kind).ok_or_else(|| io::ErrorKind::UnexpectedEof.into())
}

impl Request {
    pub fn to_frame(&self) -> io::Result<Vec<u8>> {
        let (kind, categories, SamplerRequest { stacks, thread_states, heap, awaits }) = match self
        {
            Self::Describe => (kind::DESCRIBE, "", SamplerRequest::default()),
            Self::Snapshot => (kind::SNAPSHOT, "", SamplerRequest::default()),
            Self::Record { categories, sampler_request } => {
                (kind::RECORD, categories.as_str(), *sampler_request)
            }
            Self::Stuck { .. } => (kind::STUCK, "", SamplerRequest::default()),
        };
        let skips_native_stacks = *self == Self::Stuck { skips_native_stacks: true };
        let body = Settings {
            categories: categories.to_owned(),
            stacks,
            thread_states,
            heap,
            skips_native_stacks,
            awaits,
        }
        .encode_to_vec();
        Ok([&head(kind, &body)?, body.as_slice()].concat())
    }

    /// The request that `bytes` start with, or `None` if more must come. An error is for the client.
    pub fn parse(bytes: &[u8]) -> Result<Option<Self>, String> {
        let unknown =
            || "this is no request that the process knows: its solco may be too old".to_owned();
        if bytes.first().is_some_and(|it| {
            ![kind::DESCRIBE, kind::RECORD, kind::STUCK, kind::SNAPSHOT].contains(it)
        }) {
            return Err(unknown());
        }
        let Some(([kind, length @ ..], rest)) = bytes.split_first_chunk::<HEAD_BYTES>() else {
            return Ok(None);
        };
        let length = u32::from_le_bytes(*length) as usize;
        if length > MAX_REQUEST_BYTES {
            return Err(format!(
                "a request of {length} bytes is too long: the limit is {MAX_REQUEST_BYTES}"
            ));
        }
        let Some(body) = rest.get(..length) else { return Ok(None) };
        let Settings { categories, stacks, thread_states, heap, skips_native_stacks, awaits } =
            Settings::decode(body).map_err(|_| unknown())?;
        Ok(Some(match *kind {
            kind::DESCRIBE => Self::Describe,
            kind::SNAPSHOT => Self::Snapshot,
            kind::RECORD => Self::Record {
                categories,
                sampler_request: SamplerRequest { stacks, thread_states, heap, awaits },
            },
            _ => Self::Stuck { skips_native_stacks },
        }))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::Index;
    use solco_test_support::rounds;

    use super::*;
    use crate::drain::Categories;

    /// Takes `bytes` as far as the server does before it acts.
    fn take_in(bytes: &[u8]) -> bool {
        let parsed = Request::parse(bytes);
        if let Ok(Some(Request::Record { categories, .. })) = &parsed {
            let _ = Categories::parse(categories).map(|filter| (filter.wants)("net.poll"));
        }
        parsed == Ok(None)
    }

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(rounds(2_000, 500_000) as u32))]

        #[test]
        fn a_request_arrives_whole_or_is_waited_for(categories in ".{0,200}", cut: Index) {
            let request = Request::Record { categories, sampler_request: SamplerRequest::ALL };
            let frame = request.to_frame().unwrap();
            prop_assert_eq!(Request::parse(&frame[..cut.index(frame.len())]), Ok(None));
            prop_assert_eq!(Request::parse(&frame), Ok(Some(request)));
        }

        #[test]
        fn rubbish_is_refused_or_waited_for_within_the_limit(
            categories in "[-+*?, a-c.!é]{0,30}",
            changes: Vec<(Index, u8)>,
            noise: Vec<u8>,
        ) {
            let mut frame = Request::Record { categories, sampler_request: SamplerRequest::ALL }.to_frame().unwrap();
            take_in(&frame);
            changes.iter().take(3).for_each(|(at, byte)| *at.get_mut(&mut frame) = *byte);
            take_in(&[&head(kind::RECORD, &noise).unwrap(), noise.as_slice()].concat());
            frame.extend(noise);
            if take_in(&frame) {
                frame.resize(HEAD_BYTES + MAX_REQUEST_BYTES, 0);
                prop_assert!(!take_in(&frame));
            }
        }
    }
}
