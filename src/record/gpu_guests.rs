//! The account of GPU stages, where a guest copy of solco records them and its host counts them.

use super::copies::table::count;
use super::{RecordPermit, gpu};
use crate::report::MissingCause;

pub(crate) fn count_for_guest(generation: u32, what: u32) -> bool {
    let Some(permit) = RecordPermit::from_state(RecordPermit::state(generation, 0)) else {
        return false;
    };
    let cause = what
        .checked_sub(count::MISSING_STAGE)
        .and_then(|index| MissingCause::ALL.get(index as usize));
    match what {
        count::EXPECTED_STAGE => gpu::expect_stage(permit),
        count::SETTLED_STAGE => gpu::settle_stage(permit),
        _ => cause.inspect(|cause| gpu::count_missing(permit, **cause)).is_some(),
    }
}

pub(crate) extern "C" fn before_host_finishes(_: u32, _: bool) {}
