//! Adds up a trace's samples by their stacks.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use foldhash::HashMap;
use solco_format::code::is_idle;
use solco_format::sampling::SamplerRequest;
use solco_read::{
    Frame, HeapChange, Reader, Role, Slice, SliceDetails, Stack, StackSample, Visitor,
};

use crate::code::{StackTexts, function_of, sampled_nanos};
use crate::filter::{self, Filter};
use crate::input::Input;
use crate::names::is_no_work;

/// Further stacks keep only their innermost frame.
const MAX_STACKS: usize = 1 << 20;
const MAX_KNOWN_STACKS: usize = 1 << 16;

/// What samples count.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Measure {
    #[default]
    Cpu,
    Waits,
    Allocated,
    Live,
}

/// Which samples of which trace.
#[derive(clap::Args)]
#[group(id = "samples")]
pub struct Options {
    /// The trace or buffer to read
    pub trace: PathBuf,
    /// Only what happens inside slices with this name, with * and ? as wildcards. It may be repeated
    #[arg(short, long, value_name = "NAME")]
    slice: Vec<String>,
    /// Where threads were blocked and tasks awaited, instead of the CPU time
    #[arg(short, long, group = "measure")]
    waits: bool,
    /// The bytes that were allocated, instead of the CPU time
    #[arg(long, group = "measure")]
    heap: bool,
    /// The bytes that were not freed, instead of the CPU time
    #[arg(long, group = "measure")]
    live: bool,
    #[command(flatten)]
    pub filter: filter::Options,
}

/// A stack, as indices into the profile's frames from the innermost out, and what the thread was in.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key {
    pub frames: Vec<u32>,
    pub slice: String,
    pub thread: String,
}

#[derive(Clone, Copy, Default)]
pub struct Weight {
    /// Nanoseconds or bytes, or samples if the trace does not tell their rate.
    pub value: u64,
    /// Samples, or blocks of the heap.
    pub count: u64,
    freed: u64,
}

#[derive(Default)]
pub struct Profile {
    pub measure: Measure,
    pub frames: Vec<Frame>,
    pub stacks: BTreeMap<Key, Weight>,
    /// Whether the values are only counts of samples.
    pub lacks_rate: bool,
    /// The share of the CPU time that the trace's samples stand for.
    pub coverage: Option<f64>,
    /// The waits of workers that had nothing to do, which are left out.
    pub idle_nanos: u64,
    pub warnings: Vec<String>,
}

/// Makes a profile.
pub struct Collector<'a> {
    profile: Profile,
    filter: &'a Filter,
    /// Whether slices and threads keep stacks apart.
    has_labels: bool,
    /// Before any filter.
    has_any: bool,
    indices: HashMap<Frame, u32>,
    /// By their ids, which the handles keep from being used again.
    known: HashMap<usize, (Stack, Vec<u32>)>,
    texts: StackTexts,
}

impl<'a> Collector<'a> {
    pub fn new(measure: Measure, filter: &'a Filter, has_labels: bool) -> Self {
        let (indices, known, texts) = Default::default();
        let profile = Profile { measure, ..Profile::default() };
        Self { profile, filter, has_labels, has_any: false, indices, known, texts }
    }

    fn index(&mut self, frame: &Frame) -> u32 {
        let frame = Frame { function: function_of(frame).to_owned(), ..frame.clone() };
        *self.indices.entry(frame).or_insert_with_key(|frame| {
            self.profile.frames.push(frame.clone());
            self.profile.frames.len() as u32 - 1
        })
    }

    fn indices_of(&mut self, stack: &Stack) -> Vec<u32> {
        if let Some((_, indices)) = self.known.get(&stack.id()) {
            return indices.clone();
        }
        if self.known.len() >= MAX_KNOWN_STACKS {
            self.known.clear();
        }
        let indices: Vec<_> = stack.frames().map(|frame| self.index(frame)).collect();
        self.known.insert(stack.id(), (stack.clone(), indices.clone()));
        indices
    }

    fn add(&mut self, frames: Vec<u32>, slice: Option<&Slice>, thread: &str, more: Weight) {
        let label = |text: &str| if self.has_labels { text.to_owned() } else { String::new() };
        let mut key =
            Key { frames, slice: label(slice.map_or("", Slice::name)), thread: label(thread) };
        if self.profile.stacks.len() >= MAX_STACKS && !self.profile.stacks.contains_key(&key) {
            key.frames.truncate(1);
            key.frames.push(self.index(&Frame::named(solco_format::code::CUT)));
        }
        let sum = self.profile.stacks.entry(key).or_default();
        sum.value = sum.value.saturating_add(more.value);
        sum.count = sum.count.saturating_add(more.count);
        sum.freed = sum.freed.saturating_add(more.freed);
    }

