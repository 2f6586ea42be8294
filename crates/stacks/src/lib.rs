//! Samples threads, unwinds their stacks and names their functions, on Linux. It is not part of
//! solco's API, and knows nothing of sessions or rings.
//!
//! | Step | Modules |
//! |---|---|
//! | take a thread's registers and the top of its stack | [`capture`], `waits`, `blocked` |
//! | know the processes, their threads and their code | [`targets`], `space`, `modules`, `image`, `loaded_image` |
//! | unwind | [`unwind`], `rule`, `debug_frame`, `arch`, `code`, `memory` |
//! | find names | [`symbols`], `debug_files`, `jit`, `async_names` |
#![cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
#![allow(missing_docs)]

#[cfg_attr(target_arch = "aarch64", path = "arch/aarch64.rs")]
#[cfg_attr(target_arch = "x86_64", path = "arch/x86_64.rs")]
mod arch;
mod async_names;
mod blocked;
pub mod capture;
mod code;
mod debug_files;
mod debug_frame;
pub mod finding;
mod image;
mod jit;
mod loaded_image;
mod memory;
mod modules;
mod native;
mod rule;
mod sleepers;
mod space;
pub mod symbols;
pub mod targets;
pub mod unwind;
mod waits;

pub use native::native_stacks;
