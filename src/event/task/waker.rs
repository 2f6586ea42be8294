//! The waker that a task gives its future, to learn when it is woken and by whom.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::task::{Wake, Waker};

use super::awaits::{self, Probe};
use crate::event::Flow;
use crate::record::field::{Fixed, Number, number};
use crate::record::layout::{Kind, Tag, flag};
use crate::record::scratch::StoredFields;
use crate::record::{Callsite, clock, writer};

/// What a task shares with its wakers. Only the first wake-up since a poll began counts, because
/// later ones cause nothing.
struct Wakeups {
    /// Its ticks, or 0. The executor orders a wake-up before the poll that it causes.
    ticks: AtomicU64,
    arrows: Option<Arrows>,
}

/// For a task with `wakes = true`.
struct Arrows {
    callsite: &'static Callsite,
    task: u64,
    name: StoredFields,
    pending: Mutex<Option<Flow>>,
}

pub(super) struct TracedWaker {
    #[cfg_attr(not(has_stacks), allow(dead_code))]
    pub probe: Option<Arc<Probe>>,
    wakeups: Arc<Wakeups>,
    inner: Waker,
}

/// A task's side of its wakers.
pub(super) struct Wakers {
    wakeups: Arc<Wakeups>,
    /// Weak, because some executors drop a task when its last waker goes.
    latest: Weak<TracedWaker>,
    /// Once awaits have been sampled during one of its polls.
    pub probe: Option<Arc<Probe>>,
    /// All in ticks.
    last_poll_end: u64,
    total_delay: u64,
    longest_delay: u64,
}

impl Arrows {
    fn pending(&self) -> MutexGuard<'_, Option<Flow>> {
        self.pending.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn start(&self) {
        let Some(permit) = self.callsite.enabled() else { return };
        let mut pending = self.pending();
        if pending.is_none() {
            let flow = Flow::new();
            let fields = ((number(Tag::Task, self.task), &self.name), number(Tag::Flow, flow.id()));
            *pending = writer::event(permit, Kind::Instant, flag::WAKE, clock::ticks, fields)
                .map(|_| flow);
        }
    }
}

impl Wakers {
    /// With the task's name, each wake-up gets an instant and an arrow.
    pub fn new(callsite: &'static Callsite, task: u64, task_name: Option<&StoredFields>) -> Self {
        let arrows = task_name.map(|task_name| {
            let mut name = StoredFields::new();
            name.push(task_name);
            Arrows { callsite, task, name, pending: None.into() }
        });
        let wakeups = Arc::new(Wakeups { ticks: AtomicU64::new(0), arrows });
        Self {
            wakeups,
            latest: Weak::new(),
            probe: None,
            last_poll_end: 0,
            total_delay: 0,
            longest_delay: 0,
        }
    }

    /// A waker that records, and then wakes `inner`, for the poll of this `number`.
    pub fn around(&mut self, inner: &Waker, number: u64) -> Waker {
        if self.probe.is_none()
            && let Some(probe) = Probe::if_wanted()
        {
            (self.probe, self.latest) = (Some(probe), Weak::new());
        }
        let known = self.latest.upgrade().filter(|latest| awaits::are_same(&latest.inner, inner));
        let waker = known.unwrap_or_else(|| {
            let (probe, wakeups) = (self.probe.clone(), Arc::clone(&self.wakeups));
            let waker =
                Arc::new(TracedWaker { probe, wakeups, inner: awaits::clone_unseen(inner) });
            self.latest = Arc::downgrade(&waker);
            waker
        });
        awaits::waker_of(waker, number)
    }

    /// The field with the delay of a poll that starts at `ticks`, if a wake-up caused it.
    pub fn begin_poll(&mut self, ticks: u64) -> Option<Number> {
        let woken @ 1.. = self.wakeups.ticks.swap(0, Relaxed) else { return None };
        // A task that is woken while it runs waits only from the end of that poll.
        let delay = ticks.saturating_sub(woken.max(self.last_poll_end));
        self.total_delay = self.total_delay.saturating_add(delay);
        self.longest_delay = self.longest_delay.max(delay);
        Some(number(Tag::WakeDelay, delay))
    }

    #[inline(always)]
    pub fn end_poll(&mut self, ticks: u64) {
        self.last_poll_end = ticks;
    }

    /// The field for the end of the bar.
    pub fn delays(&self) -> Fixed<2> {
        Fixed { tag: Tag::WakeDelay, extra: 0, body: [self.total_delay, self.longest_delay] }
    }

    pub fn take_arrow(&self) -> Option<Flow> {
        self.wakeups.arrows.as_ref()?.pending().take()
    }
}

impl Wake for TracedWaker {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        let Wakeups { ticks, arrows } = &*self.wakeups;
        if ticks.load(Relaxed) == 0 {
            ticks.store(clock::ticks(), Relaxed);
        }
        arrows.iter().for_each(Arrows::start);
        // Not under the lock: an executor may poll the task from inside `wake`.
        self.inner.wake_by_ref();
    }
}
