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
use super::thread::{MAX_DEPTH, Open};
use super::wire::{Packets, field};
use crate::record::layout::{BARE_WORDS, Header, Kind, MAX_CALLSITE_ID, Word};

const TEMPLATE_BYTES: usize = 24;
/// More than any packet here, with the overshoot of its fixed-size copies.
const WINDOW: usize = 128;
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

/// A delta below 2^28 as a varint in the low bytes, and its length. Real deltas vary in length
/// at random, so this does not branch.
#[inline(always)]
fn short_varint(value: u32) -> (u32, usize) {
    let spread =
        value & 0x7f | (value & 0x3f80) << 1 | (value & 0x1f_c000) << 2 | (value & 0xfe0_0000) << 3;
    let last = (spread | 1).ilog2() / 8;
    (spread | 0x80_8080 & ((1 << (8 * last)) - 1), last as usize + 1)
}

#[inline(always)]
fn write_packet(
    window: &mut [u8; WINDOW],
    delta: u32,
    signature: &Template,
    event: &Template,
) -> usize {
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
            |thread: &&mut super::Thread| thread.late.is_empty() && thread.floor <= sequence.nanos;
        let Some(thread) = self.thread.as_mut().filter(is_plain).filter(|_| sequence.is_open)
        else {
            return 0;
        };
        let signature = Template::new(self.out, |out| sequence.sign(out));
        let end = Template::event(self.out, Type::SliceEnd, None);
        let (named, segment, templates) =
            (thread.innermost_named(), self.segment, self.templates.as_slice());
        let (mut stack, mut now) = (std::mem::take(&mut thread.stack), sequence.nanos);
        let (mut done, mut begun) = (0, 0);

        for stride in words.as_chunks::<BARE_WORDS>().0.chunks(STRIDE) {
            let (room, before, mut filled) = (self.out.room(STRIDE * WINDOW / 2), done, 0);
            for record in stride {
                let [header, ticks] = record.map(u64::from_ne_bytes);
                let header = Header(header);
                let Some(nanos) =
                    segment.nanos(ticks).filter(|nanos| nanos.wrapping_sub(now) < 1 << 28)
                else {
                    break;
                };
                let Some(window) = room.get_mut(filled..).and_then(<[u8]>::first_chunk_mut) else {
                    break;
                };
                let delta = (nanos - now) as u32;
                if header.0 & !CALLSITE_BITS == PLAIN_BEGIN.0 {
                    let is_ready = sequence.sites.contains(slot(header.callsite(), 0))
                        && stack.len() < MAX_DEPTH;
                    let Some(template) =
                        templates.get(header.callsite() as usize).filter(|_| is_ready)
                    else {
                        break;
                    };
                    stack.push(Open {
                        end: Header::scope_end(position.wrapping_add(done as u64)),
                        begin: header,
                    });
                    filled += write_packet(window, delta, &signature, template);
                    begun += 1;
                } else if Some(header) != named && stack.pop_if(|top| top.end == header).is_some() {
                    filled += write_packet(window, delta, &signature, &end);
                } else {
                    break;
                }
                (now, done) = (nanos, done + BARE_WORDS);
            }
            self.out.advance(filled);
            if done - before < STRIDE * BARE_WORDS {
                break;
            }
        }

        thread.stack = stack;
        if done != 0 {
            (sequence.nanos, thread.floor) = (now, now);
            self.tally.written += begun;
        }
        done
    }
}
