//! A task's waker, whose clones tell its [`Probe`].
//!
//! A future skips the clone if it has a waker that `will_wake` the same task. So each poll's waker has another of a few
//! *marks* in the low bits of its pointer. They are few, since a list that keeps one of each waker must stay short.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::marker::PhantomData;
use std::sync::Arc;
use std::task::{RawWaker, RawWakerVTable, Wake, Waker};

use super::super::waker::TracedWaker;
use super::Probe;

const MARKS: usize = align_of::<TracedWaker>();

static TABLE: RawWakerVTable = RawWakerVTable::new(clone, wake, wake_by_ref, release);

// The address of the probe of the task that this thread is polling, and where the poll's frames end.
thread_local!(static POLLED: Cell<(usize, usize)> = const { Cell::new((0, 0)) });

/// One poll of a task.
pub(in crate::event::task) struct Polling<'a> {
    around: (usize, usize),
    _probe: PhantomData<&'a Probe>,
}

impl<'a> Polling<'a> {
    pub(super) fn begin(probe: &'a Probe, outer: usize) -> Self {
        Self {
            around: POLLED.replace((std::ptr::from_ref(probe).addr(), outer)),
            _probe: PhantomData,
        }
    }
}

impl Drop for Polling<'_> {
    fn drop(&mut self) {
        POLLED.set(self.around);
    }
}

/// The waker for a task's poll of this `number`.
pub(in crate::event::task) fn waker_of(traced: Arc<TracedWaker>, number: u64) -> Waker {
    if traced.probe.is_none() {
        return traced.into();
    }
    let data = Arc::into_raw(traced).map_addr(|address| address | (number as usize % MARKS));
    // SAFETY: the waker owns this count of the `Arc`, as the table's functions expect, and `TracedWaker` is `Sync`.
    unsafe { Waker::new(data.cast(), &TABLE) }
}

fn without_mark(data: *const ()) -> *const TracedWaker {
    data.map_addr(|address| address & !(MARKS - 1)).cast()
}

/// The same as `will_wake`, whatever their marks.
pub(in crate::event::task) fn are_same(one: &Waker, other: &Waker) -> bool {
    let are_marked = [one, other].iter().all(|waker| std::ptr::eq(waker.vtable(), &TABLE));
    one.will_wake(other) || are_marked && without_mark(one.data()) == without_mark(other.data())
}

/// For a task inside a task, whose own waits tell more.
pub(in crate::event::task) fn clone_unseen(waker: &Waker) -> Waker {
    let _polling = Polling { around: POLLED.take(), _probe: PhantomData };
    waker.clone()
}

/// `data` must be that of a live waker with this table. So it must for the next three.
#[inline(never)]
unsafe fn clone(data: *const ()) -> RawWaker {
    // SAFETY: the waker has a count of the `Arc` that `data` came from.
    let traced = unsafe {
        Arc::increment_strong_count(without_mark(data));
        &*without_mark(data)
    };
    if let (Some(probe), (polled, outer)) = (&traced.probe, POLLED.get())
        && Arc::as_ptr(probe).addr() == polled
    {
        probe.copy_frames(outer, data.addr() % MARKS);
    }
    RawWaker::new(data, &TABLE)
}

unsafe fn wake(data: *const ()) {
    // SAFETY: the waker is consumed, and so its count is given up.
    wake_task(&unsafe { Arc::from_raw(without_mark(data)) });
}

unsafe fn wake_by_ref(data: *const ()) {
    // SAFETY: the waker has a count, and keeps it.
    wake_task(&std::mem::ManuallyDrop::new(unsafe { Arc::from_raw(without_mark(data)) }));
}

unsafe fn release(data: *const ()) {
    // SAFETY: the waker is dropped, and so its count is given up.
    let traced = unsafe { Arc::from_raw(without_mark(data)) };
    if let Some(probe) = traced.probe.as_ref().filter(|it| Arc::as_ptr(it).addr() == POLLED.get().0)
    {
        probe.note_release(data.addr() % MARKS);
    }
}

fn wake_task(traced: &Arc<TracedWaker>) {
    traced.probe.iter().for_each(|probe| probe.note_wake());
    traced.wake_by_ref();
}
