//! The options of `solco record` for stacks, thread states and the heap.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use solco::__private::OutsideSampler;
use solco_format::sampling::SamplerRequest;
use tempfile::TempDir;

use crate::folders::{self, DropBox};
use crate::terminal::say;

const MAILBOX_BYTES: u64 = 8 << 20;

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
    /// They are removed once the sampling has ended.
    gap: Option<String>,
    _folders: Option<(DropBox, Option<TempDir>)>,
}

/// What sampling has left.
pub struct Sampled {
    pub trace: PathBuf,
    /// Why the program was out of the sampler's reach.
    pub gap: Option<String>,
}

impl Options {
    pub fn sampler_request(&self) -> SamplerRequest {
        SamplerRequest {
            stacks: self.stacks,
            thread_states: self.thread_states,
            heap: self.heap,
            awaits: self.thread_states,
        }
    }

    fn rate(&self) -> u32 {
        self.stack_rate.unwrap_or(1000)
    }

    /// Samples process `pid`, into a trace in `folder`.
    pub fn start_for_process(&self, pid: u32, folder: &Path) -> Result<Samples> {
        let (path, sampler_request) = (folder.join("samples"), self.sampler_request().of_threads());
        let sampler = OutsideSampler::of_process(pid, &path, sampler_request, self.rate())?;
        Ok(Samples { sampler, path, gap: None, _folders: None })
    }

    /// The same for `command`, which this thread must start, if there is anything to sample.
    pub fn start_for_command(
        &self,
        command: &mut Command,
        folder: &Path,
    ) -> Result<Option<Samples>> {
        let (path, sampler_request) = (folder.join("samples"), self.sampler_request().of_threads());
        if sampler_request == SamplerRequest::default() {
            return Ok(None);
        }
        let mailboxes = DropBox::new_in(&folders::quick_place(MAILBOX_BYTES))
            .context("cannot make a folder for the samples")?;
        let sampler =
            OutsideSampler::of_children(mailboxes.path(), &path, sampler_request, self.rate())?;
        let mut library = None;
        let make_folder = || Ok(library.insert(folders::for_library()?).path().to_owned());
        let gap = sampler.prepare(command, make_folder).err().map(|why| why.to_string());
        gap.iter().for_each(|why| say(format_args!("warning: {why}")));
        Ok(Some(Samples { sampler, path, gap, _folders: Some((mailboxes, library)) }))
    }
}

impl Samples {
    /// Says how it went.
    pub fn finish(self) -> Result<Sampled> {
        let report = self.sampler.finish()?;
        report.sampling.iter().for_each(say);
        report.problems.iter().for_each(|problem| say(format_args!("warning: {problem}")));
        Ok(Sampled { trace: self.path, gap: self.gap })
    }
}
