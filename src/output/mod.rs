//! Where packets go. Only the drain calls a sink.

#[cfg(feature = "compress")]
mod compress;
pub(crate) mod file;
pub(crate) mod history;
pub(crate) mod problems;
mod renames;
mod retention;
pub(crate) mod rotating;
pub(crate) mod series;
pub(crate) mod stream;
#[cfg(all(feature = "system", unix))]
pub(crate) mod traced;

use std::time::Duration;

use crate::Error;
use crate::encode::{Batch, Context, Encoder, Tally};

/// A destination, with the encoder that suits it.
///
/// A sink that fails keeps taking records, counts them as lost, and gives the error to every
/// `flush` until it works again, so that the program runs on.
pub(crate) trait Sink: Send {
    /// Takes the whole records of `batch`, and returns how many words they were.
    fn take(&mut self, batch: Batch<'_>, context: Context<'_>) -> usize;

    /// Takes a `ThreadStart` that is in no ring, and gives a new name to the thread whose own start
    /// had its position.
    fn rename_thread(&mut self, start: Batch<'_>, context: Context<'_>) {
        self.take(start, context);
    }

    /// Called before a batch at which the trace may stop, or go on in another file.
    fn reach_possible_cut(&mut self, _context: Context<'_>) {}

    /// If the sink ever cuts its trace, about how much it may take between possible cuts. The
    /// drain then keeps the rings in step.
    fn words_between_cuts(&self) -> Option<usize> {
        None
    }

    /// If other workers can share the destination: the encoder, so that rings can move to them.
    fn shared_encoder(&mut self) -> Option<&mut Encoder> {
        None
    }

    /// A sink for one more of those workers.
    fn helper(&self) -> Option<Box<dyn Sink>> {
        None
    }

    /// Whether records must stay in their rings until `end_pass` has made them safe.
    fn holds_records_until_end_of_pass(&self) -> bool {
        false
    }

    /// Ends a pass over the rings, by which time `lost` events had not fitted into them.
    fn end_pass(&mut self, lost: u64, context: Context<'_>);

    /// How long the drain may sleep before the next pass, unless it is woken.
    fn pause(&self, usual: Duration) -> Duration {
        usual
    }

    /// Says whether everything up to the last pass has arrived.
    fn flush(&mut self) -> Result<(), Error>;

    /// Called once, after the last pass.
    fn close(&mut self, _context: Context<'_>) -> Result<(), Error> {
        self.flush()
    }

    fn tally(&self) -> Tally;

    fn bytes_written(&self) -> u64;
}
