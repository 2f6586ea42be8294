//! Stands in for the recorder when it is not compiled in. No callsite ever gives a permit then,
//! so only the clock and the ids can be reached.

pub(crate) struct Uncancellable;

impl Uncancellable {
    #[inline]
    pub fn begin() -> Self {
        Self
    }
}

pub(crate) mod clock {
    pub const TICKS_APART: u64 = 1;

    pub fn step() -> Option<std::time::Duration> {
        None
    }

    pub fn ticks() -> u64 {
        0
    }

    #[inline]
    pub fn boot_nanos() -> u64 {
        0
    }
}

#[cfg(all(browser, any(feature = "wgpu-30", feature = "wgpu-31")))]
pub(crate) mod browser {
    use std::time::Duration;

    pub fn repeat(_: Duration, _: impl FnMut() -> bool) {}

    pub async fn nap(_: Duration) {}
}

pub(crate) mod gpu {
    use crate::record::RecordPermit;
    use crate::report::MissingCause;

    pub fn expect_stage(_: RecordPermit) -> bool {
        false
    }

    pub fn settle_stage(_: RecordPermit) -> bool {
        false
    }

    pub fn count_missing(_: RecordPermit, _: MissingCause) {}
}

pub(crate) mod source {
    use std::sync::{Arc, Weak};

    pub trait Source: Send + Sync {
        #[allow(dead_code)]
        fn before_snapshot(self: Arc<Self>) {}
        #[allow(dead_code)]
        fn before_finish(self: Arc<Self>, is_exiting: bool);
    }

    pub fn add_to_session(_: u32, _: Weak<dyn Source>) {}

    #[cfg(any(feature = "wgpu-30", feature = "wgpu-31"))]
    pub fn is_running(_: u32) -> bool {
        false
    }
}

pub(crate) mod plugin {
    #[inline]
    pub fn may_be_unloaded() -> bool {
        false
    }
}

pub(crate) mod ids {
    #[inline]
    pub fn next() -> u64 {
        0
    }

    #[inline]
    pub fn salt() -> u64 {
        0
    }
}

pub(crate) mod registry {
    use crate::record::{Callsite, Metadata, RecordPermit};

    pub fn register(_: &'static Callsite) -> Option<RecordPermit> {
        None
    }

    #[cfg(any(feature = "wgpu-30", feature = "wgpu-31"))]
    pub fn is_active() -> bool {
        false
    }

    #[inline]
    pub fn callsite_for(_: Metadata) -> Option<&'static Callsite> {
        None
    }

    #[inline]
    pub fn find_or_make(_: Metadata, _: fn(Metadata) -> Callsite) -> Option<&'static Callsite> {
        None
    }
}

pub(crate) mod writer {
    use crate::record::RecordPermit;
    use crate::record::field::Fields;
    use crate::record::layout::{Kind, OpenScope};

    pub fn event(
        _: RecordPermit,
        _: Kind,
        _: u16,
        _: impl FnOnce() -> u64,
        _: impl Fields,
    ) -> Option<u64> {
        None
    }

    pub fn begin_scope(_: RecordPermit, _: u16, _: impl Fields) -> (OpenScope, u64) {
        (OpenScope::NONE, 0)
    }

    pub fn begin_scope_at(
        _: RecordPermit,
        _: u16,
        _: impl FnOnce() -> u64,
        _: impl Fields,
    ) -> (OpenScope, u64) {
        (OpenScope::NONE, 0)
    }

    #[inline]
    pub fn identity() -> (u32, (u64, u32)) {
        (0, (0, 0))
    }

    #[inline]
    pub fn task_of_host(_: RecordPermit) -> Option<(u64, crate::record::layout::Group)> {
        None
    }

    pub fn end_scope(_: OpenScope, _: u64) {}

    pub fn set_mark(_: OpenScope) {}

    pub fn after_open_scopes() -> Option<OpenScope> {
        None
    }

    pub fn scope_arguments(_: OpenScope, _: impl Fields) {}

    pub fn end_span(_: RecordPermit, _: u16, _: u64, _: impl Fields + Copy) {}

    pub fn count_lost_event(_: RecordPermit) {}

    pub fn count_lost_argument() {}
}
