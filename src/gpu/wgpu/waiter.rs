//! The calls that wait for the GPU: `flush`, `calibrate`, and the flushes for a snapshot and at the end.
//!
//! A poll that waits holds a lock that `present` needs, and on OpenGL the context. So these poll
//! without waiting, and sleep in between.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock, mpsc};
use std::time::{Duration, Instant};

use super::lock;
use super::shared::Shared;
use crate::record::Uncancellable;
use crate::record::source::{self, Source};
use crate::report::MissingCause;

/// How long to wait for another thread, and for the GPU where nobody asked for the wait.
const PATIENCE: Duration = Duration::from_secs(5);
/// A snapshot waits this long for the GPU, and this much of that for passes to be submitted.
const SNAPSHOT_PATIENCE: Duration = Duration::from_secs(2);
const SUBMIT_PATIENCE: Duration = Duration::from_millis(250);
const LONGEST_NAP: Duration = Duration::from_millis(1);
/// How long a callback may take to run once another thread's poll has taken it.
const CALLBACK_DELAY: Duration = Duration::from_millis(2);
/// `calibrate` sends this many probes, or as many as fit the time.
const PROBES: usize = 16;
const PROBING_TIME: Duration = Duration::from_millis(50);

pub(super) struct Waiter<'a> {
    shared: &'a Shared,
    /// False while the frame's thread has to submit for this one.
    may_submit: bool,
    started: Instant,
    /// `None` waits for as long as the GPU takes.
    limit: Option<Duration>,
    _uncancellable: Uncancellable,
}

impl<'a> Waiter<'a> {
    pub fn new(shared: &'a Shared) -> Self {
        let may_submit = !shared.frame_thread.is_elsewhere();
        Self {
            shared,
            may_submit,
            started: Instant::now(),
            limit: None,
            _uncancellable: Uncancellable::begin(),
        }
    }

    /// Records all that was submitted before the call. Returns false if it had to give up.
    pub fn flush(&mut self) -> bool {
        let Shared { pool, frame_thread, .. } = self.shared;
        if pool.counts().open != 0 {
            if !self.wait_for_queue() {
                return false;
            }
            // Such callbacks look the same as those of encoders that are still being recorded.
            let start = Instant::now();
            self.wait(|_| pool.counts().open == 0 || start.elapsed() >= CALLBACK_DELAY);
        }
        let goal = pool.counts().completed;
        let mut idle_since = Instant::now();
        self.wait(|is_idle| {
            self.shared.receive(&mut lock(&self.shared.reader));
            let counts = pool.counts();
            if counts.released < goal && counts.waiting != 0 && !counts.is_reading() {
                frame_thread.ask(|errands| errands.readback = true);
            }
            if !is_idle {
                idle_since = Instant::now();
            }
            // Another thread may hold a readback for good: this one, further up its stack.
            counts.released >= goal || idle_since.elapsed() >= PATIENCE
        });
        let counts = pool.counts();
        if counts.released == counts.completed {
            lock(&self.shared.reader).end_frames(counts.frames, &self.shared.queue);
        }
        counts.released >= goal
    }

    pub fn calibrate(&mut self) {
        let Shared { device, pool, prober, probes, .. } = self.shared;
        lock(probes).hurry();
        // This also frees slots, and leaves the queue idle for the first probe.
        if !(self.wait_for_queue() && self.flush() && self.may_submit) {
            return;
        }
        let (start, mut patience) = (Instant::now(), PROBING_TIME);
        let probes_in_time = (0..PROBES).take_while(|_| start.elapsed() < PROBING_TIME);
        let best = probes_in_time.map_while(|_| prober.run(device, pool, &mut patience)).min();
        lock(probes).note(best);
        self.flush();
    }

    /// Waits until all that has been submitted has completed.
    fn wait_for_queue(&mut self) -> bool {
        let fence = Arc::new(OnceLock::new());
        self.shared.frame_thread.ask(|errands| {
            // Those of earlier waits that found the queue idle are of no use.
            errands.fences.retain(|fence| Arc::strong_count(fence) > 1);
            errands.fences.push(Arc::clone(&fence));
        });
        self.wait(|is_idle| is_idle || fence.get().is_some())
    }

