//! `solco summary`.

mod figures;
mod json;
mod text;
mod tree;

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::Result;
use figures::Figures;
use solco_read::{CounterSample, Slice, StackSample, Visitor};
use tree::CallTree;

use crate::filter::{self, Filter};
use crate::input::Input;
use crate::profile::samples::{Collector, Measure, Profile};
use crate::terminal::say;

#[derive(clap::Args)]
pub struct Options {
    /// The trace or buffer to read
    trace: PathBuf,
    #[command(flatten)]
    filter: filter::Options,
    /// Give each value of this argument a row of its own
    #[arg(short, long, value_name = "KEY")]
    group_by: Option<String>,
    /// Show which slices lie in which, instead of one row for each name
    #[arg(long)]
    tree: bool,
    /// Also list the N slowest slices
    #[arg(short, long, value_name = "N", value_parser = clap::value_parser!(u32).range(..=100_000))]
    slowest: Option<u32>,
    /// Print JSON, with times in nanoseconds
    #[arg(long)]
    json: bool,
}

struct Summary {
    figures: Figures,
    tree: Option<CallTree>,
    /// If there are samples and no slices.
    profile: Option<Profile>,
    /// The time of the trace's first event.
    start: u64,
    events_lost: u64,
    is_whole: bool,
    warnings: Vec<String>,
}

struct Adding<'a, 'b> {
    figures: &'a mut Figures,
    tree: Option<&'a mut CallTree>,
    samples: &'a mut Collector<'b>,
    filter: &'a Filter,
}

impl Visitor for Adding<'_, '_> {
    fn begin(&mut self, slice: &Slice) {
        if let Some(tree) = &mut self.tree {
            tree.begin(slice, self.filter);
        }
    }

    fn slice(&mut self, slice: &Slice) {
        if let Some(tree) = &mut self.tree {
            tree.end(slice, self.filter);
        }
        self.figures.add(slice, self.filter);
    }

    fn stack(&mut self, sample: &StackSample) {
        if !self.figures.has_work() {
            self.samples.stack(sample);
        }
    }

    fn counter(&mut self, sample: &CounterSample) {
        self.figures.add_value(sample, self.filter);
    }
}

pub fn run(options: &Options) -> Result<()> {
    let mut reading = Input::open(&options.trace)?.read()?;
    let start = reading.reader.start_time();
    let filter = options.filter.for_trace(start)?;
    let mut figures = Figures::new(options.group_by.clone(), options.slowest.unwrap_or(0) as usize);
    let mut tree = options.tree.then(|| CallTree::new(options.group_by.clone()));
    let mut samples = Collector::new(Measure::Cpu, &filter, false);
    reading.reader.visit(&mut Adding {
        samples: &mut samples,
        figures: &mut figures,
        tree: tree.as_mut(),
        filter: &filter,
    });
    let reader = reading.finish("");
    let mut warnings = reader.warnings();
    let more: Vec<_> =
        figures.warning().into_iter().chain(tree.iter().filter_map(CallTree::warning)).collect();
    more.iter().for_each(|warning| say(format_args!("warning: {warning}")));
    warnings.extend(more);

    let summary = Summary {
        profile: Some(samples.finish(&reader))
            .filter(|it| !it.stacks.is_empty() && !figures.has_work()),
        figures,
        tree,
        start,
        events_lost: reader.events_lost(),
        is_whole: reader.damage().is_none(),
        warnings,
    };
    let mut out = io::BufWriter::new(io::stdout().lock());
    if options.json {
        crate::json::write(&mut out, &json::Answer::of(&summary))?;
    } else {
        text::write(&mut out, &summary)?;
    }
    Ok(out.flush()?)
}
