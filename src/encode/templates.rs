//! The fast path: scopes without arguments, written as a time delta and two prepared pieces.
//!
//! ```text
//! 0a length | 40 delta | sequence id and flags | the TrackEvent
//! ```
//!
//! It writes the same bytes as `events` would, and leaves anything unusual to it.

use super::Pen;
use super::interning::{Identity, slot};
use super::proto::track_event::Type;
use super::sequence::Bits;
use super::thread::{MAX_DEPTH, Open, Thread};
use super::wire::{Packets, field, short_varint};
use crate::clock::Segment;
use crate::record::layout::{BARE_WORDS, Header, Kind, MAX_CALLSITE_ID, Word};

const TEMPLATE_BYTES: usize = 24;
/// More than any packet here, with the overshoot of its fixed-size copies.
const WINDOW: usize = 64;
/// How many records' room to ask for at a time.
const STRIDE: usize = 512;
const PLAIN_BEGIN: Header = Header::new(Kind::ScopeBegin, 0, 0).with_words(BARE_WORDS);
const CALLSITE_BITS: u64 = (MAX_CALLSITE_ID as u64) << 24;

/// Prepared bytes, padded so that they are copied at a fixed size.
#[derive(Clone, Copy, Default)]
pub(super) struct Template {
    bytes: [u8; TEMPLATE_BYTES],
    len: u8,
}

impl Template {
    /// Borrows the end of `out` to render `write`.
    fn new(out: &mut Packets, write: impl FnOnce(&mut Packets)) -> Self {
        let (start, mut template) = (out.len(), Self::default());
        write(out);
        let bytes = &out.as_bytes()[start..];
        template.bytes[..bytes.len()].copy_from_slice(bytes);
        template.len = bytes.len() as u8;
        out.truncate(start);
        template
    }

    fn event(out: &mut Packets, kind: Type, identity: Option<&Identity<'_>>) -> Self {
        Self::new(out, |out| {
            out.message(field::packet::TRACK_EVENT, |out| {
                out.uint(field::event::TYPE, kind as u64);
                identity.inspect(|identity| identity.write(out));
            });
        })
    }
}

#[inline(always)]
fn write_packet(window: &mut [u8], delta: u32, signature: &Template, event: &Template) -> usize {
    let (delta, delta_len) = short_varint(delta);
    // The masks change nothing. They show the compiler that the copies fit.
    let signature_at = 3 + (delta_len & 7);
    let event_at = signature_at + usize::from(signature.len & 15);
    let end = event_at + usize::from(event.len);
    let head = u64::from_le_bytes([0x0a, 0, 0x40, 0, 0, 0, 0, 0])
        | (end as u64 - 2) << 8
        | u64::from(delta) << 24;
    window[..8].copy_from_slice(&head.to_le_bytes());
    window[signature_at..][..8].copy_from_slice(&signature.bytes[..8]);
    window[event_at..][..TEMPLATE_BYTES].copy_from_slice(&event.bytes);
    end
}

