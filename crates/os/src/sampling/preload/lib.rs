//! The library that `solco record` preloads where it may not use `perf_event_open`.
//!
//! It gives each thread a timer, and follows the program into its forks and the programs that it starts.
//! It has no thread and keeps no descriptor. `build.rs` compiles it with rustc alone, and solco carries
//! the result as bytes.
#![no_std]
#![deny(unsafe_op_in_unsafe_fn, clippy::undocumented_unsafe_blocks)]
#![deny(clippy::indexing_slicing, clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod environment;
mod exec;
mod exports;
mod process;
mod shell;
#[allow(dead_code, reason = "the rest is for the collector")]
#[path = "../timers/mod.rs"]
mod timers;

#[link(name = "c")]
unsafe extern "C" {
    safe fn abort() -> !;
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo<'_>) -> ! {
    abort()
}
