//! The application's device, used so that its failures stop the tracer and not the application.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::pin::pin;
use std::sync::OnceLock;
use std::task::{Context, Poll, Waker};

use super::rules::Rules;
use super::{GpuStatus, wgpu};
use crate::record::COMPILED_IN;

pub(super) struct Device {
    pub raw: wgpu::Device,
    pub queue: wgpu::Queue,
    pub features: wgpu::Features,
    pub rules: Rules,
    /// Why timing has stopped for good.
    stopped: OnceLock<GpuStatus>,
}

impl Device {
    pub fn new(device: &wgpu::Device, queue: &wgpu::Queue) -> Self {
        let (features, rules) = (device.features(), Rules::of(device));
        let stopped = if !COMPILED_IN {
            GpuStatus::NotCompiledIn.into()
        } else if !features.contains(wgpu::Features::TIMESTAMP_QUERY) {
            GpuStatus::NoTimestamps.into()
        } else {
            OnceLock::new()
        };
        Self { raw: device.clone(), queue: queue.clone(), features, rules, stopped }
    }

    pub fn stopped(&self) -> Option<&GpuStatus> {
        self.stopped.get()
    }

    fn stop(&self, reason: GpuStatus) {
        self.stopped.get_or_init(|| reason);
    }

    /// Stops after an error, of which a lost device is the likeliest cause.
    pub fn fail(&self, error: impl ToString) {
        if self.is_alive() {
            self.stop(GpuStatus::Failed(error.to_string()));
        }
    }

    /// Runs `work`, keeping its errors from the application's handler, which panics by default.
    pub fn guarded<T>(&self, work: impl FnOnce() -> T) -> Option<T> {
        let (result, error) = self.catch_errors(work);
        error.map_or(Some(result), |error| {
            self.fail(error);
            None
        })
    }

    fn catch_errors<T>(&self, work: impl FnOnce() -> T) -> (T, Option<wgpu::Error>) {
        use wgpu::ErrorFilter::{Internal, OutOfMemory, Validation};
        let scopes = [Validation, OutOfMemory, Internal].map(|it| self.raw.push_error_scope(it));
        let (result, mut error) = (work(), None);
        for scope in scopes.into_iter().rev() {
            // Native backends answer at once. In a browser, the map that follows fails too.
            let answer = pin!(scope.pop()).poll(&mut Context::from_waker(Waker::noop()));
            if let Poll::Ready(Some(caught)) = answer {
                error = Some(caught);
            }
        }
        (result, error)
    }

    /// wgpu tells only the application's own callback of a loss, but a lost device maps nothing.
    fn is_alive(&self) -> bool {
        let descriptor = wgpu::BufferDescriptor {
            label: Some("solco: is the device alive"),
            size: 8,
            usage: wgpu::BufferUsages::MAP_WRITE,
            mapped_at_creation: true,
        };
        let maps = || self.raw.create_buffer(&descriptor).get_mapped_range_mut(..).is_ok();
        let (is_alive, _) = self.catch_errors(maps);
        if !is_alive {
            self.stop(GpuStatus::DeviceLost);
        }
        is_alive
    }

    /// Runs the callbacks of completed work, and says whether the queue is idle. It never waits, and
    /// gives `None` if timing has stopped.
    pub fn poll(&self) -> Option<bool> {
        // A browser's poll cannot fail, and its lost devices still map new buffers.
        if self.stopped().is_some() || !cfg!(browser) && !self.is_alive() {
            return None;
        }
        self.poll_again()
    }

    /// The same, straight after a `poll` has found the device alive.
    pub fn poll_again(&self) -> Option<bool> {
        // wgpu panics if the driver reports a lost device to a poll.
        match catch_unwind(AssertUnwindSafe(|| self.raw.poll(wgpu::PollType::Poll))) {
            Ok(status) => Some(status.ok()?.is_queue_empty()),
            // It came from a callback of the application's.
            Err(panic) if self.is_alive() => resume_unwind(panic),
            Err(_) => None,
        }
    }
}
