//! The prost types of `protos/`. `tools/generate` writes the files that are included here.

#![allow(dead_code, clippy::all)]

include!("trace.rs");
#[cfg(feature = "system")]
include!("system.rs");
