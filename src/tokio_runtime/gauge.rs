//! A runtime's counters, and when to let go of the runtime.
//!
//! Its metrics keep its memory and descriptors, and tokio tells only a task of a shutdown. A task would
//! show in the program's own counts, so a gauge lets go of a runtime that has been *lifeless* for a while:
//! it has no task, no worker is parked, and none has parked meanwhile. An idle worker is parked, so only a
//! current-thread runtime can live on after that.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{Arc, Mutex, Weak};

use tokio::runtime::{Handle, RuntimeMetrics};

use super::CATEGORY;
use crate::record::field::number;
use crate::record::layout::{Kind, Tag, flag};
use crate::record::recorder::Recorder;
use crate::record::source::{self, Source};
use crate::record::weak_list::WeakList;
use crate::record::{Callsite, Uncancellable, clock};
use crate::{__callsite, Track};

/// A value that has not changed is written again after so long, for an output that came meanwhile.
const REPEAT_NANOS: u64 = 1_000_000_000;
const LIFELESS_NANOS: u64 = 5_000_000_000;
/// A program can go through many runtimes in that time, or have no drain to look at them.
const MAX_LIFELESS: usize = 32;

static ALL: WeakList<RuntimeGauge> = WeakList::new();

pub(super) struct RuntimeGauge {
    track: Track,
    /// Never waited for, since the drain takes it, and a forked child may find it held.
    held: Mutex<Option<HeldRuntime>>,
    has_let_go: AtomicBool,
    is_kept_alive: AtomicBool,
}

struct HeldRuntime {
    metrics: RuntimeMetrics,
    /// Each counter's last sample: its session, its value and its boot time.
    latest: [(u32, usize, u64); 3],
    /// Since when on the boot clock, and how often its workers had parked and woken by then.
    lifeless: Option<(u64, u64)>,
    /// The lists are weak, so this keeps the gauge.
    _gauge: Arc<RuntimeGauge>,
}

impl HeldRuntime {
    fn new(metrics: RuntimeMetrics, gauge: &Arc<RuntimeGauge>) -> Self {
        Self { metrics, latest: Default::default(), lifeless: None, _gauge: Arc::clone(gauge) }
    }

    /// Each worker's count, which is odd while it is parked.
    fn park_counts(&self) -> impl Iterator<Item = u64> {
        (0..self.metrics.num_workers()).map(|worker| self.metrics.worker_park_unpark_count(worker))
    }

    fn parked_workers(&self) -> usize {
        self.park_counts().filter(|count| count % 2 == 1).count()
    }
}

impl RuntimeGauge {
    pub fn start(metrics: RuntimeMetrics) -> Arc<Self> {
        static RUNTIMES: AtomicU32 = AtomicU32::new(1);
        let_go_of_surplus();
        let track = match RUNTIMES.fetch_add(1, Relaxed) {
            1 => Track::new("tokio"),
            number => Track::new(format!("tokio {number}")),
        };
        let (held, has_let_go, is_kept_alive) = Default::default();
        let gauge = Arc::new(Self { track, held, has_let_go, is_kept_alive });
        gauge.hold(metrics);
        ALL.add(&Arc::downgrade(&gauge));
        source::add_to_drain(Arc::<Self>::downgrade(&gauge));
        gauge
    }

    fn hold(self: &Arc<Self>, metrics: RuntimeMetrics) {
        if let Ok(mut held) = self.held.try_lock() {
            held.get_or_insert_with(|| HeldRuntime::new(metrics, self));
            self.has_let_go.store(false, Relaxed);
        }
    }

    /// For a hook of the runtime's, which shows that it lives after all.
    #[inline]
    pub fn hold_current_runtime(self: &Arc<Self>) {
        if self.has_let_go.load(Relaxed)
            && let Ok(runtime) = Handle::try_current()
        {
            self.hold(runtime.metrics());
        }
    }

    fn let_go(&self) {
        let Ok(mut held) = self.held.try_lock() else { return };
        let _uncancellable = Uncancellable::begin();
        self.has_let_go.store(true, Relaxed);
        *held = None;
    }

    /// Looks for signs of life. `None` if there are any, or it holds no runtime.
    fn lifeless_since(&self, now: u64) -> Option<u64> {
        let mut held = self.held.try_lock().ok()?;
        let runtime = held.as_mut()?;
        if self.is_kept_alive.load(Relaxed)
            || runtime.metrics.num_alive_tasks() != 0
            || runtime.parked_workers() != 0
        {
            runtime.lifeless = None;
            return None;
        }
        let parks = runtime.park_counts().fold(0, u64::wrapping_add);
        runtime.lifeless.take_if(|(_, parks_then)| *parks_then != parks);
        Some(runtime.lifeless.get_or_insert((now, parks)).0)
    }

    fn write_counters(&self, recorder: &Recorder, now: u64) {
        let Ok(mut held) = self.held.try_lock() else { return };
        let Some(runtime) = held.as_mut() else { return };
        let samples: [(&'static Callsite, usize); 3] = [
            (
                __callsite!(new, CATEGORY, "global queue depth", []),
                runtime.metrics.global_queue_depth(),
            ),
            (__callsite!(new, CATEGORY, "alive tasks", []), runtime.metrics.num_alive_tasks()),
            (__callsite!(new, CATEGORY, "parked workers", []), runtime.parked_workers()),
        ];
        for ((callsite, value), latest) in samples.into_iter().zip(&mut runtime.latest) {
            let Some(permit) =
                callsite.enabled().filter(|it| it.generation() == recorder.generation)
            else {
                continue;
            };
            if (latest.0, latest.1) != (permit.generation(), value)
                || now >= latest.2 + REPEAT_NANOS
            {
                *latest = (permit.generation(), value, now);
                let fields = (self.track.path(), number(Tag::Unsigned, value as u64));
                recorder.write_common(permit.header(Kind::Counter, flag::BOOT_TIME), now, &fields);
            }
        }
    }
}

impl Source for RuntimeGauge {
    fn before_pass(&self, recorder: &Recorder) {
        // Taking the lock could make the hook miss its turn.
        if self.has_let_go.load(Relaxed) {
            return;
        }
        let now = clock::boot_nanos();
        self.write_counters(recorder, now);
        if self.lifeless_since(now).is_some_and(|since| now >= since + LIFELESS_NANOS) {
            self.let_go();
        }
    }
}

/// Lets go of those that have been lifeless for longest.
fn let_go_of_surplus() {
    let (now, all) = (clock::boot_nanos(), ALL.get().unwrap_or_default());
    let gauges = all.iter().filter_map(Weak::upgrade);
    let mut lifeless: Vec<_> =
        gauges.filter_map(|it| Some((it.lifeless_since(now)?, it))).collect();
    lifeless.sort_by_key(|(since, _)| *since);
    lifeless.iter().rev().skip(MAX_LIFELESS).for_each(|(_, gauge)| gauge.let_go());
}

/// While it lives, a runtime does not count as lifeless.
pub(super) struct KeptAlive(Arc<RuntimeGauge>);

impl KeptAlive {
    pub fn new(gauge: Arc<RuntimeGauge>) -> Self {
        gauge.is_kept_alive.store(true, Relaxed);
        Self(gauge)
    }
}

impl Drop for KeptAlive {
    fn drop(&mut self) {
        self.0.is_kept_alive.store(false, Relaxed);
    }
}
