//! Buffers for what cannot go straight into the ring. Each thread reuses a few, so that
//! recording does not allocate once it is warm.

use std::cell::{Cell, RefCell};
use std::fmt::{self, Write};

use super::allocations::Uncounted;
use super::field::{
    CUT_MARK, Fields, LAST_LIMIT, MAX_VALUE_BYTES, NO_LIMIT, Out, Text, limit_to_fit,
};
use super::layout::{Label, Tag, Word};
use super::{plugin, writer};

/// A formatted text of up to this length needs no buffer.
const SHORT_TEXT_BYTES: usize = 96;
const BUFFERS_KEPT: usize = 16;
/// The most words that a guard holds for later: one string of full length, and as much again.
const MAX_HELD_WORDS: usize = 2 * MAX_VALUE_BYTES / 8;

thread_local! {
    static SPARE: RefCell<Vec<Vec<u8>>> = const { RefCell::new(Vec::new()) };
    static IN_ALLOCATOR: Cell<bool> = const { Cell::new(false) };
}

/// Runs `work`, which may allocate or free, unless this thread is inside such work already. An
/// allocator that traces a formatted argument would otherwise recurse without end.
fn allocating<R>(work: impl FnOnce() -> R) -> Option<R> {
    let _own = Uncounted::begin();
    if IN_ALLOCATOR.replace(true) {
        return None;
    }
    let result = work();
    IN_ALLOCATOR.set(false);
    Some(result)
}

struct PooledBytes(Vec<u8>);

impl PooledBytes {
    /// Makes room for `bytes` more, if it can.
    #[inline]
    fn reserve(&mut self, bytes: usize) -> bool {
        self.0.capacity() - self.0.len() >= bytes || self.grow(bytes)
    }

    fn grow(&mut self, bytes: usize) -> bool {
        let grow = || {
            if self.0.capacity() == 0 && !plugin::may_be_unloaded() {
                self.0 = SPARE
                    .try_with(|spare| spare.borrow_mut().pop())
                    .ok()
                    .flatten()
                    .unwrap_or_default();
            }
            self.0.try_reserve(bytes).is_ok()
        };
        allocating(grow) == Some(true)
    }

    #[inline(never)]
    fn give_back(&mut self) {
        let mut bytes = std::mem::take(&mut self.0);
        bytes.clear();
        allocating(|| {
            if plugin::may_be_unloaded() {
                return drop(bytes);
            }
            _ = SPARE.try_with(move |spare| {
                if spare.borrow().len() < BUFFERS_KEPT {
                    spare.borrow_mut().push(bytes);
                }
            })
        });
    }
}

impl Drop for PooledBytes {
    #[inline]
    fn drop(&mut self) {
        if super::COMPILED_IN && self.0.capacity() != 0 {
            self.give_back();
        }
    }
}

/// Text that was formatted before the ring is borrowed, since formatting runs the user's code.
pub struct Formatted {
    tag: Tag,
    short: [u8; SHORT_TEXT_BYTES],
    len: usize,
    /// All of the text, once it is too long for `short`.
    buffer: PooledBytes,
    found_no_memory: bool,
}

impl Formatted {
    pub(crate) fn new(tag: Tag, arguments: fmt::Arguments<'_>) -> Self {
        let mut formatted = Self::empty(tag);
        formatted.add(arguments);
        formatted
    }

    /// With `add`, this spares a caller the move of the text.
    #[inline(always)]
    pub(crate) fn empty(tag: Tag) -> Self {
        Self {
            tag,
            short: [0; SHORT_TEXT_BYTES],
            len: 0,
            buffer: PooledBytes(Vec::new()),
            found_no_memory: false,
        }
    }

    #[inline(always)]
    pub(crate) fn add(&mut self, arguments: fmt::Arguments<'_>) {
        if self.write_fmt(arguments).is_err() {
            let _ = self.write_str("<formatting failed>");
        }
    }

