//! Remembers what ties slices on different tracks together: tasks, flows and delegations.

use foldhash::HashMap;

use crate::Slice;
use crate::omissions::{Omission, Omissions};
use crate::recent::Recent;
use crate::slice::{Role, SliceDetails};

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
    pub fn bar(&self, pid: u32, id: u64) -> Option<&Slice> {
        if id == 0 { None } else { self.bars.get(&(pid, id)) }
    }

    pub fn latest_of(&mut self, flow: u64) -> Option<Slice> {
        self.flows.get(flow).cloned()
    }

    /// The delegation whose arrow is among `flows`.
    pub fn delegation(&mut self, flows: &[(u64, bool)]) -> Option<Slice> {
        let ending = flows.iter().filter(|(_, ends)| *ends);
        ending.filter_map(|(id, _)| self.latest_of(*id)).find(|it| it.role() == Role::Delegation)
    }

    /// Adds `slice` to a flow, and returns the arrow that this draws.
    pub fn follow(
        &mut self,
        id: u64,
        ends: bool,
        slice: &Slice,
        omissions: &mut Omissions,
    ) -> Option<(Slice, Slice)> {
        let earlier = self.flows.remove(id);
        if !ends {
            self.flows.insert(id, slice.clone());
        } else if earlier.is_none() && self.flows.has_forgotten {
            omissions.count(Omission::ForgottenFlow);
        }
        let (earlier, slice) = (earlier?, slice.clone());
        let has_begun_first = (earlier.start(), earlier.id()) <= (slice.start(), slice.id());
        Some(if has_begun_first { (earlier, slice) } else { (slice, earlier) })
    }
}
