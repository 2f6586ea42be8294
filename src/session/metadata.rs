//! What a trace says about how it was made.

use std::collections::BTreeMap;

use crate::clock;
use crate::record::field::CUT_MARK;

/// The most bytes kept of a key or a value. They are repeated wherever packets can be lost.
const MAX_BYTES: usize = 4 << 10;

/// solco's entries and the user's, which replace earlier ones with the same key.
pub(super) fn collect(users: Vec<(String, String)>) -> Vec<(String, String)> {
    let own = [
        ("solco.version", env!("CARGO_PKG_VERSION").to_owned()),
        ("solco.command_line", command_line()),
        ("solco.clock", clock_name().to_owned()),
    ];
    let all = own.map(|(key, value)| (key.to_owned(), value)).into_iter().chain(users);
    let entries: BTreeMap<_, _> = all.map(|(key, value)| (cut(key), cut(value))).collect();
    entries.into_iter().filter(|(_, value)| !value.is_empty()).collect()
}

fn cut(mut text: String) -> String {
    if text.len() > MAX_BYTES {
        text.truncate((0..=MAX_BYTES).rfind(|end| text.is_char_boundary(*end)).unwrap_or(0));
        text.push_str(CUT_MARK);
    }
    text
}

/// The arguments, quoted where a reader could not otherwise tell them apart.
fn command_line() -> String {
    let shown = std::env::args_os().map(|argument| {
        let text = argument.to_string_lossy();
        let is_plain = !text.is_empty() && !text.contains(|c: char| c.is_whitespace() || c == '"');
        if is_plain { text.into_owned() } else { format!("{text:?}") }
    });
    shown.collect::<Vec<_>>().join(" ")
}

fn clock_name() -> &'static str {
    match clock::uses_counter() {
        true if cfg!(target_arch = "x86_64") => "rdtsc",
        true => "cntvct_el0",
        false if cfg!(windows) => "QueryPerformanceCounter",
        false if cfg!(target_vendor = "apple") => "CLOCK_UPTIME_RAW",
        false => "CLOCK_BOOTTIME",
    }
}
