//! One call that is being explained, and what is kept of all of them.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use solco_read::Slice;

use super::account::Account;
use super::frames::{Bound, bound_of};
use crate::names::nanos;
use crate::statistics::{Statistics, bucket_of};

/// A call whose account is complete.
pub struct Explained {
    pub slice: Slice,
    pub account: Account,
}

#[derive(Default)]
pub struct Calls {
    pub durations: Statistics,
    pub sum: Account,
    pub slowest: Option<Explained>,
    /// One of each duration, so that the median can be chosen at the end.
    examples: BTreeMap<usize, Explained>,
    pub bounds: BTreeMap<Bound, u64>,
    /// Of those that never end, how many there are, and the oldest.
    pub unfinished: u64,
    pub oldest_unfinished: Option<Explained>,
}

impl Calls {
    fn add(&mut self, call: Explained) {
        let Some(duration) = nanos(&call.slice) else {
            self.unfinished += 1;
            if self
                .oldest_unfinished
                .as_ref()
                .is_none_or(|it| call.slice.start() < it.slice.start())
            {
                self.oldest_unfinished = Some(call);
            }
            return;
        };
        self.durations.add(duration);
        self.sum.add_all(&call.account);
        if let Some(bound) = bound_of(&call) {
            *self.bounds.entry(bound).or_default() += 1;
        }
        let is_slowest = self.slowest.as_ref().is_none_or(|it| duration > it.account.nanos);
        // A later example replaces an earlier one, since first calls are seldom typical.
        if let Some(example) = if is_slowest { self.slowest.replace(call) } else { Some(call) } {
            self.examples.insert(bucket_of(example.account.nanos), example);
        }
    }

    /// A call within 1% of the median, unless there is only the slowest.
    pub fn median(&self) -> Option<&Explained> {
        self.examples.get(&bucket_of(self.durations.percentile(50)?))
    }
}

/// Work for a call can go on after it has ended, so its account is closed when the last holder lets go.
pub struct Call {
    pub slice: Slice,
    pub progress: RefCell<Progress>,
    all: Rc<RefCell<Calls>>,
}

#[derive(Default)]
pub struct Progress {
    pub account: Account,
    pub has_delegated: bool,
    open_children: u32,
    /// The time so far in which a child was open, and since when one has been.
    covered: u64,
    covered_since: u64,
    gpu_end: u64,
}

impl Progress {
    pub fn begin_child(&mut self, time: u64) {
        if self.open_children == 0 {
            self.covered_since = time;
        }
        self.open_children += 1;
    }

    pub fn end_child(&mut self, time: u64) {
        self.covered = self.covered_until(time);
        (self.covered_since, self.open_children) = (time, self.open_children - 1);
    }

    pub fn covered_until(&self, time: u64) -> u64 {
        let more =
            if self.open_children == 0 { 0 } else { time.saturating_sub(self.covered_since) };
        self.covered.saturating_add(more)
    }

    /// Stages come in the order of their starts, and can overlap.
    pub fn add_stage(&mut self, start: u64, end: u64) {
        self.account.gpu_nanos += end.saturating_sub(start.max(self.gpu_end));
        self.gpu_end = self.gpu_end.max(end);
    }
}

impl Call {
    pub fn new(slice: Slice, all: &Rc<RefCell<Calls>>) -> Rc<Self> {
        Rc::new(Self { slice, progress: RefCell::default(), all: Rc::clone(all) })
    }

    /// `time`, or the call's end if that came first.
    pub fn clip(&self, time: u64) -> u64 {
        nanos(&self.slice).map_or(time, |nanos| time.min(self.slice.start().saturating_add(nanos)))
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        let account = std::mem::take(&mut self.progress.get_mut().account);
        self.all.borrow_mut().add(Explained { slice: self.slice.clone(), account });
    }
}
