//! Makes slices, as far as it can of earlier ones that nobody has kept.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use solco_format::wire::Damage;

use crate::event::{Details, Event, KeptDetails, Kind, Site};
use crate::slice::{Node, UNFINISHED};
use crate::{Slice, SliceKind};

const MOST_SPARE: usize = 256;

/// Where a slice stands among the others.
pub(super) struct Placement {
    pub kind: SliceKind,
    pub depth: u32,
    pub parent: Option<Slice>,
    pub origin: Option<Slice>,
}

#[derive(Default)]
pub(super) struct Pool {
    /// Each has no other owner, no parent, no origin and no late details.
    nodes: Vec<Arc<Node>>,
    #[allow(clippy::vec_box, reason = "the boxes are what is used again")]
    late: Vec<Box<KeptDetails>>,
    /// A slice's id is above those of its ancestors.
    last_id: u64,
}

impl Pool {
    #[inline(always)]
    pub fn slice(
        &mut self,
        event: &Event,
        site: &Arc<Site>,
        details: Details<'_>,
        placement: Placement,
    ) -> Result<Slice, Damage> {
        let mut shared = self.nodes.pop().map_or_else(|| new_node(site), Ok)?;
        if let Some(node) = Arc::get_mut(&mut shared) {
            node.begin.replace(site, details)?;
            self.last_id += 1;
            (node.id, node.uuid, node.number, node.start) =
                (self.last_id, event.uuid, event.number, event.time);
            (node.kind, node.depth) = (placement.kind, placement.depth);
            node.is_delegation = event.kind == Kind::Delegation;
            node.level = placement.parent.as_ref().map_or(0, |parent| parent.0.level + 1);
            (node.parent, node.origin) = (placement.parent, placement.origin);
            node.duration =
                AtomicU64::new(if node.kind == SliceKind::Instant { 0 } else { UNFINISHED });
            node.so_far = AtomicU64::new(UNFINISHED);
            for count in
                [&mut node.end_number, &mut node.in_children, &mut node.polls, &mut node.busy]
            {
                *count.get_mut() = 0;
            }
        }
        Ok(Slice(shared))
    }

    pub fn late(
        &mut self,
        site: &Arc<Site>,
        details: Details<'_>,
    ) -> Result<Box<KeptDetails>, Damage> {
        match self.late.pop() {
            Some(mut kept) => kept.replace(site, details).map(|()| kept),
            None => KeptDetails::new(site, details).map(Box::new),
        }
    }

    #[inline(always)]
    pub fn recycle(&mut self, Slice(mut shared): Slice) {
        // The count is a plain load, and spares a slice that someone has kept a locked instruction.
        if Arc::strong_count(&shared) == 1
            && self.nodes.len() < MOST_SPARE
            && let Some(node) = Arc::get_mut(&mut shared).filter(|node| node.begin.is_plain())
        {
            (node.parent, node.origin) = (None, None);
            if let Some(late) =
                node.late.take().filter(|it| it.is_plain() && self.late.len() < MOST_SPARE)
            {
                self.late.push(late);
            }
            self.nodes.push(shared);
        }
    }
}

#[inline(never)]
fn new_node(site: &Arc<Site>) -> Result<Arc<Node>, Damage> {
    Ok(Arc::new(Node::new(KeptDetails::new(site, Details::default())?)))
}
