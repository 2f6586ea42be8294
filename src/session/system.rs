//! Sessions that record for Perfetto's `traced` daemon.

use std::sync::Arc;
use std::time::Duration;

use super::output::Destination;
use super::{Handle, Session, SessionBuilder};
use crate::Error;
use crate::drain::Categories;
use crate::system::DaemonStatus;

/// How long `start` waits for a daemon that has taken the connection and says nothing.
pub(super) const FIRST_ANSWER: Duration = Duration::from_millis(500);

impl SessionBuilder {
    /// Records for Perfetto's `traced` daemon, whenever a consumer such as the `perfetto` command
    /// asks for the `track_event` data source. At all other times every category is off.
    ///
    /// The socket is `PERFETTO_PRODUCER_SOCK_NAME`, or else Perfetto's default. A daemon that is
    /// absent or restarts is no error: the session keeps trying. If a consumer is already
    /// recording, it gets everything from [`start`](Self::start) on, which waits up to half a
    /// second for the daemon to say so.
    ///
    /// Each consumer's config chooses its categories. A [filter](Self::categories) that is not
    /// empty limits what they can choose.
    ///
    /// ```no_run
    /// let session = solco::Session::builder().system().start()?;
    /// if let Some(why) = session.connection_error() {
    ///     eprintln!("not traced yet: {why}");
    /// }
    /// # Ok::<(), solco::Error>(())
    /// ```
    pub fn system(self) -> Self {
        self.main_output(Destination::System)
    }
}

impl Session {
    /// See [`Handle::is_connected`].
    pub fn is_connected(&self) -> bool {
        self.handle.is_connected()
    }

    /// See [`Handle::connection_error`].
    pub fn connection_error(&self) -> Option<Error> {
        self.handle.connection_error()
    }
}

impl Handle {
    fn daemon(&self) -> Option<Arc<DaemonStatus>> {
        self.control().filter(|control| control.is_running())?.main.daemon.clone()
    }

    /// Whether this is a running [system](SessionBuilder::system) session that the daemon knows
    /// of. [`is_recording`](Self::is_recording) says whether a consumer is recording too.
    pub fn is_connected(&self) -> bool {
        self.daemon().is_some_and(|daemon| daemon.problem().is_none())
    }

    /// Why a running [system](SessionBuilder::system) session is not connected, if it is not.
    pub fn connection_error(&self) -> Option<Error> {
        self.daemon()?.problem()
    }
}

/// An empty filter is no limit, so that a consumer can turn `debug.` categories on.
pub(super) fn limit(categories: Categories) -> Categories {
    match categories.text.is_empty() {
        true => Categories { wants: Arc::new(|_| true), ..categories },
        false => categories,
    }
}
