//! Arrows from a wake-up to the poll that it causes.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::task::{Wake, Waker};

use crate::event::Flow;
use crate::record::field::number;
use crate::record::layout::{Kind, Tag, flag};
use crate::record::scratch::StoredFields;
use crate::record::{Callsite, clock, writer};

/// What a task shares with its wakers.
struct Wakeups {
    callsite: &'static Callsite,
    task: u64,
    name: StoredFields,
    /// The arrow of the first wake-up since the last poll. Later ones cause nothing.
    arrow: Mutex<Option<Flow>>,
}

struct TracedWaker {
    wakeups: Arc<Wakeups>,
    inner: Waker,
}

/// A task's side of its wakers.
pub(super) struct Wakers {
    wakeups: Arc<Wakeups>,
    /// Weak, because some executors drop a task when its last waker goes.
    latest: Weak<TracedWaker>,
}

impl Wakeups {
    fn arrow(&self) -> MutexGuard<'_, Option<Flow>> {
        self.arrow.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Wakers {
    pub fn new(callsite: &'static Callsite, task: u64, task_name: &StoredFields) -> Self {
        let mut name = StoredFields::new();
        name.push(task_name);
        Self {
            wakeups: Arc::new(Wakeups { callsite, task, name, arrow: None.into() }),
            latest: Weak::new(),
        }
    }

    /// A waker that records, and then wakes `inner`.
    pub fn around(&mut self, inner: &Waker) -> Waker {
        let make =
            || Arc::new(TracedWaker { wakeups: Arc::clone(&self.wakeups), inner: inner.clone() });
        let waker = self
            .latest
            .upgrade()
            .filter(|latest| latest.inner.will_wake(inner))
            .unwrap_or_else(make);
        self.latest = Arc::downgrade(&waker);
        waker.into()
    }

    pub fn take_arrow(&self) -> Option<Flow> {
        self.wakeups.arrow().take()
    }
}

impl Wake for TracedWaker {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        let Wakeups { callsite, task, name, .. } = &*self.wakeups;
        if let Some(permit) = callsite.enabled() {
            let mut arrow = self.wakeups.arrow();
            if arrow.is_none() {
                let flow = Flow::new();
                let fields = ((number(Tag::Task, *task), name), number(Tag::Flow, flow.id()));
                *arrow = writer::event(permit, Kind::Instant, flag::WAKE, clock::ticks, fields)
                    .map(|_| flow);
            }
        }
        // Not under the lock: an executor may poll the task from inside `wake`.
        self.inner.wake_by_ref();
    }
}
