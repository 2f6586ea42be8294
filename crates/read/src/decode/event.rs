//! An event, between decoding and nesting.

use std::sync::Arc;

use super::Track;
use crate::item::Stack;
use crate::value::Argument;
use crate::{Thread, ThreadState};

/// What the events of one callsite have in common.
#[derive(Default)]
pub(crate) struct Label {
    pub name: Box<str>,
    pub category: Box<str>,
}

pub(crate) struct Event {
    pub time: u64,
    /// Its track's.
    pub uuid: u64,
    /// The process whose events it is sorted with.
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

    /// About how many bytes of memory it holds.
    pub fn weight(&self) -> usize {
        let of_details = |details: &Details| {
            let texts = details.arguments.iter().filter_map(|it| it.value.as_str()).map(str::len);
            size_of::<Details>() + size_of_val(&*details.arguments) + texts.sum::<usize>()
        };
        size_of::<Self>() + self.details.as_deref().map_or(0, of_details)
    }
}
