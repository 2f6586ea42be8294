//! Arguments, as a trace holds them.

use std::fmt;

/// The value of an argument.
///
/// ```
/// use solco::read::Value;
///
/// assert_eq!(Value::Signed(7).as_u64(), Some(7));
/// assert_eq!(Value::List(vec![Value::Bool(true), Value::Text("a".into())]).to_string(), "[true, a]");
/// ```
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Value {
    /// `true` or `false`.
    Bool(bool),
    /// An unsigned integer. solco writes one of 2^63 or more as text.
    Unsigned(u64),
    /// A signed integer.
    Signed(i64),
    /// A floating-point number.
    Float(f64),
    /// A string, or a value that was formatted. Bytes that are not UTF-8 are replaced.
    Text(String),
    /// A list.
    List(Vec<Value>),
    /// Keys and their values. Only other producers write these.
    Map(Vec<(String, Value)>),
}

impl Value {
    /// The number, if it is an integer of either sign that is not negative.
    pub fn as_u64(&self) -> Option<u64> {
        match *self {
            Self::Unsigned(number) => Some(number),
            Self::Signed(number) => number.try_into().ok(),
            _ => None,
        }
    }

    /// The text, if it is one.
    pub fn as_str(&self) -> Option<&str> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }
}

impl fmt::Display for Value {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bool(value) => value.fmt(formatter),
            Self::Unsigned(value) => value.fmt(formatter),
            Self::Signed(value) => value.fmt(formatter),
            Self::Float(value) => fmt::Debug::fmt(value, formatter),
            Self::Text(value) => value.fmt(formatter),
            Self::List(items) => {
                let items: Vec<_> = items.iter().map(Self::to_string).collect();
                write!(formatter, "[{}]", items.join(", "))
            }
            Self::Map(entries) => {
                let entries: Vec<_> =
                    entries.iter().map(|(key, it)| format!("{key}: {it}")).collect();
                write!(formatter, "{{{}}}", entries.join(", "))
            }
        }
    }
}
