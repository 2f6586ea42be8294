//! The thread that makes the call of each frame. Where a submission from another thread could make
//! its `Surface::configure` fail, other threads leave their submissions to it as *errands*.

use std::sync::{Arc, Mutex, OnceLock, Weak};
use std::time::Duration;

use super::{SUBMIT_CAN_FAIL_CONFIGURE, lock};
use crate::Timestamp;

/// A frame thread that has made no call for this long may have stopped drawing.
const SILENCE: Duration = Duration::from_millis(250);

thread_local! {
    /// Tells threads apart, and shows whether one is still there.
    static LIFE: Arc<()> = Arc::default();
}

fn this_thread() -> Weak<()> {
    LIFE.try_with(Arc::downgrade).unwrap_or_default()
}

#[derive(Default)]
pub(super) struct Errands {
    /// Each is to be set once all that has been submitted has completed.
    pub fences: Vec<Arc<OnceLock<()>>>,
    pub readback: bool,
}

struct FrameThreadState {
    thread: Weak<()>,
    last_call: Timestamp,
    errands: Errands,
}

pub(super) struct FrameThread(Mutex<FrameThreadState>);

impl FrameThread {
    /// Until the first frame, it is taken to be this one.
    pub fn new() -> Self {
        let (thread, last_call) = (this_thread(), Timestamp::now());
        Self(Mutex::new(FrameThreadState { thread, last_call, errands: Errands::default() }))
    }

    /// Makes it this thread, and hands over the errands.
    pub fn check_in(&self, now: Timestamp) -> Errands {
        let mut state = lock(&self.0);
        (state.thread, state.last_call) = (this_thread(), now);
        std::mem::take(&mut state.errands)
    }

    pub fn ask(&self, add: impl FnOnce(&mut Errands)) {
        add(&mut lock(&self.0).errands);
    }

    pub fn take_errands(&self) -> Errands {
        std::mem::take(&mut lock(&self.0).errands)
    }

    /// Whether this thread must leave its submissions to another.
    pub fn is_elsewhere(&self) -> bool {
        let thread = &lock(&self.0).thread;
        SUBMIT_CAN_FAIL_CONFIGURE && thread.strong_count() != 0 && !thread.ptr_eq(&this_thread())
    }

    pub fn is_this_one(&self) -> bool {
        lock(&self.0).thread.ptr_eq(&this_thread())
    }

    pub fn is_silent(&self) -> bool {
        lock(&self.0).last_call + SILENCE <= Timestamp::now()
    }
}
