//! Stands in for the counting where it is not compiled in.

use crate::record::allocations::OwnWork;

#[inline(always)]
pub(super) fn allocated(_: usize, _: usize) {}

#[inline(always)]
pub(super) fn freeing(_: usize, _: usize) {}

pub(super) struct Moving;

#[inline(always)]
pub(super) fn moving(_: usize) -> Moving {
    Moving
}

#[inline(always)]
pub(super) fn moved(_: Moving, _: usize, _: bool) {}

pub(crate) fn own_work() -> OwnWork {
    OwnWork::begin()
}

#[cfg(feature = "record")]
pub(crate) fn check_available() -> Result<(), crate::Error> {
    Err(crate::Error::setting(match cfg!(can_sample) {
        true => {
            "a heap profile needs solco's `heap` feature, which this program was built without: turn \
             the feature on, and make `solco::Heap` the global allocator"
        }
        false => "the heap can be profiled only on Linux, on x86-64 or 64-bit Arm",
    }))
}
