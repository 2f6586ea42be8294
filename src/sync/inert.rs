//! Stands in for `watch` when the recorder is not compiled in, so that the locks are plain ones.

use super::terms::{Access, Line, LockName, Patience};

pub(super) struct LockWatch<const HAS_READERS: bool>;

impl<const HAS_READERS: bool> LockWatch<HAS_READERS> {
    pub const fn new(_: LockName) -> Self {
        Self
    }

    #[inline(always)]
    pub fn acquire(
        &self,
        _: Access,
        _: Patience,
        _: impl Fn() -> bool,
        block: impl FnOnce() -> bool,
    ) -> bool {
        block()
    }

    #[inline(always)]
    pub fn took(&self, _: Access) {}

    #[inline(always)]
    pub fn releasing(&self, _: Access) {}

    #[inline(always)]
    pub fn releasing_if_wanted(&self, _: Access, _: bool) {}

    #[inline(always)]
    pub fn bump(&self, _: Access, bump: impl FnOnce()) {
        bump();
    }

    #[inline(always)]
    pub fn await_signal(&self, _: Line, block: impl FnOnce() -> bool) {
        block();
    }

    #[inline(always)]
    pub fn signalling(&self, _: usize) {}
}

pub(super) struct AsyncWatch;

pub(super) struct Holding;

impl Holding {
    #[inline(always)]
    pub fn note_use(&self) {}
}

impl AsyncWatch {
    pub const fn new(_: LockName) -> Self {
        Self
    }

    pub async fn acquire<F: Future>(
        &self,
        _: Access,
        _: Line,
        future: F,
        _: fn(&F::Output) -> bool,
    ) -> (F::Output, Option<Holding>) {
        (future.await, None)
    }
}
