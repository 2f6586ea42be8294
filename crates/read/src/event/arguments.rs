//! Decodes an event's arguments, once someone asks for them.

use std::sync::{Arc, PoisonError, RwLock, RwLockWriteGuard};

use foldhash::HashMap;
use solco_format::field::debug_annotation::*;
use solco_format::field::track_event::DEBUG_ANNOTATIONS;
use solco_format::vocabulary::{self, key};
use solco_format::wire::{fields, text};

use super::KeptDetails;
use crate::Value;
use crate::budget::Charge;

const MAX_DEPTH: usize = 64;
/// An interned text can be used any number of times.
const MAX_BYTES: usize = 64 << 20;
/// The most that an item of JSON takes while it is parsed, besides its text.
const JSON_ITEM_BYTES: usize = 128;
const CUT: &str = "…[cut]";

/// An argument's name.
#[derive(Clone, Debug)]
pub(crate) struct Key {
    pub text: Arc<str>,
    /// Whether solco added the argument. A user's can have the same name.
    pub is_own: bool,
}

impl Key {
    /// One that is not interned.
    pub fn written_out(text: &str, is_solcos: bool) -> Self {
        Self { text: text.into(), is_own: is_solcos && Self::is_own_written_out(text) }
    }

    pub fn is_own_written_out(text: &str) -> bool {
        text.starts_with(vocabulary::OWN_PREFIX) || key::UNINTERNED_IN_FORMAT_1.contains(&text)
    }
}

pub(crate) struct Argument {
    pub key: Key,
    pub value: Value,
}

/// What a sequence has interned for arguments. It only grows, so slices can use it later.
#[derive(Debug, Default)]
pub(crate) struct ArgumentNames {
    pub keys: HashMap<u64, Key>,
    pub texts: HashMap<u64, Box<str>>,
    pub charge: Option<Charge>,
}

/// How arguments are written.
#[derive(Clone, Debug)]
pub(crate) enum Syntax {
    /// As fields of a TrackEvent.
    Annotations { names: Arc<RwLock<ArgumentNames>>, is_solcos: bool },
    /// As an object.
    Json,
}

impl Default for Syntax {
    fn default() -> Self {
        Self::Annotations { names: Arc::default(), is_solcos: false }
    }
}

impl Syntax {
    pub fn names(&self) -> Option<RwLockWriteGuard<'_, ArgumentNames>> {
        let Self::Annotations { names, .. } = self else { return None };
        Some(names.write().unwrap_or_else(PoisonError::into_inner))
    }
}

pub(super) struct DecodedArguments {
    arguments: Vec<Argument>,
    _charge: Option<Box<Charge>>,
}

impl KeptDetails {
    /// Values for which there is no room are cut.
    pub fn arguments(&self) -> &[Argument] {
        match self.details().arguments() {
            [] => &[],
            _ => &self.decoded.get_or_init(|| Box::new(self.decode())).arguments,
        }
    }

    fn decode(&self) -> DecodedArguments {
        let (raw, budget) = (self.details().arguments(), &self.site.budget);
        let mut room = Room { left: MAX_BYTES.min(budget.left()), used: 0 };
        let arguments = match &self.site.syntax {
            Syntax::Annotations { names, is_solcos } => {
                let names = names.read().unwrap_or_else(PoisonError::into_inner);
                let mut reader =
                    Annotations { names: &names, is_solcos: *is_solcos, room: &mut room };
                let annotations = fields(raw).flatten().filter(|it| it.number == DEBUG_ANNOTATIONS);
                annotations.filter_map(|it| reader.argument(it.body, 0)).collect()
            }
            Syntax::Json => json_arguments(raw, &mut room),
        };
        DecodedArguments { arguments, _charge: budget.charge(room.used).unwrap_or_default() }
    }
}

struct Room {
    left: usize,
    used: usize,
}

