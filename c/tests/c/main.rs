//! Builds the C and C++ programs of `tests/programs`, runs them, and asserts on their traces.
//!
//! `tools/test c` builds the libraries and the command first. `SOLCO_TEST_CC` and `SOLCO_TEST_CXX` choose
//! the compilers, and may have flags.
#![cfg(target_os = "linux")]

mod build;
mod c_api;
mod cancellation;
mod compiling;
mod coroutines;
mod cpp_api;
mod last_thread;
mod misuse;
mod perfetto;
