//! The arrow of a `follows_from`.
//!
//! The viewer draws an arrow from whichever of its two slices began first. So where the cause has
//! no slice that began before the follower's, an instant stands in for one of them.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::AcqRel;

use super::site::LayerCallsite;
use crate::Flow;
use crate::record::field::{Number, number};
use crate::record::layout::{Kind, Tag, flag};
use crate::record::scratch::StoredFields;
use crate::record::{clock, writer};

/// How many arrows may wait for one `tracing` span's next slice.
const MAX_WAITING: usize = 8192;

pub(super) struct Arrow {
    flow: Flow,
    cause: &'static LayerCallsite,
    cause_id: u64,
    has_tail: AtomicBool,
}

impl Arrow {
    pub fn new(cause: &'static LayerCallsite, cause_id: u64) -> Arc<Self> {
        Arc::new(Self { flow: Flow::new(), cause, cause_id, has_tail: AtomicBool::new(false) })
    }

    /// The field for either end. Neither is the terminating one: the viewer ignores that if it
    /// sorts first, as it does when the arrow starts on the end of a slice.
    pub fn end(&self) -> Number {
        number(Tag::Flow, self.flow.id())
    }

    /// The field for the cause's end, for the first caller alone. Its slice must have begun.
    pub fn take_tail(&self) -> Option<Number> {
        (!self.has_tail.swap(true, AcqRel)).then(|| self.end())
    }

    /// Starts the arrow at an instant, if the cause has not run yet.
    pub fn ensure_tail(&self) {
        if let (Some(tail), Some(permit)) = (self.take_tail(), self.cause.named.enabled()) {
            let fields = ((self.cause.level(), number(Tag::Unsigned, self.cause_id)), tail);
            let before_the_head = || clock::ticks().saturating_sub(clock::TICKS_APART);
            writer::event(permit, Kind::Instant, flag::LOCATED, before_the_head, fields);
        }
    }
}

/// Arrows that wait for a slice.
#[derive(Default)]
pub(super) struct Waiting(Vec<Arc<Arrow>>);

impl Waiting {
    pub fn push(&mut self, arrow: Arc<Arrow>) {
        if self.0.len() < MAX_WAITING {
            self.0.push(arrow);
        } else {
            writer::count_lost_argument();
        }
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Makes sure that each arrow has started, and returns the fields that end them.
    pub fn draw_tails(&self) -> StoredFields {
        let mut heads = StoredFields::new();
        for arrow in &self.0 {
            arrow.ensure_tail();
            heads.push(arrow.end());
        }
        heads
    }

    /// Empties the list, and gives the fields that start the arrows that have not started.
    pub fn take_tails(&mut self) -> impl Iterator<Item = Number> {
        self.0.drain(..).filter_map(|arrow| arrow.take_tail())
    }
}
