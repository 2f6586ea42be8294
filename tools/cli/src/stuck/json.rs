//! The fields of `solco stuck --json`.

use std::collections::BTreeMap;

use serde::Serialize;
use solco_format::locks::{self, LockUser};
use solco_format::stuck::{OpenSlice, Stuck, StuckThread};

use super::groups::group;
use super::locks::waited;

#[derive(Serialize)]
pub struct Answer<'a> {
    process: &'a str,
    pid: u32,
    /// `alive`, `finished` or `died`.
    state: &'static str,
    /// The likeliest reason for a hang, for people to read, and its line.
    cause: Option<Cause>,
    /// The reasons why the answer may lack something.
    partial: &'a [String],
    threads: Vec<Thread<'a>>,
    /// The tasks, spans and frames that are inside no other, oldest first.
    slices: Vec<Slice<'a>>,
    /// The places at which those wait.
    groups: Vec<Group<'a>>,
    /// Those that are waited for.
    locks: Vec<Lock<'a>>,
    deadlocks: Vec<Deadlock<'a>>,
    /// Those that are no deadlock if a guard has moved, or a holder can go on.
    unconfirmed_cycles: Vec<Deadlock<'a>>,
}

#[derive(Serialize)]
struct Cause {
    text: String,
    file: String,
    line: u32,
}

#[derive(Serialize)]
struct Thread<'a> {
    name: &'a str,
    tid: u64,
    /// From the outside in.
    scopes: Vec<Slice<'a>>,
    /// With `--pid`, the stack of a blocked thread, from the inside out.
    native: Option<Vec<Frame<'a>>>,
}

#[derive(Serialize)]
struct Frame<'a> {
    function: &'a str,
    /// Empty without debug info.
    file: &'a str,
    line: u32,
}

#[derive(Serialize)]
struct Slice<'a> {
    name: &'a str,
    file: &'a str,
    line: u32,
    open_ns: u64,
    /// As texts.
    arguments: BTreeMap<&'a str, &'a str>,
    /// Whether it is the `.await` at which the task around it waits.
    is_await: bool,
    /// These four are for a task.
    task_id: Option<u64>,
    since_poll_ns: Option<u64>,
    since_wake_ns: Option<u64>,
    wakes_recorded: Option<bool>,
    inside: Vec<Slice<'a>>,
}

#[derive(Serialize)]
struct Group<'a> {
    count: usize,
    /// The names, from the outside in.
    path: Vec<&'a str>,
    file: &'a str,
    line: u32,
    oldest_ns: u64,
}

#[derive(Serialize)]
struct Lock<'a> {
    name: &'a str,
    /// Some of them.
    holders: Vec<User<'a>>,
    holder_count: u64,
    /// The oldest.
    waiters: Vec<User<'a>>,
    waiter_count: u64,
}

#[derive(Serialize)]
struct Deadlock<'a> {
    /// False if a wait can still be given up, or a holder can go on.
    certain: bool,
    steps: Vec<Step<'a>>,
}

#[derive(Serialize)]
struct Step<'a> {
    lock: &'a str,
    waiter: User<'a>,
    /// The next step's wait holds it up.
    blocker: User<'a>,
}

/// A thread or task that holds a lock, or waits for it.
#[derive(Serialize)]
struct User<'a> {
    /// For people to read.
    who: &'a str,
    tid: Option<u64>,
    task_id: Option<u64>,
    /// `exclusive`, `shared`, `upgradable`, `upgrade` or `permit`.
    access: &'a str,
    /// Where it asked for the lock.
    file: &'a str,
    line: u32,
    waiting_ns: Option<u64>,
    /// For a holder that is a future: how long ago it got the lock, and has not been polled since.
    granted_ns: Option<u64>,
    /// Who took the lock, if `who` is another, which has used the guard since.
    taken_by: Option<&'a str>,
    /// Whether another task may have the guard by now.
    may_have_moved: bool,
    /// Where a cycle crosses between threads and tasks: a waiting thread's task, or a waiting task's thread.
    within: Option<&'a str>,
}

impl<'a> Slice<'a> {
    fn of(open: &'a OpenSlice) -> Self {
        let activity = open.activity.as_ref();
        Self {
            name: &open.name,
            file: &open.file,
            line: open.line,
            open_ns: open.nanos,
            arguments: open.arguments.iter().map(|it| (&*it.key, &*it.value)).collect(),
            is_await: open.is_await,
            task_id: open.task,
            since_poll_ns: activity.and_then(|it| it.polled),
            since_wake_ns: activity.and_then(|it| it.woken),
            wakes_recorded: activity.map(|it| it.shows_wakes),
            inside: open.inside.iter().map(Self::of).collect(),
        }
    }
}

impl<'a> Thread<'a> {
    fn of(thread: &'a StuckThread) -> Self {
        let frames = thread.native.iter();
        let frames =
            frames.map(|it| Frame { function: &it.function, file: &it.file, line: it.line });
        Self {
            name: &thread.name,
            tid: thread.tid,
            scopes: thread.scopes.iter().map(Slice::of).collect(),
            native: (!thread.native.is_empty()).then(|| frames.collect()),
        }
    }
}

impl<'a> User<'a> {
    fn of(user: &'a LockUser, now: u64) -> Self {
        let LockUser { ref who, tid, task, ref access, ref file, line, may_have_moved, .. } = *user;
        Self {
            who,
            tid,
            task_id: task,
            access,
            file,
            line,
            waiting_ns: waited(user, now),
            granted_ns: user.granted.map(|since| now.saturating_sub(since)),
            taken_by: user.taken_by.as_deref(),
            may_have_moved,
            within: user.within.as_deref(),
        }
    }
}

impl<'a> Answer<'a> {
    pub fn of(stuck: &'a Stuck) -> Self {
        let user = |it| User::of(it, stuck.now);
        let lock = |it: &'a locks::WaitedLock| Lock {
            name: &it.name,
            holders: it.holders.iter().map(user).collect(),
            holder_count: it.holder_count,
            waiters: it.waiters.iter().map(user).collect(),
            waiter_count: it.waiter_count,
        };
        let step = |it: &'a locks::DeadlockStep| Step {
            lock: &it.lock,
            waiter: user(&it.waiter),
            blocker: user(&it.blocker),
        };
        let deadlock = |it: &'a locks::Deadlock| Deadlock {
            certain: it.is_certain,
            steps: it.steps.iter().map(step).collect(),
        };
        let groups = group(&stuck.others).into_iter().map(|group| {
            let OpenSlice { file, line, nanos, .. } = group.members[0];
            Group {
                count: group.members.len(),
                path: group.path(),
                file,
                line: *line,
                oldest_ns: *nanos,
            }
        });
        Self {
            process: &stuck.process,
            pid: stuck.pid,
            state: match (stuck.is_alive, stuck.is_finished) {
                (true, _) => "alive",
                (false, true) => "finished",
                (false, false) => "died",
            },
            cause: super::headline::headline(stuck).map(|(text, it)| Cause {
                text,
                file: it.file,
                line: it.line,
            }),
            partial: &stuck.partial,
            threads: stuck.threads.iter().map(Thread::of).collect(),
            slices: stuck.others.iter().map(Slice::of).collect(),
            groups: groups.collect(),
            locks: stuck.locks.iter().flat_map(|it| &it.locks).map(lock).collect(),
            deadlocks: stuck.locks.iter().flat_map(|it| &it.deadlocks).map(deadlock).collect(),
            unconfirmed_cycles: stuck
                .locks
                .iter()
                .flat_map(|it| &it.unconfirmed)
                .map(deadlock)
                .collect(),
        }
    }
}
