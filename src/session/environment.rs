//! Reads a session's settings from `SOLCO_*` variables. An empty one counts as unset.

mod spelling;
mod typed_filter;

use std::env;
use std::path::PathBuf;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

pub(super) use typed_filter::{expand_all, warn_if_unmatched};

use super::builder::FromEnvironment;
use super::output::{Destination, SiblingName};
use super::{Output, SessionBuilder, metadata};
use crate::{Error, WhenFull, os};

/// Whether the environment asks for a session at all.
pub(super) fn asks_for_session() -> Result<bool, Error> {
    spelling::warn_of_unknown_variables();
    let has_path = ["SOLCO_TRACE", "SOLCO_BUFFER"].into_iter().any(asks_for_file);
    Ok(has_path || switch("SOLCO_SYSTEM")? || switch("SOLCO_LISTEN")?)
}

pub(super) fn builder() -> Result<SessionBuilder, Error> {
    static SESSIONS: AtomicU32 = AtomicU32::new(1);
    spelling::warn_of_unknown_variables();
    let number = SESSIONS.fetch_add(1, Relaxed);
    let trace = path("SOLCO_TRACE", "perfetto-trace", number);
    let destination = match (trace, path("SOLCO_BUFFER", "buffer", number)) {
        (None, None) if switch("SOLCO_SYSTEM")? => Some(system()?),
        (None, None) => None,
        _ if switch("SOLCO_SYSTEM")? => {
            let message = "SOLCO_SYSTEM is set beside SOLCO_TRACE or SOLCO_BUFFER: unset one";
            return Err(Error::setting(message));
        }
        (Some(path), None) => Some(Destination::File(path)),
        (None, path) => {
            Some(Destination::Buffer(path, size("SOLCO_BUFFER_SIZE")?.unwrap_or(64 << 20)))
        }
        _ => return Err(Error::setting("SOLCO_TRACE and SOLCO_BUFFER are both set: unset one")),
    };
    let (max_size, files) = (size("SOLCO_MAX_SIZE")?, count("SOLCO_ROTATE")?);
    if files.is_some() && max_size.is_none() {
        return Err(Error::setting("SOLCO_ROTATE needs SOLCO_MAX_SIZE, the size of each file"));
    }
    let categories = text("SOLCO_CATEGORIES")?.map(|filter| expand_all(&filter));
    let mut builder = SessionBuilder {
        destination,
        beside: SiblingName::IfTaken,
        listen: switch("SOLCO_LISTEN")?,
        stacks: switch("SOLCO_STACKS")?,
        stack_rate: parsed("SOLCO_STACK_RATE", "a whole number", |it| {
            it.to_lowercase().trim_end_matches("hz").trim().parse().ok()
        })?,
        thread_states: switch("SOLCO_THREAD_STATES")?,
        heap: switch("SOLCO_HEAP")?,
        awaits: switch("SOLCO_AWAITS")?,
        wake_delays: optional_switch("SOLCO_WAKE_DELAYS")?,
        follow_forks: switch("SOLCO_FOLLOW_FORKS")?,
        environment: FromEnvironment {
            is_optional: true,
            trace: None,
            categories: categories.clone(),
            is_sparse: switch("SOLCO_BUFFER_SPARSE")?,
            archives: env::var_os("SOLCO_RECORD_ARCHIVES").map(PathBuf::from),
        },
        max_size: max_size.filter(|_| files.is_none()),
        rotation: max_size.zip(files),
        drain_threads: count("SOLCO_DRAIN_THREADS")?,
        max_threads: count("SOLCO_MAX_THREADS")?,
        categories: categories.unwrap_or_default(),
        ring_size: size("SOLCO_RING_SIZE")?,
        when_full: choice(
            "SOLCO_WHEN_FULL",
            &[("wait", WhenFull::Wait), ("drop", WhenFull::Drop)],
        )?
        .unwrap_or_default(),
        source_locations: switch("SOLCO_SOURCE_LOCATIONS")?,
        compress: switch("SOLCO_COMPRESS")?,
        process_counters: switch("SOLCO_PROCESS_COUNTERS")?,
        command_line: switch("SOLCO_COMMAND_LINE")?,
        ..SessionBuilder::default()
    };
    if builder.compress && !cfg!(feature = "compress") {
        return Err(Error::setting(
            "SOLCO_COMPRESS is set, but this program was built without solco's `compress` \
             feature: unset it, or turn the feature on",
        ));
    }
    let file = builder.destination.take_if(|it| matches!(it, Destination::File(_)));
    builder.environment.trace = file.map(|destination| Output {
        destination,
        categories: Some(builder.categories.clone()),
        compress: std::mem::take(&mut builder.compress),
        max_size: builder.max_size.take(),
        rotation: builder.rotation.take(),
        beside: SiblingName::IfTaken,
    });
    Ok(builder)
}

