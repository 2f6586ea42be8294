//! GPU work on the CPU's timeline. It is the same with and without the `record` feature.

mod clock;
mod fault;
mod lane;
mod macros;
mod stage;
mod timeline;

pub use fault::GpuFault;
pub use stage::GpuStage;
pub use timeline::{GpuApi, GpuQueue, GpuTimeline};
