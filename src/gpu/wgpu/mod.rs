//! wgpu passes on a `GpuTimeline`. This source is compiled once for each version of wgpu.
//!
//! ```text
//! trace_gpu! -> slot -> the encoder's callback -> readback -> mapped -> timeline
//!               (pool)  (completed, or dropped)   (a frame)   (reader, in a later frame)
//! ```
//!
//! wgpu runs callbacks, the application's too, inside `submit` and `poll`. So no lock is held
//! across those two, and making a timer calls neither.

mod device;
mod encoder_id;
#[cfg_attr(browser, allow(dead_code, reason = "no other thread has errands"))]
mod frame_thread;
mod frame_time;
mod pass;
mod passes;
mod pool;
mod probe;
mod query_set;
mod readback;
mod reader;
mod recorder;
mod rules;
mod shared;
mod timer;
mod tracer;
#[cfg_attr(browser, path = "event_loop.rs")]
mod waiter;

pub use pass::GpuPass;
pub(super) use passes::{PassKind, PassSlot};
pub(super) use pool::Completion;
pub(super) use probe::with_idle_pipeline;
pub use recorder::GpuRecorder;
pub use timer::{GpuScope, GpuTimer};
pub use tracer::GpuTracer;

use super::{ENCODER_HASH_IS_UNIQUE, SUBMIT_CAN_FAIL_CONFIGURE, Submission, traced, wgpu};
pub use crate::gpu::status::GpuStatus;

/// A panic elsewhere must not spread to recording.
pub(super) fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
