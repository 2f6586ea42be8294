//! A counter's value and unit.

use std::time::Duration;

use crate::record::field::{Number, Text, number, text};
use crate::record::layout::Tag;

/// What a counter's values measure. It is the `unit` option of
/// [`trace_counter!`](crate::trace_counter).
///
/// ```
/// use solco::{Unit, trace_counter};
///
/// trace_counter!("cache", "size", 4096; unit = Unit::Bytes);
/// trace_counter!("render", "speed", 1.5e6; unit = Unit::Custom("rays/s"));
/// ```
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

/// A type that can be a counter's value: an integer, a float or a `Duration`.
///
/// A `Duration` is recorded in nanoseconds. The viewer keeps counters as `f64`, so it rounds
/// integers above 2^53.
///
/// ```
/// use std::time::Duration;
/// use solco::{CounterValue, Session, trace_counter};
///
/// fn plot(name: &str, value: impl CounterValue) {
///     trace_counter!("server", name, value);
/// }
///
/// let session = Session::builder().writer(std::io::sink()).start()?;
/// plot("connections", 12);
/// plot("load", 0.75);
/// plot("latency", Duration::from_micros(250));
/// assert_eq!(session.finish()?.events_written, 3);
/// # Ok::<(), solco::Error>(())
/// ```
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
