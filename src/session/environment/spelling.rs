//! Names the `SOLCO_*` variables that solco does not know, since a typo would otherwise pass in silence.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use crate::{Session, os};

const SETTINGS: &[&str] = &[
    "SOLCO_BUFFER",
    "SOLCO_BUFFER_SIZE",
    "SOLCO_BUFFER_SPARSE",
    "SOLCO_CATEGORIES",
    "SOLCO_CLOCK",
    "SOLCO_COMMAND_LINE",
    "SOLCO_COMPRESS",
    "SOLCO_DRAIN_THREADS",
    "SOLCO_FOLLOW_FORKS",
    "SOLCO_HEAP",
    "SOLCO_LISTEN",
    "SOLCO_MAX_SIZE",
    "SOLCO_MAX_THREADS",
    "SOLCO_PROCESS_COUNTERS",
    "SOLCO_RING_SIZE",
    "SOLCO_ROTATE",
    "SOLCO_SOCKET_DIR",
    "SOLCO_SOURCE_LOCATIONS",
    "SOLCO_STACKS",
    "SOLCO_STACK_RATE",
    "SOLCO_SYSTEM",
    "SOLCO_THREAD_STATES",
    "SOLCO_AWAITS",
    "SOLCO_TRACE",
    "SOLCO_WAKE_DELAYS",
    "SOLCO_WHEN_FULL",
];
/// Of the build and the checks.
const OF_TOOLS: &[&str] =
    &["SOLCO_CARGO", "SOLCO_COMMAND", "SOLCO_FEATURES", "SOLCO_TARGET_DIR", "SOLCO_TOOLCHAINS"];
/// Of the tests, and of what `solco record` tells a program.
const INTERNAL_PREFIXES: &[&str] = &["SOLCO_PRELOAD", "SOLCO_RECORD_", "SOLCO_TEST_"];

/// Only the first call does anything. A plugin leaves it to the module that runs the session.
pub(super) fn warn_of_unknown_variables() {
    static HAS_LOOKED: AtomicBool = AtomicBool::new(false);
    // In a browser, std panics if it is asked for all variables.
    if os::IS_BROWSER || HAS_LOOKED.swap(true, Relaxed) {
        return;
    }
    for (name, value) in std::env::vars_os() {
        let mut name = name.to_string_lossy().into_owned();
        if cfg!(windows) {
            name.make_ascii_uppercase();
        }
        if is_unknown(&name) && !value.is_empty() && Session::joined().is_none() {
            os::warn(format_args!(
                "{} is not a setting, so it has no effect: the nearest is {}",
                name.escape_debug(),
                nearest(&name)
            ));
        }
    }
}

fn is_unknown(name: &str) -> bool {
    name.starts_with("SOLCO_")
        && !SETTINGS.contains(&name)
        && !OF_TOOLS.contains(&name)
        && !INTERNAL_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
}

fn nearest(name: &str) -> &'static str {
    let name = name.to_ascii_uppercase();
    let distance = |setting: &&str| {
        let differing = name.len() + setting.len() - 2 * common_letters(&name, setting);
        // As a share of both names, or a short name would be near to everything.
        1000 * differing / (name.len() + setting.len() - 2 * "SOLCO_".len())
    };
    SETTINGS.iter().copied().min_by_key(distance).unwrap_or_default()
}

/// The length of the longest common subsequence.
fn common_letters(first: &str, second: &str) -> usize {
    let mut row = vec![0; second.len() + 1];
    for letter in first.bytes() {
        let above = row.clone();
        for (index, other) in second.bytes().enumerate() {
            row[index + 1] =
                if letter == other { above[index] + 1 } else { above[index + 1].max(row[index]) };
        }
    }
    row[second.len()]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_the_setting_that_was_meant() {
        for (typed, meant) in [
            ("SOLCO_STACK", "SOLCO_STACKS"),
            ("SOLCO_TARCE", "SOLCO_TRACE"),
            ("SOLCO_trace", "SOLCO_TRACE"),
            ("SOLCO_TRACE_FILE", "SOLCO_TRACE"),
            ("SOLCO_CATEGORY", "SOLCO_CATEGORIES"),
            ("SOLCO_FORKS", "SOLCO_FOLLOW_FORKS"),
            ("SOLCO_BUFFERSIZE", "SOLCO_BUFFER_SIZE"),
        ] {
            assert!(is_unknown(typed));
            assert_eq!(nearest(typed), meant, "{typed}");
        }
    }

    #[test]
    fn knows_every_variable_that_a_session_reads() {
        let pieces = include_str!("../environment.rs").split('"');
        let names: Vec<_> =
            pieces.filter(|it| it.starts_with("SOLCO_") && !it.contains(' ')).collect();
        assert!(names.contains(&"SOLCO_TRACE"));
        assert_eq!(names.into_iter().find(|name| is_unknown(name)), None);
    }
}
