//! Those who have a lock, and how well that is known.

use std::fmt;

use solco_format::locks::LockUser;

use super::party::{LockClaim, Party};

/// One who is in the way of a lock's waiters.
#[derive(Clone, Copy)]
pub(super) struct Holder {
    pub claim: LockClaim,
    pub tenure: Tenure,
}

#[derive(Clone, Copy)]
pub(super) enum Tenure {
    /// A thread's guard. For a plain reader, the round in which the thread took it is not known.
    Locked { round: Option<u8> },
    /// An async lock's guard, which was taken or last used on `thread`.
    Guard { thread: u32, taken_by: Option<Party>, may_have_moved: bool },
    /// A future that the lock has woken at the boot time `since`, and that `thread` polled last.
    Granted { thread: u32, since: u64 },
    /// No holder, but a writer that has waited from the boot time `since`, and goes first.
    Queued { since: u64 },
}

impl Holder {
    pub fn describe(&self) -> LockUser {
        let user = self.claim.describe(None);
        match self.tenure {
            Tenure::Locked { .. } => user,
            Tenure::Guard { taken_by, may_have_moved, .. } => {
                LockUser { taken_by: taken_by.map(|it| it.to_string()), may_have_moved, ..user }
            }
            Tenure::Granted { since, .. } => LockUser { granted: Some(since), ..user },
            Tenure::Queued { since } => LockUser { since: Some(since), ..user },
        }
    }
}

impl fmt::Display for Holder {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        // It comes first, because `solco explain` cuts a holder off at its id.
        let remark = match self.tenure {
            Tenure::Guard { may_have_moved: true, .. } => "perhaps ",
            Tenure::Granted { .. } => "a woken future of ",
            _ => "",
        };
        write!(formatter, "{remark}{}", self.claim.party)
    }
}
