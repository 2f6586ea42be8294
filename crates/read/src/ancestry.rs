//! What a slice is done for, across spawns too.

use foldhash::HashMap;
use solco_format::vocabulary::prefix;

use crate::{OwnNumber, Slice, SliceDetails, SliceKind};

const MAX_SPAWNS: usize = 1 << 21;
/// A task can spawn the next one for ever.
const MAX_GENERATIONS: usize = 2000;

/// It must be shown every slice. It then serves for a later reading of the same trace too.
#[derive(Default)]
pub struct Ancestry {
    /// By a pid and a task's id: the instant at which that was spawned.
    spawns: HashMap<(u32, u64), Slice>,
    /// Whether there were more spawns than it has room for.
    pub is_partial: bool,
}

impl Ancestry {
    /// Remembers `slice` if it is a spawn that `is_of_use`.
    #[inline]
    pub fn note(&mut self, slice: &Slice, is_of_use: impl FnOnce() -> bool) {
        if slice.kind() == SliceKind::Instant
            && let Some(task) = slice.own_number(OwnNumber::TaskId)
            && slice.name().starts_with(prefix::SPAWN)
            && is_of_use()
        {
            self.is_partial |= self.spawns.len() == MAX_SPAWNS;
            self.spawns.extend((!self.is_partial).then(|| ((slice.pid(), task), slice.clone())));
        }
    }

    /// The slice, and all that it is done for from the inside out. The instants that handed work over are among those.
    pub fn line_of<'a>(&'a self, slice: &'a Slice) -> impl Iterator<Item = &'a Slice> {
        let spawn = |slice: &Slice| {
            let task =
                slice.own_number(OwnNumber::TaskId).filter(|_| slice.kind() == SliceKind::Task)?;
            self.spawns.get(&(slice.pid(), task))
        };
        let next =
            move |slice: &&'a Slice| slice.origin().or(slice.parent()).or_else(|| spawn(slice));
        std::iter::successors(Some(slice), next).take(MAX_GENERATIONS)
    }
}
