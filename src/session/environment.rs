//! Reads a session's settings from `SOLCO_*` variables. An empty one counts as unset.

use std::env;
use std::path::PathBuf;

use super::SessionBuilder;
use crate::{Error, WhenFull};

/// The session that the environment asks for, if any.
pub(super) fn builder() -> Result<Option<SessionBuilder>, Error> {
    let Some(path) = path("SOLCO_TRACE") else { return Ok(None) };
    let builder = SessionBuilder {
        categories: text("SOLCO_CATEGORIES")?.unwrap_or_default(),
        ring_size: size("SOLCO_RING_SIZE")?,
        when_full: choice(
            "SOLCO_WHEN_FULL",
            &[("wait", WhenFull::Wait), ("drop", WhenFull::Drop)],
        )?
        .unwrap_or_default(),
        source_locations: switch("SOLCO_SOURCE_LOCATIONS")?,
        compress: switch("SOLCO_COMPRESS")?,
        process_counters: switch("SOLCO_PROCESS_COUNTERS")?,
        ..SessionBuilder::default()
    };
    if builder.compress && !cfg!(feature = "compress") {
        return Err(Error::setting(
            "SOLCO_COMPRESS is set, but this program was built without solco's `compress` \
             feature: unset it, or turn the feature on",
        ));
    }
    Ok(Some(builder.file(path)))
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

/// A path with `%p` expanded. One that is not UTF-8 is taken as it is.
fn path(name: &str) -> Option<PathBuf> {
    let Ok(pattern) = text(name) else { return env::var_os(name).map(PathBuf::from) };
    let pid = std::process::id().to_string();
    let pieces: Vec<_> = pattern?.split("%%").map(|piece| piece.replace("%p", &pid)).collect();
    Some(pieces.join("%").into())
}

/// `K`, `M` and `G` are powers of 1,024, with or without `B` or `iB`.
fn size(name: &str) -> Result<Option<usize>, Error> {
    let Some(value) = text(name)? else { return Ok(None) };
    match parse_size::Config::new().with_binary().parse_size(&value) {
        Ok(bytes) => Ok(Some(bytes.try_into().unwrap_or(usize::MAX))),
        Err(_) => Err(Error::setting(format!(
            "{name}={value:?} is not a size: write it like `4M` or `512KiB`"
        ))),
    }
}

fn choice<T: Copy>(name: &str, choices: &[(&str, T)]) -> Result<Option<T>, Error> {
    let Some(value) = text(name)? else { return Ok(None) };
    let chosen = choices.iter().find(|(word, _)| word.eq_ignore_ascii_case(&value));
    chosen.map(|(_, meaning)| Some(*meaning)).ok_or_else(|| {
        let words: Vec<_> = choices.iter().map(|(word, _)| *word).collect();
        Error::setting(format!("{name}={value:?} is not one of {}", words.join(", ")))
    })
}

fn switch(name: &str) -> Result<bool, Error> {
    let on = ["1", "true", "yes", "on"].map(|word| (word, true));
    let off = ["0", "false", "no", "off"].map(|word| (word, false));
    Ok(choice(name, &[on, off].concat())?.unwrap_or(false))
}
