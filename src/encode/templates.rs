//! The fast path: scopes without arguments, written as a time delta and prepared pieces.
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
const ROOM: usize = (STRIDE + 1) * WINDOW;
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
}

fn track_event(out: &mut Packets, kind: Type, identity: Option<&Identity<'_>>) {
    out.message(field::packet::TRACK_EVENT, |out| {
        out.uint(field::event::TYPE, kind as u64);
        identity.inspect(|identity| identity.write(out));
    });
}

/// Starts a packet that has `rest` bytes after its time, and returns where those go.
#[inline(always)]
fn write_head(window: &mut [u8], delta: u32, rest: usize) -> usize {
    let (delta, delta_len) = short_varint(delta);
    let head = u64::from_le_bytes([0x0a, 1, 0x40, 0, 0, 0, 0, 0])
        + (((delta_len + rest) as u64) << 8)
        + (u64::from(delta) << 24);
    window[..8].copy_from_slice(&head.to_le_bytes());
    // The masks in this file change nothing. They show the compiler that the copies fit.
    3 + (delta_len & 7)
}

#[inline(always)]
fn write_begin(window: &mut [u8], delta: u32, signature: &Template, event: &Template) -> usize {
    let (signature_len, event_len) = (usize::from(signature.len & 15), usize::from(event.len));
    let at = write_head(window, delta, signature_len + event_len);
    window[at..][..8].copy_from_slice(&signature.bytes[..8]);
    window[at + signature_len..][..TEMPLATE_BYTES].copy_from_slice(&event.bytes);
    at + signature_len + event_len
}

#[inline(always)]
fn write_end(window: &mut [u8], delta: u32, signed_end: &Template) -> usize {
    let at = write_head(window, delta, signed_end.len.into());
    window[at..][..16].copy_from_slice(&signed_end.bytes[..16]);
    at + usize::from(signed_end.len)
}

impl Pen<'_> {
    pub(super) fn make_template(&mut self, callsite: u32, identity: &Identity<'_>) {
        let index = callsite as usize;
        self.templates.resize(self.templates.len().max(index + 1), Template::default());
        self.templates[index] =
            Template::new(self.out, |out| track_event(out, Type::SliceBegin, Some(identity)));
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
            signed_end: Template::new(self.out, |out| {
                sequence.sign(out);
                track_event(out, Type::SliceEnd, None);
            }),
            templates: self.templates,
            interned: &sequence.sites,
            named: thread.innermost_named(),
            segment: self.segment,
            nanos: sequence.nanos,
            position,
        };
        let (depth, mut done) = (thread.stack.len(), 0);
        for stride in words.as_chunks().0.chunks(STRIDE) {
            let Some(room) = self.out.room(ROOM).first_chunk_mut() else { break };
            let (records, bytes) = run.encode(stride, &mut thread.stack, room);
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
    signed_end: Template,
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
        room: &mut [u8; ROOM],
    ) -> (usize, usize) {
        let (mut rest, mut filled, mut now) = (records, 0, self.nanos);
        let read = |record: &[Word; BARE_WORDS], now: u64| {
            let [header, ticks] = record.map(u64::from_ne_bytes);
            let delta = self.segment.early_nanos(ticks)?.wrapping_sub(now);
            (delta < 1 << 28).then_some((Header(header), delta as u32))
        };
        let position_of = |rest: &[_]| {
            self.position.wrapping_add(((records.len() - rest.len()) * BARE_WORDS) as u64)
        };
        while let [record, after @ ..] = rest
            && let Some((header, delta)) = read(record, now)
        {
            if header.0 & !CALLSITE_BITS == PLAIN_BEGIN.0 {
                let is_ready =
                    self.interned.contains(slot(header.callsite(), 0)) && stack.len() < MAX_DEPTH;
                let Some(template) =
                    self.templates.get(header.callsite() as usize).filter(|_| is_ready)
                else {
                    break;
                };
                let end = Header::scope_end(position_of(rest));
                filled += write_begin(window(room, filled), delta, &self.signature, template);
                (rest, now) = (after, now + u64::from(delta));
                // Most scopes hold no other, and never need to go on the stack.
                if let [record, after @ ..] = rest
                    && let Some((_, delta)) = read(record, now).filter(|(next, _)| *next == end)
                {
                    filled += write_end(window(room, filled), delta, &self.signed_end);
                    (rest, now) = (after, now + u64::from(delta));
                } else {
                    stack.push(Open { end, begin: header });
                }
            } else if Some(header) != self.named && stack.pop_if(|top| top.end == header).is_some()
            {
                filled += write_end(window(room, filled), delta, &self.signed_end);
                (rest, now) = (after, now + u64::from(delta));
            } else {
                break;
            }
        }
        (self.nanos, self.position) = (now, position_of(rest));
        (records.len() - rest.len(), filled)
    }
}

#[inline(always)]
fn window(room: &mut [u8; ROOM], at: usize) -> &mut [u8] {
    &mut room[at % (STRIDE * WINDOW)..][..WINDOW]
}
