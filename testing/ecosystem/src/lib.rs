//! Programs that are instrumented with `tracing` alone. The examples and the tests trace them.

#[cfg(feature = "bevy")]
pub mod game;
pub mod primes;
pub mod service;
