//! Stands in for `waiter` in a browser. Nothing can wait there: the GPU answers only once the program has returned to
//! the event loop. So a timer does the upkeep.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::lock;
use super::shared::{READBACK_DELAY, Shared};
use crate::Timestamp;
use crate::record::{browser, source};

const NAP: Duration = Duration::from_millis(2);
/// `flushed` gives up if the GPU has answered nothing for this long.
const PATIENCE: Duration = Duration::from_secs(5);

/// Does what can be done without waiting.
pub(super) struct Waiter<'a>(&'a Shared);

impl<'a> Waiter<'a> {
    pub fn new(shared: &'a Shared) -> Self {
        Self(shared)
    }

    /// Records what has arrived, and sends for what has completed. Returns whether nothing is left.
    pub fn flush(&mut self) -> bool {
        let Shared { device, pool, reader, queue, .. } = self.0;
        if !pool.counts().has_stages() {
            return true;
        }
        // WebGL runs its callbacks only in a poll.
        device.poll();
        self.0.receive_unless_busy();
        if pool.counts().waiting != 0 {
            self.0.read_back();
        }
        let counts = pool.counts();
        if counts.released == counts.completed {
            lock(reader).end_frames(counts.frames, queue);
        }
        !counts.has_stages()
    }

    /// Sends a probe, whose completion the event loop will see.
    pub fn calibrate(&mut self) {
        let Shared { device, pool, prober, probes, .. } = self.0;
        let mut patience = Duration::ZERO;
        lock(probes).note(prober.run(device, pool, &mut patience));
    }
}

pub(super) fn join_session(shared: &Arc<Shared>, generation: u32) {
    let shared = Arc::downgrade(shared);
    browser::repeat(READBACK_DELAY, move || {
        let is_current = |shared: &Arc<Shared>| shared.joined.load(Relaxed) == generation;
        let Some(shared) = shared.upgrade().filter(is_current) else { return false };
        let (mut waiter, is_running) = (Waiter(&shared), source::is_running(generation));
        if is_running
            && shared.pool.counts().has_stages()
            && lock(&shared.probes).take_turn(Timestamp::now())
        {
            waiter.calibrate();
        }
        !waiter.flush() || is_running
    });
}

pub(super) async fn flushed(shared: &Shared) {
    let fence = Arc::default();
    shared.set_fences(vec![Arc::clone(&fence)]);
    let (mut goal, mut deadline) = (None, None);
    while shared.device.stopped().is_none() && deadline.is_none_or(|it| Timestamp::now() < it) {
        browser::nap(NAP).await;
        Waiter(shared).flush();
        if fence.get().is_some() {
            let counts = shared.pool.counts();
            if counts.released >= *goal.get_or_insert(counts.completed) {
                return;
            }
            deadline.get_or_insert(Timestamp::now() + PATIENCE);
        } else {
            shared.device.poll();
        }
    }
}

pub(super) fn flush_at_end(shared: &Arc<Shared>) -> bool {
    Waiter(shared).flush()
}
