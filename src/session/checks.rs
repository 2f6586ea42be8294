//! Refuses settings that cannot work, before anything is touched.

use super::SessionBuilder;
use super::builder::Destination;
use super::drain::MAX_WORKERS;
use super::snapshots::Snapshots;
use crate::Error;

const MIN_RING_BYTES: usize = 4 << 10;
const MAX_RING_BYTES: usize = 1 << 30;
const MIN_FILE_BYTES: u64 = 64 << 10;

pub(super) fn ring_words(bytes: usize) -> Result<usize, Error> {
    let refuse = |why| Err(Error::setting(format!("ring size of {bytes} bytes is {why}")));
    match bytes {
        ..MIN_RING_BYTES => refuse("too small: use at least 4096 (4 KiB)"),
        MIN_RING_BYTES..=MAX_RING_BYTES => Ok(bytes.next_power_of_two() / 8),
        _ => refuse("too large: use at most 1073741824 (1 GiB)"),
    }
}

/// Refuses settings that the destination would ignore.
pub(super) fn combination(
    settings: &SessionBuilder,
    destination: &Destination,
) -> Result<(), Error> {
    let is_buffer = matches!(destination, Destination::Buffer(..));
    let is_file = matches!(destination, Destination::File(_));
    let is_stream = is_file || matches!(destination, Destination::Writer(_));
    let (stream, buffer) = ("`.file` or `.writer`", "`.shared_memory` or `.in_memory`");
    for (name, is_set, suits, needs) in [
        ("compress", settings.compress, is_stream, stream),
        ("max_size", settings.max_size.is_some(), is_stream, stream),
        (
            "rotate",
            settings.rotation.is_some(),
            is_file && settings.max_size.is_none(),
            "`.file`, and no `max_size`",
        ),
        (
            "drain_threads",
            settings.drain_threads.is_some_and(|threads| threads > 1),
            is_stream && settings.max_size.is_none() && settings.rotation.is_none(),
            "`.file` or `.writer`, and no `max_size` or `rotate`",
        ),
        ("max_threads", settings.max_threads.is_some(), is_buffer, buffer),
        ("triggers", settings.triggers.is_some(), is_buffer, buffer),
    ] {
        if is_set && !suits {
            return Err(Error::setting(format!(
                "the setting `{name}` needs the destination {needs}"
            )));
        }
    }
    if let Some(bytes @ ..MIN_FILE_BYTES) =
        settings.max_size.or(settings.rotation.map(|(bytes, _)| bytes))
    {
        return Err(Error::setting(format!(
            "a file size of {bytes} bytes is too small: use at least 65536 (64 KiB)"
        )));
    }
    if let Some(threads) = settings.drain_threads.filter(|it| !(1..=MAX_WORKERS).contains(it)) {
        return Err(Error::setting(format!(
            "{threads} drain threads are not possible: use 1 to {MAX_WORKERS}"
        )));
    }
    if matches!(settings.rotation, Some((_, 0))) {
        return Err(Error::setting("rotation must keep at least one file"));
    }
    settings.triggers.as_ref().map_or(Ok(()), Snapshots::check)
}
