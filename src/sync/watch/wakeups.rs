//! Learns when a waiting future is woken. A fair lock wakes the future that it hands itself to, so one that
//! was woken and not polled since is a holder.
//!
//! The future is polled with a waker that lies on the stack. Only a clone of it allocates, and a lock that is
//! free makes none.
#![allow(unsafe_code)]

use std::mem::ManuallyDrop;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::sync::{Arc, OnceLock};
use std::task::{Context, RawWaker, RawWakerVTable, Wake, Waker};

use super::threads;
use crate::clock;
use crate::record::allocations::Uncounted;

/// What has happened to a waiting future. It has no waker, since some executors drop a task when its last
/// waker goes.
#[derive(Default)]
pub(super) struct Progress {
    /// The boot time of the first wake-up since its latest poll began, or 0.
    woken: AtomicU64,
    polled: AtomicU64,
    thread: AtomicU32,
    round: AtomicU64,
}

/// A waiting future's latest poll.
#[derive(Clone, Copy)]
pub(super) struct LastPoll {
    pub nanos: u64,
    pub thread: u32,
    /// The thread's round that this poll began.
    pub round: u64,
}

impl Progress {
    pub fn begin_poll(&self) {
        self.woken.store(0, Relaxed);
    }

    /// Call it after each poll that leaves the future waiting.
    pub fn end_poll(&self) {
        self.polled.store(clock::boot_nanos(), Relaxed);
        self.thread.store(threads::own_number(), Relaxed);
        self.round.store(threads::begin_round(), Relaxed);
    }

    pub fn woken(&self) -> Option<u64> {
        Some(self.woken.load(Relaxed)).filter(|nanos| *nanos != 0)
    }

    pub fn last_poll(&self) -> LastPoll {
        LastPoll {
            nanos: self.polled.load(Relaxed),
            thread: self.thread.load(Relaxed),
            round: self.round.load(Relaxed),
        }
    }
}

/// A `Progress` that is made when the future turns out to wait.
#[derive(Default)]
pub(super) struct LazyProgress(OnceLock<Arc<Progress>>);

impl LazyProgress {
    pub fn get(&self) -> &Arc<Progress> {
        self.0.get_or_init(|| {
            let _own = Uncounted::begin();
            Arc::default()
        })
    }

    /// Calls `poll` with a waker that notes a wake-up here, and then wakes `inner`.
    #[inline(always)]
    pub fn watch<R>(&self, inner: &Waker, poll: impl FnOnce(&mut Context<'_>) -> R) -> R {
        let lent = LentWaker { progress: self, inner };
        // SAFETY: `poll` gets only a reference to the waker, which cannot outlive `lent`. Its clones do not
        // refer to `lent`, and `LentWaker` is `Sync`.
        let waker = unsafe { Waker::new(std::ptr::from_ref(&lent).cast(), &LENT) };
        poll(&mut Context::from_waker(&ManuallyDrop::new(waker)))
    }
}

struct LentWaker<'a> {
    progress: &'a LazyProgress,
    inner: &'a Waker,
}

/// Nobody owns a lent waker, so it is neither consumed nor dropped.
static LENT: RawWakerVTable = RawWakerVTable::new(clone_lent, wake_lent, wake_lent, |_| ());

/// `data` must point to a live `LentWaker`.
unsafe fn clone_lent(data: *const ()) -> RawWaker {
    // SAFETY: the caller vouches for it.
    let lent = unsafe { &*data.cast::<LentWaker<'_>>() };
    let kept = KeptWaker { progress: Arc::clone(lent.progress.get()), inner: lent.inner.clone() };
    let _own = Uncounted::begin();
    Arc::new(kept).into()
}

/// The same holds for `data`. A future that wakes itself only yields, so this is not noted.
unsafe fn wake_lent(data: *const ()) {
    // SAFETY: the caller vouches for it.
    unsafe { &*data.cast::<LentWaker<'_>>() }.inner.wake_by_ref();
}

/// The executor's waker, also where the call that acquires one lock takes another.
#[inline(always)]
pub(super) fn executors_waker(mut waker: &Waker) -> &Waker {
    while std::ptr::eq(waker.vtable(), &LENT) {
        // SAFETY: only `watch` makes a waker with this table, and its `LentWaker` outlives that waker.
        waker = unsafe { &*waker.data().cast::<LentWaker<'_>>() }.inner;
    }
    waker
}

struct KeptWaker {
    progress: Arc<Progress>,
    inner: Waker,
}

impl Wake for KeptWaker {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        let _ = self.progress.woken.compare_exchange(0, clock::boot_nanos(), Relaxed, Relaxed);
        self.inner.wake_by_ref();
    }
}
