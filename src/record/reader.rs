//! Reads records back. The words may come from a damaged file, so nothing here trusts them.

use std::borrow::Cow;

use super::field::CUT_MARK;
use super::layout::{BARE_WORDS, Header, Kind, Label, Tag, Word, flag};

#[derive(Clone, Copy, Default)]
pub(crate) struct Record<'a> {
    pub header: Header,
    pub time: u64,
    pub fields: FieldReader<'a>,
}

impl<'a> Record<'a> {
    /// The record at the start of `words`, if all of it is there.
    #[inline]
    pub fn first(words: &'a [Word]) -> Option<Self> {
        let [header, time] = words.first_chunk()?.map(u64::from_ne_bytes);
        let header = Header(header);
        Some(Self { header, time, fields: FieldReader(words.get(BARE_WORDS..header.words())?) })
    }

    /// The whole records at the start of `words`.
    pub fn all(mut words: &'a [Word]) -> impl Iterator<Item = Self> {
        std::iter::from_fn(move || {
            let record = Self::first(words)?;
            words = words.get(record.header.words()..)?;
            Some(record)
        })
    }

    /// Its time, if that is in ticks.
    #[inline]
    pub fn ticks(&self) -> Option<u64> {
        // These have a position where others have flags.
        let has_flags = !self.header.is(Kind::ScopeEnd) && !self.header.is(Kind::ScopeArgs);
        (!(has_flags && self.header.has(flag::BOOT_TIME))).then_some(self.time)
    }

    /// The unique id, tid and name in a `ThreadStart`.
    pub fn thread_identity(&self) -> (u64, u64, String) {
        let mut numbers = self.fields.map(|field| field.number());
        let name = self.field(Tag::Name).map(|name| name.text().into_owned());
        (numbers.next().unwrap_or(0), numbers.next().unwrap_or(0), name.unwrap_or_default())
    }

    /// The first field with `tag`.
    #[inline]
    pub fn field(&self, tag: Tag) -> Option<Field<'a>> {
        self.fields.into_iter().find(|field| field.tag == tag)
    }
}

#[derive(Clone, Copy, Default)]
pub(crate) struct FieldReader<'a>(pub &'a [Word]);

impl<'a> Iterator for FieldReader<'a> {
    type Item = Field<'a>;

    #[inline]
    fn next(&mut self) -> Option<Field<'a>> {
        loop {
            let (label, rest) = self.0.split_first()?;
            let label = Label(u64::from_ne_bytes(*label));
            let (body, rest) = rest.split_at_checked(label.bytes().div_ceil(8))?;
            self.0 = rest;
            // A plugin with a later solco may write fields that this one does not know. A value keeps its key.
            if let Some(tag) = label.tag().or(label.is_value().then_some(Tag::None)) {
                return Some(Field { tag, label, body });
            }
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Field<'a> {
    pub tag: Tag,
    pub label: Label,
    pub body: &'a [Word],
}

impl<'a> Field<'a> {
    /// Word `index` of the body.
    #[inline]
    pub fn word(&self, index: usize) -> u64 {
        self.body.get(index).copied().map_or(0, u64::from_ne_bytes)
    }

    #[inline]
    pub fn number(&self) -> u64 {
        self.word(0)
    }

    #[inline]
    pub fn bytes(&self) -> &'a [u8] {
        self.body.as_flattened().get(..self.label.bytes()).unwrap_or_default()
    }

    pub fn copy_to(&self, words: &mut Vec<Word>) {
        words.push(self.label.0.to_ne_bytes());
        words.extend(self.body);
    }

    /// The bytes, if a quick look shows that they are the same as `text`.
    #[inline]
    pub fn plain_ascii(&self) -> Option<&'a [u8]> {
        let is_plain = self.bytes().iter().fold(true, |plain, byte| plain & (*byte as i8 > 0));
        (is_plain && !self.label.is_cut()).then(|| self.bytes())
    }

    /// The text as it is shown: marked if it was cut, and with NUL as `␀`, because the viewer's
    /// SQL would end the string there.
    pub fn text(&self) -> Cow<'a, str> {
        let mut text = match str::from_utf8(self.bytes()) {
            Ok(text) => Cow::Borrowed(text),
            Err(_) => String::from_utf8_lossy(self.bytes()),
        };
        if text.contains('\0') {
            text = text.replace('\0', "␀").into();
        }
        if self.label.is_cut() {
            text.to_mut().push_str(CUT_MARK);
        }
        text
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    #[test]
    fn a_value_from_a_later_release_keeps_its_place_and_other_fields_are_skipped() {
        let field = |tag: u64| [tag | 8 << 8, 0].map(u64::to_ne_bytes);
        let words = [field(15), field(100), field(Tag::Unsigned as u64)].concat();
        assert_eq!(
            FieldReader(&words).map(|it| it.tag).collect::<Vec<_>>(),
            [Tag::None, Tag::Unsigned]
        );
    }
}
