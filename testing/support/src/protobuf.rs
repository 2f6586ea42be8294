//! Writes protobuf by hand, for traces that solco would not write.

fn varint(mut value: u64) -> Vec<u8> {
    let mut bytes = Vec::new();
    while value >= 0x80 {
        bytes.push(value as u8 | 0x80);
        value >>= 7;
    }
    [bytes, vec![value as u8]].concat()
}

/// A field with a varint.
pub fn number(field: u64, value: u64) -> Vec<u8> {
    [varint(field << 3), varint(value)].concat()
}

/// A field with a text, or with a message that is already encoded.
pub fn bytes(field: u64, body: impl AsRef<[u8]>) -> Vec<u8> {
    [varint(field << 3 | 2), varint(body.as_ref().len() as u64), body.as_ref().to_vec()].concat()
}

/// A field with a message of these fields.
#[macro_export]
macro_rules! message {
    ($field:expr; $($part:expr),*) => { $crate::protobuf::bytes($field, [$($part),*].concat()) };
}
