//! Callsites for the APIs that are functions and not macros.

use std::sync::OnceLock;

use crate::record::allocations::Uncounted;
use crate::record::{Callsite, Metadata};

pub(crate) fn callsite_for(metadata: Metadata) -> Option<&'static Callsite> {
    find_or_make(metadata, Callsite::new)
}

/// A callsite, while a session runs. The first use of each `metadata` makes one, which is kept for
/// good.
pub(crate) fn find_or_make(
    metadata: Metadata,
    make: fn(Metadata) -> Callsite,
) -> Option<&'static Callsite> {
    struct Node(Callsite, OnceLock<Box<Node>>);
    static FIRST: OnceLock<Box<Node>> = OnceLock::new();

    if !super::is_active() {
        return None;
    }
    let mut link = &FIRST;
    loop {
        match link.get() {
            Some(node) if node.0.metadata == metadata => return Some(&node.0),
            Some(node) => link = &node.1,
            None => {
                let _own = Uncounted::begin();
                let node = Box::new(Node(make(metadata), OnceLock::new()));
                // The lock keeps a fork from interrupting `set`.
                let registry = super::lock();
                let _loser = link.set(node);
                drop(registry);
            }
        }
    }
}
