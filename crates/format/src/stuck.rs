//! What every thread and task is inside. The types are messages, so that they can cross the socket.

use prost::Message;

use crate::locks::LockPicture;

/// One of a slice's arguments.
#[derive(Clone, Message)]
pub struct Argument {
    /// Its name.
    #[prost(string, tag = "1")]
    pub key: String,
    /// Its value, as text.
    #[prost(string, tag = "2")]
    pub value: String,
}

/// How many nanoseconds ago a task last did something.
#[derive(Clone, Message)]
pub struct TaskActivity {
    /// The start of its last poll, if any was recorded.
    #[prost(uint64, optional, tag = "1")]
    pub polled: Option<u64>,
    /// Its last wake-up, if any was recorded.
    #[prost(uint64, optional, tag = "2")]
    pub woken: Option<u64>,
    /// Whether its wake-ups are recorded.
    #[prost(bool, tag = "3")]
    pub shows_wakes: bool,
}

/// A slice that has begun and not ended.
#[derive(Clone, Message)]
pub struct OpenSlice {
    /// Its name.
    #[prost(string, tag = "1")]
    pub name: String,
    /// Where it began.
    #[prost(string, tag = "2")]
    pub file: String,
    /// The line in `file`.
    #[prost(uint32, tag = "3")]
    pub line: u32,
    /// How long it has been open.
    #[prost(uint64, tag = "4")]
    pub nanos: u64,
    /// Its id, if it is a task's bar or poll.
    #[prost(uint64, optional, tag = "5")]
    pub task: Option<u64>,
    /// The open slices inside it, oldest first.
    #[prost(message, repeated, tag = "6")]
    pub inside: Vec<OpenSlice>,
    /// Its arguments.
    #[prost(message, repeated, tag = "7")]
    pub arguments: Vec<Argument>,
    /// Only a task's bar has it.
    #[prost(message, optional, tag = "8")]
    pub activity: Option<TaskActivity>,
    /// Whether it is the `.await` at which the task around it waits.
    #[prost(bool, tag = "9")]
    pub is_await: bool,
}

/// A thread that has not exited.
#[derive(Clone, Message)]
pub struct StuckThread {
    /// Its name, which may be empty.
    #[prost(string, tag = "1")]
    pub name: String,
    /// The system's id for it.
    #[prost(uint64, tag = "2")]
    pub tid: u64,
    /// Its open scopes, from the outside in.
    #[prost(message, repeated, tag = "3")]
    pub scopes: Vec<OpenSlice>,
    /// The functions that it is blocked in, from the innermost out, if they are known.
    #[prost(message, repeated, tag = "4")]
    pub native: Vec<NativeFrame>,
    /// Whether they are unknown because it is running.
    #[prost(bool, tag = "5")]
    pub is_running: bool,
}

/// One function on a thread's stack.
#[derive(Clone, PartialEq, Message)]
pub struct NativeFrame {
    /// Its name, or its module and address.
    #[prost(string, tag = "1")]
    pub function: String,
    /// Empty without debug info.
    #[prost(string, tag = "2")]
    pub file: String,
    /// The line in `file`.
    #[prost(uint32, tag = "3")]
    pub line: u32,
    /// Whether it is part of std, libc or a lock's library.
    #[prost(bool, tag = "4")]
    pub is_plumbing: bool,
}

/// The state of a process, now or when it ended.
#[derive(Clone, Message)]
pub struct Stuck {
    /// The program's name.
    #[prost(string, tag = "1")]
    pub process: String,
    /// Its id.
    #[prost(uint32, tag = "2")]
    pub pid: u32,
    /// Whether it still records. If not, durations run until the last sign of life.
    #[prost(bool, tag = "3")]
    pub is_alive: bool,
    /// Whether its session ended in good order.
    #[prost(bool, tag = "4")]
    pub is_finished: bool,
    /// Its threads.
    #[prost(message, repeated, tag = "5")]
    pub threads: Vec<StuckThread>,
    /// Tasks, spans, frames and cut scopes that are inside no other, oldest first.
    #[prost(message, repeated, tag = "6")]
    pub others: Vec<OpenSlice>,
    /// Why the lists may lack something, in words.
    #[prost(string, repeated, tag = "7")]
    pub partial: Vec<String>,
    /// Whether the threads have their native stacks, and include those that never traced.
    #[prost(bool, tag = "8")]
    pub has_native_stacks: bool,
    /// The locks that are waited for, if there are any.
    #[prost(message, optional, tag = "9")]
    pub locks: Option<LockPicture>,
    /// The boot time until which durations run.
    #[prost(uint64, tag = "10")]
    pub now: u64,
}

impl Stuck {
    /// Adds the threads that were `found` with their native stacks.
    pub fn add_native_stacks(&mut self, found: Vec<StuckThread>) {
        for thread in found {
            match self.threads.iter_mut().find(|known| known.tid == thread.tid) {
                Some(known) => {
                    known.native = thread.native;
                    known.is_running = thread.is_running;
                }
                None => self.threads.push(thread),
            }
        }
        self.has_native_stacks = true;
    }
}
