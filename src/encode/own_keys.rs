//! The arguments that solco adds to events. One whose key the callsite uses too gets a prefix, so
//! that both survive.

use solco_format::proto::{DebugAnnotationName, InternedData, InternedString};
use solco_format::vocabulary::key;

use crate::record::layout::Outcome;

/// solco's arguments. Those up to `Items` are frequent, and are interned.
#[derive(Clone, Copy)]
pub(super) enum OwnKey {
    TaskId,
    ParentTaskId,
    Outcome,
    Polls,
    BusyNanos,
    AllocatedBytes,
    Allocations,
    WakeDelay,
    LongestWakeDelay,
    Items,
    Cut,
    Continued,
    Gap,
    AlignmentError,
}

/// Each key's usual name, and its name beside a user's argument of that name.
const NAMES: [[&str; 2]; 14] = [
    [key::TASK_ID, "solco.task_id"],
    [key::PARENT_TASK_ID, "solco.parent_task_id"],
    [key::OUTCOME, "solco.outcome"],
    [key::POLLS, "solco.polls"],
    [key::BUSY, "solco.busy_ns"],
    [key::ALLOCATED_BYTES, "solco.allocated_bytes"],
    [key::ALLOCATIONS, "solco.allocations"],
    [key::WAKE_DELAY, "solco.wake_delay_ns"],
    ["max_wake_delay_ns", "solco.max_wake_delay_ns"],
    ["items", "solco.items"],
    [key::CUT, "solco.cut"],
    ["continued", "solco.continued"],
    ["gap", "solco.gap"],
    ["alignment_error_ns", "solco.alignment_error_ns"],
];
const INTERNED: usize = OwnKey::Items as usize + 1;
/// The interning ids of users' keys come after these.
pub(super) const RESERVED_IIDS: u64 = 2 * INTERNED as u64;

/// Which of solco's keys a user has taken.
#[derive(Clone, Copy, Default)]
pub(super) struct OwnKeys(u32);

impl OwnKeys {
    /// The same, with `key` taken too.
    pub fn beside(self, key: &[u8]) -> Self {
        let taken = NAMES.iter().position(|[name, _]| name.as_bytes() == key);
        Self(self.0 | taken.map_or(0, |at| 1 << at))
    }

    #[inline(always)]
    fn is_taken(self, key: OwnKey) -> u8 {
        (self.0 >> key as u32 & 1) as u8
    }

    pub fn name(self, key: OwnKey) -> &'static str {
        NAMES[key as usize][usize::from(self.is_taken(key))]
    }

    /// Below 128, so it takes one byte.
    #[inline(always)]
    pub fn iid(self, key: OwnKey) -> u64 {
        2 * key as u64 + 1 + u64::from(self.is_taken(key))
    }
}

/// What a sequence must be told before its first event with one of those.
pub(super) fn interned() -> InternedData {
    let key = |(iid, name): (u64, &&str)| DebugAnnotationName {
        iid: Some(iid),
        name: Some((*name).to_owned()),
    };
    let outcome = |(outcome, text): (Outcome, &str)| InternedString {
        iid: Some(outcome as u64),
        str: Some(text.into()),
    };
    let outcomes = [
        (Outcome::Completed, "completed"),
        (Outcome::Cancelled, "cancelled"),
        (Outcome::Panicked, "panicked"),
        (Outcome::Ended, "ended"),
    ];
    InternedData {
        debug_annotation_names: (1..=RESERVED_IIDS).zip(NAMES.as_flattened()).map(key).collect(),
        debug_annotation_string_values: outcomes.map(outcome).into(),
        ..Default::default()
    }
}
