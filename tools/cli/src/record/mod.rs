//! `solco record`. Each process records into a buffer of its own, which outlives any crash.

#[cfg(unix)]
mod signals;

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, ExitStatus};

use anyhow::{Context, Result, bail};
#[cfg(unix)]
use signals::run_to_end;

use crate::output::Output;
use crate::terminal::say;
use crate::{merge, snapshot};

/// These choose or need another destination.
const OVERRIDDEN: [&str; 5] =
    ["SOLCO_TRACE", "SOLCO_SYSTEM", "SOLCO_COMPRESS", "SOLCO_MAX_SIZE", "SOLCO_ROTATE"];

pub fn run(
    output: &Path,
    size: u64,
    categories: Option<String>,
    program: &[OsString],
) -> Result<ExitCode> {
    let [name, arguments @ ..] = program else { bail!("name a program to run") };
    // First, so that a bad path does not cost a whole run.
    let trace = Output::create(output)?;
    let folder = buffer_folder(size).context("cannot make a folder for the buffers")?;
    let pattern = folder.path().to_string_lossy().replace('%', "%%") + "/%p-%n.buffer";

    let mut command = Command::new(name);
    command.args(arguments).env("SOLCO_BUFFER", pattern).env("SOLCO_BUFFER_SIZE", size.to_string());
    command.envs(categories.map(|filter| ("SOLCO_CATEGORIES", filter)));
    OVERRIDDEN.iter().for_each(|name| _ = command.env_remove(name));
    let status = match run_to_end(&mut command) {
        Ok(status) => exit_code(status),
        Err(error) => {
            say(format_args!("cannot run {name:?}: {error}"));
            return Ok(ExitCode::from(if error.kind() == io::ErrorKind::NotFound {
                127
            } else {
                126
            }));
        }
    };

    match collect(folder.path(), trace) {
        Ok(0) => say(format_args!(
            "{name:?} recorded nothing: it must call `solco::Session::from_env()`, with the `record` feature on"
        )),
        Ok(count) => {
            say(format_args!("wrote {output:?}, from {count} session(s)"));
            return Ok(status.into());
        }
        Err(error) => say(format_args!(
            "{error:#}; the buffers are kept in {:?}, for `solco snapshot`",
            folder.keep()
        )),
    }
    Ok(status.max(1).into())
}

/// In memory if there is room for a few buffers, so that recording does not write to a disk.
fn buffer_folder(_size: u64) -> io::Result<tempfile::TempDir> {
    let mut builder = tempfile::Builder::new();
    builder.prefix("solco-record-");
    #[cfg(unix)]
    builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
    #[cfg(target_os = "linux")]
    if rustix::fs::statvfs("/dev/shm").is_ok_and(|room| room.f_bavail * room.f_frsize / 8 >= _size)
    {
        return builder.tempdir_in("/dev/shm");
    }
    builder.tempdir()
}

/// Merges the folder's buffers into `output`, and returns how many there were.
fn collect(folder: &Path, output: Output<'_>) -> Result<usize> {
    let mut buffers: Vec<PathBuf> =
        folder.read_dir()?.map(|entry| Ok(entry?.path())).collect::<Result<_>>()?;
    // A process that died while it made its buffer had recorded nothing.
    buffers
        .retain(|path| !path.extension().unwrap_or_default().to_string_lossy().starts_with("new-"));
    buffers.sort();
    let (scratch, mut traces) = (tempfile::tempdir()?, Vec::new());
    for buffer in &buffers {
        let trace = scratch.path().join(traces.len().to_string());
        if snapshot::take(buffer, &trace)?.has_wrapped {
            say(
                "warning: a buffer filled up, so only its latest events are kept: try a larger --size",
            );
        }
        traces.push(trace);
    }
    if !traces.is_empty() {
        merge::merge(&traces, output)?;
    }
    Ok(traces.len())
}

#[cfg(not(unix))]
fn run_to_end(command: &mut Command) -> io::Result<ExitStatus> {
    // The console sends Ctrl-C to the program too.
    ctrlc::set_handler(|| ()).map_err(io::Error::other)?;
    command.status()
}

/// As a shell reports it.
fn exit_code(status: ExitStatus) -> u8 {
    #[cfg(unix)]
    if let Some(signal) = std::os::unix::process::ExitStatusExt::signal(&status) {
        return 128 + signal as u8;
    }
    status.code().and_then(|code| code.try_into().ok()).unwrap_or(1)
}
