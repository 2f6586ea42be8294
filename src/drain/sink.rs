//! What the drain needs of an output.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::live::{LiveState, OpenRecord, sort_for_replay};
use super::{PERIOD, Selection};
use crate::Error;
use crate::encode::{Batch, Context, Encoder, Process, Tally};
use crate::record::recorder::Recorder;

/// What a sink may look at between batches.
#[derive(Clone, Copy)]
pub(crate) struct DrainView<'a> {
    pub recorder: &'a Recorder,
    pub context: Context<'a>,
    /// It has followed every batch that the sink has taken.
    pub live: &'a Mutex<LiveState>,
    pub selection: &'a Selection,
    /// What a reader of the live state should know, as `Kind::Note` records.
    pub notes: &'a [OpenRecord],
    /// The pass has taken all that was recorded before these ticks.
    pub start_ticks: u64,
}

impl DrainView<'_> {
    /// What features have said is missing from the trace of `process`.
    pub fn noted_gaps(&self, process: &Process) -> Vec<String> {
        let of_sampler = process.sampled.is_any().then(|| self.recorder.sampler_gaps.list());
        [self.recorder.gaps.list(), of_sampler.unwrap_or_default()].concat()
    }

    /// The output's part of the live state, in the order for an encoder.
    pub fn open_records(&self) -> Vec<OpenRecord> {
        let mut open: Vec<_> =
            self.live.lock().all().filter(|it| self.selection.has(it)).cloned().collect();
        sort_for_replay(&mut open);
        open
    }
}

/// The drain's end of an output: an encoder, and a transport for its packets.
///
/// A sink that fails keeps taking records, counts them as lost, and gives the error to every
/// `flush` until it works again, so that the program runs on.
pub(crate) trait Sink: Send {
    /// Called once, before the first batch.
    fn start(&mut self, view: DrainView<'_>);

    /// Asked before each pass, and after it.
    fn needs(&self) -> Needs;

    /// Called before a batch at which the trace may stop, or go on in another file or block.
    fn reach_possible_cut(&mut self, _: DrainView<'_>) {}

    /// Takes the whole records of `batch`.
    fn take(&mut self, batch: Batch<'_>, context: Context<'_>);

    /// Ends a pass over the rings, by which time `lost` events had not reached this sink.
    fn end_pass(&mut self, lost: u64, view: DrainView<'_>);

    /// Says whether everything up to the last pass has arrived, or is in the queue.
    fn flush(&mut self) -> Result<(), Error>;

    /// Called once, after the last pass. `gaps` say what it has not been given, and why.
    fn close(&mut self, gaps: Vec<String>, view: DrainView<'_>) -> Result<(), Error>;

    fn tally(&self) -> Tally;

    fn as_stream(&mut self) -> Option<&mut dyn StreamSink> {
        None
    }
}

/// A sink for one file or writer. Only such a destination can block, or be shared among workers.
pub(crate) trait StreamSink {
    /// If other workers can share the destination: the encoder, so that rings can move to them.
    fn shared_encoder(&mut self) -> Option<&mut Encoder>;

    /// A sink for one more of those workers.
    fn helper(&self) -> Option<Box<dyn Sink>>;

    /// From now on a destination that blocks must not block the drain. If it `sets_pace`, the drain
    /// still waits for it while it makes progress.
    fn stop_blocking(&mut self, sets_pace: bool) -> Result<(), Error>;

    /// Whether it has no room, and should get no new events.
    fn is_blocked(&self) -> bool;

    /// The packets that it has accepted and not yet delivered, if it ever has such.
    fn queue(&self) -> Option<Arc<dyn Delivery>>;
}

impl dyn Sink {
    pub fn shared_encoder(&mut self) -> Option<&mut Encoder> {
        self.as_stream()?.shared_encoder()
    }

    pub fn stop_blocking(&mut self, sets_pace: bool) -> Result<(), Error> {
        self.as_stream().map_or(Ok(()), |stream| stream.stop_blocking(sets_pace))
    }

    pub fn queue(&mut self) -> Option<Arc<dyn Delivery>> {
        self.as_stream()?.queue()
    }
}

/// How a sink wants the rings drained.
#[derive(Clone, Copy)]
pub(crate) struct Needs {
    /// About how many words it may take between possible cuts.
    pub words_between_cuts: usize,
    /// Whether each possible cut must be at one moment in all rings.
    pub is_in_step: bool,
    /// Whether records must stay in their rings until `end_pass` has made them safe.
    pub holds_records: bool,
    /// How long the drain may sleep before the next pass, unless it is woken.
    pub pause: Duration,
}

impl Default for Needs {
    fn default() -> Self {
        Self {
            words_between_cuts: usize::MAX,
            is_in_step: false,
            holds_records: false,
            pause: PERIOD,
        }
    }
}

impl Needs {
    pub fn and(self, other: Self) -> Self {
        Self {
            words_between_cuts: self.words_between_cuts.min(other.words_between_cuts),
            is_in_step: self.is_in_step || other.is_in_step,
            holds_records: self.holds_records || other.holds_records,
            pause: self.pause.min(other.pause),
        }
    }
}

/// Packets on their way to a destination. Threads other than the drain wait for them.
pub(crate) trait Delivery: Send + Sync {
    /// Waits for what has been accepted so far, until there has been no progress for `patience`.
    fn wait(&self, patience: Duration) -> Result<(), Error>;

    /// Gives up on the rest, and returns how many accepted events and bytes never arrived.
    fn abandon(&self) -> (u64, u64);
}