    #[inline]
    pub(crate) fn text(&self) -> Text<'_> {
        let long = if self.found_no_memory { CUT_MARK.as_bytes() } else { &self.buffer.0 };
        Text { tag: self.tag, extra: 0, bytes: self.short.get(..self.len).unwrap_or(long) }
    }

    #[inline(never)]
    fn add_to_buffer(&mut self, text: &[u8]) {
        let short = self.short.get(..self.len).unwrap_or_default();
        let kept = text.len().min(MAX_VALUE_BYTES + 1 - self.buffer.0.len() - short.len());
        if self.buffer.reserve(short.len() + kept) {
            self.buffer.0.extend_from_slice(short);
            self.buffer.0.extend_from_slice(text.get(..kept).unwrap_or_default());
        } else {
            self.found_no_memory = true;
        }
        self.len = SHORT_TEXT_BYTES + 1;
    }
}

impl Write for Formatted {
    /// Keeps one byte past the limit, which shows the cut, and ignores the rest. It reports no
    /// error, because a `Display` impl may unwrap it.
    fn write_str(&mut self, text: &str) -> fmt::Result {
        match self.short.get_mut(self.len..self.len + text.len()) {
            Some(room) => {
                room.copy_from_slice(text.as_bytes());
                self.len += text.len();
            }
            None => self.add_to_buffer(text.as_bytes()),
        }
        Ok(())
    }
}

impl Fields for Formatted {
    fn words(&self, limit: usize) -> usize {
        self.text().words(limit)
    }

    fn put(&self, out: &mut impl Out, limit: usize) {
        self.text().put(out, limit);
    }
}

/// Fields that a guard holds until it writes its record.
pub(crate) struct StoredFields(PooledBytes);

impl StoredFields {
    #[inline(always)]
    pub const fn new() -> Self {
        Self(PooledBytes(Vec::new()))
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.0.is_empty()
    }

    /// Adds `fields`, cut to the room that is left, or else counts them as lost.
    #[inline(never)]
    pub fn push(&mut self, fields: impl Fields) {
        let room = MAX_HELD_WORDS - self.0.0.len() / 8;
        let limit = (fields.words(MAX_VALUE_BYTES) <= room)
            .then_some(MAX_VALUE_BYTES)
            .or_else(|| limit_to_fit(&|limit| fields.words(limit), room));
        match limit.filter(|limit| self.0.reserve(8 * fields.words(*limit))) {
            Some(limit) => fields.put(&mut self.0.0, limit),
            None => writer::count_lost_argument(),
        }
    }

    /// Its first `Name` field.
    #[cfg(feature = "tracing")]
    pub fn name(&self) -> Option<Text<'_>> {
        name_in(&self.0.0)
    }

    /// Takes out the argument with `key`, which runs up to the next key.
    pub fn remove(&mut self, key: &str) {
        let (mut start, mut end) = (None, 0);
        for (label, bytes) in each(&self.0.0) {
            match start {
                _ if label.tag() != Some(Tag::Key) => {}
                None => start = (bytes == key.as_bytes()).then_some(end),
                Some(_) => break,
            }
            end += 8 + bytes.len().next_multiple_of(8);
        }
        self.0.0.drain(start.unwrap_or(end)..end);
    }

    /// A text that a small ring needs cut further than it is.
    fn too_long(label: Label, bytes: &[u8], limit: usize) -> Option<Text<'_>> {
        let tag = label.tag().filter(|_| bytes.len() > limit)?;
        Some(Text { tag, extra: label.extra(), bytes })
    }
}

/// Each field's label and body.
fn each(mut fields: &[u8]) -> impl Iterator<Item = (Label, &[u8])> {
    std::iter::from_fn(move || {
        let (label, after) = fields.split_first_chunk()?;
        let label = Label(u64::from_ne_bytes(*label));
        fields = after.get(label.bytes().next_multiple_of(8)..)?;
        Some((label, after.get(..label.bytes())?))
    })
}

#[cfg(feature = "tracing")]
fn name_in(fields: &[u8]) -> Option<Text<'_>> {
    let (_, bytes) = each(fields).find(|(label, _)| label.tag() == Some(Tag::Name))?;
    Some(Text { tag: Tag::Name, extra: 0, bytes })
}

