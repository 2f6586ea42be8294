//! `solco export`.

mod otlp;
mod pprof;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use crate::output::Output;
use crate::profile::samples::{self, Profile};
use crate::terminal::{counted, parse_time, printable, say};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    /// A line for each stack, for inferno, flamegraph.pl and speedscope
    Folded,
    /// For pprof and speedscope, with each sample's slice and thread as labels
    Pprof,
    /// The slices as OpenTelemetry's spans. A file is protobuf, or JSON if its name says so
    Otlp,
}

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    samples: samples::Options,
    /// What to write
    #[arg(short, long, ignore_case = true)]
    format: Format,
    /// The file to write
    #[arg(short, long)]
    output: Option<PathBuf>,
    /// For otlp: the receiver, such as http://localhost:4318. The default is OTEL_EXPORTER_OTLP_ENDPOINT
    #[arg(short, long, value_name = "URL", conflicts_with = "output")]
    endpoint: Option<String>,
    /// For otlp: only the calls that took this long, with the rest of their traces
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    min_duration: Option<Duration>,
}

/// Its numbers are samples for the CPU, microseconds for waits, and otherwise bytes.
fn folded(profile: &Profile) -> Vec<u8> {
    let names: Vec<_> =
        profile.frames.iter().map(|it| printable(&it.function).replace(';', ",")).collect();
    let mut lines = BTreeMap::<String, u64>::new();
    for (key, weight) in &profile.stacks {
        let stack: Vec<_> = key.frames.iter().rev().map(|index| &*names[*index as usize]).collect();
        let sum = lines.entry(stack.join(";")).or_default();
        *sum = sum.saturating_add(match profile.measure {
            samples::Measure::Cpu => weight.count,
            samples::Measure::Waits => weight.value.div_ceil(1000),
            _ => weight.value,
        });
    }
    lines.into_iter().flat_map(|(stack, value)| format!("{stack} {value}\n").into_bytes()).collect()
}

pub fn run(options: &Options) -> Result<()> {
    if options.format == Format::Otlp {
        return otlp::run(options);
    }
    ensure!(
        options.endpoint.is_none() && options.min_duration.is_none(),
        "--endpoint and --min-duration are only for --format otlp"
    );
    let path = options.output.as_ref().context("say which file to write, with -o")?;
    let mut output = Output::derived_from(std::slice::from_ref(&options.samples.trace), path)?;
    let profile = options.samples.read(options.format == Format::Pprof)?;
    output.write(&if options.format == Format::Pprof {
        pprof::encode(&profile)?
    } else {
        folded(&profile)
    })?;
    output.finish()?;
    say(format_args!("wrote {path:?}, with {}", counted(profile.stacks.len() as u64, "stack")));
    Ok(())
}
