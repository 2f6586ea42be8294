//! What a trace says about how it was made.

use std::collections::BTreeMap;
use std::path::Path;

use solco_format::hash::hash;
use solco_format::vocabulary::{BOOT_ID, CLOCK_STEP, UNKNOWN_BOOT};

use super::plan::Settings;
use crate::record::field::CUT_MARK;
use crate::{clock, os};

/// The most bytes kept of a key or a value. They are repeated wherever packets can be lost.
const MAX_BYTES: usize = 4 << 10;
const COMMAND_LINE: &str = "solco.command_line";

/// solco's entries and the user's, which replace earlier ones with the same key.
pub(super) fn collect(settings: &Settings) -> Vec<(String, String)> {
    let own = [
        ("solco.version", env!("CARGO_PKG_VERSION").to_owned()),
        (
            COMMAND_LINE,
            if settings.command_line && !os::IS_BROWSER { command_line() } else { program_name() },
        ),
        ("solco.clock", clock::name().to_owned()),
        (CLOCK_STEP, clock::step().map(|step| step.as_nanos().to_string()).unwrap_or_default()),
        (BOOT_ID, boot_id()),
    ];
    let users = settings.metadata.iter().cloned();
    let all = own.map(|(key, value)| (key.to_owned(), value)).into_iter().chain(users);
    let entries: BTreeMap<_, _> = all.map(|(key, value)| (cut(key), cut(value))).collect();
    entries.into_iter().filter(|(_, value)| !value.is_empty()).collect()
}

/// What `solco ps` shows. Only the process's own user can ask for it, so it has the arguments unless
/// the program has replaced the entry.
pub(super) fn listed_command_line(settings: &Settings) -> String {
    let replaced = settings.metadata.iter().rfind(|(key, _)| key == COMMAND_LINE);
    cut(replaced.map_or_else(command_line, |(_, value)| value.clone()))
}

/// The program's name, and nothing of its arguments.
pub(super) fn program_name() -> String {
    let first = std::env::args_os().next().unwrap_or_default();
    let text = first.to_string_lossy();
    if !text.contains(char::is_whitespace) || Path::new(&first).is_file() {
        return os::process_name();
    }
    // A title, as from `setproctitle`, which often repeats the arguments.
    let first_word = text.split_whitespace().next().unwrap_or_default();
    let program = std::env::current_exe().unwrap_or_else(|_| first_word.into());
    program.file_name().unwrap_or_default().to_string_lossy().into_owned()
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

/// A hash, since the trace needs only to tell it from others.
fn boot_id() -> String {
    os::boot_identity()
        .map_or(UNKNOWN_BOOT.to_owned(), |text| format!("{:016x}", hash(0, text.as_bytes())))
}
