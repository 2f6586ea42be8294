//! A hash that is the same in every build, since another program may finish a session's trace.

pub const SPREAD: u64 = 0x9e37_79b9_7f4a_7c15;

/// Adds a word to a hash.
#[inline(always)]
pub fn mix(state: u64, word: u64) -> u64 {
    let product = u128::from(state ^ word ^ 0x243f_6a88_85a3_08d3) * u128::from(SPREAD);
    product as u64 ^ (product >> 64) as u64
}

#[inline]
pub fn hash(seed: u64, bytes: &[u8]) -> u64 {
    let (words, rest) = bytes.as_chunks();
    let rest = rest.iter().fold(0, |word, byte| word << 8 | u64::from(*byte));
    let words = words.iter().map(|word| u64::from_le_bytes(*word));
    words.chain([rest]).fold(mix(seed, bytes.len() as u64), mix)
}
