//! A counter's value and unit.

use std::time::Duration;

use crate::record::field::{Number, Text, number, text};
use crate::record::layout::Tag;

/// What a counter's values measure.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Unit {
    /// A time.
    Nanoseconds,
    /// A number of things.
    Count,
    /// A size.
    Bytes,
    /// Anything else, such as `"rays/s"`.
    Custom(&'static str),
}

impl Unit {
    #[inline]
    pub(crate) fn field(self) -> Text<'static> {
        let (extra, name) = match self {
            Self::Nanoseconds => (1, ""),
            Self::Count => (2, ""),
            Self::Bytes => (3, ""),
            Self::Custom(name) => (0, name),
        };
        Text { extra, ..text(Tag::Unit, name) }
    }
}

/// A type that can be a counter's value: an integer, a float, or a `Duration`, in nanoseconds.
/// The viewer keeps counters as `f64`, so integers above 2^53 are rounded.
///
/// The trait is sealed.
#[diagnostic::on_unimplemented(message = "a counter needs a number, and `{Self}` is not one")]
pub trait CounterValue {
    #[doc(hidden)]
    fn sample(&self) -> Number;
}

macro_rules! counter_values {
    ($($($type:ty),+ => |$value:ident| $sample:expr;)*) => {$($(
        impl CounterValue for $type {
            #[inline(always)]
            fn sample(&self) -> Number {
                let $value = *self;
                $sample
            }
        }
    )+)*};
}

counter_values! {
    u8, u16, u32, u64, usize => |value| number(Tag::Unsigned, value as u64);
    i8, i16, i32, i64, isize => |value| number(Tag::Signed, value as i64 as u64);
    f32, f64, u128, i128 => |value| number(Tag::Float, (value as f64).to_bits());
    Duration => |value| value.as_nanos().sample();
}

impl<T: CounterValue> CounterValue for &T {
    #[inline(always)]
    fn sample(&self) -> Number {
        T::sample(self)
    }
}