    fn add_wait(&mut self, wait: &Slice) {
        self.has_any = true;
        let (name, tid) = (wait.sleeper().map(|_| wait.sleepers_name()), wait.sleeper());
        if !self.filter.has_time_and_thread(wait.start(), name.zip(tid))
            || !self.filter.is_inside(wait.parent())
        {
            return;
        }
        let (stack, value) = (self.texts.of(wait), sampled_nanos(wait));
        if tid.is_some() && wait.parent().map_or_else(|| is_idle(&stack), is_no_work) {
            self.profile.idle_nanos = self.profile.idle_nanos.saturating_add(value);
            return;
        }
        // What an await is for says more than the clone of its waker.
        let kind = tid.is_none().then(|| Frame::named(&format!("[{}]", wait.name())));
        let frames = kind.iter().chain(&*stack).map(|frame| self.index(frame)).collect();
        self.add(
            frames,
            wait.parent(),
            name.unwrap_or_default(),
            Weight { value, count: 1, freed: 0 },
        );
    }

    /// Call it once `reader` has given all.
    pub fn finish(self, reader: &Reader) -> Profile {
        let (mut profile, rate) = (self.profile, reader.samples_per_second());
        for weight in profile.stacks.values_mut() {
            match (profile.measure, rate) {
                (Measure::Cpu, Some(rate)) => {
                    weight.value = (weight.count as f64 * 1e9 / rate) as u64
                }
                (Measure::Live, _) => weight.value = weight.value.saturating_sub(weight.freed),
                _ => {}
            }
        }
        profile.stacks.retain(|_, weight| weight.value != 0);
        Profile {
            lacks_rate: profile.measure == Measure::Cpu && rate.is_none(),
            coverage: reader.sample_coverage(),
            warnings: reader.warnings(),
            ..profile
        }
    }
}

impl Visitor for Collector<'_> {
    fn slice(&mut self, slice: &Slice) {
        if self.profile.measure == Measure::Waits
            && matches!(slice.role(), Role::WaitSample | Role::Await)
        {
            self.add_wait(slice);
        }
    }

    fn stack(&mut self, sample: &StackSample) {
        self.has_any |= self.profile.measure == Measure::Cpu;
        if self.profile.measure == Measure::Cpu && self.filter.has_sample(sample) {
            let frames = self.indices_of(sample.stack());
            self.add(
                frames,
                sample.slice(),
                &sample.thread().name,
                Weight { value: 1, count: 1, freed: 0 },
            );
        }
    }

    fn heap(&mut self, time: u64, changes: &[HeapChange]) {
        let is_wanted = matches!(self.profile.measure, Measure::Allocated | Measure::Live);
        self.has_any |= is_wanted;
        if is_wanted && self.filter.has_place(time, None) {
            for &HeapChange { ref stack, allocated, freed, allocations } in changes {
                let frames = self.indices_of(stack);
                self.add(frames, None, "", Weight { value: allocated, count: allocations, freed });
            }
        }
    }
}

fn refuse_empty(path: &Path, measure: Measure, sampled: SamplerRequest) -> Result<Profile> {
    let (what, was_on, setting) = match measure {
        Measure::Cpu => {
            ("samples of stacks", sampled.stacks, "`solco record --stacks`, or SOLCO_STACKS=1")
        }
        Measure::Waits => (
            "samples of waits",
            sampled.thread_states,
            "`solco record --thread-states`, or SOLCO_THREAD_STATES=1",
        ),
        _ => (
            "heap profile",
            sampled.heap,
            "`solco::Heap`, and `solco record --heap` or SOLCO_HEAP=1",
        ),
    };
    ensure!(!was_on, "{path:?} has no {what}, though sampling was on: record more work");
    bail!("{path:?} has no {what}: use {setting}")
}

impl Options {
    fn measure(&self) -> Measure {
        let all = [
            (self.waits, Measure::Waits),
            (self.heap, Measure::Allocated),
            (self.live, Measure::Live),
        ];
        all.into_iter()
            .find(|(is_chosen, _)| *is_chosen)
            .map_or(Measure::Cpu, |(_, measure)| measure)
    }

    /// Whether it has an option that only samples have.
    pub fn chooses_measure(&self) -> bool {
        self.measure() != Measure::Cpu
    }

    pub fn filter_for(&self, start: u64) -> Result<Filter> {
        self.filter.with_names(&self.slice).for_trace(start)
    }

    /// The profile is never empty.
    pub fn read(&self, has_labels: bool) -> Result<Profile> {
        let (mut reading, measure) = (Input::open(&self.trace)?.read()?, self.measure());
        let filter = self.filter_for(reading.reader.start_time())?;
        ensure!(
            !(self.heap || self.live) || filter.is_only_of_times(),
            "the heap profile knows no slices or threads, so only --from and --to can narrow it: `solco explain` \
             tells how much a slice allocated"
        );
        let mut collector = Collector::new(measure, &filter, has_labels);
        reading.reader.visit(&mut collector);
        let reader = reading.finish("");
        if !collector.has_any {
            return refuse_empty(&self.trace, measure, reader.sampled());
        }
        let profile = collector.finish(&reader);
        ensure!(
            !profile.stacks.is_empty(),
            "none of the samples in {:?} is of what was chosen: `solco summary` lists its slices",
            self.trace
        );
        Ok(profile)
    }
}
