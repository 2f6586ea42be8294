//! Turns on features of other crates.
//!
//! Cargo gives a dependency the features that the chosen packages ask for, and builds it again,
//! with all that is above it, for each different set. This crate's `unify` asks for those that only
//! the rest of the workspace wants, so that the checks that choose solco alone build nothing twice.
//!
//! A missing entry only costs time. To find one, compare the output of
//! `cargo tree --prefix none --format '{p} {f}'` for `--package solco` and for `--workspace`.
//!
//! A dev-dependency cannot be optional, but its features can. solco's `wgpu-*` features turn on
//! this crate's, so its own example and tests get a backend, its users get none, and a plain
//! `cargo test` builds no wgpu.

#[cfg(feature = "wgpu-30")]
pub use wgpu_profiler;
