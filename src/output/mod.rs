//! Where packets go. Each kind of output is a sink for the drain.

mod backlog;
#[cfg(feature = "compress")]
mod compress;
pub(crate) mod file;
pub(crate) mod history;
pub(crate) mod problems;
mod queue;
pub(crate) mod readers;
mod retention;
pub(crate) mod rotating;
pub(crate) mod series;
pub(crate) mod stream;
#[cfg(all(feature = "system", unix))]
pub(crate) mod traced;
pub(crate) mod transport;
