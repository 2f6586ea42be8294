//! Debug annotations.

use std::sync::Arc;

use solco_format::field::debug_annotation;
use solco_format::vocabulary::{self, key};
use solco_format::wire::{Damage, fields, text};

use super::interned::Interned;
use crate::Value;
use crate::budget::Budget;
use crate::omissions::{Omission, Omissions};
use crate::value::{Argument, Key};

const MAX_DEPTH: usize = 64;

pub(super) struct ArgumentReader<'a> {
    pub interned: &'a Interned,
    pub omissions: &'a mut Omissions,
    pub budget: &'a Budget,
    /// What the event's arguments take so far.
    pub bytes: &'a mut usize,
    pub is_solcos: bool,
}

impl ArgumentReader<'_> {
    /// `None` if it has no value that can be read.
    #[inline]
    pub fn argument(&mut self, annotation: &[u8]) -> Result<Option<Argument>, Damage> {
        let (key, value) = self.entry(annotation, 0)?;
        let nameless = || Arc::new(Key { text: Box::default(), is_own: false });
        Ok(value.map(|value| Argument::new(key.unwrap_or_else(nameless), value)))
    }

    fn entry(
        &mut self,
        annotation: &[u8],
        depth: usize,
    ) -> Result<(Option<Arc<Key>>, Option<Value>), Damage> {
        let (mut key, mut value) = (None, None);
        for field in fields(annotation) {
            let field = field?;
            match field.number {
                debug_annotation::NAME_IID => {
                    key = self.interned.keys.get(&field.value).cloned();
                    if key.is_none() {
                        self.omissions.count(Omission::UnknownName);
                    }
                }
                debug_annotation::NAME => {
                    let text: Box<str> = text(Some(field));
                    let is_own = self.is_solcos
                        && (text.starts_with(vocabulary::OWN_PREFIX)
                            || key::UNINTERNED_IN_FORMAT_1.contains(&&*text));
                    key = Some(Arc::new(Key { text, is_own }));
                }
                debug_annotation::BOOL_VALUE => value = Some(Value::Bool(field.value != 0)),
                debug_annotation::UINT_VALUE | debug_annotation::POINTER_VALUE => {
                    value = Some(Value::Unsigned(field.value))
                }
                debug_annotation::INT_VALUE => value = Some(Value::Signed(field.value as i64)),
                debug_annotation::DOUBLE_VALUE => {
                    value = Some(Value::Float(f64::from_bits(field.value)))
                }
                debug_annotation::STRING_VALUE | debug_annotation::LEGACY_JSON_VALUE => {
                    value = Some(Value::Text(text(Some(field))))
                }
                debug_annotation::STRING_VALUE_IID => {
                    value =
                        self.interned.texts.get(&field.value).map(|it| Value::Text(it.to_string()))
                }
                debug_annotation::DICT_ENTRIES if depth < MAX_DEPTH => {
                    let (key, item) = self.entry(field.body, depth + 1)?;
                    if let Value::Map(entries) = value.get_or_insert(Value::Map(Vec::new())) {
                        entries.extend(item.map(|item| {
                            (key.map(|it| it.text.to_string()).unwrap_or_default(), item)
                        }));
                    }
                }
                debug_annotation::ARRAY_VALUES if depth < MAX_DEPTH => {
                    let (_, item) = self.entry(field.body, depth + 1)?;
                    if let Value::List(items) = value.get_or_insert(Value::List(Vec::new())) {
                        items.extend(item);
                    }
                }
                _ => {}
            }
        }
        if value.is_none() {
            self.omissions.count(Omission::UnknownValue);
        }
        // An interned key is copied only into a map.
        let own_key = key.as_ref().filter(|it| depth != 0 || Arc::strong_count(it) == 1);
        *self.bytes += size_of::<Argument>()
            + own_key.map_or(0, |it| it.text.len())
            + value.as_ref().and_then(Value::as_str).map_or(0, str::len);
        self.budget.check(*self.bytes)?;
        Ok((key, value))
    }
}

/// The layer starts the arguments of a `tracing` span with its level and its id.
pub(crate) fn tracing_span_id(arguments: &[Argument]) -> Option<u64> {
    match arguments {
        [level, id, ..] if id.is_named(key::SPAN_ID) && level.is_named(key::LEVEL) => {
            id.value.as_u64()
        }
        _ => None,
    }
}
