//! A library that traces itself, and shares the category `codec` with one that it does not know.

/// Turns each run of one byte into its count and that byte.
pub fn encode(bytes: &[u8]) -> Vec<(usize, u8)> {
    solco::trace_event!("codec", "encode", bytes = bytes.len());
    let shorten = |run: &[u8]| {
        solco::trace_instant!("encoder.detail", "shorten", count = run.len());
        (run.len(), run[0])
    };
    bytes.chunk_by(u8::eq).map(shorten).collect()
}
