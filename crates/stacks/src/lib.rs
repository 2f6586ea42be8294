//! Samples threads, unwinds their stacks and names their functions, on x86-64 Linux. It is not part of
//! solco's API, and knows nothing of sessions or rings.
//!
//! | Step | Modules |
//! |---|---|
//! | take a thread's registers and the top of its stack | [`capture`], `waits`, `blocked` |
//! | know the processes, their threads and their code | [`targets`], `space`, `modules`, `image`, `loaded_image` |
//! | unwind | [`unwind`], `frame_pointer`, `memory` |
//! | find names | [`symbols`], `debug_files`, `jit`, `async_names` |
#![cfg(all(target_os = "linux", target_arch = "x86_64"))]
#![allow(missing_docs)]

mod async_names;
mod blocked;
pub mod capture;
mod debug_files;
pub mod finding;
mod frame_pointer;
mod image;
mod jit;
mod loaded_image;
mod memory;
mod modules;
mod native;
mod sleepers;
mod space;
pub mod symbols;
pub mod targets;
pub mod unwind;
mod waits;

pub use native::native_stacks;
