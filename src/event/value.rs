//! The types that an argument or a name can have.

use std::borrow::Cow;
use std::fmt;
use std::num::NonZero;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use crate::record::field::{
    Fields, Fixed, Float, MAX_VALUE_BYTES, NameText, Out, Signed, Tagged, TextValue, Unsigned, text,
};
use crate::record::layout::{Label, Tag};
use crate::record::scratch::Formatted;

/// A type that can be an argument as it is. For any other, write `key = ?value` or
/// `key = %value`.
///
/// | Type | In the trace |
/// |---|---|
/// | integers, floats, `bool` | themselves; an integer outside `i64` as decimal text |
/// | `str`, `String`, `char`, `format_args!(..)` | text, cut at 64 KiB and marked `…[cut]` |
/// | `Duration` | nanoseconds |
/// | `Option` | its value, or the text `None` |
/// | slices, arrays, `Vec` | a list, cut at 64 KiB (4,096 numbers) and marked |
/// | `&`, `&mut`, `Box`, `Rc`, `Arc` | what they point to |
///
/// ```
/// use std::time::Duration;
///
/// let (shards, owner) = (vec![2, 3, 5], Some("ada"));
/// solco::trace_instant!("db", "rebalance", shards, owner, timeout = Duration::from_secs(2));
/// ```
///
/// A type of your own becomes an argument by saying what stands for it in the trace:
///
/// ```
/// use solco::{PlainValue, Value};
///
/// struct UserId(u64);
///
/// impl Value for UserId {
///     fn trace_value(&self) -> impl PlainValue {
///         self.0
///     }
/// }
///
/// solco::trace_instant!("auth", "login", user = UserId(7), invited_by = Some(UserId(3)));
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be a trace argument as it is",
    note = "write `key = ?value` to use its `Debug`, or `key = %value` to use its `Display`",
    note = "a type of your own can also implement `solco::Value`"
)]
pub trait Value {
    /// What stands for this value in the trace. An event calls it once, and only if its category
    /// is on. It may record events of its own.
    ///
    /// ```
    /// use solco::{PlainValue, Value};
    ///
    /// struct Door {
    ///     is_open: bool,
    /// }
    ///
    /// impl Value for Door {
    ///     fn trace_value(&self) -> impl PlainValue {
    ///         if self.is_open { "open" } else { "shut" }
    ///     }
    /// }
    /// ```
    fn trace_value(&self) -> impl PlainValue;

    #[doc(hidden)]
    #[inline(always)]
    fn capture(&self) -> impl Fields {
        Converted(self.trace_value())
    }
}

/// What [`Value::trace_value`] returns: any type in [`Value`]'s table except `format_args!(..)`,
/// with no type of yours inside it.
///
/// The items of a list must be plain too, so convert those of your own type first:
///
/// ```
/// use solco::{PlainValue, Value};
///
/// struct Port(u16);
///
/// impl Value for Port {
///     fn trace_value(&self) -> impl PlainValue {
///         self.0
///     }
/// }
///
/// let ports = [Port(80), Port(443)];
/// solco::trace_instant!("net", "listen", ports = ports.each_ref().map(Port::trace_value));
/// ```
///
/// The trait is sealed.
pub trait PlainValue: Plain {}

impl<T: Plain + ?Sized> PlainValue for T {}

/// A value whose `capture` runs none of the user's code, so that it can wait until the ring is
/// borrowed, as a list's items do. The writer's soundness rests on that, so it is not exported.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a `solco::PlainValue`",
    note = "a list's items and the result of `trace_value` must be numbers, text and the like",
    note = "convert a `Value` with `.trace_value()`, or write `key = ?value` to use `Debug`"
)]
pub trait Plain: Value {}

/// A captured value of a user's type.
struct Converted<P>(P);

impl<P: Plain> Fields for Converted<P> {
    #[inline(always)]
    fn words(&self, limit: usize) -> usize {
        self.0.capture().words(limit)
    }

    #[inline(always)]
    fn put(&self, out: &mut impl Out, limit: usize) {
        self.0.capture().put(out, limit);
    }

    #[inline(always)]
    fn is_list(&self) -> bool {
        self.0.capture().is_list()
    }
}

macro_rules! plain_values {
    ($($($type:ty),+ => $captured:ty, |$value:ident| $capture:expr;)*) => {$($(
        impl Value for $type {
            #[inline(always)]
            fn trace_value(&self) -> impl PlainValue {
                self
            }

            #[inline(always)]
            #[allow(clippy::unnecessary_cast, clippy::useless_conversion)]
            fn capture(&self) -> impl Fields {
                let $value = self;
                let captured: $captured = $capture;
                captured
            }
        }

        impl Plain for $type {}
    )+)*};
}

plain_values! {
    u8, u16, u32, u64, usize => Unsigned, |value| Tagged(*value as u64);
    i8, i16, i32, i64, isize => Signed, |value| Tagged(*value as i64 as u64);
    NonZero<u8>, NonZero<u16>, NonZero<u32>, NonZero<u64>, NonZero<usize>
        => Unsigned, |value| Tagged(value.get() as u64);
    NonZero<i8>, NonZero<i16>, NonZero<i32>, NonZero<i64>, NonZero<isize>
        => Signed, |value| Tagged(value.get() as i64 as u64);
    f32, f64 => Float, |value| Tagged(f64::from(*value).to_bits());
    u128 => Fixed<2>, |value| wide(*value, false);
    i128 => Fixed<2>, |value| wide(*value as u128, true);
    Duration => Fixed<2>, |value| wide(value.as_nanos(), false);
    bool => Fixed<0>, |value| Fixed { tag: Tag::Bool, extra: u32::from(*value), body: [] };
    char => Character, |value| Character(*value);
    str, String, Cow<'_, str> => TextValue<'_>, |value| Tagged(value);
}

