//! The key of an argument that is written without one, worked out at compile time.
//!
//! It is the expression's text, less what leaves the value as it is: a borrow, a dereference or a
//! cast of the whole, and `r#`.

use crate::record::Metadata;

/// A key in at most `N` bytes.
pub struct Key<const N: usize> {
    bytes: [u8; N],
    length: usize,
}

impl<const N: usize> Key<N> {
    /// The key as text.
    pub const fn as_str(&self) -> &str {
        match str::from_utf8(operand(self.bytes.split_at(self.length).0)) {
            Ok(key) => key,
            Err(_) => "value",
        }
    }
}

impl Metadata {
    /// The key for `expression`, which is `N` bytes long.
    pub const fn shorthand_key<const N: usize>(expression: &str) -> Key<N> {
        let (mut key, mut last) = (Key { bytes: [0; N], length: 0 }, b' ');
        let mut rest = expression.as_bytes();
        while let [byte, after @ ..] = rest {
            let byte = if *byte == b'\n' { b' ' } else { *byte };
            let in_word = last.is_ascii_alphanumeric() || last == b'_' || !last.is_ascii();
            let in_term = in_word || matches!(last, b')' | b']');
            rest = match (byte, after) {
                (b'r', [b'#', name @ ..]) if !in_word && !matches!(name, [b'"' | b'#', ..]) => name,
                // `stringify!` breaks long lines, and adds spaces to what a macro has passed on.
                (b' ', [b' ' | b'\n', ..]) => after,
                (b' ', _) if key.length == 1 && matches!(last, b'-' | b'!' | b'*' | b'&') => after,
                (b' ', [b'.' | b':' | b'(' | b'[' | b'?', ..] | [b'!', b'(', ..]) if in_term => {
                    after
                }
                _ => {
                    if let [slot, ..] = key.bytes.split_at_mut(key.length).1 {
                        (*slot, last) = (byte, byte);
                        key.length += 1;
                    }
                    after
                }
            };
        }
        key
    }
}

/// The one term that `expression` borrows, dereferences or casts, or else all of it.
const fn operand(expression: &[u8]) -> &[u8] {
    let mut start = expression;
    while let [b'&', b'm', b'u', b't', b' ', rest @ ..] | [b'&' | b'*' | b' ', rest @ ..] = start {
        start = rest;
    }
    let (term, mut rest) = first_term(start);
    while let [b' ', b'a', b's', b' ', target @ ..] = rest {
        rest = first_term(target).1;
    }
    if rest.is_empty() { term } else { expression }
}

/// Splits at the first space or operator outside brackets.
const fn first_term(text: &[u8]) -> (&[u8], &[u8]) {
    let (mut rest, mut depth) = (text, 0);
    while let [byte, after @ ..] = rest {
        match byte {
            b'(' | b'[' | b'{' => depth += 1,
            b')' | b']' | b'}' => depth -= 1,
            b' ' | b'+' | b'-' | b'*' | b'/' | b'%' | b'&' | b'|' | b'^' | b'=' if depth == 0 => {
                break;
            }
            _ => {}
        }
        rest = after;
    }
    text.split_at(text.len() - rest.len())
}