#[cfg(all(feature = "system", unix))]
fn system() -> Result<Destination, Error> {
    Ok(Destination::System)
}

#[cfg(not(all(feature = "system", unix)))]
fn system() -> Result<Destination, Error> {
    Err(Error::setting(
        "SOLCO_SYSTEM is set, but this program was built without solco's `system` feature, or \
         not for Unix: unset it, or turn the feature on",
    ))
}

/// Whether the cycle counter may be used, as it is unless `SOLCO_CLOCK` is `os`.
pub(super) fn allows_cycle_counter() -> Result<bool, Error> {
    Ok(choice("SOLCO_CLOCK", &[("auto", true), ("os", false)])?.unwrap_or(true))
}

fn text(name: &str) -> Result<Option<String>, Error> {
    match env::var(name) {
        Ok(value) => Ok(Some(value.trim().to_owned()).filter(|value| !value.is_empty())),
        Err(env::VarError::NotPresent) => Ok(None),
        Err(env::VarError::NotUnicode(value)) => {
            Err(Error::setting(format!("{name}={value:?} is not UTF-8")))
        }
    }
}

/// Whether a variable that names a file is set, and not to a word for "off".
fn asks_for_file(name: &str) -> bool {
    !matches!(optional_switch(name), Ok(None | Some(false)))
}

/// A path with `%p` and `%n` expanded. One that is not UTF-8 is taken as it is. A word for "on"
/// stands for the program's name with `extension`.
fn path(name: &str, extension: &str, session: u32) -> Option<PathBuf> {
    if !asks_for_file(name) {
        return None;
    }
    if matches!(switch(name), Ok(true)) {
        let path = format!("{}.{extension}", metadata::program_name());
        os::warn(format_args!("{name} is on but names no file, so solco uses {path:?}"));
        return Some(path.into());
    }
    let Ok(pattern) = text(name) else { return env::var_os(name).map(PathBuf::from) };
    let (pid, session) = (crate::os::process_id().to_string(), session.to_string());
    let expand = |piece: &str| piece.replace("%p", &pid).replace("%n", &session);
    Some(pattern?.split("%%").map(expand).collect::<Vec<_>>().join("%").into())
}

fn parsed<T>(
    name: &str,
    expected: &str,
    parse: impl Fn(&str) -> Option<T>,
) -> Result<Option<T>, Error> {
    let refuse = |value| Error::setting(format!("{name}={value:?} is not {expected}"));
    text(name)?.map(|value| parse(&value).ok_or_else(|| refuse(value))).transpose()
}

/// `K`, `M` and `G` are powers of 1,024, with or without `B` or `iB`.
fn size<T: TryFrom<u64>>(name: &str) -> Result<Option<T>, Error> {
    let parse = |value: &str| {
        parse_size::Config::new().with_binary().parse_size(value).ok()?.try_into().ok()
    };
    parsed(name, "a size: write it like `4M` or `512KiB`", parse)
}

fn count(name: &str) -> Result<Option<usize>, Error> {
    parsed(name, "a whole number", |value| value.parse().ok())
}

fn choice<T: Copy>(name: &str, choices: &[(&str, T)]) -> Result<Option<T>, Error> {
    let words: Vec<_> = choices.iter().map(|(word, _)| *word).collect();
    let find =
        |value: &str| Some(choices.iter().find(|(word, _)| word.eq_ignore_ascii_case(value))?.1);
    parsed(name, &format!("one of {}", words.join(", ")), find)
}

fn switch(name: &str) -> Result<bool, Error> {
    Ok(optional_switch(name)?.unwrap_or(false))
}

fn optional_switch(name: &str) -> Result<Option<bool>, Error> {
    let on = ["1", "true", "yes", "on"].map(|word| (word, true));
    let off = ["0", "false", "no", "off"].map(|word| (word, false));
    choice(name, &[on, off].concat())
}
