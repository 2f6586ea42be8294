//! When a flight recorder takes snapshots by itself.
#![cfg_attr(not(feature = "record"), allow(dead_code))]

use std::path::PathBuf;
use std::time::Duration;

/// When a flight recorder writes snapshots by itself, for
/// [`SessionBuilder::triggers`](crate::SessionBuilder::triggers).
/// [`Handle::trigger`](crate::Handle::trigger) always fires one.
///
/// ```
/// use std::time::Duration;
/// use solco::{Session, Triggers};
///
/// let triggers = Triggers::new("hitch.perfetto-trace")
///     .on_slow("frame", Duration::from_millis(30))
///     .on_panic()
///     .window(Duration::from_secs(2), Duration::from_millis(500));
/// let session = Session::builder().in_memory(64 << 20).triggers(triggers).start()?;
/// # Ok::<(), solco::Error>(())
/// ```
#[must_use]
#[derive(Clone, Debug)]
pub struct Triggers {
    pub(super) path: PathBuf,
    pub(super) slow: Vec<(String, Duration)>,
    pub(super) on_panic: bool,
    pub(super) before: Option<Duration>,
    pub(super) after: Duration,
    pub(super) interval: Duration,
    pub(super) max_snapshots: usize,
}

impl Triggers {
    /// Snapshots get a number before the extension: `hitch.0001.perfetto-trace` and so on. No
    /// existing file is replaced.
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

    /// Fires when a slice, span, task or frame ends that is called `name` and lasted longer than
    /// `limit`. `*` and `?` are wildcards. It may be given several times.
    pub fn on_slow(mut self, name: impl Into<String>, limit: Duration) -> Self {
        self.slow.push((name.into(), limit));
        self
    }

    /// Fires when any thread panics. That thread writes the snapshot before it unwinds, so the
    /// scopes that it was in show as open, and nothing from after the panic is in it.
    pub fn on_panic(self) -> Self {
        Self { on_panic: true, ..self }
    }

    /// Keeps at least `before` ahead of the trigger, or of the slow slice's start, as far as the
    /// buffer still has it, and goes on for `after` before the snapshot is taken. The default is
    /// the whole buffer, at once.
    pub fn window(self, before: Duration, after: Duration) -> Self {
        Self { before: Some(before), after, ..self }
    }

    /// Ignores a trigger that comes within `interval` of the last one, or after `max_snapshots`.
    /// Panics are limited apart from the others. The default is 10 seconds and 100.
    pub fn rate_limit(self, interval: Duration, max_snapshots: usize) -> Self {
        Self { interval, max_snapshots, ..self }
    }
}
