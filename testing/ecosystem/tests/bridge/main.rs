//! The `tracing` layer, as the trace processor sees its work.

#[path = "../common/mod.rs"]
mod common;

mod bars;
mod flows;
mod guards;
mod hangs;
mod reload;
mod sessions;
mod values;
