//! Where packets go. Only the drain calls a sink.

pub(crate) mod buffer;
pub(crate) mod file;
pub(crate) mod rotating;
pub(crate) mod stream;
#[cfg(all(feature = "system", unix))]
pub(crate) mod system;

use std::time::Duration;

use crate::Error;
use crate::encode::{Batch, Context, Tally};

/// A destination, with the encoder that suits it.
///
/// A sink that fails keeps taking records, counts them as lost, and gives the error to every
/// later `flush`, so that the program runs on.
pub(crate) trait Sink: Send {
    /// Takes the whole records of `batch`, and returns how many words they were.
    fn take(&mut self, batch: Batch<'_>, context: Context<'_>) -> usize;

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
