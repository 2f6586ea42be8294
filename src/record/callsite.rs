//! One static per macro call: what is known at compile time, and whether it is on.

use std::num::NonZeroU64;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::sync::atomic::{AtomicU32, AtomicU64};

#[cfg(feature = "record")]
use super::layout::{Header, Kind};
use super::{COMPILED_IN, registry};

/// What a callsite's events have in common.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Metadata {
    /// What filters match.
    pub category: &'static str,
    /// Empty if each event brings its own.
    pub name: &'static str,
    /// The arguments' names, in order.
    pub keys: &'static [&'static str],
    /// The source file.
    pub file: &'static str,
    /// The line in it.
    pub line: u32,
    /// The enclosing module's path.
    pub module: &'static str,
}

/// A place in the program that records events.
#[cfg_attr(not(feature = "record"), allow(dead_code))]
pub struct Callsite {
    /// `OFF`, `UNREGISTERED` or a [`RecordPermit`].
    pub(super) state: AtomicU64,
    pub(super) metadata: Metadata,
    /// The registry's list runs through the callsites, so that registering allocates nothing.
    pub(super) older: OnceLock<Option<&'static Callsite>>,
    /// The permit that the latest session to want this callsite gave it.
    pub(super) listed: AtomicU64,
    /// How often the registry has found that nobody wants it.
    pub(super) times_off: AtomicU32,
    /// For whatever its kind of event must remember. It starts at 0.
    pub(crate) memory: AtomicU64,
    /// A number that a filter can ask for besides the category, or 0.
    pub(crate) class: u8,
}

pub(super) const OFF: u64 = 0;
/// Not yet known to the registry, or to the session that wants it.
pub(super) const UNREGISTERED: u64 = 1;

/// Moves the code that records out of line, so that a callsite that is off takes no branch.
#[cold]
#[inline]
fn out_of_the_hosts_way() {}

impl Callsite {
    /// A callsite that will register itself when it is first reached.
    pub const fn new(metadata: Metadata) -> Self {
        Self {
            state: AtomicU64::new(UNREGISTERED),
            metadata,
            older: OnceLock::new(),
            listed: AtomicU64::new(0),
            times_off: AtomicU32::new(0),
            memory: AtomicU64::new(0),
            class: 0,
        }
    }

    #[cfg(feature = "record")]
    pub(crate) fn category(&self) -> &'static str {
        self.metadata.category
    }

    #[cfg(feature = "c")]
    pub(crate) fn name(&self) -> &'static str {
        self.metadata.name
    }

    /// Its name, or its category if each event brings a name.
    #[allow(dead_code, reason = "only locks and the sampler need it")]
    pub(crate) fn title(&self) -> &'static str {
        if self.metadata.name.is_empty() { self.metadata.category } else { self.metadata.name }
    }

    /// Changes whenever its events start to go unrecorded.
    pub(crate) fn times_off(&self) -> u32 {
        self.times_off.load(Relaxed)
    }

    /// A permit, if a session wants this callsite's events.
    #[inline(always)]
    pub fn enabled(&'static self) -> Option<RecordPermit> {
        if !COMPILED_IN {
            return None;
        }
        // Acquire, so that whoever sees a record with this id also sees its table entry.
        let state = self.state.load(Acquire);
        if state == OFF {
            return None;
        }
        out_of_the_hosts_way();
        if state == UNREGISTERED {
            registry::register(self)
        } else {
            RecordPermit::from_state(state)
        }
    }
}

/// Permission to record for one callsite in one session.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RecordPermit(NonZeroU64);

impl RecordPermit {
    /// The state of a callsite that is on. Generations start at 1.
    #[cfg(feature = "record")]
    pub(super) const fn state(generation: u32, callsite: u32) -> u64 {
        (generation as u64) << 32 | callsite as u64
    }

    #[inline(always)]
    pub(super) fn from_state(state: u64) -> Option<Self> {
        NonZeroU64::new(state).map(Self)
    }

    /// Which of the process's sessions this is for.
    #[inline(always)]
    pub(crate) const fn generation(self) -> u32 {
        (self.0.get() >> 32) as u32
    }

    #[inline(always)]
    pub(crate) const fn callsite(self) -> u32 {
        self.0.get() as u32
    }

    #[inline(always)]
    #[cfg(feature = "record")]
    pub(crate) const fn header(self, kind: Kind, flags: u16) -> Header {
        Header::new(kind, self.callsite(), flags)
    }
}
