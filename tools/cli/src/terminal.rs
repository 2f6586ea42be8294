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

/// A time as people type it.
pub fn parse_time(text: &str) -> Result<Duration, String> {
    // A capital M would mean months.
    humantime::parse_duration(&text.trim().to_lowercase().replace(['µ', 'μ'], "u"))
        .map_err(|_| "write a time with its unit, like 10s, 500ms or 2m".to_owned())
}

/// A size as people type it.
pub fn parse_size(text: &str) -> Result<u64, String> {
    let parsed = parse_size::Config::new().with_binary().parse_size(text.trim());
    parsed.map_err(|_| "write a size like 64M or 1GiB".to_owned())
}

/// A number with three or four digits, and a letter for its thousands.
pub fn number(value: f64) -> String {
    let (scale, letter) = [(1e12, "T"), (1e9, "G"), (1e6, "M")]
        .into_iter()
        .find(|it| value.abs() >= it.0)
        .unwrap_or((1.0, ""));
    match value / scale {
        value if !value.is_finite() => value.to_string(),
        value if value.abs() >= 1e6 || value != 0.0 && value.abs() < 0.001 => {
            format!("{:.1e}", value * scale)
        }
        value if value.fract() == 0.0 || value.abs() >= 100.0 => format!("{value:.0}{letter}"),
        value if value.abs() >= 10.0 => format!("{value:.1}{letter}"),
        value if value.abs() >= 0.01 => format!("{value:.2}{letter}"),
        value => format!("{value:.3}"),
    }
}

/// A size in memory.
pub fn bytes(bytes: u64) -> String {
    indicatif::HumanBytes(bytes).to_string()
}

/// `part` as a percentage of `whole`.
pub fn share(part: u64, whole: u64) -> String {
    if whole == 0 { "-".to_owned() } else { format!("{:.0}%", 100.0 * part as f64 / whole as f64) }
}

/// A count and its noun, which is made plural with an `s`.
pub fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
