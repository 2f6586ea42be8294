//! A GPU that works in real time, by the rules of one of wgpu's backends.

use std::collections::VecDeque;
use std::ops::Range;
use std::thread::ThreadId;

use wgpu31::Backend;

use crate::Timestamp;

/// How far its clock is ahead of the CPU's.
const SHIFT: u64 = 7_000_000_000_000;
/// From a submission to the start of its work on an idle GPU.
const LATENCY: u64 = 20_000;
const METAL_QUERY_SETS: usize = 32;

pub type Callback = Box<dyn FnOnce() + Send>;

#[derive(Clone, Copy)]
pub struct Query {
    pub set: usize,
    pub index: u32,
}

pub enum Command {
    /// Inside a render pass it has that pass's number of views.
    Timestamp(Query, u32),
    /// The end of a compute pass that had no dispatch.
    EmptyPass([Query; 2]),
    /// It takes this many nanoseconds.
    Work(u64),
    Resolve {
        set: usize,
        queries: Range<u32>,
        into: usize,
        word: usize,
    },
    Copy {
        from: usize,
        to: usize,
        words: usize,
    },
    /// wgpu refuses the whole submission.
    Invalid,
}

#[derive(Clone, Copy, Default)]
struct Sample {
    ticks: u64,
    /// When the submission that wrote it completes.
    ready: u64,
}

pub struct Machine {
    pub backend: Backend,
    pub is_lost: bool,
    /// While set, Metal fails to take its samples.
    pub fails_samples: bool,
    pub buffers: Vec<Vec<u64>>,
    /// When each piece of work truly ran.
    pub truth: Vec<Range<u64>>,
    pub submitters: Vec<ThreadId>,
    /// How often a submission had to wait for the GPU.
    pub stalls: u32,
    sets: Vec<Vec<Sample>>,
    busy_until: u64,
    callbacks: VecDeque<(u64, Callback)>,
}

fn now() -> u64 {
    Timestamp::now().as_boot_nanos()
}

impl Machine {
    pub fn new(backend: Backend) -> Self {
        let (buffers, truth, submitters, sets, callbacks) = Default::default();
        let (is_lost, fails_samples) = (false, false);
        Self {
            backend,
            is_lost,
            fails_samples,
            buffers,
            truth,
            submitters,
            stalls: 0,
            sets,
            busy_until: 0,
            callbacks,
        }
    }

    pub fn create_query_set(&mut self, count: u32) -> usize {
        assert!(count <= wgpu31::QUERY_SET_MAX_QUERIES);
        self.is_lost |= self.backend == Backend::Metal && self.sets.len() == METAL_QUERY_SETS;
        self.sets.push(vec![Sample::default(); count as usize]);
        self.sets.len() - 1
    }

    pub fn submit(&mut self, command_buffers: &[Vec<Command>]) {
        self.submitters.push(std::thread::current().id());
        let all = || command_buffers.iter().flatten();
        if all().any(|command| matches!(command, Command::Invalid)) {
            return;
        }
        let submitted = now();
        let duration: u64 =
            all().map(|it| if let Command::Work(nanos) = it { *nanos + 1 } else { 1 }).sum();
        self.busy_until = self.busy_until.max(submitted + LATENCY);
        let ready = self.busy_until + duration;
        command_buffers.iter().for_each(|commands| self.run(commands, submitted, ready));
    }

    fn run(&mut self, commands: &[Command], submitted: u64, ready: u64) {
        let mut resolved_here = Vec::new();
        for command in commands {
            self.busy_until += 1;
            let ticks = if self.fails_samples { u64::MAX } else { self.busy_until + SHIFT };
            match *command {
                Command::Timestamp(Query { set, index }, views) => {
                    // Vulkan gives each view a query, and may leave all but the first at zero.
                    let views = if self.backend == Backend::Vulkan { views } else { 1 };
                    self.sets[set][index as usize..][..views as usize]
                        .fill(Sample { ticks: 0, ready });
                    self.sets[set][index as usize].ticks = ticks;
                }
                Command::EmptyPass(queries) if self.backend == Backend::Metal => {
                    queries.iter().for_each(|it| self.sets[it.set][it.index as usize].ticks = 0);
                }
                Command::Work(nanos) => {
                    self.truth.push(self.busy_until..self.busy_until + nanos);
                    self.busy_until += nanos;
                }
                Command::Resolve { set, ref queries, into, word } => {
                    resolved_here.push(into);
                    for (word, query) in (word..).zip(queries.clone()) {
                        let sample = self.sets[set][query as usize];
                        let is_running = sample.ready > submitted;
                        self.stalls += u32::from(is_running && self.backend == Backend::Gl);
                        let is_missed = is_running && self.backend == Backend::Metal;
                        self.buffers[into][word] = if is_missed { 0 } else { sample.ticks };
                    }
                }
                Command::Copy { from, to, words } => {
                    let is_too_soon =
                        self.backend == Backend::Vulkan && resolved_here.contains(&from);
                    let copy = if is_too_soon {
                        vec![0; words]
                    } else {
                        self.buffers[from][..words].to_vec()
                    };
                    self.buffers[to][..words].copy_from_slice(&copy);
                }
                Command::EmptyPass(_) | Command::Invalid => {}
            }
        }
    }

    pub fn when_idle(&mut self, callback: Callback) {
        self.callbacks.push_back((self.busy_until, callback));
    }

    /// The callbacks that are due, and whether the queue is idle.
    pub fn maintain(&mut self) -> (Vec<Callback>, bool) {
        let now = now();
        let due = self.callbacks.partition_point(|(time, _)| *time <= now);
        (
            self.callbacks.drain(..due).map(|(_, callback)| callback).collect(),
            self.busy_until <= now,
        )
    }
}
