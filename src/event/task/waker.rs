//! Arrows from a wake-up to the poll that it causes.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Wake, Waker};

use crate::event::Flow;
use crate::record::field::number;
use crate::record::layout::{Kind, Tag, flag};
use crate::record::scratch::Held;
use crate::record::{Callsite, clock, writer};

pub(super) struct TracedWaker {
    callsite: &'static Callsite,
    task: u64,
    name: Held,
    /// The executor's waker from the latest poll.
    inner: Mutex<Waker>,
    /// The arrow of the first wake-up since the last poll. Later ones cause nothing.
    arrow: Mutex<Option<Flow>>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl TracedWaker {
    pub fn new(
        callsite: &'static Callsite,
        task: u64,
        task_name: &Held,
        inner: &Waker,
    ) -> Arc<Self> {
        let mut name = Held::new();
        name.push(task_name);
        Arc::new(Self { callsite, task, name, inner: inner.clone().into(), arrow: None.into() })
    }

    pub fn forwarding_to(self: &Arc<Self>, inner: &Waker) -> Waker {
        let mut current = lock(&self.inner);
        let replaced =
            (!current.will_wake(inner)).then(|| std::mem::replace(&mut *current, inner.clone()));
        // Dropping a waker can drop a task, which may wake this one.
        drop(current);
        drop(replaced);
        Arc::clone(self).into()
    }

    pub fn take_arrow(&self) -> Option<Flow> {
        lock(&self.arrow).take()
    }
}

impl Wake for TracedWaker {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        if let Some(ticket) = self.callsite.enabled() {
            let mut arrow = lock(&self.arrow);
            if arrow.is_none() {
                let flow = Flow::new();
                let fields =
                    ((number(Tag::Task, self.task), &self.name), number(Tag::Flow, flow.id()));
                *arrow = writer::event(ticket, Kind::Instant, flag::WAKE, clock::ticks, fields)
                    .map(|_| flow);
            }
        }
        // Not under the lock: an executor may poll the task from inside `wake`.
        let inner = lock(&self.inner).clone();
        inner.wake();
    }
}
