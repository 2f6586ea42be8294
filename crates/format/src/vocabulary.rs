//! The names, keys and ids that solco writes in order to read them again.
//!
//! Stored traces have these very texts, so none may be reworded.

/// Begins solco's own categories and metadata. It also goes before one of solco's keys, where the
/// program uses that key too.
pub const OWN_PREFIX: &str = "solco.";

/// The keys of arguments.
pub mod key {
    /// Of a task's bar and of its polls.
    pub const TASK_ID: &str = "task_id";
    /// The task in which a task began.
    pub const PARENT_TASK_ID: &str = "parent_task_id";
    /// How a task ended.
    pub const OUTCOME: &str = "outcome";
    /// How often a task was polled.
    pub const POLLS: &str = "polls";
    /// How long its polls took together.
    pub const BUSY: &str = "busy_ns";
    /// How long it waited for them, once it had been woken.
    pub const WAKE_DELAY: &str = "wake_delay_ns";
    /// What a slice allocated.
    pub const ALLOCATED_BYTES: &str = "allocated_bytes";
    /// In how many blocks.
    pub const ALLOCATIONS: &str = "allocations";
    /// A scope's CPU time. It always has the prefix.
    pub const CPU_TIME: &str = "cpu_ns";
    /// Why a slice ends early.
    pub const CUT: &str = "cut";
    /// The first argument of a `tracing` span.
    pub const LEVEL: &str = "level";
    /// The second.
    pub const SPAN_ID: &str = "span_id";
    /// The line at which a wait for a lock or a condvar began.
    pub const WAITS_AT: &str = "at";
    /// Who held the lock then.
    pub const HOLDER: &str = "holder";
    /// Where they had taken it.
    pub const HELD_AT: &str = "held_at";
    /// The condvar that is waited for.
    pub const CONDVAR: &str = "condvar";
    /// Of a sleep, a wait or an await: its frames from the innermost out, one in each line.
    pub const STACK: &str = "stack";
    /// How much time a sample of a wait stands for, or an await that stands for shorter ones too.
    pub const SAMPLED: &str = "sampled_ns";
    /// The task or the thread that ended an await.
    pub const WOKEN_BY: &str = "woken_by";
    /// The `traceparent` that a slice has as its parent. Its span id is 0 if the slice begins its trace.
    pub const CALLER: &str = "solco.traceparent";
    /// The `traceparent` that has left the process.
    pub const SENT_CONTEXT: &str = "solco.sent_traceparent";
    /// The id of a test that records its own trace.
    pub const TEST: &str = "test";
    /// Why GPU timing is off.
    pub const REASON: &str = "reason";

    /// Those that solco's first release wrote out each time, and not as interned names.
    pub const UNINTERNED_IN_FORMAT_1: [&str; 5] = [TASK_ID, PARENT_TASK_ID, POLLS, BUSY, OUTCOME];
}

/// The categories of solco's integrations.
pub mod category {
    /// Waits for the locks of `solco::sync`, and their releases.
    pub const LOCK: &str = "lock";
    /// What a tokio runtime does.
    pub const TOKIO: &str = "tokio";
    /// The sampler's stacks.
    pub const STACKS: &str = "solco.stacks";
    /// Its thread states and long sleeps.
    pub const THREAD_STATES: &str = "solco.thread_states";
    /// Where traced tasks wait.
    pub const AWAITS: &str = "solco.awaits";
    /// Where a `TraceContext` was sent from. No filter leaves it out.
    pub const CONTEXT: &str = "solco.context";
    /// The instants between which a thread works for such a test. Only a filter that names it has it.
    pub const OWN_TRACE: &str = "debug.solco.own_trace";
    /// The heap profile.
    pub const HEAP: &str = "solco.heap";
}

/// What goes before a name, to make the name of a related event.
pub mod prefix {
    /// A task's work on a thread.
    pub const POLL: &str = "poll ";
    /// The instant at which a task was made.
    pub const SPAWN: &str = "spawn ";
    /// The instant at which a GPU stage was recorded.
    pub const ISSUE: &str = "issue ";
    /// A wait for a lock or a condvar.
    pub const WAIT: &str = "wait for ";
    /// A long sleep, before the function that it is in.
    pub const ASLEEP: &str = "asleep in ";
    /// In `woken_by`, before the name of a task. Any other waker is a thread.
    pub const TASK: &str = "task ";
    /// A task's wait, before what it is for.
    pub const AWAIT: &str = "await ";
}

/// The names of counters.
pub mod counter {
    /// Begins each of those that are about the recording itself.
    pub const OWN_PREFIX: &str = "solco: ";
    /// So far.
    pub const EVENTS_LOST: &str = "solco: events lost";
    /// So far, with the changes of state.
    pub const SAMPLES_LOST: &str = "solco: samples lost";
    /// So far.
    pub const STACKS_CUT: &str = "solco: stacks cut";
    /// So far: the CPU time that the sampled threads have taken while their stacks were sampled.
    pub const CPU_TIME: &str = "solco: CPU time while sampling";
    /// Has one value, as a recording ends. The viewer would otherwise stop at the last event.
    pub const END: &str = "solco: end of recording";
    /// It goes on with the way of sampling.
    pub const SAMPLE_RATE: &str = "solco: samples a second, by ";
}

/// The entry of a trace's metadata that is the same for all processes with the same boot clock.
pub const BOOT_ID: &str = "solco.boot_id";
/// Its value on a system that has none.
pub const UNKNOWN_BOOT: &str = "unknown";
/// The metadata's key for the nanoseconds in one step of a clock that is known to be coarse.
pub const CLOCK_STEP: &str = "solco.clock_step_ns";

/// The trace id and the span id in a `traceparent` that solco has written.
pub fn ids_in(traceparent: &[u8]) -> Option<(u128, u64)> {
    let mut parts = str::from_utf8(traceparent).ok()?.split('-').skip(1);
    Some((
        u128::from_str_radix(parts.next()?, 16).ok()?,
        u64::from_str_radix(parts.next()?, 16).ok()?,
    ))
}

/// The track that each thread's track of long sleeps is under. That one's name ends in the tid.
pub const LONG_SLEEPS: &str = "long sleeps";
/// The same for the instants that are samples of waits.
pub const WAITS: &str = "samples of waits";
/// The slice in which a tokio worker has no task.
pub const PARK: &str = "park";
/// In Chrome's JSON: an event of metadata, whose argument `name` says what the trace lacks.
pub const GAP_IN_JSON: &str = "solco.gap";
/// An instant, whose argument gives the reason.
pub const GPU_TIMING_IS_OFF: &str = "solco: GPU timing is off";
/// The value of [`key::CUT`] in a piece of a bar, where the trace has the whole bar too.
pub const FRAGMENT: &str = "it went on outside its parent; its whole bar has the same span_id";

/// A ring's sequence id is its index plus one of three numbers. This one is the drain's.
pub const SEQUENCE_IDS: u32 = 1;
/// For what a snapshot finds in the rings, so that it need not know the drain's clock.
pub const TAIL_SEQUENCE_IDS: u32 = 1 << 15;
/// For replayed begins, which an earlier file may have too.
pub const REPLAY_SEQUENCE_IDS: u32 = 1 << 20;

/// The first bytes of a flight recorder's buffer.
pub const BUFFER_MAGIC: [u8; 8] = *b"solcobuf";
