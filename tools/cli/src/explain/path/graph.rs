//! What one call's work consisted of, as it is noted during the sweep.

use std::ops::Range;

use crate::explain::account::PartId;

/// A call with more keeps only the first.
pub const MAX_ENTRIES: usize = 1 << 20;

/// An index into a graph's strands. The call itself is 0, and each comes after the one that launched it.
pub type StrandId = usize;

/// The name of a slice.
#[derive(Clone, Copy, Debug, Default)]
pub struct Label {
    /// Among the `PartNames`.
    pub name: usize,
    /// What `--what-if` multiplies its time by.
    pub factor: Option<f64>,
}

/// A moment of a strand.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Point {
    pub strand: StrandId,
    pub time: u64,
}

/// What runs only one strand at a time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Lane {
    Thread(u32, u64),
    /// With a hash of its name.
    GpuQueue(u64),
}

/// Work that goes on in sequence: a task, or a slice of a thread with all that nests in it.
#[derive(Clone, Debug, Default)]
pub struct Strand {
    pub label: Label,
    pub pid: u32,
    pub times: Range<u64>,
    pub launch: Option<Point>,
    pub lane: Option<Lane>,
    /// Whether a `TraceContext` led to it.
    pub is_remote: bool,
    /// Whether the trace tells when its thread slept.
    pub has_states: bool,
}

/// What has ended an await.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Awaited {
    Timer,
    Task,
    Other,
}

#[derive(Clone, Copy, Debug)]
pub enum Activity {
    /// A slice that names this time.
    Slice(Label),
    /// The same for one in which a thread is blocked.
    LockWait(Label),
    /// A strand that has polls waits between them.
    Poll {
        woken: u64,
    },
    /// Its thread ran that strand.
    Lent(StrandId),
    Asleep,
    Await(Awaited),
    /// This time was booked to a part with a line, at this weight.
    Sample(PartId, u64),
}

#[derive(Clone, Debug)]
pub struct Interval {
    pub strand: StrandId,
    pub times: Range<u64>,
    pub activity: Activity,
}

#[derive(Clone, Debug)]
pub enum Sender {
    Strand(StrandId),
    /// Work that is not the call's: the slices that it was in, from the outside in, each with its start.
    Others(Vec<(u64, Label)>),
}

/// Something that a strand may have waited for: a lock's release, a wake-up, or the start of an arrow.
#[derive(Clone, Debug)]
pub struct Signal {
    pub sender: Sender,
    pub sent: u64,
    pub to: StrandId,
}

#[derive(Clone, Debug, Default)]
pub struct Graph {
    /// The first is kept apart, so that a call without parts allocates nothing.
    pub root: Strand,
    pub others: Vec<Strand>,
    pub intervals: Vec<Interval>,
    pub signals: Vec<Signal>,
    /// The span ids of the contexts that it has sent to other processes.
    pub requests: Vec<(u64, Point)>,
    /// How long its threads waited for a CPU.
    pub runnable: u64,
    pub is_partial: bool,
}

impl Graph {
    pub fn entries(&self) -> usize {
        1 + self.others.len() + self.intervals.len() + self.signals.len() + self.requests.len()
    }

    fn has_room(&mut self) -> bool {
        self.is_partial |= self.entries() >= MAX_ENTRIES;
        !self.is_partial
    }

    pub fn strand(&self, id: StrandId) -> &Strand {
        id.checked_sub(1).map_or(&self.root, |index| &self.others[index])
    }

    pub fn strand_mut(&mut self, id: StrandId) -> &mut Strand {
        id.checked_sub(1).map_or(&mut self.root, |index| &mut self.others[index])
    }

    pub fn add_strand(&mut self, strand: Strand) -> Option<StrandId> {
        self.has_room().then(|| {
            self.others.push(strand);
            self.others.len()
        })
    }

    #[inline]
    pub fn add(&mut self, strand: StrandId, times: Range<u64>, activity: Activity) {
        if !times.is_empty() && self.has_room() {
            self.intervals.push(Interval { strand, times, activity });
        }
    }

    pub fn add_signal(&mut self, signal: Signal) {
        if self.has_room() {
            self.signals.push(signal);
        }
    }

    pub fn add_request(&mut self, span_id: u64, from: Point) {
        if self.has_room() {
            self.requests.push((span_id, from));
        }
    }

    /// Takes in the work that another process did for a request.
    pub fn graft(&mut self, served: Self, request: Point) {
        let first = self.others.len() + 1;
        let moved = |point: Point| Point { strand: point.strand + first, ..point };
        self.runnable = self.runnable.saturating_add(served.runnable);
        self.is_partial |= served.is_partial;
        self.others.push(Strand { launch: Some(request), is_remote: true, ..served.root });
        self.others.extend(
            served.others.into_iter().map(|it| Strand { launch: it.launch.map(moved), ..it }),
        );
        self.requests.extend(served.requests.into_iter().map(|(id, from)| (id, moved(from))));
        self.intervals.extend(served.intervals.into_iter().map(|it| {
            let activity = match it.activity {
                Activity::Lent(strand) => Activity::Lent(strand + first),
                other => other,
            };
            Interval { strand: it.strand + first, activity, ..it }
        }));
        self.signals.extend(served.signals.into_iter().map(|it| {
            let sender = match it.sender {
                Sender::Strand(strand) => Sender::Strand(strand + first),
                other => other,
            };
            Signal { sender, to: it.to + first, ..it }
        }));
    }
}