impl Pen<'_> {
    pub(super) fn make_template(&mut self, callsite: u32, identity: &Identity<'_>) {
        let index = callsite as usize;
        self.templates.resize(self.templates.len().max(index + 1), Template::default());
        self.templates[index] = Template::event(self.out, Type::SliceBegin, Some(identity));
    }

    /// Encodes the plain begins and ends at the start of `words`, and returns their length.
    #[inline(always)]
    pub(super) fn plain_scopes(&mut self, words: &[Word], position: u64) -> usize {
        // A lone plain record is not worth the set-up.
        let is_bare = |index| {
            words
                .get(index)
                .is_some_and(|word| Header(u64::from_ne_bytes(*word)).words() == BARE_WORDS)
        };
        if is_bare(0) && is_bare(BARE_WORDS) {
            self.run_of_plain_scopes(words, position)
        } else {
            0
        }
    }

    #[inline(never)]
    fn run_of_plain_scopes(&mut self, words: &[Word], position: u64) -> usize {
        let sequence = &mut *self.sequence;
        let is_plain =
            |thread: &&mut Thread| thread.late.is_empty() && thread.floor <= sequence.nanos;
        let Some(thread) = self.thread.as_mut().filter(is_plain).filter(|_| sequence.is_open)
        else {
            return 0;
        };
        let mut run = Run {
            signature: Template::new(self.out, |out| sequence.sign(out)),
            end: Template::event(self.out, Type::SliceEnd, None),
            templates: self.templates,
            interned: &sequence.sites,
            named: thread.innermost_named(),
            segment: self.segment,
            nanos: sequence.nanos,
            position,
        };
        let (depth, mut done) = (thread.stack.len(), 0);
        for stride in words.as_chunks().0.chunks(STRIDE) {
            let (records, bytes) =
                run.encode(stride, &mut thread.stack, self.out.room((STRIDE + 2) * WINDOW));
            self.out.advance(bytes);
            done += records;
            if records < STRIDE {
                break;
            }
        }
        if done != 0 {
            (sequence.nanos, thread.floor) = (run.nanos, run.nanos);
            self.tally.written += ((done + thread.stack.len() - depth) / 2) as u64;
        }
        done * BARE_WORDS
    }
}

/// What the inner loop needs, and nothing that it could alias.
struct Run<'a> {
    signature: Template,
    end: Template,
    templates: &'a [Template],
    interned: &'a Bits,
    named: Option<Header>,
    segment: Segment,
    nanos: u64,
    position: u64,
}

impl Run<'_> {
    /// Stops at the first record that is not plain. Returns how many records and bytes it did.
    #[inline(never)]
    fn encode(
        &mut self,
        records: &[[Word; BARE_WORDS]],
        stack: &mut Vec<Open>,
        room: &mut [u8],
    ) -> (usize, usize) {
        let (mut done, mut filled, mut now) = (0, 0, self.nanos);
        let read = |index: usize, now: u64| {
            let [header, ticks] = records.get(index)?.map(u64::from_ne_bytes);
            let delta = self.segment.nanos(ticks)?.wrapping_sub(now);
            (delta < 1 << 28).then_some((Header(header), delta as u32))
        };
        while let Some((header, delta)) = read(done, now)
            && let Some(window) =
                room.get_mut(filled..).and_then(<[u8]>::first_chunk_mut::<{ 2 * WINDOW }>)
        {
            if header.0 & !CALLSITE_BITS == PLAIN_BEGIN.0 {
                let is_ready =
                    self.interned.contains(slot(header.callsite(), 0)) && stack.len() < MAX_DEPTH;
                let Some(template) =
                    self.templates.get(header.callsite() as usize).filter(|_| is_ready)
                else {
                    break;
                };
                let end = Header::scope_end(self.position.wrapping_add((done * BARE_WORDS) as u64));
                let bytes = write_packet(window, delta, &self.signature, template);
                (done, filled, now) = (done + 1, filled + bytes, now + u64::from(delta));
                // Most scopes hold no other, and never need to go on the stack.
                match read(done, now).filter(|(next, _)| *next == end) {
                    Some((_, delta)) => {
                        filled += write_packet(
                            &mut window[bytes & (WINDOW - 1)..],
                            delta,
                            &self.signature,
                            &self.end,
                        );
                        (done, now) = (done + 1, now + u64::from(delta));
                    }
                    None => stack.push(Open { end, begin: header }),
                }
            } else if Some(header) != self.named && stack.pop_if(|top| top.end == header).is_some()
            {
                filled += write_packet(window, delta, &self.signature, &self.end);
                (done, now) = (done + 1, now + u64::from(delta));
            } else {
                break;
            }
        }
        (self.nanos, self.position) = (now, self.position.wrapping_add((done * BARE_WORDS) as u64));
        (done, filled)
    }
}