/// The same, but the first `WORDS` words need no buffer. They are never cut, so they must fit into any record.
pub struct InlineFields<const WORDS: usize> {
    words: [Word; WORDS],
    len: usize,
    further: StoredFields,
}

impl Out for std::slice::IterMut<'_, Word> {
    #[inline(always)]
    fn word(&mut self, word: u64) {
        if let Some(slot) = self.next() {
            *slot = word.to_ne_bytes();
        }
    }
}

impl<const WORDS: usize> InlineFields<WORDS> {
    #[inline(always)]
    pub const fn new() -> Self {
        Self { words: [[0; 8]; WORDS], len: 0, further: StoredFields::new() }
    }

    /// Returns false if they found no room, and were counted as lost.
    #[inline(always)]
    pub fn push(&mut self, fields: impl Fields) -> bool {
        let end = self.len + fields.words(NO_LIMIT);
        match self.words.get_mut(self.len..end).filter(|_| self.further.is_empty()) {
            Some(room) => {
                fields.put(&mut room.iter_mut(), NO_LIMIT);
                self.len = end;
                true
            }
            None => {
                let before = self.further.0.0.len();
                self.further.push(fields);
                self.further.0.0.len() != before
            }
        }
    }

    /// Takes what `other` has. Moving all of it would be slower, since most words are unused.
    #[cfg(feature = "tracing")]
    #[inline(always)]
    pub fn take_from(&mut self, other: &mut Self) {
        self.words.iter_mut().words(other.first_words());
        self.len = other.len;
        if !other.further.is_empty() {
            std::mem::swap(&mut self.further, &mut other.further);
        }
    }

    #[inline(always)]
    fn first_words(&self) -> &[Word] {
        self.words.get(..self.len).unwrap_or_default()
    }

    /// Its first `Name` field.
    #[cfg(feature = "tracing")]
    pub fn name(&self) -> Option<Text<'_>> {
        name_in(self.first_words().as_flattened()).or_else(|| self.further.name())
    }

    /// Gives its buffer back, if it has one.
    #[inline(always)]
    pub fn clear(&mut self) {
        (self.len, self.further) = (0, StoredFields::new());
    }
}

impl<const WORDS: usize> Fields for InlineFields<WORDS> {
    #[inline(always)]
    fn words(&self, limit: usize) -> usize {
        self.len + self.further.words(limit)
    }

    #[inline(always)]
    fn put(&self, out: &mut impl Out, limit: usize) {
        out.words(self.first_words());
        self.further.put(out, limit);
    }
}

/// Only texts can be cut further. If that is not enough, all of it is left out and counted, so
/// that the slice still gets its begin or end.
impl Fields for StoredFields {
    #[inline(always)]
    fn words(&self, limit: usize) -> usize {
        if limit >= MAX_VALUE_BYTES { self.0.0.len() / 8 } else { self.words_cut_to(limit) }
    }

    #[inline(always)]
    fn put(&self, out: &mut impl Out, limit: usize) {
        if limit >= MAX_VALUE_BYTES {
            out.words(self.0.0.as_chunks().0);
        } else {
            self.put_cut_to(out, limit);
        }
    }
}

impl StoredFields {
    #[cold]
    fn words_cut_to(&self, limit: usize) -> usize {
        if limit == LAST_LIMIT {
            return 0;
        }
        let words = |(label, bytes)| match Self::too_long(label, bytes, limit) {
            Some(text) => text.words(limit),
            None => 1 + bytes.len().div_ceil(8),
        };
        each(&self.0.0).map(words).sum()
    }

    #[cold]
    fn put_cut_to(&self, out: &mut impl Out, limit: usize) {
        if limit == LAST_LIMIT {
            if !self.is_empty() {
                writer::count_lost_argument();
            }
            return;
        }
        for (label, bytes) in each(&self.0.0) {
            if let Some(text) = Self::too_long(label, bytes, limit) {
                text.put(out, limit);
            } else {
                out.word(label.0);
                out.bytes(bytes);
            }
        }
    }
}
