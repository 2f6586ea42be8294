//! A stage between two encoders, for an engine whose own encoders are out of reach. solco-bevy uses
//! it. It is not part of the API.

use std::sync::Arc;

use super::pool::SlotClaim;
use super::query_set::{SlotLease, Use};
use super::shared::Shared;
use super::wgpu;
use crate::event::builder::Deferred;
use crate::report::MissingCause;

/// A timestamp that may become the start of a stage. `trace_gpu!(mark, &mut encoder, ..)` ends that
/// stage in `encoder`, and must come before either encoder is submitted.
pub struct GpuMark {
    shared: Arc<Shared>,
    slot: Result<(SlotClaim, SlotLease), MissingCause>,
}

impl GpuMark {
    pub(super) fn new(shared: &Arc<Shared>, encoder: &mut wgpu::CommandEncoder) -> Self {
        let slot = shared.claim(wgpu::Features::TIMESTAMP_QUERY_INSIDE_ENCODERS, 1);
        if let Some(queries) = slot.as_ref().ok().and_then(|(_, lease)| lease.attach(Use::Unused)) {
            encoder.write_timestamp(queries.set, queries.start);
        }
        Self { shared: Arc::clone(shared), slot }
    }

    #[doc(hidden)]
    pub fn __timer(self, encoder: &mut wgpu::CommandEncoder, event: Option<Deferred>) {
        if let Some(lease) = event.and_then(|it| self.shared.issue(it, self.slot, encoder))
            && let Some(queries) = lease.attach(Use::Scope)
        {
            encoder.write_timestamp(queries.set, queries.end);
        }
    }
}
