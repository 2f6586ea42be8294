//! Refuses settings that cannot work, before anything is touched.

use solco_format::sampling::SamplerRequest;

use super::Output;
use super::output::Destination;
use super::plan::Plan;
use crate::drain::{Categories, MAX_WORKERS};
use crate::flight::Snapshots;
use crate::{Error, os};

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

const STREAM: &str = "`.file` or `.writer`";
const BUFFER: &str = "`.shared_memory` or `.in_memory`";

/// Refuses a setting that the destination would ignore.
fn needs(name: &str, is_set: bool, suits: bool, destination: &str) -> Result<(), Error> {
    let refusal =
        || Error::setting(format!("the setting `{name}` needs the destination {destination}"));
    (!is_set || suits).then_some(()).ok_or_else(refusal)
}

fn refuse_on_wasm(what: &str, is_set: bool, why: &str) -> Result<(), Error> {
    if cfg!(target_family = "wasm") && is_set {
        return Err(Error::setting(format!("{what} is not possible in WebAssembly, since {why}")));
    }
    Ok(())
}

fn is_stream(output: &Output) -> bool {
    matches!(output.destination, Destination::File(_) | Destination::Writer(_))
}

/// Also returns its filter.
pub(super) fn output(output: &Output) -> Result<Categories, Error> {
    let Output { compress, max_size, rotation, .. } = *output;
    let is_file = matches!(output.destination, Destination::File(_));
    let is_shared = matches!(output.destination, Destination::Buffer(Some(_), _));
    refuse_on_wasm("`shared_memory`", is_shared, "no file can be mapped: use `.in_memory`")?;
    refuse_on_wasm(
        "`file`",
        is_file && os::IS_BROWSER,
        "a browser has no files: use `.in_memory` and `snapshot_bytes`",
    )?;
    needs("compress", compress, is_stream(output), STREAM)?;
    needs("max_size", max_size.is_some(), is_stream(output), STREAM)?;
    needs(
        "rotate",
        rotation.is_some(),
        is_file && max_size.is_none(),
        "`.file`, and no `max_size`",
    )?;
    if let Some(bytes @ ..MIN_FILE_BYTES) = max_size.or(rotation.map(|(bytes, _)| bytes)) {
        return Err(Error::setting(format!(
            "a file size of {bytes} bytes is too small: use at least 65536 (64 KiB)"
        )));
    }
    if matches!(rotation, Some((_, 0))) {
        return Err(Error::setting("rotation must keep at least one file"));
    }
    Categories::parse(output.categories.as_deref().unwrap_or_default())
}

pub(super) fn sampler_request(sampler_request: SamplerRequest) -> Result<(), Error> {
    if sampler_request.heap {
        crate::heap::watch::check_available()?;
    }
    if sampler_request.is_any() { crate::sample::check_available() } else { Ok(()) }
}

pub(super) fn plan(plan: &Plan) -> Result<(), Error> {
    let (all, settings) = (|| plan.main.iter().chain(&plan.others), &plan.settings);
    all().try_for_each(|it| output(it).map(drop))?;
    let is_buffer = all().any(|it| matches!(it.destination, Destination::Buffer(..)));
    needs(
        "drain_threads",
        settings.drain_threads.is_some_and(|threads| threads > 1),
        all().all(|it| is_stream(it) && it.max_size.is_none() && it.rotation.is_none()),
        "`.file` or `.writer`, and no `max_size` or `rotate`",
    )?;
    needs("max_threads", settings.max_threads.is_some(), is_buffer, BUFFER)?;
    needs("triggers", settings.triggers.is_some(), is_buffer, BUFFER)?;
    if let Some(threads) = settings.drain_threads.filter(|it| !(1..=MAX_WORKERS).contains(it)) {
        return Err(Error::setting(format!(
            "{threads} drain threads are not possible: use 1 to {MAX_WORKERS}"
        )));
    }
    if !(1..=10_000).contains(&settings.stack_rate) {
        return Err(Error::setting(format!(
            "a rate of {} stacks a second is not possible: use 1 to 10000",
            settings.stack_rate
        )));
    }
    sampler_request(settings.sampler_request)?;
    refuse_on_wasm("`listen`", settings.listen, "there is no socket to listen on")?;
    refuse_on_wasm(
        "`triggers`",
        settings.triggers.is_some(),
        "they need a thread: call `snapshot_bytes` yourself",
    )?;
    refuse_on_wasm(
        "a session",
        cfg!(target_feature = "atomics"),
        "this module shares its memory among threads, and a page's own thread may not wait for a lock",
    )?;
    settings.triggers.as_ref().map_or(Ok(()), Snapshots::check)
}
