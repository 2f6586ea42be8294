//! Takes protobuf apart field by field, without copying it.

use std::fmt;

use crate::field::trace_stats::{BUFFER_STATS, buffer_stats};

/// What is wrong with a trace's bytes.
#[derive(Clone, Copy, Debug)]
pub struct Damage(pub &'static str);

impl fmt::Display for Damage {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.0)
    }
}

impl std::error::Error for Damage {}

const MALFORMED: Damage = Damage("a packet is malformed");

/// One field of a message.
#[derive(Clone, Copy)]
pub struct Field<'a> {
    /// Its number in the schema.
    pub number: u32,
    /// The value of a varint, or the bits of a fixed-size number.
    pub value: u64,
    /// What follows the length of a text or a message. Otherwise empty.
    pub body: &'a [u8],
    /// All of it, with its key.
    pub whole: &'a [u8],
}

/// Takes a varint off the start of `bytes`.
#[inline(always)]
pub fn varint(bytes: &mut &[u8]) -> Option<u64> {
    let (&first, rest) = bytes.split_first()?;
    if first < 0x80 {
        *bytes = rest;
        return Some(first.into());
    }
    let mut value = u64::from(first & 0x7f);
    for (index, byte) in rest.iter().take(9).enumerate() {
        value |= u64::from(byte & 0x7f) << (7 * index + 7);
        if *byte < 0x80 {
            *bytes = &rest[index + 1..];
            return Some(value);
        }
    }
    None
}

#[inline(always)]
fn field<'a>(message: &mut &'a [u8]) -> Option<Field<'a>> {
    let (start, key) = (*message, varint(message)?);
    let (mut value, mut body) = (0, &[][..]);
    match key & 7 {
        0 => value = varint(message)?,
        1 => value = u64::from_le_bytes(message.split_off(..8)?.try_into().ok()?),
        2 => {
            let length = varint(message)?.try_into().ok()?;
            body = message.split_off(..length)?;
        }
        5 => value = u32::from_le_bytes(message.split_off(..4)?.try_into().ok()?).into(),
        _ => return None,
    }
    let number = u32::try_from(key >> 3).ok().filter(|number| *number != 0)?;
    Some(Field { number, value, body, whole: &start[..start.len() - message.len()] })
}

/// The fields of `message`. A malformed one is the last.
#[inline(always)]
pub fn fields(mut message: &[u8]) -> impl Iterator<Item = Result<Field<'_>, Damage>> {
    std::iter::from_fn(
        #[inline(always)]
        move || {
            (!message.is_empty()).then(
                #[inline(always)]
                || field(&mut message).ok_or(MALFORMED).inspect_err(|_| message = &[]),
            )
        },
    )
}

/// The last field of `message` with each of these numbers.
#[inline]
pub fn pick<const N: usize>(
    message: &[u8],
    numbers: [u32; N],
) -> Result<[Option<Field<'_>>; N], Damage> {
    let mut found = [None; N];
    for field in fields(message) {
        let field = field?;
        if let Some(index) = numbers.iter().position(|number| *number == field.number) {
            found[index] = Some(field);
        }
    }
    Ok(found)
}

/// The value of a field that may be absent, or 0.
#[inline]
pub fn number(field: Option<Field<'_>>) -> u64 {
    field.map_or(0, |field| field.value)
}

/// The body of a field that may be absent.
#[inline]
pub fn body(field: Option<Field<'_>>) -> &[u8] {
    field.map_or(&[], |field| field.body)
}

/// The text of a field that may be absent.
pub fn text<T: for<'a> From<&'a str>>(field: Option<Field<'_>>) -> T {
    T::from(&String::from_utf8_lossy(body(field)))
}

impl Field<'_> {
    /// The values of a repeated varint field, which may be packed.
    pub fn varints(self) -> impl Iterator<Item = u64> {
        let mut packed = self.body;
        packed
            .is_empty()
            .then_some(self.value)
            .into_iter()
            .chain(std::iter::from_fn(move || varint(&mut packed)))
    }
}

/// The events that a TraceStats says were lost.
pub fn lost_in_statistics(statistics: &[u8]) -> Result<u64, Damage> {
    fields(statistics).try_fold(0, |sum: u64, field| {
        let buffer = body(Some(field?).filter(|it| it.number == BUFFER_STATS));
        let [lost] = pick(buffer, [buffer_stats::TRACE_WRITER_PACKET_LOSS])?;
        Ok(sum.saturating_add(number(lost)))
    })
}

/// The fields of `message` that have this number, up to any damage.
pub fn all(message: &[u8], number: u32) -> impl Iterator<Item = Field<'_>> {
    fields(message).flatten().filter(move |field| field.number == number)
}
