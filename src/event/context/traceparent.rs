//! The text of W3C's header `traceparent`.

use std::fmt;

/// A `traceparent` of version 00.
pub(crate) struct Header([u8; 55]);

impl Header {
    pub fn as_str(&self) -> &str {
        str::from_utf8(&self.0).unwrap_or_default()
    }
}

/// Why a text is no `traceparent`.
///
/// ```
/// let error = "00-abc".parse::<solco::TraceContext>().unwrap_err();
/// assert_eq!(error.to_string(), "invalid traceparent: its trace id must be 32 lowercase hexadecimal digits");
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ParseTraceContextError(&'static str);

impl fmt::Display for ParseTraceContextError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "invalid traceparent: {}", self.0)
    }
}

impl std::error::Error for ParseTraceContextError {}

impl ParseTraceContextError {
    #[cfg(feature = "tower")]
    pub(crate) const REPEATED: Self = Self("the header is there more than once");
}

/// A trace id, a span id and flags.
pub(super) type Parts = (u128, u64, u8);

pub(super) fn parse(text: &str) -> Result<Parts, ParseTraceContextError> {
    let refuse = |why| Err(ParseTraceContextError(why));
    let text = text.trim_matches([' ', '\t']);
    if text.is_empty() {
        return refuse("it is empty");
    }
    let mut parts = text.split('-');
    let mut number = |digits: usize, why| {
        let is_number = |part: &&str| {
            part.len() == digits && part.bytes().all(|it| matches!(it, b'0'..=b'9' | b'a'..=b'f'))
        };
        parts
            .next()
            .filter(is_number)
            .and_then(|it| u128::from_str_radix(it, 16).ok())
            .ok_or(ParseTraceContextError(why))
    };
    let version = number(2, "its version must be 2 lowercase hexadecimal digits")?;
    let trace = number(32, "its trace id must be 32 lowercase hexadecimal digits")?;
    let span = number(16, "its parent id must be 16 lowercase hexadecimal digits")?;
    let flags = number(2, "its flags must be 2 lowercase hexadecimal digits")?;
    match version {
        0xff => refuse("version ff is forbidden"),
        // A later version may have more.
        0 if parts.next().is_some() => refuse("version 00 has nothing after its flags"),
        _ if trace == 0 => refuse("its trace id is all zeros"),
        _ if span == 0 => refuse("its parent id is all zeros"),
        // Those that are not known must not be passed on.
        _ => Ok((trace, span as u64, flags as u8 & 3)),
    }
}

pub(super) fn write((trace, span, flags): Parts) -> Header {
    let mut text = [b'-'; 55];
    for (place, number) in
        [(0..2, 0), (3..35, trace), (36..52, span.into()), (53..55, flags.into())]
    {
        for (index, digit) in text.get_mut(place).unwrap_or_default().iter_mut().rev().enumerate() {
            let value = (number >> (4 * index)) as u8 & 15;
            *digit = if value < 10 { b'0' + value } else { b'a' - 10 + value };
        }
    }
    Header(text)
}
