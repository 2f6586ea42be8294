//! What a capture has found out about a thread.

use std::sync::Arc;

use solco_format::field::generic_kernel_task_state_event as task_state;
use solco_os::procfs::ThreadId;

use super::unwind::Stack;

/// A thread, with its names at some time.
pub struct NamedThread {
    pub id: ThreadId,
    pub name: String,
    /// `None` for this process.
    pub process: Option<String>,
}

#[derive(Clone, Copy, PartialEq)]
#[repr(u64)]
pub enum ThreadState {
    Runnable = task_state::TASK_STATE_RUNNABLE,
    Running = task_state::TASK_STATE_RUNNING,
    Asleep = task_state::TASK_STATE_INTERRUPTIBLE_SLEEP,
    /// It is not watched, or its records were lost. Perfetto has no state for that, and solco no other use for this one.
    Unknown = task_state::TASK_STATE_STOPPED,
    Gone = task_state::TASK_STATE_DESTROYED,
}

pub enum Observation {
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
    /// A sample of a wait, which stands for so much time.
    Waited {
        stack: Stack,
        nanos: u64,
    },
}

pub struct Finding {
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
            | Observation::Waited { stack, .. }
            | Observation::SeenAsleep(stack) => 4 + stack.frames.len() as u64,
            _ => 4,
        }
    }
}
