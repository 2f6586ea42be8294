//! What a lock is called, and what is asked of it.

use std::fmt;
use std::panic::Location;

pub(super) type Line = &'static Location<'static>;

/// A line as `file:line`.
pub(super) struct SourceLine(pub Line);

impl fmt::Display for SourceLine {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}:{}", self.0.file(), self.0.line())
    }
}

#[derive(Clone, Copy)]
pub(super) enum LockName {
    Given(&'static str),
    MadeAt(Line),
}

impl LockName {
    #[track_caller]
    pub const fn of_caller() -> Self {
        Self::MadeAt(Location::caller())
    }

    pub fn title(self, access: Access) -> impl fmt::Display + Copy {
        Title(self, if access == Access::Signal { "condvar" } else { "lock" })
    }
}

#[derive(Clone, Copy)]
struct Title(LockName, &'static str);

impl fmt::Display for Title {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            LockName::Given(name) => formatter.write_str(name),
            LockName::MadeAt(line) => write!(formatter, "{} at {}", self.1, SourceLine(line)),
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Access {
    Exclusive,
    Shared,
    /// A read that only one can have, beside any plain readers.
    Upgradable,
    /// From an upgradable read to a write.
    Upgrade,
    Permit,
    /// A condvar's.
    Signal,
}

impl Access {
    /// Whether one task can have an async lock in this way while another has it in the `other`.
    pub fn admits(self, other: Self) -> bool {
        self == other && matches!(self, Self::Shared | Self::Permit)
    }

    pub fn word(self) -> &'static str {
        match self {
            Self::Exclusive => "exclusive",
            Self::Shared => "shared",
            Self::Upgradable => "upgradable",
            Self::Upgrade => "upgrade",
            Self::Permit => "permit",
            Self::Signal => "signal",
        }
    }
}

/// How long a thread or task is willing to wait.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Patience {
    Endless,
    /// It has a timeout, or can be cancelled.
    Limited,
}
