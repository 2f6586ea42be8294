//! Gives scopes that never end in a trace the arguments that were waiting for their ends.
//!
//! Their begins are packets by then, perhaps from long ago. So the packets are read twice: once to
//! find the begins that no end closes, and once to add to those.

use std::borrow::Cow;
use std::collections::BTreeMap;

use solco_format::field::{trace, trace_packet, track_event};
use solco_format::proto::track_event::Type;
use solco_format::wire::{self, Field, pick};

use super::catalog::SiteInfo;
use super::{Context, Packets, REPLAY_SEQUENCE_IDS, SEQUENCE_IDS, TAIL_SEQUENCE_IDS, annotations};
use crate::record::layout::Word;

#[derive(Default)]
struct Stack {
    /// The encoded arguments of each open scope, from the outside in.
    arguments: Vec<Vec<u8>>,
    /// Where the begins that no end has closed so far lie in the trace.
    begins: Vec<u64>,
}

#[derive(Default)]
pub(crate) struct UnfinishedScopes {
    /// By ring.
    threads: BTreeMap<usize, Stack>,
    /// How many bytes each of the two readings has seen.
    searched: u64,
    completed: u64,
}

fn fields(message: &[u8]) -> impl Iterator<Item = Field<'_>> {
    wire::fields(message).flatten()
}

/// The ring and the type of an event on a thread's own track.
fn on_thread(packet: &[u8]) -> Option<(usize, u64)> {
    let [event, id] =
        pick(packet, [trace_packet::TRACK_EVENT, trace_packet::TRUSTED_PACKET_SEQUENCE_ID]).ok()?;
    let [kind, track] = pick(event?.body, [track_event::TYPE, track_event::TRACK_UUID]).ok()?;
    let (id, ranges) = (id?.value as u32, [REPLAY_SEQUENCE_IDS, TAIL_SEQUENCE_IDS, SEQUENCE_IDS]);
    let ring = ranges.into_iter().find_map(|first| id.checked_sub(first))?;
    track.is_none().then_some((ring as usize, kind?.value))
}

impl UnfinishedScopes {
    /// Adds a scope that is open at the end of the trace, inside those added for `ring` before.
    pub fn add(
        &mut self,
        ring: usize,
        late: &[Word],
        site: Option<&SiteInfo>,
        context: Context<'_>,
    ) {
        if !late.is_empty() || self.threads.contains_key(&ring) {
            let mut out = Packets::default();
            annotations::write_late(&mut out, late, site, context.clock);
            self.threads.entry(ring).or_default().arguments.push(out.as_bytes().to_vec());
        }
    }

    /// Whether there is nothing to add.
    pub fn is_empty(&self) -> bool {
        self.threads.is_empty()
    }

    /// The first reading. `packets` is the trace's next piece.
    pub fn search(&mut self, packets: &[u8]) {
        let mut at = self.searched;
        for packet in fields(packets) {
            if let Some((ring, kind)) = on_thread(packet.body)
                && let Some(stack) = self.threads.get_mut(&ring)
            {
                stack.begins.extend((kind == Type::SliceBegin as u64).then_some(at));
                stack.begins.pop_if(|_| kind == Type::SliceEnd as u64);
            }
            at += packet.whole.len() as u64;
        }
        self.searched += packets.len() as u64;
    }

    /// The second reading, of the same pieces.
    pub fn complete<'a>(&mut self, packets: &'a [u8]) -> Cow<'a, [u8]> {
        let piece = self.completed..self.completed + packets.len() as u64;
        self.completed = piece.end;
        // From the inside out, since an earlier thread may have left begins below them.
        let stacks = self.threads.values();
        let pairs = stacks.flat_map(|it| it.begins.iter().rev().zip(it.arguments.iter().rev()));
        let here = pairs.filter(|(at, _)| piece.contains(at));
        let additions: BTreeMap<_, _> =
            here.map(|(at, more)| ((at - piece.start) as usize, more)).collect();
        if additions.is_empty() {
            return packets.into();
        }
        let (mut out, mut copied) = (Packets::default(), 0);
        for (at, more) in additions {
            let Some(begin) = packets.get(at..).and_then(|rest| fields(rest).next()) else { break };
            out.raw(&packets[copied..at]);
            out.message(trace::PACKET, |out| {
                fields(begin.body).for_each(|field| match field.number {
                    trace_packet::TRACK_EVENT => {
                        out.bytes(field.number, [field.body, more].concat())
                    }
                    _ => out.raw(field.whole),
                });
            });
            copied = at + begin.whole.len();
        }
        [out.as_bytes(), &packets[copied..]].concat().into()
    }
}
