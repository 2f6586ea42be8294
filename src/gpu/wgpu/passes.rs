//! A tracer as the traced instance uses it. That sees passes and submissions below wgpu's public types.

use std::sync::Arc;

use super::encoder_id::EncoderId;
use super::pool::{Completion, SlotClaim};
use super::query_set::{Queries, SlotLease, Use};
use super::shared::Shared;
use super::wgpu;
use crate::report::MissingCause;
use crate::{Name, Track};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum PassKind {
    Render,
    Compute,
}

/// The queries of a pass whose name may not be known yet, or why it has none.
pub(crate) struct PassSlot {
    slot: Result<(SlotClaim, SlotLease), MissingCause>,
    pub kind: PassKind,
}

impl PassSlot {
    fn queries(&self) -> Option<Queries<'_>> {
        let (_, lease) = self.slot.as_ref().ok()?;
        lease.attach(if self.kind == PassKind::Render { Use::Render } else { Use::Compute })
    }

    pub fn for_render_pass(&self) -> Option<wgpu::RenderPassTimestampWrites<'_>> {
        self.queries().map(Queries::for_render_pass)
    }

    pub fn for_compute_pass(&self) -> Option<wgpu::ComputePassTimestampWrites<'_>> {
        self.queries().map(Queries::for_compute_pass)
    }
}

pub(crate) struct Passes<'a>(pub(super) &'a Arc<Shared>);

impl Passes<'_> {
    pub fn claim(&self, kind: PassKind) -> PassSlot {
        PassSlot { slot: self.0.claim(wgpu::Features::empty(), 1), kind }
    }

    /// Returns what has to run when the work of the encoder with that number has completed.
    pub fn issue(&self, slot: PassSlot, name: impl Name, encoder: u64) -> Option<Completion> {
        let encoder = Some(EncoderId::Traced(encoder));
        match crate::__event!(@name (Deferred, "gpu") name) {
            Some(event) => self.0.issue(event, slot.slot, encoder)?.1,
            // The session has ended since the pass began, but its queries will still be written.
            None => Some(slot.slot.ok()?.0.without_stage()),
        }
    }

    /// Whether they are a timer's.
    pub fn owns(&self, queries: &wgpu::QuerySet) -> bool {
        self.0.pool.sets().any(|set| set.timestamps == *queries)
    }

    pub fn has_stages(&self) -> bool {
        self.0.pool.counts().has_stages()
    }

    pub fn before_submit(&self) {
        self.0.before_submit();
    }

    pub fn after_submit(&self) {
        self.0.receive_unless_busy();
    }

    pub fn end_frame(&self) {
        self.0.end_frame(self.0.pool.counts());
    }

    pub fn flush_before_loss(&self) {
        self.0.flush_if_in_session();
    }

    pub fn skips_empty_ones(&self) -> bool {
        self.0.device.rules.skips_empty_passes
    }

    pub fn track(&self) -> &Track {
        self.0.queue.track()
    }
}
