//! What the sampler's two threads and the session share.

use std::sync::atomic::AtomicU64;
use std::sync::mpsc;

use parking_lot::Mutex;
use solco_stacks::finding::Finding;

use super::awaits::Await;
use super::heap::HeapDump;
use crate::report::Problems;
use crate::{HeapUse, SamplingMethod};

#[derive(Default)]
pub(super) struct SamplerStatus {
    /// With the samples in each second of CPU time, or 0.
    pub method: Mutex<Option<(SamplingMethod, u32)>>,
    pub heap: Mutex<Option<HeapUse>>,
    pub samples: AtomicU64,
    pub lost: AtomicU64,
    pub cut: AtomicU64,
    /// What the sampled threads have taken while their stacks were sampled.
    pub cpu_nanos: AtomicU64,
    /// How many frames and other findings wait for the symbol thread.
    pub backlog: AtomicU64,
    /// What the method cannot show, and what went wrong.
    pub limits: Problems,
    pub problems: Problems,
}

/// Dropping `done` tells whoever waits that the findings are written.
#[derive(Default)]
pub(super) struct Findings {
    pub findings: Vec<Finding>,
    pub heap: Option<HeapDump>,
    pub awaits: Vec<Await>,
    pub done: Option<mpsc::Sender<()>>,
}
