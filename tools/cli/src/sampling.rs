//! The options of `solco record` for stacks, thread states and the heap.

use std::path::{Path, PathBuf};

use anyhow::Result;
use solco::__private::{OutsideSampler, Wish};

use crate::terminal::say;

#[derive(clap::Args)]
pub struct Options {
    /// Sample every thread's stack, for flame graphs. The program need not use solco
    #[arg(long)]
    stacks: bool,
    /// Samples in each second of a thread's CPU time [default: 1000]
    #[arg(long, requires = "stacks", value_name = "HZ")]
    pub stack_rate: Option<u32>,
    /// Record when each thread runs, waits for a CPU and sleeps
    #[arg(long)]
    thread_states: bool,
    /// Profile the heap of a program whose global allocator is `solco::Heap`
    #[arg(long)]
    pub heap: bool,
}

pub const NO_HEAP_PROFILE: &str = "warning: there is no heap profile: the program needs solco's `heap` \
                                   feature, and `solco::Heap` as its global allocator";

/// Samples that the command takes itself.
pub struct Samples {
    pub sampler: OutsideSampler,
    path: PathBuf,
}

impl Options {
    pub fn wish(&self) -> Wish {
        Wish { stacks: self.stacks, thread_states: self.thread_states, heap: self.heap }
    }

    /// Samples process `pid`, or else the programs that this thread starts, into a trace in `folder`.
    pub fn start(&self, pid: Option<u32>, folder: &Path) -> Result<Option<Samples>> {
        let wish = self.wish().of_threads();
        if wish == Wish::default() {
            return Ok(None);
        }
        let path = folder.join("samples");
        let sampler = OutsideSampler::start(&path, pid, wish, self.stack_rate.unwrap_or(1000))?;
        Ok(Some(Samples { sampler, path }))
    }
}

impl Samples {
    /// Says how it went, and returns the trace.
    pub fn finish(self) -> Result<PathBuf> {
        let report = self.sampler.finish()?;
        report.sampling.iter().for_each(say);
        report.problems.iter().for_each(|problem| say(format_args!("warning: {problem}")));
        Ok(self.path)
    }
}
