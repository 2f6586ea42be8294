//! What an encoder shares with its passes, which can outlive it.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

use super::source::{Completion, PassSlot};
use super::timing::Timing;
use super::wgpu::custom::DispatchCommandEncoder;
use super::{lock, wgpu};
use crate::trace_enabled;

pub struct Recording {
    inner: RwLock<DispatchCommandEncoder>,
    pub timing: Arc<Timing>,
    pub number: u64,
    state: Mutex<RecordingState>,
}

#[derive(Default)]
struct RecordingState {
    completions: Vec<Completion>,
    /// The open debug groups. A name is empty if no session wanted it.
    groups: Vec<String>,
    is_finished: bool,
}

impl Recording {
    pub fn new(inner: DispatchCommandEncoder, timing: Arc<Timing>) -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self {
            inner: RwLock::new(inner),
            timing,
            number: NEXT.fetch_add(1, Relaxed),
            state: Mutex::default(),
        }
    }

    pub fn inner_mut(&self) -> RwLockWriteGuard<'_, DispatchCommandEncoder> {
        self.inner.write().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn inner(&self) -> RwLockReadGuard<'_, DispatchCommandEncoder> {
        self.inner.read().unwrap_or_else(PoisonError::into_inner)
    }

    /// Makes a stage of what has written the slot's timestamps.
    pub fn issue(&self, slot: PassSlot, name: impl crate::Name) {
        if let Some(completion) = self.timing.tracer.passes().issue(slot, name, self.number) {
            lock(&self.state).completions.push(completion);
        }
    }

    /// Writes one timestamp, in a pass of its own. Not every backend can write one between passes.
    pub fn write_edge(&self, writes: wgpu::ComputePassTimestampWrites<'_>) {
        if lock(&self.state).is_finished {
            return;
        }
        let descriptor = wgpu::ComputePassDescriptor {
            label: Some("solco: timestamp"),
            timestamp_writes: Some(writes),
        };
        let mut pass = self.inner().begin_compute_pass(&descriptor);
        if let Some(pipeline) = self.timing.idle_pipeline() {
            pass.set_pipeline(pipeline);
            pass.dispatch_workgroups(1, 1, 1);
        }
    }

    /// Takes what waits for the encoder's work to complete.
    pub fn finish(&self) -> Vec<Completion> {
        let mut state = lock(&self.state);
        state.is_finished = true;
        std::mem::take(&mut state.completions)
    }

    pub fn push_group(&self, label: &str) {
        let name = if trace_enabled!("gpu") { label.to_owned() } else { String::new() };
        lock(&self.state).groups.push(name);
    }

    pub fn pop_group(&self) {
        lock(&self.state).groups.pop();
    }

    pub fn innermost_group(&self) -> Option<String> {
        lock(&self.state).groups.last().filter(|it| !it.is_empty()).cloned()
    }
}
