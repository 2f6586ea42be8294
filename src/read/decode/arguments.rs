//! Debug annotations.

use std::sync::Arc;

use super::interned::Interned;
use crate::read::Value;
use crate::read::omissions::{Omission, Omissions};
use crate::read::packets::Damage;
use crate::read::value::{Argument, Key};
use crate::read::wire::{fields, text};

const MAX_DEPTH: usize = 64;
/// The keys of solco's own that its first release wrote out each time.
const UNINTERNED_OWN_KEYS: [&str; 5] = ["task_id", "parent_task_id", "polls", "busy_ns", "outcome"];

pub(super) struct ArgumentReader<'a> {
    pub interned: &'a Interned,
    pub omissions: &'a mut Omissions,
    pub is_solcos: bool,
}

impl ArgumentReader<'_> {
    /// `None` if it has no value that can be read.
    #[inline]
    pub fn argument(&mut self, annotation: &[u8]) -> Result<Option<Argument>, Damage> {
        let (key, value) = self.entry(annotation, 0)?;
        let nameless = || Arc::new(Key { text: Box::default(), is_own: false });
        Ok(value.map(|value| Argument { key: key.unwrap_or_else(nameless), value }))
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
                1 => {
                    key = self.interned.keys.get(&field.value).cloned();
                    if key.is_none() {
                        self.omissions.count(Omission::UnknownName);
                    }
                }
                10 => {
                    let text: Box<str> = text(Some(field));
                    let is_own = self.is_solcos
                        && (text.starts_with("solco.") || UNINTERNED_OWN_KEYS.contains(&&*text));
                    key = Some(Arc::new(Key { text, is_own }));
                }
                2 => value = Some(Value::Bool(field.value != 0)),
                3 | 7 => value = Some(Value::Unsigned(field.value)),
                4 => value = Some(Value::Signed(field.value as i64)),
                5 => value = Some(Value::Float(f64::from_bits(field.value))),
                6 | 9 => value = Some(Value::Text(text(Some(field)))),
                17 => {
                    value =
                        self.interned.texts.get(&field.value).map(|it| Value::Text(it.to_string()))
                }
                11 if depth < MAX_DEPTH => {
                    let (key, item) = self.entry(field.body, depth + 1)?;
                    if let Value::Map(entries) = value.get_or_insert(Value::Map(Vec::new())) {
                        entries.extend(item.map(|item| {
                            (key.map(|it| it.text.to_string()).unwrap_or_default(), item)
                        }));
                    }
                }
                12 if depth < MAX_DEPTH => {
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
        Ok((key, value))
    }
}

/// The layer starts the arguments of a `tracing` span with its level and its id.
pub(in crate::read) fn tracing_span_id(arguments: &[Argument]) -> Option<u64> {
    match arguments {
        [level, id, ..] if id.is_named("span_id") && level.is_named("level") => id.value.as_u64(),
        _ => None,
    }
}
