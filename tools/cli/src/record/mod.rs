//! `solco record`. Each process records into a buffer of its own, which outlives any crash.

#[cfg(unix)]
pub mod signals;
mod stragglers;

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};

use anyhow::{Context, Result, bail};
#[cfg(unix)]
use signals::run_to_end;
use solco_read::Merger;
use stragglers::Wait;

use crate::buffer::Buffer;
use crate::folders::{self, DropBox};
use crate::output::Output;
use crate::sampling::Sampled;
use crate::terminal::{parse_size, say};
use crate::{merge, sampling};

/// These choose or need another destination.
const OVERRIDDEN: [&str; 6] = [
    "SOLCO_RECORD_ARCHIVES",
    "SOLCO_TRACE",
    "SOLCO_SYSTEM",
    "SOLCO_COMPRESS",
    "SOLCO_MAX_SIZE",
    "SOLCO_ROTATE",
];

/// The arguments for a program that the command runs.
#[derive(clap::Args)]
pub struct Run {
    /// The size of each process's buffer, which keeps its latest events
    #[arg(short, long, default_value = "64M", value_parser = size)]
    size: u64,
    /// Keep every event, on disk beside the output, however long the run is
    #[arg(short, long)]
    keep_all: bool,
    /// Which processes to wait for after the program has ended
    #[arg(short, long, default_value = "forks", ignore_case = true)]
    wait: Wait,
    /// Keep each process's arguments in the trace. They may hold secrets
    #[arg(long, conflicts_with = "pid")]
    command_line: bool,
    /// The program and its arguments
    #[arg(required_unless_present = "pid", trailing_var_arg = true)]
    program: Vec<OsString>,
}

fn size(text: &str) -> Result<u64, String> {
    match parse_size(text)? {
        ..262_144 => Err("a buffer needs at least 256K".to_owned()),
        bytes => Ok(bytes),
    }
}

impl Run {
    /// Returns the status for the command to exit with.
    pub fn record(
        self,
        output: &Path,
        categories: Option<String>,
        sampling: &sampling::Options,
    ) -> Result<i32> {
        let [name, arguments @ ..] = &self.program[..] else { bail!("name a program to run") };
        // First, so that a bad path does not cost a whole run.
        let trace = Output::create(output)?;
        let folder = DropBox::new_in(&folders::quick_place(self.size))
            .context("cannot make a folder for the buffers")?;
        let archives = self.keep_all.then(|| archive_folder(output)).transpose();
        let archives = archives.context("cannot make a folder beside the output for --keep-all")?;
        let archives = archives.as_ref().map(DropBox::path);
        let pattern = folder.path().to_string_lossy().replace('%', "%%") + "/%p-%n.buffer";

        let mut command = Command::new(name);
        OVERRIDDEN.iter().for_each(|name| _ = command.env_remove(name));
        command
            .args(arguments)
            .env("SOLCO_BUFFER", pattern)
            .env("SOLCO_BUFFER_SIZE", self.size.to_string());
        let defaults = [("SOLCO_BUFFER_SPARSE", "1"), ("SOLCO_FOLLOW_FORKS", "1")];
        command.envs(defaults.into_iter().filter(|(name, _)| std::env::var_os(name).is_none()));
        command.envs(categories.map(|filter| ("SOLCO_CATEGORIES", filter)));
        command.envs(archives.map(|folder| ("SOLCO_RECORD_ARCHIVES", folder)));
        command.envs(sampling.sampler_request().awaits.then_some(("SOLCO_AWAITS", "1")));
        command.envs(sampling.heap.then_some(("SOLCO_HEAP", "1")));
        command.envs(self.command_line.then_some(("SOLCO_COMMAND_LINE", "1")));
        let scratch = folders::private_in(archives.unwrap_or(&std::env::temp_dir()))?;
        let samples = sampling.start_for_command(&mut command, scratch.path())?;
        let status = match run_to_end(&mut command) {
            Ok((status, was_told_to_end)) => {
                stragglers::wait_for(self.wait, folder.path(), was_told_to_end);
                exit_code(status)
            }
            Err(error) => {
                say(format_args!("cannot run {name:?}: {error}"));
                return Ok(if error.kind() == io::ErrorKind::NotFound { 127 } else { 126 });
            }
        };

        if sampling.heap && !has_heap_profile(folder.path()) {
            say(sampling::NO_HEAP_PROFILE);
        }
        let samples = samples.map(sampling::Samples::finish).transpose();
        let has_samples = matches!(samples, Ok(Some(_)));
        match samples
            .and_then(|samples| collect(folder.path(), archives, scratch.path(), samples, trace))
        {
            Ok(0) if has_samples => {
                say(format_args!("wrote {output:?}"));
                return Ok(status);
            }
            Ok(0) => say(format_args!(
                "{name:?} recorded nothing: it must call `solco::Session::from_env()`, with the `record` feature on, and set no main output of its own"
            )),
            Ok(count) => {
                say(format_args!("wrote {output:?}, from {count} session(s)"));
                return Ok(status);
            }
            Err(error) => say(format_args!(
                "{error:#}; the buffers are kept in {:?}, for `solco snapshot`",
                folder.keep()
            )),
        }
        Ok(if status == 0 { 1 } else { status })
    }
}

