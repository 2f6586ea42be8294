//! The `solco` command. docs/cli.md is its manual.

mod attach;
mod buffer;
mod code;
mod cut;
mod diff;
mod explain;
mod export;
mod filter;
mod folders;
mod input;
mod interrupts;
mod json;
mod merge;
mod names;
mod open;
mod output;
mod packets;
mod path_track;
mod pipe;
mod profile;
mod record;
mod request;
mod sampling;
mod statistics;
mod stuck;
mod summary;
mod table;
mod terminal;
mod top;

use std::io;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use clap::Parser;

/// Records, explains, compares and opens the traces of programs that use solco.
#[derive(Parser)]
#[command(name = "solco", version)]
enum Command {
    /// Make a trace from the buffer of a live, stopped, hung or dead process
    Snapshot {
        /// The file given to `.shared_memory` or SOLCO_BUFFER
        buffer: PathBuf,
        /// The trace to write
        #[arg(short, long)]
        output: PathBuf,
    },
    /// List this user's processes that were started with SOLCO_LISTEN=1 or `.listen(true)`
    Ps,
    /// Print what every thread and async task of a process is inside, and for how long
    Stuck {
        /// The file given to `.shared_memory` or SOLCO_BUFFER
        #[arg(required_unless_present = "pid")]
        buffer: Option<PathBuf>,
        /// Ask a process that listens instead
        #[arg(short, long, conflicts_with = "buffer")]
        pid: Option<u32>,
        /// List each slice, even if many wait at the same place
        #[arg(short, long)]
        all: bool,
        /// Print JSON, with times in nanoseconds
        #[arg(long)]
        json: bool,
    },
    /// Run a program that calls `Session::from_env`, or attach to one that listens, and leave one trace
    Record {
        /// The trace to write
        #[arg(short, long)]
        output: PathBuf,
        /// A category filter, such as "net.*,-net.poll"
        #[arg(short, long, allow_hyphen_values = true)]
        categories: Option<String>,
        /// Attach to this running process. With --stacks or --thread-states, it need not use solco
        #[arg(short, long, conflicts_with_all = ["program", "size", "keep_all", "wait"])]
        pid: Option<u32>,
        /// How long to stay attached, such as 10s; the default is until Ctrl-C
        #[arg(short, long, conflicts_with = "program", value_parser = duration)]
        duration: Option<Duration>,
        #[command(flatten)]
        run: record::Run,
        #[command(flatten)]
        sampling: sampling::Options,
    },
    /// Show a live table of what a running process does
    Top {
        /// A process that was started with SOLCO_LISTEN=1 or `.listen(true)`
        #[arg(short, long)]
        pid: u32,
        /// A category filter, such as "net.*,-net.poll"
        #[arg(short, long, allow_hyphen_values = true)]
        categories: Option<String>,
        /// How long each table covers
        #[arg(short, long, default_value = "1s", value_parser = duration)]
        interval: Duration,
        /// Stop after so many tables
        #[arg(short = 'n', long, value_parser = clap::value_parser!(u64).range(1..))]
        count: Option<u64>,
    },
    /// Print figures for each slice, task, instant and counter, and what the trace lacks
    Summary(summary::Options),
    /// Tell where the time of a slice, a task or a frame went
    Explain(explain::Options),
    /// List the functions and lines that take the CPU time, wait, or allocate
    Profile(profile::Options),
    /// Write a trace in the format of another tool
    Export(export::Options),
    /// Compare runs from before and after a change. With --fail-above, a regression gives status 3
    Diff(diff::Options),
    /// Make a smaller trace of a stretch of time, of the surroundings of a slow call, or of the long slices
    Cut(cut::Options),
    /// Join traces, buffers and flight recorders into one timeline, also from several machines
    Merge(merge::Options),
    /// Show a trace at ui.perfetto.dev. The browser gets it from this machine; nothing is uploaded
    Open(open::Options),
}

fn duration(text: &str) -> Result<Duration, String> {
    Some(terminal::parse_time(text)?)
        .filter(|it| !it.is_zero())
        .ok_or("it needs a time above zero".to_owned())
}

fn run(command: Command) -> anyhow::Result<ExitCode> {
    match command {
        Command::Snapshot { buffer, output } => buffer::snapshot(&buffer, &output)?,
        Command::Ps => attach::ps()?,
        Command::Stuck { buffer, pid, all, json } => {
            let found = match pid {
                Some(pid) => attach::stuck(pid)?,
                None => buffer::Buffer::open(&buffer.unwrap_or_default())?.stuck()?,
            };
            stuck::print(&found, all, json)?;
        }
        Command::Record { output, categories, pid: Some(pid), duration, sampling, .. } => {
            attach::record(pid, duration, &categories.unwrap_or_default(), &sampling, &output)?;
        }
        Command::Record { output, categories, run, sampling, .. } => {
            let status = run.record(&output, categories, &sampling)?;
            // On Windows it may have 32 bits, which an `ExitCode` cannot hold.
            return Ok(u8::try_from(status).unwrap_or_else(|_| std::process::exit(status)).into());
        }
        Command::Top { pid, categories, interval, count } => {
            top::run(pid, &categories.unwrap_or_default(), interval, count)?;
        }
        Command::Summary(options) => summary::run(&options)?,
        Command::Explain(options) => explain::run(&options)?,
        Command::Profile(options) => profile::run(&options)?,
        Command::Export(options) => export::run(&options)?,
        Command::Diff(options) => return diff::run(&options),
        Command::Cut(options) => cut::run(&options)?,
        Command::Merge(options) => merge::run(&options)?,
        Command::Open(options) => open::run(&options)?,
    }
    Ok(ExitCode::SUCCESS)
}

fn main() -> ExitCode {
    run(Command::parse()).unwrap_or_else(|error| {
        // A reader such as `head` has seen enough.
        if error
            .downcast_ref::<io::Error>()
            .is_some_and(|it| it.kind() == io::ErrorKind::BrokenPipe)
        {
            return ExitCode::SUCCESS;
        }
        terminal::say(format_args!("{error:#}"));
        ExitCode::FAILURE
    })
}
