//! Who holds the locks that are waited for, at one moment. The types are messages, because buffers store
//! them and the socket carries them.

use prost::Message;

/// A thread or task that holds a lock or waits for it.
#[derive(Clone, Message)]
pub struct LockUser {
    /// What to call it, such as `thread main (tid 7)`.
    #[prost(string, tag = "1")]
    pub who: String,
    /// Its id, if it is a thread.
    #[prost(uint64, optional, tag = "2")]
    pub tid: Option<u64>,
    /// Its id, if it is a traced task.
    #[prost(uint64, optional, tag = "3")]
    pub task: Option<u64>,
    /// `exclusive`, `shared`, `upgradable`, `upgrade` or `permit`.
    #[prost(string, tag = "4")]
    pub access: String,
    /// Where it asked for the lock.
    #[prost(string, tag = "5")]
    pub file: String,
    /// The line in `file`.
    #[prost(uint32, tag = "6")]
    pub line: u32,
    /// The boot time at which it began to wait. A holder has none.
    #[prost(uint64, optional, tag = "7")]
    pub since: Option<u64>,
    /// For a holder that is a future which was not polled since it got the lock: the boot time of that.
    #[prost(uint64, optional, tag = "8")]
    pub granted: Option<u64>,
    /// Who took the lock, if `who` is another, which has used the guard since.
    #[prost(string, optional, tag = "9")]
    pub taken_by: Option<String>,
    /// Whether the guard is of a kind that is handed on, so that another task may have it by now.
    #[prost(bool, tag = "10")]
    pub may_have_moved: bool,
    /// Where a cycle crosses between threads and tasks: a waiting thread's task, or a waiting task's thread.
    #[prost(string, optional, tag = "11")]
    pub within: Option<String>,
}

/// A lock with at least one waiter.
#[derive(Clone, Message)]
pub struct WaitedLock {
    /// Its name, or where it was made.
    #[prost(string, tag = "1")]
    pub name: String,
    /// Some of its holders.
    #[prost(message, repeated, tag = "2")]
    pub holders: Vec<LockUser>,
    /// Its oldest waiters.
    #[prost(message, repeated, tag = "3")]
    pub waiters: Vec<LockUser>,
    /// How many holders are known.
    #[prost(uint64, tag = "4")]
    pub holder_count: u64,
    /// How many waiters it has.
    #[prost(uint64, tag = "5")]
    pub waiter_count: u64,
}

/// One wait in a cycle.
#[derive(Clone, Message)]
pub struct DeadlockStep {
    /// The lock's name.
    #[prost(string, tag = "1")]
    pub lock: String,
    /// Who waits.
    #[prost(message, required, tag = "2")]
    pub waiter: LockUser,
    /// This lock's holder, or a writer that waits for it and goes first. The next step's wait holds it up.
    #[prost(message, required, tag = "3")]
    pub blocker: LockUser,
}

/// A cycle of waits.
#[derive(Clone, Message)]
pub struct Deadlock {
    /// The first one follows the last.
    #[prost(message, repeated, tag = "1")]
    pub steps: Vec<DeadlockStep>,
    /// False if a wait can time out or be cancelled, as any task's can.
    #[prost(bool, tag = "2")]
    pub is_certain: bool,
}

/// The locks of `solco::sync` that are waited for.
#[derive(Clone, Message)]
pub struct LockPicture {
    /// The one with the longest wait first.
    #[prost(message, repeated, tag = "1")]
    pub locks: Vec<WaitedLock>,
    /// The cycles among their waits.
    #[prost(message, repeated, tag = "2")]
    pub deadlocks: Vec<Deadlock>,
    /// How many locks found no room.
    #[prost(uint64, tag = "3")]
    pub locks_left_out: u64,
    /// The same for cycles of both kinds.
    #[prost(uint64, tag = "4")]
    pub deadlocks_left_out: u64,
    /// The cycles that rest on something that solco cannot see, such as where a guard is.
    #[prost(message, repeated, tag = "5")]
    pub unconfirmed: Vec<Deadlock>,
}

impl LockPicture {
    /// What it lacks, in words.
    pub fn gap(&self, remedy: &str) -> Option<String> {
        let Self { locks_left_out: locks, deadlocks_left_out: deadlocks, .. } = *self;
        (locks | deadlocks != 0).then(|| {
            format!("{locks} locks and {deadlocks} deadlocks are missing, for lack of room{remedy}")
        })
    }
}
