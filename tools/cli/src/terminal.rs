//! Text and progress for people.

use std::fmt::Display;
use std::io::Write;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

/// `text` with everything escaped that could steer a terminal or reorder a line.
pub fn printable(text: &str) -> String {
    // Quotes and backslashes are harmless, and common in names and paths.
    let keep = ['"', '\'', '\\'];
    let escape = |piece: &str| {
        let body = piece.trim_end_matches(keep);
        format!("{}{}", body.escape_debug(), &piece[body.len()..])
    };
    text.split_inclusive(keep).map(escape).collect()
}

/// Prints a message, a warning or an error to stderr.
pub fn say(message: impl Display) {
    let _ = writeln!(std::io::stderr(), "solco: {}", printable(&message.to_string()));
}

/// A time with three or four digits.
pub fn time(nanos: u64) -> String {
    match nanos {
        ..1_000 => format!("{nanos}ns"),
        _ => format!("{:.2?}", Duration::from_nanos(nanos)),
    }
}

/// A bar for `bytes` bytes of work, or a spinner. It shows only on a terminal, and clears itself.
pub fn progress(verb: &'static str, bytes: Option<u64>) -> ProgressBar {
    let (bar, template) = match bytes {
        Some(bytes) => {
            (ProgressBar::new(bytes), "{msg} {wide_bar} {bytes}/{total_bytes}, {eta} left")
        }
        None => (ProgressBar::new_spinner(), "{msg} {spinner} {elapsed}"),
    };
    let style =
        ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar());
    bar.enable_steady_tick(Duration::from_millis(200));
    bar.with_style(style).with_message(verb).with_finish(ProgressFinish::AndClear)
}