fn has_heap_profile(folder: &Path) -> bool {
    let mut entries = folder.read_dir().into_iter().flatten().flatten();
    entries.any(|entry| Buffer::open(&entry.path()).is_ok_and(|buffer| buffer.has_heap_profile()))
}

/// On the disk that is to hold the trace, since the system's temporary folder may be in memory.
fn archive_folder(output: &Path) -> io::Result<DropBox> {
    DropBox::new_in(std::path::absolute(output)?.parent().unwrap_or(output))
}

/// Merges the folder's buffers and the `samples` into `output`, and returns how many buffers there were.
fn collect(
    folder: &Path,
    archives: Option<&Path>,
    scratch: &Path,
    samples: Option<Sampled>,
    output: Output<'_>,
) -> Result<usize> {
    let mut buffers: Vec<PathBuf> =
        folder.read_dir()?.map(|entry| Ok(entry?.path())).collect::<Result<_>>()?;
    // A process that died while it made its buffer had recorded nothing.
    let is_unmade = |extension: &str| extension.starts_with("new-") || extension == "solco-lock";
    buffers.retain(|path| !is_unmade(&path.extension().unwrap_or_default().to_string_lossy()));
    // Another user may have made them.
    buffers.retain(|path| path.symlink_metadata().is_ok_and(|found| found.is_file()));
    buffers.sort();
    let (mut traces, mut wrapped, mut running) = (Vec::new(), 0, 0);
    for buffer in &buffers {
        let trace = scratch.join(traces.len().to_string());
        running += u32::from(Buffer::open(buffer)?.has_living_writer());
        wrapped += u32::from(crate::buffer::take_snapshot(buffer, &trace, archives)?.has_wrapped);
        traces.push(trace);
    }
    if wrapped != 0 {
        let way_out = match archives {
            Some(_) => "its archive could not be written, or its solco is too old for --keep-all",
            None => "try --keep-all, or a larger --size",
        };
        say(format_args!(
            "warning: a buffer filled up, so only its latest events are kept: {way_out}"
        ));
    }
    let mut gaps = Vec::new();
    if running != 0 {
        let gap =
            format!("{running} session(s) were still running, so their later events are missing");
        say(format_args!("warning: {gap}: `--wait all` waits for them"));
        gaps.push(gap);
    }
    if let Some(Sampled { trace, gap }) = samples {
        traces.push(trace);
        gaps.extend(gap);
    }
    if !traces.is_empty() {
        merge::merge(Merger::default(), &traces, gaps, output)?;
    }
    Ok(buffers.len())
}

#[cfg(not(unix))]
fn run_to_end(command: &mut Command) -> io::Result<(ExitStatus, fn() -> bool)> {
    use std::sync::atomic::AtomicBool;
    use std::sync::atomic::Ordering::Relaxed;

    static IS_TOLD: AtomicBool = AtomicBool::new(false);
    // The console sends Ctrl-C to the program too.
    crate::interrupts::catch(|| IS_TOLD.store(true, Relaxed))?;
    Ok((command.status()?, || IS_TOLD.load(Relaxed)))
}

/// As a shell reports it.
fn exit_code(status: ExitStatus) -> i32 {
    #[cfg(unix)]
    if let Some(signal) = std::os::unix::process::ExitStatusExt::signal(&status) {
        return 128 + signal;
    }
    status.code().unwrap_or(1)
}
