//! One call that is being explained, and what is kept of all of them.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use solco_read::{Slice, SliceDetails};

use super::account::Account;
use super::choice::Choice;
use super::frames::{Bound, bound_of};
use super::path::Paths;
use super::path::graph::Graph;
use super::remote::{Finished, Remote};
use super::starvation::Idle;
use crate::names::nanos;
use crate::statistics::{Statistics, bucket_of};

/// Beyond so many calls, only one in so many replaces an example.
const FEW_CALLS: u64 = 1009;

/// A call whose account is complete.
pub struct Explained {
    pub slice: Slice,
    /// Among the `PartNames`.
    pub name: usize,
    pub account: Account,
}

#[derive(Default)]
pub struct Calls {
    pub choice: Rc<Choice>,
    count: u64,
    /// Those with the name that the choice has left out, and those that are parts of others in other processes.
    pub passed_over: u64,
    pub nested: u64,
    pub remote: Remote,
    pub durations: Statistics,
    pub sum: Account,
    pub slowest: Option<Explained>,
    /// One of each duration, so that the median can be chosen at the end.
    examples: Vec<Option<Box<Explained>>>,
    pub bounds: BTreeMap<Bound, u64>,
    /// Those that never end count with their time so far. How many they are, and the longest time.
    pub unfinished: u64,
    pub longest_unfinished: u64,
    /// What follows a session's last frame mark does not count, but may be all that there is.
    pub after_last_frame: Option<Explained>,
}

impl Calls {
    pub fn ended(&self) -> u64 {
        self.count - self.unfinished
    }

    /// Adds the calls that have waited for the work of other processes.
    pub fn finish(&mut self) {
        let (calls, nested) = self.remote.join();
        self.nested += nested;
        calls.into_iter().for_each(|mut it| self.add(&it.slice, &mut it.progress));
    }

    #[inline]
    fn add(&mut self, slice: &Slice, progress: &mut Progress) {
        if !self.choice.has(slice) {
            self.passed_over += 1;
            return;
        }
        let account = &mut progress.account;
        account.paths = Paths::of(&mut progress.graph, !self.choice.what_if.is_empty());
        self.count += 1;
        if slice.duration().is_none() {
            self.unfinished += 1;
            self.longest_unfinished = self.longest_unfinished.max(account.nanos);
        }
        let keep = |account: &mut Account| Explained {
            slice: slice.clone(),
            name: progress.graph.root.label.name,
            account: std::mem::take(account),
        };
        let Some(duration) = slice.nanos_so_far() else {
            self.after_last_frame = Some(keep(account));
            return;
        };
        self.durations.add(duration);
        self.sum.add_all(account);
        if let Some(bound) = bound_of(slice, account) {
            *self.bounds.entry(bound).or_default() += 1;
        }
        if self.slowest.as_ref().is_none_or(|it| duration > it.account.nanos) {
            self.slowest
                .replace(keep(account))
                .into_iter()
                .for_each(|earlier| self.add_example(earlier));
        } else if self.count < FEW_CALLS
            || self.count.is_multiple_of(FEW_CALLS)
            || self.example(duration).is_none()
        {
            // A later example replaces an earlier one, since first calls are seldom typical.
            self.add_example(keep(account));
        }
    }

    fn example(&self, nanos: u64) -> Option<&Explained> {
        self.examples.get(bucket_of(nanos))?.as_deref()
    }

    fn add_example(&mut self, call: Explained) {
        let bucket = bucket_of(call.account.nanos);
        self.examples.resize_with(self.examples.len().max(bucket + 1), || None);
        self.examples[bucket] = Some(Box::new(call));
    }

    /// A call within 1% of that percentile.
    pub fn at_percentile(&self, percent: f64) -> Option<&Explained> {
        let nanos = self.durations.fractile(percent / 100.0)?;
        self.example(nanos)
            .filter(|_| nanos < self.slowest.as_ref().map_or(0, |it| it.account.nanos))
            .or(self.slowest.as_ref())
    }

    /// `None` if there is only the slowest.
    pub fn median(&self) -> Option<&Explained> {
        self.example(self.durations.percentile(50)?)
    }
}

/// Work for a call can go on after it has ended, so its account is closed when the last holder lets go.
pub struct Call {
    pub slice: Slice,
    /// If not, it is only of use as a part of the call that it serves.
    pub is_wanted: bool,
    pub progress: RefCell<Progress>,
    all: Rc<RefCell<Calls>>,
}

#[derive(Default)]
pub struct Progress {
    pub account: Account,
    pub graph: Graph,
    pub idle: Idle,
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
    pub fn new(slice: Slice, is_wanted: bool, all: &Rc<RefCell<Calls>>) -> Rc<Self> {
        Rc::new(Self { slice, is_wanted, progress: RefCell::default(), all: Rc::clone(all) })
    }

    /// `time`, or the call's end if that came first.
    pub fn clip(&self, time: u64) -> u64 {
        nanos(&self.slice).map_or(time, |nanos| time.min(self.slice.start().saturating_add(nanos)))
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        let (mut all, progress) = (self.all.borrow_mut(), self.progress.get_mut());
        if all.choice.is_of_request(&self.slice) && all.remote.wants(&self.slice, progress) {
            let (slice, progress) = (self.slice.clone(), std::mem::take(progress));
            all.remote.keep(Finished { slice, is_wanted: self.is_wanted, progress });
        } else if self.is_wanted {
            all.add(&self.slice, progress);
        }
    }
}