    /// Polls and runs errands until `is_done`, which is told whether the queue is idle. Returns false
    /// if timing stops or the time runs out first.
    fn wait(&mut self, mut is_done: impl FnMut(bool) -> bool) -> bool {
        let (shared, start) = (self.shared, Instant::now());
        loop {
            let Some(is_idle) = shared.device.poll() else {
                shared.discard_if_stopped();
                return false;
            };
            if is_done(is_idle) {
                return true;
            }
            if self.limit.is_some_and(|limit| self.started.elapsed() >= limit) {
                return false;
            }
            // `configure` waits for a busy queue, so a silent frame thread may be in there.
            self.may_submit |= !shared.frame_thread.is_elsewhere()
                || shared.frame_thread.is_silent()
                    && (is_idle || self.started.elapsed() >= PATIENCE);
            if self.may_submit {
                let errands = shared.frame_thread.take_errands();
                shared.set_fences(errands.fences);
                if errands.readback {
                    shared.read_back();
                }
            }
            // The sooner a completion is seen, the better it aligns the clocks.
            std::thread::sleep((start.elapsed() / 16).min(LONGEST_NAP));
        }
    }
}

pub(super) fn join_session(shared: &Arc<Shared>, generation: u32) {
    source::add_to_session(generation, Arc::<Shared>::downgrade(shared));
    #[cfg(all(unix, feature = "record"))]
    source::finish_before_drivers_exit(generation);
}

pub(super) async fn flushed(shared: &Shared) {
    Waiter::new(shared).flush();
}

impl Source for Shared {
    fn before_snapshot(self: Arc<Self>) {
        flush_for_snapshot(&self);
    }

    fn before_finish(self: Arc<Self>, is_exiting: bool) {
        self.left.store(self.joined.load(Relaxed), Relaxed);
        // By the session's own exit handler, the driver's may have taken it down.
        if is_exiting || !flush_at_end(&self) {
            return;
        }
        self.pool.give_up_claimed(MissingCause::NotSubmitted);
        // Another thread may have submitted one more frame meanwhile.
        let counts = self.pool.counts();
        if counts.waiting_since.is_some() || counts.is_reading() {
            flush_at_end(&self);
        }
    }
}

/// Flushes where the application did not ask for it, and returns whether that succeeded.
pub(super) fn flush_at_end(shared: &Arc<Shared>) -> bool {
    on_another_thread(shared, PATIENCE, |waiter| waiter.flush())
}

/// The same, with the passes that other threads have recorded and are about to submit.
fn flush_for_snapshot(shared: &Arc<Shared>) {
    let counts = shared.pool.counts();
    let (goal, may_wait) = (counts.ended + counts.open as u64, !shared.frame_thread.is_this_one());
    on_another_thread(shared, SNAPSHOT_PATIENCE, move |waiter| {
        // The frames' submissions run the callbacks, so this needs no poll.
        while may_wait
            && waiter.shared.pool.counts().ended < goal
            && !waiter.shared.frame_thread.is_silent()
            && waiter.started.elapsed() < SUBMIT_PATIENCE
        {
            std::thread::sleep(LONGEST_NAP);
        }
        waiter.flush()
    });
}

/// The caller may be unwinding, or hold a lock that one of the application's callbacks needs. So
/// another thread polls, and the caller waits only for so long.
fn on_another_thread(
    shared: &Arc<Shared>,
    limit: Duration,
    work: impl FnOnce(&mut Waiter<'_>) -> bool + Send + 'static,
) -> bool {
    if !shared.pool.counts().has_stages() {
        return true;
    }
    let _uncancellable = Uncancellable::begin();
    let (may_submit, started) = (!shared.frame_thread.is_elsewhere(), Instant::now());
    let (shared, (sender, receiver)) = (Arc::clone(shared), mpsc::channel());
    let run = move || {
        let is_done =
            work(&mut Waiter { may_submit, started, limit: Some(limit), ..Waiter::new(&shared) });
        drop(shared);
        let _ = sender.send(is_done);
    };
    let Ok(thread) = std::thread::Builder::new().name("solco-gpu".into()).spawn(run) else {
        return false;
    };
    receiver.recv_timeout(limit).is_ok_and(|is_done| thread.join().is_ok() && is_done)
}
