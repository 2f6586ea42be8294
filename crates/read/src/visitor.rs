//! Takes a trace's items where they are made, which is quicker than an iterator over them.

use std::collections::VecDeque;

use crate::{CounterSample, HeapChange, Item, Slice, StackSample, StateChange};

/// Each method but `begin` and `heap` stands for a kind of [`Item`]. They are called in the same order.
pub trait Visitor {
    /// A slice has begun. Instants and GPU stages have no begin.
    fn begin(&mut self, _: &Slice) {}

    /// One that is not cloned is used again for a later slice.
    fn slice(&mut self, _: &Slice) {}

    /// The flow `id` goes on from one slice to another, in the order of their events.
    fn flow(&mut self, _id: u64, _earlier: &Slice, _later: &Slice) {}

    /// A counter has a new value.
    fn counter(&mut self, _: &CounterSample) {}

    /// A thread was sampled.
    fn stack(&mut self, _: &StackSample) {}

    /// The heap profile of a process has a dump.
    fn heap(&mut self, _time: u64, _: &[HeapChange]) {}

    /// A thread has a new state.
    fn state(&mut self, _: &StateChange) {}
}

/// The start and the end of the arrow between two slices of a flow.
pub fn arrow<'a>(earlier: &'a Slice, later: &'a Slice) -> [&'a Slice; 2] {
    let has_begun_first = (earlier.start(), earlier.id()) <= (later.start(), later.id());
    if has_begun_first { [earlier, later] } else { [later, earlier] }
}

impl Visitor for VecDeque<Item> {
    fn slice(&mut self, slice: &Slice) {
        self.push_back(Item::Slice(slice.clone()));
    }

    fn flow(&mut self, _: u64, earlier: &Slice, later: &Slice) {
        let [from, to] = arrow(earlier, later).map(Slice::clone);
        self.push_back(Item::Flow { from, to });
    }

    fn counter(&mut self, sample: &CounterSample) {
        self.push_back(Item::Counter(sample.clone()));
    }

    fn stack(&mut self, sample: &StackSample) {
        self.push_back(Item::Stack(sample.clone()));
    }

    fn state(&mut self, change: &StateChange) {
        self.push_back(Item::State(change.clone()));
    }
}