impl Room {
    fn take(&mut self, bytes: usize) -> bool {
        let left = self.left.checked_sub(bytes);
        self.left = left.unwrap_or(0);
        self.used += left.map_or(0, |_| bytes);
        left.is_some()
    }

    fn text(&mut self, text: &str) -> String {
        if self.take(text.len()) { text } else { CUT }.to_owned()
    }
}

struct Annotations<'a> {
    names: &'a ArgumentNames,
    is_solcos: bool,
    room: &'a mut Room,
}

impl Annotations<'_> {
    /// `None` if it has no value that can be read.
    fn argument(&mut self, annotation: &[u8], depth: usize) -> Option<Argument> {
        if !self.room.take(size_of::<Argument>()) {
            return None;
        }
        let (mut key, mut value) = (None, None);
        for field in fields(annotation).flatten() {
            match field.number {
                NAME_IID => key = self.names.keys.get(&field.value).cloned(),
                NAME => {
                    let name = self.room.text(&String::from_utf8_lossy(field.body));
                    key = Some(Key::written_out(&name, self.is_solcos));
                }
                BOOL_VALUE => value = Some(Value::Bool(field.value != 0)),
                UINT_VALUE | POINTER_VALUE => value = Some(Value::Unsigned(field.value)),
                INT_VALUE => value = Some(Value::Signed(field.value as i64)),
                DOUBLE_VALUE => value = Some(Value::Float(f64::from_bits(field.value))),
                STRING_VALUE | LEGACY_JSON_VALUE => {
                    value = Some(Value::Text(self.room.text(&text::<String>(Some(field)))));
                }
                STRING_VALUE_IID => {
                    let known = self.names.texts.get(&field.value);
                    value = known.map(|it| Value::Text(self.room.text(it)));
                }
                DICT_ENTRIES if depth < MAX_DEPTH => {
                    let entry = self.argument(field.body, depth + 1);
                    if let Value::Map(entries) = value.get_or_insert(Value::Map(Vec::new())) {
                        entries.extend(entry.map(|it| (self.room.text(&it.key.text), it.value)));
                    }
                }
                ARRAY_VALUES if depth < MAX_DEPTH => {
                    let item = self.argument(field.body, depth + 1);
                    if let Value::List(items) = value.get_or_insert(Value::List(Vec::new())) {
                        items.extend(item.map(|it| it.value));
                    }
                }
                _ => {}
            }
        }
        Some(Argument { key: key.unwrap_or_else(|| Key::written_out("", false)), value: value? })
    }
}

fn json_arguments(object: &[u8], room: &mut Room) -> Vec<Argument> {
    let argument =
        |(key, value): (String, Value)| Argument { key: Key::written_out(&key, false), value };
    let items = object.iter().filter(|byte| b",[{".contains(byte)).count();
    if !room.take(object.len() + items * JSON_ITEM_BYTES) {
        return vec![argument(("args".to_owned(), Value::Text(CUT.to_owned())))];
    }
    match serde_json::from_slice(object).ok().and_then(json_value) {
        Some(Value::Map(entries)) => entries.into_iter().map(argument).collect(),
        _ => Vec::new(),
    }
}

fn json_value(json: serde_json::Value) -> Option<Value> {
    Some(match json {
        serde_json::Value::Null => return None,
        serde_json::Value::Bool(it) => Value::Bool(it),
        serde_json::Value::Number(it) => (it.as_i64().map(Value::Signed))
            .or(it.as_u64().map(Value::Unsigned))
            .or(it.as_f64().map(Value::Float))?,
        serde_json::Value::String(it) => Value::Text(it),
        serde_json::Value::Array(items) => {
            Value::List(items.into_iter().filter_map(json_value).collect())
        }
        serde_json::Value::Object(entries) => {
            let entries = entries.into_iter().filter_map(|(key, it)| Some((key, json_value(it)?)));
            Value::Map(entries.collect())
        }
    })
}
