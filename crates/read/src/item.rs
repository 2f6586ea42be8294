//! What a trace holds besides slices.

use std::sync::Arc;

use super::event::Site;
use super::{Frame, Slice, Stack};

/// One thing in a trace. Times are nanoseconds, as in the viewer's SQL. solco's are on the boot clock.
///
/// ```
/// use solco::read::{Item, Reader};
///
/// fn print_arrows(reader: Reader) {
///     for item in reader {
///         if let Item::Flow { from, to } = item {
///             println!("{} -> {}", from.name(), to.name());
///         }
///     }
/// }
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Item {
    /// A slice that has ended, or an instant. Slices that never end come last.
    Slice(Slice),
    /// An arrow. Its slices need not have ended yet.
    Flow {
        /// The one that began first.
        from: Slice,
        /// The other.
        to: Slice,
    },
    /// A value of a counter.
    Counter(CounterSample),
    /// A sampled stack.
    Stack(StackSample),
    /// A thread began to run, to wait for a CPU, or to sleep.
    State(StateChange),
}

/// A thread of a traced process.
///
/// ```
/// fn ran_on_a_worker(slice: &solco::read::Slice) -> bool {
///     slice.thread().is_some_and(|thread| thread.name.starts_with("worker"))
/// }
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Thread {
    /// The id of its process.
    pub pid: u32,
    /// The system's id for it.
    pub tid: u64,
    /// The last name that it had, which may be empty.
    pub name: String,
}

/// A value of a counter, which holds until the next.
///
/// ```
/// use solco::read::{Item, Reader};
///
/// fn longest_queue(reader: Reader) -> f64 {
///     let values = reader.filter_map(|item| match item {
///         Item::Counter(sample) if sample.name() == "queue" => Some(sample.value),
///         _ => None,
///     });
///     values.fold(0.0, f64::max)
/// }
/// ```
#[derive(Clone, Debug)]
pub struct CounterSample {
    /// When it was taken.
    pub time: u64,
    /// As in the viewer, integers are rounded above 2^53.
    pub value: f64,
    pub(crate) site: Arc<Site>,
    /// That of its track, and the number of its packet.
    pub(crate) uuid: u64,
    pub(crate) number: u64,
}

impl CounterSample {
    /// Samples with the same one are of the same counter.
    #[doc(hidden)]
    pub fn site_id(&self) -> u64 {
        self.site.id
    }

    /// The counter's name.
    pub fn name(&self) -> &str {
        &self.site.track.name
    }

    /// Its category, which may be empty.
    pub fn category(&self) -> &str {
        &self.site.track.category
    }

    /// Its unit: `ns`, `bytes`, `count`, a text of the program's own, or empty.
    pub fn unit(&self) -> &str {
        &self.site.track.unit
    }

    /// The tracks that it is under, such as `gpu/queue`. It is empty for one that is right under its process.
    pub fn track(&self) -> &str {
        &self.site.track.group
    }

    /// The id of its process, or 0 if the trace does not say.
    pub fn pid(&self) -> u32 {
        self.site.track.pid
    }
}

/// What a running thread was doing at one moment.
///
/// ```
/// fn is_hashing(sample: &solco::read::StackSample) -> bool {
///     sample.functions().any(|function| function.contains("blake3"))
/// }
/// ```
#[derive(Clone, Debug)]
pub struct StackSample {
    /// When it was taken.
    pub time: u64,
    pub(crate) thread: Arc<Thread>,
    pub(crate) stack: Stack,
    pub(crate) slice: Option<Slice>,
    pub(crate) number: u64,
}

impl StackSample {
    /// The thread that was sampled.
    pub fn thread(&self) -> &Thread {
        &self.thread
    }

    /// The functions on its stack, from the innermost out. An inlined function counts as the one that it
    /// is inlined in. Code without a name has its module's, in brackets.
    pub fn functions(&self) -> impl Iterator<Item = &str> {
        self.stack.0.iter().map(|place| &*place.outermost.function)
    }

    /// The same with the inlined functions, and with files and lines where the program had debug info.
    pub fn frames(&self) -> impl Iterator<Item = &Frame> {
        self.stack.frames()
    }

    #[doc(hidden)]
    pub fn stack(&self) -> &Stack {
        &self.stack
    }

    /// The innermost slice that the thread was in. In a poll, that is the task.
    pub fn slice(&self) -> Option<&Slice> {
        self.slice.as_ref()
    }
}

/// The start of one of a thread's states, which lasts until the next.
///
/// ```
/// use solco::read::{Item, Reader, ThreadState};
///
/// fn count_sleeps(reader: Reader) -> usize {
///     reader.filter(|item| matches!(item, Item::State(it) if it.state == ThreadState::Asleep)).count()
/// }
/// ```
#[derive(Clone, Debug)]
pub struct StateChange {
    /// When it started.
    pub time: u64,
    /// The new state.
    pub state: ThreadState,
    pub(crate) thread: Arc<Thread>,
    pub(crate) number: u64,
}

impl StateChange {
    /// The thread whose state it is.
    pub fn thread(&self) -> &Thread {
        &self.thread
    }
}

/// What the scheduler is doing with a thread.
///
/// ```
/// use solco::read::ThreadState;
///
/// fn wants_a_cpu(state: ThreadState) -> bool {
///     matches!(state, ThreadState::Running | ThreadState::Runnable)
/// }
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ThreadState {
    /// It is on a CPU.
    Running,
    /// It waits for a CPU.
    Runnable,
    /// It waits for something else, or is stopped.
    Asleep,
    /// It has exited, or its state is not known from here on.
    Gone,
}
