//! The `solco` command. docs/cli.md is its manual.

mod merge;
mod open;
mod output;
mod packets;
mod record;
mod snapshot;
mod stuck;
mod summary;
mod terminal;

use std::ffi::OsString;
use std::io;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;

/// Recovers, inspects, merges and opens the traces of programs that use solco.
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
    /// Print what every thread and async task of a process is inside, and for how long
    Stuck {
        /// The file given to `.shared_memory` or SOLCO_BUFFER
        buffer: PathBuf,
    },
    /// Run a program that calls `Session::from_env`, and leave one trace however it ends
    Record {
        /// The trace to write
        #[arg(short, long)]
        output: PathBuf,
        /// The size of each process's buffer, which keeps its latest events
        #[arg(short, long, default_value = "64M", value_parser = size)]
        size: u64,
        /// A category filter, such as "net.*,-net.poll"
        #[arg(short, long, allow_hyphen_values = true)]
        categories: Option<String>,
        /// The program and its arguments
        #[arg(required = true, trailing_var_arg = true)]
        program: Vec<OsString>,
    },
    /// Print count, total, self time and percentiles for each slice name, and the losses
    Summary {
        /// The trace to read
        trace: PathBuf,
        /// Print JSON, with times in nanoseconds
        #[arg(long)]
        json: bool,
    },
    /// Join traces from one machine and boot into one timeline
    Merge {
        /// The traces; give the files of a rotating recording in order
        #[arg(required = true)]
        traces: Vec<PathBuf>,
        /// The trace to write
        #[arg(short, long)]
        output: PathBuf,
    },
    /// Show a trace at ui.perfetto.dev. The browser gets it from this machine; nothing is uploaded
    Open {
        /// The trace to show
        trace: PathBuf,
        /// Only print the address
        #[arg(short, long)]
        no_browser: bool,
        /// The address of another deployment of the Perfetto UI
        #[arg(long, default_value = "https://ui.perfetto.dev")]
        origin: String,
        /// The port on 127.0.0.1; ui.perfetto.dev may fetch only from 9001
        #[arg(long, default_value_t = 9001)]
        port: u16,
    },
}

fn size(text: &str) -> Result<u64, String> {
    let parsed = parse_size::Config::new().with_binary().parse_size(text.trim());
    match parsed.map_err(|_| "write a size like 64M or 1GiB")? {
        ..262_144 => Err("a buffer needs at least 256K".to_owned()),
        bytes => Ok(bytes),
    }
}

fn run(command: Command) -> anyhow::Result<ExitCode> {
    match command {
        Command::Snapshot { buffer, output } => snapshot::run(&buffer, &output)?,
        Command::Stuck { buffer } => stuck::run(&buffer)?,
        Command::Record { output, size, categories, program } => {
            return record::run(&output, size, categories, &program);
        }
        Command::Summary { trace, json } => summary::run(&trace, json)?,
        Command::Merge { traces, output } => merge::run(&traces, &output)?,
        Command::Open { trace, no_browser, origin, port } => {
            open::run(&trace, !no_browser, &origin, port)?
        }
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
