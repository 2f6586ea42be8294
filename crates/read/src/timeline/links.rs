//! Remembers what ties slices on different tracks together: tasks, flows and delegations.

use std::collections::hash_map::Entry;

use foldhash::HashMap;

use solco_format::vocabulary::prefix;

use crate::event::Details;
use crate::omissions::{Omission, Omissions};
use crate::recent::Recent;
use crate::slice::{Role, SliceDetails};
use crate::{Slice, SliceKind};

/// A pid, and the id of a task or a `tracing` span there. Both draw on the same ids.
pub(crate) type BarId = (u32, u64);

#[derive(Default)]
pub(crate) struct Links {
    /// The bars that are open.
    pub bars: HashMap<BarId, Slice>,
    /// The latest slice of each flow. A flow need never say that it has ended.
    flows: Recent<u64, Slice, { 1 << 17 }>,
    /// By the uuid of a thread and a time: the slice that a `Parent` from there stands for.
    pub parents: Recent<(u64, u64), Option<Slice>, { 1 << 15 }>,
}

impl Links {
    #[inline(always)]
    pub fn bar(&self, pid: u32, id: u64) -> Option<&Slice> {
        if id == 0 { None } else { self.bars.get(&(pid, id)) }
    }

    /// A later bar may have taken its id.
    #[inline(never)]
    pub fn end_bar(&mut self, id: u64, slice: &Slice) {
        if let Entry::Occupied(bar) = self.bars.entry((slice.pid(), id))
            && bar.get() == slice
        {
            bar.remove();
        }
    }

    pub fn latest_of(&mut self, flow: u64) -> Option<Slice> {
        self.flows.get(flow).cloned()
    }

    /// The issues of GPU stages that have not come.
    pub fn open_issues(&self) -> impl Iterator<Item = &Slice> {
        self.flows
            .values()
            .filter(|it| it.kind() == SliceKind::Instant && it.name().starts_with(prefix::ISSUE))
    }

    /// The delegation whose arrow is among an event's.
    #[inline(always)]
    pub fn delegation(&mut self, details: Details<'_>) -> Option<Slice> {
        for (id, _) in details.flows().filter(|(_, ends)| *ends) {
            if let Some(start) = self.flows.get(id).filter(|it| it.role() == Role::Delegation) {
                return Some(start.clone());
            }
        }
        None
    }

    /// Adds `slice` to a flow, and returns the slice before it there.
    pub fn follow(
        &mut self,
        id: u64,
        ends: bool,
        slice: &Slice,
        omissions: &mut Omissions,
    ) -> Option<Slice> {
        let earlier = self.flows.remove(id);
        if !ends {
            self.flows.insert(id, slice.clone());
        } else if earlier.is_none() && self.flows.has_forgotten {
            omissions.count(Omission::ForgottenFlow);
        }
        earlier
    }
}
