//! What the collector hands to the symbol thread.

use std::sync::atomic::AtomicU64;
use std::sync::{Arc, mpsc};

use parking_lot::Mutex;
use solco_format::field::generic_kernel_task_state_event as task_state;

use super::heap::HeapDump;
use super::unwind::Stack;
use crate::os::sampling::procfs::ThreadId;
use crate::output::problems::Problems;
use crate::{HeapUse, SamplingMethod};

/// What the sampler's threads and the session share.
#[derive(Default)]
pub(super) struct Status {
    /// With the samples in each second of CPU time, or 0.
    pub method: Mutex<Option<(SamplingMethod, u32)>>,
    pub heap: Mutex<Option<HeapUse>>,
    pub samples: AtomicU64,
    pub lost: AtomicU64,
    pub cut: AtomicU64,
    /// How many frames and other findings wait for the symbol thread.
    pub backlog: AtomicU64,
    /// What the method cannot show, and what went wrong.
    pub limits: Problems,
    pub problems: Problems,
}

/// A thread, with its names at some time.
pub(super) struct NamedThread {
    pub id: ThreadId,
    pub name: String,
    /// `None` for this process.
    pub process: Option<String>,
}

#[derive(Clone, Copy, PartialEq)]
#[repr(u64)]
pub(super) enum ThreadState {
    Runnable = task_state::TASK_STATE_RUNNABLE,
    Running = task_state::TASK_STATE_RUNNING,
    Asleep = task_state::TASK_STATE_INTERRUPTIBLE_SLEEP,
    Gone = task_state::TASK_STATE_DESTROYED,
}

pub(super) enum Observation {
    Sample(Stack),
    State {
        state: ThreadState,
        cpu: u32,
    },
    /// A long sleep began. Its end will follow.
    FellAsleep(Stack),
    WokeUp,
    /// The thread was seen in a long sleep, whose start and end are not known.
    SeenAsleep(Stack),
}

pub(super) struct Finding {
    pub thread: Arc<NamedThread>,
    pub nanos: u64,
    pub observation: Observation,
}

impl Finding {
    /// Its share of the backlog.
    pub fn weight(&self) -> u64 {
        match &self.observation {
            Observation::Sample(stack)
            | Observation::FellAsleep(stack)
            | Observation::SeenAsleep(stack) => 4 + stack.frames.len() as u64,
            _ => 4,
        }
    }
}

/// Dropping `done` tells whoever waits that the findings are written.
pub(super) struct Delivery {
    pub findings: Vec<Finding>,
    pub heap: Option<HeapDump>,
    pub done: Option<mpsc::Sender<()>>,
}
