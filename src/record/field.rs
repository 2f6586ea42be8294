//! Writes the fields of a record. Nothing here runs the user's code, so it may hold the ring.

use super::layout::{Label, Tag};

/// The most bytes kept of one string or list.
pub(crate) const MAX_VALUE_BYTES: usize = 64 << 10;
/// The most bytes kept of a name or key.
pub(crate) const MAX_NAME_BYTES: usize = 1 << 10;

/// Ends a string or list that was cut short.
pub(crate) const CUT_MARK: &str = "…[cut]";
/// The lowest limit that a crowded record is tried with.
pub(crate) const LAST_LIMIT: usize = 16;
/// The limit for fields that are known to be shorter than any other.
pub(crate) const NO_LIMIT: usize = usize::MAX;

/// Where fields go.
pub trait Out {
    /// Appends one word.
    fn word(&mut self, word: u64);

    /// Appends words in memory order.
    #[inline(always)]
    fn words(&mut self, words: &[[u8; 8]]) {
        words.iter().for_each(|word| self.word(u64::from_ne_bytes(*word)));
    }

    /// Appends `bytes`, padded with zeros to whole words.
    #[inline(always)]
    fn bytes(&mut self, bytes: &[u8]) {
        let (whole, rest) = bytes.as_chunks();
        self.words(whole);
        if !rest.is_empty() {
            let last = match bytes.last_chunk() {
                // One overlapping load is cheaper than a copy of unknown length.
                Some(last) => u64::from_le_bytes(*last) >> (64 - 8 * rest.len()),
                None => short_word(rest),
            };
            self.word(last.to_le());
        }
    }
}

/// Fewer than eight bytes, as a little-endian number.
#[inline(always)]
pub(crate) fn short_word(bytes: &[u8]) -> u64 {
    match (bytes.first_chunk(), bytes.last_chunk()) {
        (Some(first), Some(last)) => {
            let [first, last] = [first, last].map(|it| u64::from(u32::from_le_bytes(*it)));
            first | last << (8 * (bytes.len() - 4))
        }
        _ => bytes.iter().take(3).rev().fold(0, |word, byte| word << 8 | u64::from(*byte)),
    }
}

impl Out for Vec<u8> {
    #[inline]
    fn word(&mut self, word: u64) {
        self.extend_from_slice(&word.to_ne_bytes());
    }
}

/// Any number of fields. Strings and lists are cut to `limit` bytes each.
pub trait Fields {
    /// Exactly how many words `put` appends.
    fn words(&self, limit: usize) -> usize;
    /// Appends the fields.
    fn put(&self, out: &mut impl Out, limit: usize);

    /// Whether it is a list with items.
    #[inline(always)]
    fn is_list(&self) -> bool {
        false
    }
}

impl Fields for () {
    #[inline(always)]
    fn words(&self, _: usize) -> usize {
        0
    }

    #[inline(always)]
    fn put(&self, _: &mut impl Out, _: usize) {}
}

impl<A: Fields, B: Fields> Fields for (A, B) {
    #[inline(always)]
    fn words(&self, limit: usize) -> usize {
        self.0.words(limit) + self.1.words(limit)
    }

    #[inline(always)]
    fn put(&self, out: &mut impl Out, limit: usize) {
        self.0.put(out, limit);
        self.1.put(out, limit);
    }
}

impl<F: Fields> Fields for Option<F> {
    #[inline(always)]
    fn words(&self, limit: usize) -> usize {
        self.as_ref().map_or(0, |fields| fields.words(limit))
    }

    #[inline(always)]
    fn put(&self, out: &mut impl Out, limit: usize) {
        if let Some(fields) = self {
            fields.put(out, limit);
        }
    }
}

impl<F: Fields> Fields for &F {
    #[inline(always)]
    fn words(&self, limit: usize) -> usize {
        F::words(self, limit)
    }

    #[inline(always)]
    fn put(&self, out: &mut impl Out, limit: usize) {
        F::put(self, out, limit);
    }
}

/// A field whose body is `N` words.
#[derive(Clone, Copy)]
pub struct Fixed<const N: usize> {
    pub(crate) tag: Tag,
    pub(crate) extra: u32,
    pub(crate) body: [u64; N],
}

