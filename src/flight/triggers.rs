//! When a flight recorder takes snapshots by itself.
#![cfg_attr(not(feature = "record"), allow(dead_code))]

use std::path::PathBuf;
use std::time::Duration;

/// What about a slice can take too long.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Slow {
    Ended,
    Poll,
    StillOpen,
}

/// Says when a flight recorder writes snapshots by itself, and where. Give it to
/// [`SessionBuilder::triggers`](crate::SessionBuilder::triggers).
///
/// Besides the conditions that are set here, the program can ask for a snapshot with
/// [`Handle::trigger`](crate::Handle::trigger).
///
/// ```
/// use std::time::Duration;
/// use solco::{Session, Triggers};
/// # let folder = tempfile::tempdir()?;
/// # let folder = folder.path();
///
/// let triggers = Triggers::new(folder.join("hitch.perfetto-trace"))
///     .on_slow("frame", Duration::from_millis(30))
///     .on_panic()
///     .window(Duration::from_secs(2), Duration::from_millis(500));
/// let session = Session::builder().in_memory(8 << 20).triggers(triggers).start()?;
///
/// session.trigger("checksum mismatch");
/// assert_eq!(session.finish()?.snapshots, [folder.join("hitch.0001.perfetto-trace")]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[must_use]
#[derive(Clone, Debug)]
pub struct Triggers {
    pub(crate) path: PathBuf,
    pub(crate) slow: Vec<(Slow, String, Duration)>,
    pub(crate) on_panic: bool,
    pub(crate) before: Option<Duration>,
    pub(crate) after: Duration,
    pub(crate) interval: Duration,
    pub(crate) max_snapshots: usize,
}

impl Triggers {
    /// Triggers that write their snapshots to `path`, with a number before the extension, as in
    /// `hitch.0001.perfetto-trace`. No existing file is replaced.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self {
            path: path.into(),
            slow: Vec::new(),
            on_panic: false,
            before: None,
            after: Duration::ZERO,
            interval: Duration::from_secs(10),
            max_snapshots: 100,
        }
    }

    /// Fires when a scope, span, task or frame called `name` ends after lasting longer than
    /// `limit`. In `name`, `*` and `?` are wildcards. Call this again to watch more names.
    pub fn on_slow(mut self, name: impl Into<String>, limit: Duration) -> Self {
        self.slow.push((Slow::Ended, name.into(), limit));
        self
    }

    /// Fires when one poll of a task called `name` takes longer than `limit`, which is how a blocking
    /// call in async code shows. It does not wait for a poll that never returns.
    ///
    /// Each entry of a `tracing` span counts as a poll, whether or not the span is a future's.
    pub fn on_slow_poll(mut self, name: impl Into<String>, limit: Duration) -> Self {
        self.slow.push((Slow::Poll, name.into(), limit));
        self
    }

    /// Fires when a scope, span, task or frame called `name` has been open for longer than `limit`, so
    /// it also catches what never ends. It fires once for each slice, up to half a second after the
    /// limit, or once the rate limit allows.
    pub fn on_still_open(mut self, name: impl Into<String>, limit: Duration) -> Self {
        self.slow.push((Slow::StillOpen, name.into(), limit));
        self
    }

    /// Fires when any thread panics. That thread writes the snapshot before it unwinds, so the
    /// scopes that it was in show as open, and nothing from after the panic is in it.
    pub fn on_panic(self) -> Self {
        Self { on_panic: true, ..self }
    }

    /// Limits each snapshot to the time around its trigger.
    ///
    /// The snapshot starts at least `before` ahead of the trigger, or ahead of the slow slice's
    /// start, if the buffer reaches back that far. It is taken once `after` has passed since the
    /// trigger. Without a window, a snapshot is taken at once and has the whole buffer.
    pub fn window(self, before: Duration, after: Duration) -> Self {
        Self { before: Some(before), after, ..self }
    }

    /// Ignores a trigger that comes within `interval` of the last one, or after `max_snapshots`
    /// snapshots. The defaults are 10 seconds and 100.
    ///
    /// Panics have the same limit but are counted separately, so slow frames cannot use up the
    /// snapshot of a crash.
    pub fn rate_limit(self, interval: Duration, max_snapshots: usize) -> Self {
        Self { interval, max_snapshots, ..self }
    }
}
