//! Buffers for what cannot go straight into the ring. Each thread reuses a few, so that
//! recording does not allocate once it is warm.

use std::cell::{Cell, RefCell};
use std::fmt::{self, Write};

use super::allocations::Uncounted;
use super::field::{
    CUT_MARK, Fields, LAST_LIMIT, MAX_VALUE_BYTES, NO_LIMIT, Out, Text, limit_to_fit,
};
use super::layout::{Label, Tag};
use super::{plugin, writer};

/// Few enough to fit into any record without being cut.
const INLINE_WORDS: usize = 8;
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
    buffer: PooledBytes,
    found_no_memory: bool,
}

impl Formatted {
    pub(crate) fn new(tag: Tag, arguments: fmt::Arguments<'_>) -> Self {
        let mut formatted = Self { tag, buffer: PooledBytes(Vec::new()), found_no_memory: false };
        if formatted.write_fmt(arguments).is_err() {
            let _ = formatted.write_str("<formatting failed>");
        }
        formatted
    }

    pub(crate) fn text(&self) -> Text<'_> {
        let bytes = if self.found_no_memory { CUT_MARK.as_bytes() } else { &self.buffer.0 };
        Text { tag: self.tag, extra: 0, bytes }
    }
}

impl Write for Formatted {
    /// Keeps one byte past the limit, which shows the cut, and ignores the rest. It reports no
    /// error, because a `Display` impl may unwrap it.
    fn write_str(&mut self, text: &str) -> fmt::Result {
        let kept = text.len().min(MAX_VALUE_BYTES + 1 - self.buffer.0.len());
        if self.buffer.reserve(kept) {
            self.buffer.0.extend_from_slice(text.as_bytes().get(..kept).unwrap_or_default());
        } else {
            self.found_no_memory = true;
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
        let (_, bytes) = self.each().find(|(label, _)| label.tag() == Some(Tag::Name))?;
        Some(Text { tag: Tag::Name, extra: 0, bytes })
    }

    /// Takes out the argument with `key`, which runs up to the next key.
    pub fn remove(&mut self, key: &str) {
        let (mut start, mut end) = (None, 0);
        for (label, bytes) in self.each() {
            match start {
                _ if label.tag() != Some(Tag::Key) => {}
                None => start = (bytes == key.as_bytes()).then_some(end),
                Some(_) => break,
            }
            end += 8 + bytes.len().next_multiple_of(8);
        }
        self.0.0.drain(start.unwrap_or(end)..end);
    }

    /// Each field's label and body.
    fn each(&self) -> impl Iterator<Item = (Label, &[u8])> {
        let mut rest = self.0.0.as_slice();
        std::iter::from_fn(move || {
            let (label, after) = rest.split_first_chunk()?;
            let label = Label(u64::from_ne_bytes(*label));
            rest = after.get(label.bytes().next_multiple_of(8)..)?;
            Some((label, after.get(..label.bytes())?))
        })
    }

    /// A text that a small ring needs cut further than it is.
    fn too_long(label: Label, bytes: &[u8], limit: usize) -> Option<Text<'_>> {
        let tag = label.tag().filter(|_| bytes.len() > limit)?;
        Some(Text { tag, extra: label.extra(), bytes })
    }
}

/// The same, but a few words need no buffer. It suits a holder that is on the heap already.
pub(crate) struct InlineFields {
    words: [u64; INLINE_WORDS],
    len: usize,
    longer: StoredFields,
}

impl Out for std::slice::IterMut<'_, u64> {
    #[inline(always)]
    fn word(&mut self, word: u64) {
        if let Some(slot) = self.next() {
            *slot = word;
        }
    }
}

impl InlineFields {
    #[inline(always)]
    pub const fn new() -> Self {
        Self { words: [0; INLINE_WORDS], len: 0, longer: StoredFields::new() }
    }

    /// Holds `fields`, once.
    #[inline(always)]
    pub fn set(&mut self, fields: impl Fields) {
        match fields.words(NO_LIMIT) {
            len @ ..=INLINE_WORDS => {
                fields.put(&mut self.words.iter_mut(), NO_LIMIT);
                self.len = len;
            }
            _ => self.longer.push(fields),
        }
    }

    /// Gives its buffer back, if it has one.
    #[inline(always)]
    pub fn clear(&mut self) {
        (self.len, self.longer) = (0, StoredFields::new());
    }
}

impl Fields for InlineFields {
    #[inline(always)]
    fn words(&self, limit: usize) -> usize {
        self.len + self.longer.words(limit)
    }

    #[inline(always)]
    fn put(&self, out: &mut impl Out, limit: usize) {
        self.words.iter().take(self.len).for_each(|word| out.word(*word));
        self.longer.put(out, limit);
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
            self.0.0.as_chunks().0.iter().for_each(|word| out.word(u64::from_ne_bytes(*word)));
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
        self.each().map(words).sum()
    }

    #[cold]
    fn put_cut_to(&self, out: &mut impl Out, limit: usize) {
        if limit == LAST_LIMIT {
            if !self.is_empty() {
                writer::count_lost_argument();
            }
            return;
        }
        for (label, bytes) in self.each() {
            if let Some(text) = Self::too_long(label, bytes, limit) {
                text.put(out, limit);
            } else {
                out.word(label.0);
                out.bytes(bytes);
            }
        }
    }
}
