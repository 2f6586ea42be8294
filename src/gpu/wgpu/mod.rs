//! wgpu passes on a `GpuTimeline`. This source is compiled once for each version of wgpu.
//!
//! ```text
//! trace_gpu! -> slot -> the encoder's callback -> readback -> mapped -> timeline
//!               (pool)  (completed, or dropped)   (collect)   (a later collect)
//! ```
//!
//! wgpu runs callbacks, the application's too, inside `submit` and `poll`. So no lock is held
//! across those two, and only `collect`, `flush` and `calibrate` call them.

mod device;
mod pool;
mod readback;
mod recorder;
mod timer;
mod tracer;

pub use recorder::GpuRecorder;
pub use timer::{GpuScope, GpuTimer};
pub use tracer::GpuTracer;

use super::wgpu;
pub use crate::gpu::status::GpuStatus;

/// A panic elsewhere must not spread to recording.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
