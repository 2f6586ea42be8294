//! The heap profile: `ledger` runs on the collector thread, and `entries` on the symbol thread.

mod entries;
mod ledger;

pub(super) use entries::HeapEntries;
pub(super) use ledger::HeapLedger;
use solco_stacks::unwind::Stack;

/// Bytes allocated and freed, then blocks allocated and freed. They are estimates, and never fall.
type Totals = [u64; 4];

fn add(totals: &mut Totals, more: Totals) {
    totals.iter_mut().zip(more).for_each(|(total, more)| *total = total.saturating_add(more));
}

/// What has changed since the last dump.
pub(super) struct HeapDump {
    callsite: u32,
    nanos: u64,
    /// Stacks are numbered in the order in which they come here.
    new_stacks: Vec<Stack>,
    changes: Vec<(u32, Totals)>,
    is_last: bool,
}
