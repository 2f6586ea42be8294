//! System tracing, against Perfetto's real `traced` daemon and `perfetto` command.
#![cfg(target_os = "linux")]
#![allow(unsafe_code)]

mod consumers;
mod content;
mod daemon;
mod failures;
mod gpu;
#[cfg(feature = "heap")]
mod heap;
mod load;
mod stand_in;
