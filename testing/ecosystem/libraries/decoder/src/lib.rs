//! A library that traces itself, and shares the category `codec` with one that it does not know.

/// Expands pairs of a count and a byte.
pub fn decode(runs: &[(usize, u8)]) -> Vec<u8> {
    solco::trace_event!("codec", "decode", runs = runs.len());
    let expand = |&(count, byte)| {
        solco::trace_instant!("decoder.detail", "expand", count);
        std::iter::repeat_n(byte, count)
    };
    runs.iter().flat_map(expand).collect()
}
