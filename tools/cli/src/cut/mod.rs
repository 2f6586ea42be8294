//! `solco cut`.

mod fit;

use std::ops::Range;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use fit::Census;
use solco_read::{Choice, Cutter, Selection, Slice, SliceDetails, Visitor};

use crate::filter::time_range;
use crate::input::{Input, Reading};
use crate::names::{BySite, is_call, name_of, site_of};
use crate::output::Output;
use crate::terminal::{bytes, counted, parse_size, parse_time, progress, say, time};

/// What is kept on each side of a call is as long as the call, and at least this.
const LEAST_MARGIN_NANOS: u64 = 10_000_000;
/// Sizes are estimated, and the estimate is corrected after each attempt.
const MAX_ATTEMPTS: usize = 4;

#[derive(clap::Args)]
pub struct Options {
    /// The trace or buffer to read
    trace: PathBuf,
    /// The trace to write
    #[arg(short, long)]
    output: PathBuf,
    /// Start this long after the trace does
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    from: Option<Duration>,
    /// End this long after the trace starts
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    to: Option<Duration>,
    /// Take the surroundings of the slowest call with this name, as `summary` prints it
    #[arg(long, value_name = "NAME", conflicts_with_all = ["from", "to"])]
    around: Option<String>,
    /// Leave out instants, and slices that are shorter than this
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    min_duration: Option<Duration>,
    /// Leave out more short slices, and if need be counters and samples, until the trace is no larger than this
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    max_size: Option<u64>,
}

/// What to cut out.
pub struct Request {
    pub selection: Selection,
    /// The times of a call. If the cut is too large, it loses the rest before any detail.
    pub focus: Option<Range<u64>>,
    pub max_bytes: Option<u64>,
}

impl Request {
    pub fn around(call: Range<u64>) -> Self {
        let margin = (call.end - call.start).max(LEAST_MARGIN_NANOS);
        let times = call.start.saturating_sub(margin)..call.end.saturating_add(margin);
        Self { selection: Selection::between(times), focus: Some(call), max_bytes: None }
    }

    pub fn between(times: Range<u64>) -> Self {
        Self { selection: Selection::between(times), focus: None, max_bytes: None }
    }
}

pub fn run(options: &Options) -> Result<()> {
    let create = || Output::derived_from(std::slice::from_ref(&options.trace), &options.output);
    // First, so that a bad path does not cost a whole reading.
    drop(create()?);
    let Options { from, to, min_duration, max_size, .. } = *options;
    ensure!(
        from.or(to).or(min_duration).is_some() || max_size.is_some() || options.around.is_some(),
        "say what to keep, with --from, --to, --around, --min-duration or --max-size"
    );
    let input = Input::open(&options.trace)?;
    let mut reading = input.read()?;
    let mut request = match &options.around {
        Some(name) => {
            let call = slowest(reading, name).with_context(|| {
                format!(
                    "{:?} has no slice named {name:?}: `solco summary` lists its names",
                    input.path
                )
            })?;
            reading = input.read()?;
            Request::around(call)
        }
        None => Request::between(time_range(reading.reader.start_time(), from, to)?),
    };
    request.selection.min_nanos =
        min_duration.map_or(0, |it| it.as_nanos().try_into().unwrap_or(u64::MAX));
    request.max_bytes = max_size;
    let (output, report) = cut(&input, reading, request, create)?;
    output.finish()?;
    say(format_args!("wrote {:?}: {report}", options.output));
    Ok(())
}

fn slowest(mut reading: Reading, name: &str) -> Option<Range<u64>> {
    struct Slowest<'a> {
        name: &'a str,
        has_name: BySite<bool>,
        call: Option<Range<u64>>,
    }
    impl Visitor for Slowest<'_> {
        fn slice(&mut self, slice: &Slice) {
            if let Some(nanos) = slice.nanos_so_far().filter(|_| is_call(slice))
                && self.call.as_ref().is_none_or(|call| nanos > call.end - call.start)
                && self.has_name.get_or(site_of(slice), || name_of(slice) == self.name)
            {
                self.call = Some(slice.start()..slice.start().saturating_add(nanos));
            }
        }
    }
    let mut slowest = Slowest { name, has_name: BySite::default(), call: None };
    reading.reader.visit(&mut slowest);
    slowest.call
}

/// `reading` is a new one of `input`. Also returns a sentence about the result.
pub fn cut<'a>(
    input: &Input<'_>,
    mut reading: Reading,
    request: Request,
    create: impl Fn() -> Result<Output<'a>>,
) -> Result<(Output<'a>, String)> {
    let (start, whole_bytes) = (reading.reader.start_time(), reading.reader.unpacked_size());
    let max_bytes = request.max_bytes.unwrap_or(u64::MAX);
    let (mut selection, mut goal) = (request.selection, max_bytes as f64);
    for attempt in 0..MAX_ATTEMPTS {
        if whole_bytes > max_bytes || attempt != 0 {
            let census = Census::of(&mut reading.reader, &selection);
            selection = census.fit(0.95 * goal / whole_bytes as f64, request.focus.as_ref());
            drop(reading);
            reading = input.read()?;
        }
        let choice = Choice::of(&mut reading.reader, selection.clone(), None);
        let (mut output, mut size, gap) = (create()?, 0, describe(&selection, start));
        let gaps =
            [gap.clone()].into_iter().chain(reading.reader.damage().map(Into::into)).collect();
        let progress = progress("writing", None);
        Cutter::new(input.bytes()?, input.title()).copy(&choice, gaps, |piece| {
            size += piece.len() as u64;
            output.write(piece)
        })?;
        drop(progress);
        if size <= max_bytes {
            reading.finish("");
            let (kept, left_out) = (counted(choice.kept, "slice"), choice.left_out);
            return Ok((
                output,
                format!("{}, with {kept} and without {left_out}; {gap}", bytes(size)),
            ));
        }
        goal *= 0.9 * max_bytes as f64 / size as f64;
        drop(reading);
        reading = input.read()?;
    }
    bail!(
        "it does not fit in {}: its names, threads and long slices take more than that, or its data that is no event",
        bytes(max_bytes)
    )
}

fn describe(Selection { times, min_nanos, has_points }: &Selection, start: u64) -> String {
    let [from, to] = [times.start, times.end].map(|it| time(it.saturating_sub(start)));
    let stretch = match (times.start > start, times.end != u64::MAX) {
        (true, true) => format!(", from {from} to {to} after its start"),
        (true, false) => format!(", from {from} after its start on"),
        (false, true) => format!(", up to {to} after its start"),
        (false, false) => String::new(),
    };
    let short = match min_nanos {
        0 => String::new(),
        _ => format!(
            ", without instants and slices under {}, whose time counts as their parents' own",
            time(*min_nanos)
        ),
    };
    let points = if *has_points { "" } else { ", and without counters, samples and thread states" };
    format!("this is a cut of a larger trace{stretch}{short}{points}")
}
