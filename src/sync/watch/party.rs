//! The threads and tasks that hold locks and wait for them.

use std::fmt;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Waker;

use solco_format::locks::LockUser;

use super::{threads, wakeups};
use crate::event::task::CurrentTask;
use crate::sync::terms::{Access, Line};

#[derive(Clone, Copy)]
pub(super) enum Party {
    Thread(u32),
    Task(CurrentTask),
    /// Executors give each task a waker with an address of its own.
    UntracedTask(usize),
    /// Code outside any traced task that has used an async lock's guard on this thread.
    UntracedOn(u32),
}

/// Equal for parties that wait for each other's progress: a task and those that it awaits.
pub(super) type PartyKey = (u8, u64);

impl Party {
    pub fn this_thread() -> Self {
        Self::Thread(threads::own_number())
    }

    pub fn this_task(waker: &Waker) -> Self {
        let untraced = || Self::UntracedTask(wakeups::executors_waker(waker).data().addr());
        CurrentTask::get().map_or_else(untraced, Self::Task)
    }

    /// Who uses a guard. There is no waker then to tell untraced tasks apart.
    pub fn this_user() -> Self {
        CurrentTask::get().map_or_else(|| Self::UntracedOn(threads::own_number()), Self::Task)
    }

    /// `None` if it cannot be told from others.
    pub fn key(self) -> Option<PartyKey> {
        match self {
            Self::Thread(threads::UNKNOWN) | Self::UntracedTask(0) | Self::UntracedOn(_) => None,
            Self::Thread(number) => Some((0, number.into())),
            Self::Task(task) => Some((1, task.root)),
            Self::UntracedTask(address) => Some((2, address as u64)),
        }
    }
}

impl fmt::Display for Party {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Thread(number) => match threads::find(number) {
                Some(it) => write!(formatter, "thread {} (tid {})", it.name, it.tid.load(Relaxed)),
                None => formatter.write_str("a thread that has exited, or is about to"),
            },
            Self::Task(task) => {
                write!(formatter, "task {} (id {})", task.callsite.title(), task.id)
            }
            Self::UntracedTask(address) => write!(formatter, "untraced task {address:#x}"),
            Self::UntracedOn(number) => {
                write!(formatter, "untraced code on {}", Self::Thread(number))
            }
        }
    }
}

/// Who has asked for a lock, how and where.
#[derive(Clone, Copy)]
pub(super) struct LockClaim {
    pub party: Party,
    pub access: Access,
    pub line: Line,
}

impl LockClaim {
    /// A waiter has the boot time `since`.
    pub fn describe(&self, since: Option<u64>) -> LockUser {
        let (tid, task) = match self.party {
            Party::Thread(number) => (threads::find(number).map(|it| it.tid.load(Relaxed)), None),
            Party::Task(task) => (None, Some(task.id)),
            Party::UntracedTask(_) | Party::UntracedOn(_) => (None, None),
        };
        let (who, access) = (self.party.to_string(), self.access.word().to_owned());
        LockUser {
            who,
            tid,
            task,
            access,
            file: self.line.file().to_owned(),
            line: self.line.line(),
            since,
            ..LockUser::default()
        }
    }
}
