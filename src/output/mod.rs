//! Files and writers, as sinks for the drain.

mod backlog;
#[cfg(feature = "compress")]
mod compress;
pub(crate) mod file;
mod queue;
mod retention;
pub(crate) mod rotating;
pub(crate) mod series;
pub(crate) mod stream;
pub(crate) mod transport;
