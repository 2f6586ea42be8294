//! GPU work on the CPU's timeline. It is the same with and without the `record` feature.
#![cfg_attr(
    browser,
    allow(clippy::arc_with_non_send_sync, reason = "wgpu's types are not `Send` there")
)]
#![cfg_attr(
    not(test),
    deny(clippy::indexing_slicing, clippy::unwrap_used, clippy::expect_used, clippy::panic),
    deny(clippy::unreachable, clippy::string_slice)
)]

mod clock;
mod counters;
#[cfg(all(test, not(loom), unix, feature = "record", feature = "wgpu-31"))]
mod fake;
mod fault;
mod macros;
pub(crate) mod names;
mod queue;
mod queue_order;
mod stage;
#[cfg(any(feature = "wgpu-30", feature = "wgpu-31"))]
mod status;
mod timeline;
mod utilisation;

pub use fault::GpuFault;
pub use queue::GpuQueue;
pub use stage::GpuStage;
pub use timeline::{GpuApi, GpuTimeline};

/// Times the passes of wgpu 30. Start at [`instance`](wgpu30::instance).
#[cfg(feature = "wgpu-30")]
#[path = "."]
pub mod wgpu30 {
    use ::wgpu30 as wgpu;
    type Submission = wgpu::SubmissionIndex;
    type SubmissionNumber = u64;
    type BindingSize = wgpu::BufferSize;
    /// `Surface::configure` fails if another thread submits while it waits for the queue.
    const SUBMIT_CAN_FAIL_CONFIGURE: bool = true;
    /// An encoder's hash is its id, which counts how often its index has been reused.
    const ENCODER_HASH_IS_UNIQUE: bool = true;
    macro_rules! before_wgpu_31 { ($($items:tt)*) => { $($items)* }; }
    macro_rules! since_wgpu_31 {
        ($($items:tt)*) => {};
    }
    #[path = "wgpu/mod.rs"]
    mod source;
    #[path = "traced/mod.rs"]
    mod traced;
    pub use source::*;
    pub use traced::*;
}

/// Times the passes of wgpu 31. Start at [`instance`](wgpu31::instance).
#[cfg(feature = "wgpu-31")]
#[path = "."]
#[allow(clippy::duplicate_mod, reason = "each version of wgpu gets its own copy of one source")]
pub mod wgpu31 {
    use ::wgpu31 as wgpu;
    type Submission = Option<wgpu::SubmissionIndex>;
    type SubmissionNumber = Option<u64>;
    type BindingSize = wgpu::BufferAddress;
    const SUBMIT_CAN_FAIL_CONFIGURE: bool = false;
    /// An encoder's hash is its address, which the next one may get too.
    const ENCODER_HASH_IS_UNIQUE: bool = false;
    macro_rules! before_wgpu_31 {
        ($($items:tt)*) => {};
    }
    macro_rules! since_wgpu_31 { ($($items:tt)*) => { $($items)* }; }
    #[path = "wgpu/mod.rs"]
    mod source;
    #[path = "traced/mod.rs"]
    mod traced;
    pub use source::*;
    pub use traced::*;
}
