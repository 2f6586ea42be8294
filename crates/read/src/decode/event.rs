//! An event, between decoding and nesting.

use std::sync::Arc;

use solco_format::wire::Damage;

use super::Track;
use crate::budget::{Budget, Charge};
use crate::item::Stack;
use crate::value::Argument;
use crate::{Thread, ThreadState};

/// What the events of one callsite have in common.
#[derive(Default)]
pub(crate) struct Label {
    pub name: Box<str>,
    pub category: Box<str>,
    pub charge: Option<Box<Charge>>,
}

impl Label {
    pub fn new(name: Box<str>, category: Box<str>, budget: &Budget) -> Result<Arc<Self>, Damage> {
        let charge = budget.charge(name.len() + category.len())?;
        Ok(Arc::new(Self { name, category, charge }))
    }
}

/// The `pid` of the events that solco did not write.
pub(crate) const FOREIGN: u32 = 0;

pub(crate) struct Event {
    pub time: u64,
    /// Its track's.
    pub uuid: u64,
    /// The process whose events it is sorted with, or `FOREIGN`.
    pub pid: u32,
    pub what: What,
    pub details: Option<Box<Details>>,
}

pub(crate) enum What {
    /// `writer` is the uuid of the thread that a span began on, or 0.
    Begin {
        label: Arc<Label>,
        track: Arc<Track>,
        writer: u64,
    },
    End,
    /// Another producer's end, which closes the slice with its name. For `jumps_ties`, see `tie_rank`.
    NamedEnd {
        label: Arc<Label>,
        jumps_ties: bool,
    },
    /// Another producer's whole slice.
    Complete {
        label: Arc<Label>,
        track: Arc<Track>,
        duration: u64,
        jumps_ties: bool,
    },
    Instant {
        label: Arc<Label>,
        track: Arc<Track>,
        writer: u64,
    },
    /// Where an arrow from a `Parent` starts.
    Delegation {
        label: Arc<Label>,
        track: Arc<Track>,
    },
    Counter {
        track: Arc<Track>,
        value: f64,
    },
    /// The event's `uuid` is the id of the flow that leads to it.
    GpuStage {
        label: Arc<Label>,
        track: Arc<Track>,
        duration: u64,
    },
    Stack {
        thread: Arc<Thread>,
        stack: Stack,
    },
    State {
        thread: Arc<Thread>,
        state: ThreadState,
    },
}

/// What most events lack.
#[derive(Default)]
pub(crate) struct Details {
    pub arguments: Vec<Argument>,
    /// Each one's id, and whether it ends here.
    pub flows: Vec<(u64, bool)>,
    /// solco's ids of the task that it is or is in, of that one's parent, and of its `tracing` span, or 0.
    pub task: u64,
    pub parent_task: u64,
    pub span: u64,
}

impl Event {
    /// Whether it begins the bar of a `tracing` span. That is written after the span's first slice, though
    /// both start at the same time.
    #[inline]
    pub fn begins_tracing_bar(&self) -> bool {
        self.details.as_ref().is_some_and(|it| it.span != 0)
            && matches!(&self.what, What::Begin { track, .. } if track.thread.is_none())
    }

    /// Of events with one time, the lower rank goes first. JSON is in no order, so the viewer takes its ends first,
    /// and then its longer slices.
    #[inline]
    pub fn tie_rank(&self) -> u64 {
        match self.what {
            What::NamedEnd { jumps_ties: true, .. } => 0,
            What::Complete { duration, jumps_ties: true, .. } => u64::MAX - duration,
            _ if self.begins_tracing_bar() => 0,
            _ => u64::MAX,
        }
    }

    /// About how many bytes of memory it holds.
    pub fn weight(&self) -> usize {
        let of_details = |details: &Details| {
            let charge = details.arguments.last().and_then(|it| it.charge.as_ref());
            let texts = details.arguments.iter().filter_map(|it| it.value.as_str()).map(str::len);
            let light = || size_of_val(&*details.arguments) + texts.sum::<usize>();
            size_of::<Details>() + charge.map_or_else(light, |it| it.bytes())
        };
        let of_label = match &self.what {
            What::Begin { label, .. }
            | What::Instant { label, .. }
            | What::Complete { label, .. } => label.charge.as_ref().map_or(0, |it| it.bytes()),
            _ => 0,
        };
        size_of::<Self>() + of_label + self.details.as_deref().map_or(0, of_details)
    }
}

impl Details {
    /// Call it once it has all its arguments, which take so many bytes.
    #[inline]
    pub fn charge(&mut self, bytes: usize, budget: &Budget) -> Result<(), Damage> {
        if let Some(last) = self.arguments.last_mut() {
            last.charge = budget.charge(bytes)?;
        }
        Ok(())
    }
}
