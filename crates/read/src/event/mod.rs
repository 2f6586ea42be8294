//! Events between decoding and nesting. They are plain data, so that making and moving them allocates nothing.

mod arguments;
mod details;
mod site;

use std::sync::Arc;

pub(crate) use arguments::{Argument, Key, Syntax};
pub use details::OwnNumber;
pub(crate) use details::{Details, DetailsWriter, KeptDetails};
pub(crate) use site::{Site, Track};

use crate::{HeapChange, Stack, Thread, ThreadState};

/// The `pid` of the events that solco did not write.
pub(crate) const FOREIGN: u32 = 0;
/// In place of an index.
pub(crate) const NONE: u32 = u32::MAX;
/// How far back `push` looks for an event's place.
const NEAR: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Kind {
    /// Its value is the uuid of the thread that a span began on, or 0.
    Begin,
    /// So is this one's.
    Instant,
    /// Another producer's can have the name of the slice that it closes.
    End,
    /// Another producer's whole slice. Its value is the duration.
    Complete,
    /// Where an arrow from a `Parent` starts.
    Delegation,
    /// Its value has the bits of an `f64`.
    Counter,
    /// Its value is the duration, and its uuid the id of the flow that leads to it.
    GpuStage,
    /// It has an index into `Block::sampled` as its site.
    Sampled,
}

/// What the sampler has found.
#[derive(Clone)]
pub(crate) enum Sampled {
    Stack(Arc<Thread>, Stack),
    State(Arc<Thread>, ThreadState),
    Heap(Arc<[HeapChange]>),
}

/// Where an event goes among those of its time. Those of one rank stay in the order of the file, as in the viewer.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Rank {
    /// The bar of a `tracing` span is written after the span's first slice, though both start together.
    TracingBar,
    /// JSON is in no order, so the viewer takes its ends first, and then its longer slices.
    First,
    ByDuration,
    Usual,
}

#[derive(Clone, Copy)]
pub(crate) struct Event {
    pub time: u64,
    /// Its track's.
    pub uuid: u64,
    pub value: u64,
    /// That of its packet, or of its object in JSON. They count from 1.
    pub number: u64,
    /// The process whose events it is sorted with, or `FOREIGN`.
    pub pid: u32,
    /// Indices in its block, or `NONE`.
    pub site: u32,
    pub details: u32,
    pub kind: Kind,
    pub rank: Rank,
}

/// Events are in the order of these.
pub(crate) type SortKey = (u64, u64, u64);

impl Event {
    #[inline(always)]
    pub fn sort_key(&self) -> SortKey {
        let rank = match self.rank {
            Rank::TracingBar | Rank::First => 0,
            Rank::ByDuration => u64::MAX - self.value,
            Rank::Usual => u64::MAX,
        };
        (self.time, rank, self.number)
    }
}

/// Some thousands of events, and all that they refer to.
#[derive(Default)]
pub(crate) struct Block {
    /// In the order of their pids, and then of their keys, once it is sorted.
    pub events: Vec<Event>,
    is_unsorted: bool,
    pub sites: Vec<Arc<Site>>,
    pub sampled: Vec<Sampled>,
    /// The events' details.
    pub bytes: Vec<u8>,
}

impl Block {
    #[inline(always)]
    pub fn push(&mut self, event: Event) {
        let is_in_order =
            self.events.last().is_none_or(|last| last.time < event.time && last.pid == event.pid);
        self.events.push(event);
        if !is_in_order && !self.is_unsorted {
            self.move_last_back();
        }
    }

    #[inline(never)]
    fn move_last_back(&mut self) {
        let key = |event: &Event| (event.pid, event.sort_key());
        let Some((last, others)) = self.events.split_last() else { return };
        let later = others.iter().rev().take(NEAR).take_while(|it| key(it) > key(last)).count();
        let place = others.len() - later;
        self.is_unsorted = later == NEAR;
        self.events[place..].rotate_right(1);
    }

    pub fn sort(&mut self) {
        if std::mem::take(&mut self.is_unsorted) {
            self.events.sort_by_key(|event| (event.pid, event.sort_key()));
        }
    }

    #[inline(always)]
    pub fn site(&self, event: &Event) -> Option<&Arc<Site>> {
        self.sites.get(event.site as usize)
    }

    #[inline(always)]
    pub fn details(&self, event: &Event) -> Details<'_> {
        Details::at(&self.bytes, event.details)
    }

    /// About how much memory it takes.
    pub fn weight(&self) -> usize {
        size_of_val(&*self.events) + size_of_val(&*self.sampled) + self.bytes.len()
    }

    /// It keeps its room.
    pub fn clear(&mut self) {
        self.events.clear();
        self.sites.clear();
        self.sampled.clear();
        self.bytes.clear();
    }
}
