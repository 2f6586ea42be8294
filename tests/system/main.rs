//! System tracing, against Perfetto's real `traced` daemon and `perfetto` command.
#![cfg(target_os = "linux")]
#![allow(unsafe_code)]

mod consumers;
mod content;
mod daemon;
mod failures;
mod gpu;
#[cfg(all(feature = "heap", target_arch = "x86_64"))]
mod heap;
mod load;
mod stand_in;
