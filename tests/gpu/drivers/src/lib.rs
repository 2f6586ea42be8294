//! A dev-dependency cannot be optional, but its features can. solco's `wgpu-*` features turn on
//! this crate's, so its own example and tests get a backend, its users get none, and a plain
//! `cargo test` builds no wgpu.

#[cfg(feature = "wgpu-30")]
pub use wgpu_profiler;