/// A field whose body is one word.
pub type Number = Fixed<1>;

#[inline(always)]
pub(crate) const fn number(tag: Tag, value: u64) -> Number {
    Fixed { tag, extra: 0, body: [value] }
}

impl<const N: usize> Fields for Fixed<N> {
    #[inline(always)]
    fn words(&self, _: usize) -> usize {
        1 + N
    }

    #[inline(always)]
    fn put(&self, out: &mut impl Out, _: usize) {
        out.word(Label::new(self.tag, false, 8 * N, self.extra).0);
        for word in self.body {
            out.word(word);
        }
    }
}

/// A number or a text whose tag is part of its type. A callsite then passes only the value, and its
/// label is a constant.
#[derive(Clone, Copy)]
pub struct Tagged<const TAG: u8, T>(pub(crate) T);

impl<const TAG: u8, T> Tagged<TAG, T> {
    const TAG: Tag = Tag::from_byte(TAG).expect("a tag's number");
}

pub type Unsigned = Tagged<{ Tag::Unsigned as u8 }, u64>;
pub type Signed = Tagged<{ Tag::Signed as u8 }, u64>;
pub type Float = Tagged<{ Tag::Float as u8 }, u64>;
pub type TextValue<'a> = Tagged<{ Tag::Text as u8 }, &'a str>;
pub type NameText<'a> = Tagged<{ Tag::Name as u8 }, &'a str>;

impl<const TAG: u8> Fields for Tagged<TAG, u64> {
    #[inline(always)]
    fn words(&self, _: usize) -> usize {
        2
    }

    #[inline(always)]
    fn put(&self, out: &mut impl Out, limit: usize) {
        number(Self::TAG, self.0).put(out, limit);
    }
}

impl<const TAG: u8> Fields for Tagged<TAG, &str> {
    #[inline(always)]
    fn words(&self, limit: usize) -> usize {
        text(Self::TAG, self.0).words(limit)
    }

    #[inline(always)]
    fn put(&self, out: &mut impl Out, limit: usize) {
        text(Self::TAG, self.0).put(out, limit);
    }
}

/// A field whose body is text.
#[derive(Clone, Copy)]
pub struct Text<'a> {
    pub(crate) tag: Tag,
    pub(crate) extra: u32,
    /// UTF-8, or at least so up to any limit.
    pub(crate) bytes: &'a [u8],
}

#[inline(always)]
pub(crate) const fn text(tag: Tag, text: &str) -> Text<'_> {
    Text { tag, extra: 0, bytes: text.as_bytes() }
}

impl Text<'_> {
    #[inline(always)]
    fn kept(&self, limit: usize) -> &[u8] {
        if limit == NO_LIMIT {
            return self.bytes;
        }
        let limit = if self.tag == Tag::Text { limit } else { limit.min(MAX_NAME_BYTES) };
        if self.bytes.len() <= limit { self.bytes } else { cut(self.bytes, limit) }
    }
}

/// The whole characters in the first `limit` bytes of a longer text.
#[cold]
fn cut(bytes: &[u8], limit: usize) -> &[u8] {
    let starts_character = |byte: &u8| byte & 0xc0 != 0x80;
    let end = bytes.iter().take(limit + 1).rposition(starts_character);
    bytes.get(..end.unwrap_or(0)).unwrap_or_default()
}

impl Fields for Text<'_> {
    #[inline(always)]
    fn words(&self, limit: usize) -> usize {
        1 + ((self.kept(limit).len() + 7) >> 3)
    }

    #[inline(always)]
    fn put(&self, out: &mut impl Out, limit: usize) {
        let kept = self.kept(limit);
        out.word(Label::new(self.tag, kept.len() < self.bytes.len(), kept.len(), self.extra).0);
        out.bytes(kept);
    }
}

/// The largest limit at which fields of size `words_at(limit)` fit into `room` words.
#[cold]
pub(crate) fn limit_to_fit(words_at: &dyn Fn(usize) -> usize, room: usize) -> Option<usize> {
    let halves = std::iter::successors(Some(MAX_VALUE_BYTES), |limit| Some(limit / 2));
    halves.take_while(|limit| *limit >= LAST_LIMIT).find(|limit| words_at(*limit) <= room)
}
