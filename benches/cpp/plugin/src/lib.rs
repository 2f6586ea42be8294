//! The loop of `scopes.cpp`, in Rust.

/// Records `count` empty scopes.
#[unsafe(no_mangle)]
pub extern "C" fn empty_scopes(count: u64) {
    for _ in 0..count {
        solco::trace_event!("bench", "scope");
    }
}