#[inline(always)]
fn wide(bits: u128, signed: bool) -> Fixed<2> {
    Fixed { tag: Tag::Wide, extra: signed.into(), body: [bits as u64, (bits >> 64) as u64] }
}

/// A captured `char`.
pub struct Character(char);

impl Fields for Character {
    #[inline]
    fn words(&self, _: usize) -> usize {
        2
    }

    #[inline]
    fn put(&self, out: &mut impl Out, limit: usize) {
        text(Tag::Text, self.0.encode_utf8(&mut [0; 4])).put(out, limit);
    }
}

impl Value for fmt::Arguments<'_> {
    fn trace_value(&self) -> impl PlainValue {
        self.to_string()
    }

    #[inline]
    fn capture(&self) -> impl Fields {
        Formatted::new(Tag::Text, *self)
    }
}

/// A captured `Option`.
pub struct Optional<F>(Option<F>);

impl<T: Value> Value for Option<T> {
    #[inline(always)]
    fn trace_value(&self) -> impl PlainValue {
        self.as_ref().map(|value| value.trace_value())
    }

    #[inline(always)]
    fn capture(&self) -> impl Fields {
        // Rust 1.89 refuses `T::capture` in place of the closure.
        Optional(self.as_ref().map(|value| value.capture()))
    }
}

impl<T: Plain> Plain for Option<T> {}

impl<F: Fields> Fields for Optional<F> {
    #[inline(always)]
    fn words(&self, limit: usize) -> usize {
        self.0.as_ref().map_or(1, |value| value.words(limit))
    }

    #[inline(always)]
    fn put(&self, out: &mut impl Out, limit: usize) {
        match &self.0 {
            Some(value) => value.put(out, limit),
            None => out.word(Label::new(Tag::None, false, 0, 0).0),
        }
    }

    #[inline(always)]
    fn is_list(&self) -> bool {
        self.0.as_ref().is_some_and(F::is_list)
    }
}

/// A captured slice.
pub struct List<'a, T>(&'a [T]);

impl<T: Plain> List<'_, T> {
    /// How many items are kept, and their words. The last may run over the limit.
    fn kept(&self, limit: usize) -> (usize, usize) {
        let (mut count, mut words) = (0, 0);
        while let Some(item) = self.0.get(count).filter(|_| words * 8 < limit.min(MAX_VALUE_BYTES))
        {
            count += 1;
            words += item.capture().words(limit);
        }
        (count, words)
    }
}

impl<T: Plain> Fields for List<'_, T> {
    fn words(&self, limit: usize) -> usize {
        1 + self.kept(limit).1
    }

    fn put(&self, out: &mut impl Out, limit: usize) {
        let (count, _) = self.kept(limit);
        out.word(Label::new(Tag::List, count < self.0.len(), 0, count as u32).0);
        self.0.iter().take(count).for_each(|item| item.capture().put(out, limit));
    }

    #[inline(always)]
    fn is_list(&self) -> bool {
        !self.0.is_empty()
    }
}

macro_rules! list_values {
    ($([$($generics:tt)*] $type:ty),*) => {$(
        impl<T: Plain, $($generics)*> Value for $type {
            #[inline(always)]
            fn trace_value(&self) -> impl PlainValue {
                self
            }

            #[inline(always)]
            fn capture(&self) -> impl Fields {
                List(self)
            }
        }

        impl<T: Plain, $($generics)*> Plain for $type {}
    )*};
}

list_values!([] [T], [] Vec<T>, [const N: usize] [T; N]);

/// A type that can be an event's name: `str`, `String`, `Cow<str>`, `format_args!(..)`, or a
/// reference or smart pointer to one. A name is cut at 1 KiB.
///
/// ```
/// fn run_stage(stage: &str, attempt: u32) {
///     solco::trace_event!("build", stage);
///     solco::trace_event!("build", format_args!("attempt {attempt}"));
/// }
/// ```
///
/// The trait is sealed.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be the name of a trace event",
    note = "use a string, or `format_args!(\"{{}}\", value)`"
)]
pub trait Name {
    #[doc(hidden)]
    type Captured<'a>: Fields
    where
        Self: 'a;

    #[doc(hidden)]
    fn capture(&self) -> Self::Captured<'_>;
}

macro_rules! text_names {
    ($($type:ty),*) => {$(
        impl Name for $type {
            type Captured<'a> = NameText<'a> where Self: 'a;

            #[inline(always)]
            fn capture(&self) -> NameText<'_> {
                Tagged(self)
            }
        }
    )*};
}

text_names!(str, String, Cow<'_, str>);

impl Name for fmt::Arguments<'_> {
    type Captured<'a>
        = Formatted
    where
        Self: 'a;

    #[inline]
    fn capture(&self) -> Formatted {
        Formatted::new(Tag::Name, *self)
    }
}

macro_rules! through_pointers {
    ($($pointer:ty),*) => {$(
        impl<T: Value + ?Sized> Value for $pointer {
            #[inline(always)]
            fn trace_value(&self) -> impl PlainValue {
                T::trace_value(self)
            }

            #[inline(always)]
            fn capture(&self) -> impl Fields {
                T::capture(self)
            }
        }

        impl<T: Plain + ?Sized> Plain for $pointer {}

        impl<T: Name + ?Sized> Name for $pointer {
            type Captured<'a> = T::Captured<'a> where Self: 'a;

            #[inline(always)]
            fn capture(&self) -> Self::Captured<'_> {
                T::capture(self)
            }
        }
    )*};
}

through_pointers!(&T, &mut T, Box<T>, Rc<T>, Arc<T>);
