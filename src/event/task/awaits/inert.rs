//! Stands in where stacks cannot be sampled.

use std::sync::Arc;
use std::task::Waker;

use super::waker::TracedWaker;
use crate::record::layout::Group;

pub(super) enum Probe {}

impl Probe {
    #[inline(always)]
    pub fn if_wanted() -> Option<Arc<Self>> {
        None
    }

    pub fn begin_poll(&self, _: usize) -> impl Sized {}

    pub fn begin_wait(self: &Arc<Self>, _: u32, _: u64, _: Group) {}

    pub fn end_wait(&self) {}

    #[cfg_attr(not(feature = "stream"), allow(dead_code))]
    pub fn forget_wait(&self) {}
}

#[inline(always)]
pub(super) fn waker_of(traced: Arc<TracedWaker>, _: u64) -> Waker {
    traced.into()
}

#[inline(always)]
pub(super) fn are_same(one: &Waker, other: &Waker) -> bool {
    one.will_wake(other)
}

#[inline(always)]
pub(super) fn clone_unseen(waker: &Waker) -> Waker {
    waker.clone()
}
