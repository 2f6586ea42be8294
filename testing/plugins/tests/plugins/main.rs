//! Copies of solco in one process share a session.
#![cfg(target_os = "linux")]
#![allow(unsafe_code)]

mod in_a_host;
#[path = "../../src/loader.rs"]
mod loader;
mod races;
mod unloading;
mod without_a_host;

use std::path::PathBuf;

use solco::{Report, Session, SessionBuilder};
use solco_test_support::{Decoded, Turn};

/// A copy of the plugin, which the loader takes for another library.
fn plugin_file(turn: &Turn, name: &str) -> PathBuf {
    let built = std::env::current_exe().unwrap().with_file_name("libsolco_test_plugins.so");
    std::fs::copy(built, turn.path(name)).unwrap();
    turn.path(name)
}

fn is_mapped(name: &str) -> bool {
    std::fs::read_to_string("/proc/self/maps").unwrap().contains(name)
}

fn record(turn: &Turn, builder: SessionBuilder, work: impl FnOnce(&Session)) -> (Decoded, Report) {
    let session = builder.file(turn.path("trace")).start().unwrap();
    work(&session);
    let report = session.finish().unwrap();
    (Decoded::load_lossy(turn.path("trace")), report)
}
