//! The socket, or on Windows the named pipe, through which the `solco` command attaches to a running process.
//!
//! One thread listens, and each client gets a thread that reads its one request. A recording is an output whose
//! writer frames the packets for that client.
//!
//! The client sends one request, and gets frames back. The process never opens a path that a client
//! names, and never waits for one on any thread but that client's own.

pub mod client;
mod protocol;
mod served_client;
mod server;

use std::io::Write;
use std::sync::Arc;

pub(crate) use protocol::Description;
pub(crate) use server::Server;
use solco_format::sampling::SamplerRequest;
use solco_format::stuck::Stuck;

use crate::{Error, Report};

/// Ends a client's recording.
pub(crate) type Detach = Box<dyn FnOnce() -> Result<Report, Error>>;

/// What the socket needs of the session that it serves.
pub(crate) trait Attachable: Send + Sync {
    fn is_running(&self) -> bool;

    fn describe(&self) -> Description;

    fn stuck(&self) -> Result<Stuck, Error>;

    /// What its flight recorder holds, as a trace.
    fn snapshot(&self) -> Result<Vec<u8>, Error>;

    fn record_to(
        self: Arc<Self>,
        writer: Box<dyn Write + Send>,
        categories: &str,
        request: SamplerRequest,
    ) -> Result<Detach, Error>;

    /// For its report.
    fn note_problem(&self, problem: &Error);
}
