//! Copies the values of a `tracing` span or an event. This runs the user's `Debug` impls, so it is done
//! before anything is locked or borrowed.

use std::error::Error;
use std::fmt;

use tracing_core::field::{Field, Visit};

use super::site::LayerCallsite;
use super::title::TitleField;
use crate::Value;
use crate::record::field::{Fields, Out, Text, text};
use crate::record::layout::Tag;
use crate::record::scratch::{Formatted, InlineFields, StoredFields};

/// An error whose sources form a loop must not hang the thread.
const MAX_SOURCES: usize = 16;

/// What keeps the values that a [`Typed`] visitor is shown.
pub(super) trait Keep {
    fn keep(&mut self, field: &Field, value: impl Fields);

    fn keep_text(&mut self, field: &Field, value: Text<'_>) {
        self.keep(field, value);
    }

    /// Whether the field is worth formatting.
    fn wants(&self, _: &Field) -> bool {
        true
    }
}

pub(super) type InitialValues = InlineFields<16>;

/// The values that a `tracing` span or an event is made with.
pub(super) struct Initial {
    pub values: InitialValues,
    /// Whether `values` has a `Name` field, from the site's title field.
    pub has_title: bool,
    site: &'static LayerCallsite,
    only_title: bool,
    /// The index of the field that the callsite's next key names.
    next: usize,
}

impl Initial {
    #[inline]
    pub fn new(site: &'static LayerCallsite, only_title: bool) -> Self {
        Self { values: InlineFields::new(), has_title: false, site, only_title, next: 0 }
    }
}

impl Keep for Initial {
    #[inline(always)]
    fn keep(&mut self, field: &Field, value: impl Fields) {
        #[inline(never)]
        fn with_key(values: &mut InitialValues, field: &Field, value: impl Fields) {
            values.push((key(field), value));
        }
        if field.index() == self.next {
            // A value that found no room must not leave its key to the next.
            self.next += usize::from(self.values.push(value));
        } else {
            with_key(&mut self.values, field, value);
        }
    }

    #[inline(always)]
    fn keep_text(&mut self, field: &Field, value: Text<'_>) {
        if let Some(title) = title_in(self.site, field, value) {
            title.with_name(value, |name| self.has_title = self.values.push(name));
        }
        self.keep(field, value);
    }

    #[inline]
    fn wants(&self, field: &Field) -> bool {
        if self.only_title {
            self.site.title.is_some_and(|title| title.index == field.index())
        } else {
            field.index() < self.site.fields
        }
    }
}

/// The values that were recorded later: the latest for each field, with its key.
#[derive(Default)]
pub(super) struct Late(Vec<(usize, StoredFields)>);

impl Late {
    pub fn each(&self) -> impl Iterator<Item = &StoredFields> {
        self.0.iter().map(|(_, value)| value)
    }

    pub fn update(&mut self, newer: Self) {
        self.0.retain(|(old, _)| newer.0.iter().all(|(new, _)| old != new));
        self.0.extend(newer.0);
    }
}

impl Fields for Late {
    #[inline]
    fn words(&self, limit: usize) -> usize {
        self.each().map(|value| value.words(limit)).sum()
    }

    #[inline]
    fn put(&self, out: &mut impl Out, limit: usize) {
        self.each().for_each(|value| value.put(out, limit));
    }
}

/// The values of one call of `record`.
pub(super) struct Update {
    pub values: Late,
    /// A `Name` field, or empty.
    pub title: StoredFields,
    site: &'static LayerCallsite,
}

impl Update {
    pub fn new(site: &'static LayerCallsite) -> Self {
        Self { values: Late::default(), title: StoredFields::new(), site }
    }
}

impl Keep for Update {
    fn keep(&mut self, field: &Field, value: impl Fields) {
        let mut held = StoredFields::new();
        held.push((key(field), value));
        self.values.0.push((field.index(), held));
    }

    fn keep_text(&mut self, field: &Field, value: Text<'_>) {
        if let Some(title) = title_in(self.site, field, value) {
            title.with_name(value, |name| self.title.push(name));
        }
        self.keep(field, value);
    }
}

fn key(field: &Field) -> Text<'static> {
    text(Tag::Key, field.name().trim_start_matches("r#"))
}

/// The site's title field, if `field` is that and has a text.
#[inline]
fn title_in(site: &LayerCallsite, field: &Field, value: Text<'_>) -> Option<TitleField> {
    site.title.filter(|it| it.index == field.index() && !value.bytes.is_empty())
}

/// A visitor that hands each value on with its type.
pub(super) struct Typed<'a, K>(pub &'a mut K);

macro_rules! plain_values {
    ($($method:ident: $type:ty),*) => {$(
        fn $method(&mut self, field: &Field, value: $type) {
            if self.0.wants(field) {
                self.0.keep(field, value.capture());
            }
        }
    )*};
}

impl<K: Keep> Visit for Typed<'_, K> {
    plain_values!(record_bool: bool, record_f64: f64, record_i64: i64, record_u64: u64);
    plain_values!(record_i128: i128, record_u128: u128);

    fn record_str(&mut self, field: &Field, value: &str) {
        if self.0.wants(field) {
            self.0.keep_text(field, text(Tag::Text, value));
        }
    }

    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        if self.0.wants(field) {
            let mut formatted = Formatted::empty(Tag::Text);
            formatted.add(format_args!("{value:?}"));
            self.0.keep_text(field, formatted.text());
        }
    }

    fn record_error(&mut self, field: &Field, value: &(dyn Error + 'static)) {
        self.record_debug(field, &WithSources(value));
    }
}

struct WithSources<'a>(&'a dyn Error);

impl fmt::Debug for WithSources<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}", self.0)?;
        let sources = std::iter::successors(self.0.source(), |error| (*error).source());
        sources.take(MAX_SOURCES).try_for_each(|source| write!(formatter, ": {source}"))
    }
}
