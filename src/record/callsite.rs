//! One static per macro call: what is known at compile time, and whether it is on.

use std::num::NonZeroU64;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};

use super::layout::Group;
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
    /// One bit for each lane that a task from here is drawn in.
    lanes: AtomicU64,
    /// The session in which a frame mark from here was last recorded.
    marked_in: AtomicU32,
    /// Whether a frame mark may have been missed since then.
    pub(super) missed: AtomicBool,
    /// A consumer of the daemon can ask for GPU stages whatever their category.
    pub(super) is_for_gpu: bool,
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
            lanes: AtomicU64::new(0),
            marked_in: AtomicU32::new(0),
            missed: AtomicBool::new(false),
            is_for_gpu: false,
        }
    }

    /// The same, for GPU stages.
    pub const fn new_for_gpu(metadata: Metadata) -> Self {
        let mut callsite = Self::new(metadata);
        callsite.is_for_gpu = true;
        callsite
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

    /// Takes the lowest lane that no living task from here has.
    pub(crate) fn take_lane(&self) -> u8 {
        let take_lowest = |lanes: u64| lanes.checked_add(1).map(|next| lanes | next);
        let before = self.lanes.fetch_update(Acquire, Relaxed, take_lowest);
        before.map_or(Group::SHARED_LANE, |lanes| lanes.trailing_ones() as u8)
    }

    pub(crate) fn free_lane(&self, lane: u8) {
        if lane != Group::SHARED_LANE {
            self.lanes.fetch_and(!(1 << lane), Release);
        }
    }

    /// Records a frame mark with `write`, telling it whether one was missed before it.
    pub(crate) fn mark_frame(&self, permit: RecordPermit, write: impl FnOnce(bool) -> bool) {
        let is_first = self.marked_in.load(Relaxed) != permit.generation();
        let written = write(!is_first && self.missed.load(Relaxed));
        self.missed.store(!written, Relaxed);
        self.marked_in.store(permit.generation(), Relaxed);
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
