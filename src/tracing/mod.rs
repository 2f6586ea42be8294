//! A layer that records the spans and events of the [`tracing`](https://docs.rs/tracing) crate.
//!
//! ```
//! use tracing_subscriber::prelude::*;
//!
//! let _session = solco::Session::from_env()?;
//! tracing_subscriber::registry().with(solco::tracing::layer()).init();
//!
//! tracing::info_span!("decode", bytes = 512).in_scope(|| tracing::warn!("bad checksum"));
//! # Ok::<(), solco::Error>(())
//! ```
//!
//! | In `tracing` | In the trace |
//! |---|---|
//! | a span, each time it is entered | a slice on the thread's track |
//! | an instrumented future | also a bar, on a track named after the span: see [`Bars`] |
//! | an event, or a `log` record | an instant that is named after its message, and a row of the log panel |
//! | the target | the category, which the session's filter matches |
//! | fields, the level, file and line | arguments, with their types |
//! | `follows_from`, or a parent that is elsewhere | an arrow |
//!
//! The layer belongs to no session. It records into whichever one is running, on the same tracks
//! as solco's own macros, and never hides anything from other layers.
#![deny(
    clippy::indexing_slicing,
    clippy::unwrap_used,
    clippy::expect_used,
    clippy::panic,
    clippy::unreachable,
    clippy::string_slice
)]

mod arrow;
mod bar;
mod entered;
mod fields;
mod hooks;
mod parents;
mod site;
mod span;
mod table;
mod title;

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

/// A layer with the default settings.
///
/// ```
/// use tracing_subscriber::prelude::*;
///
/// tracing_subscriber::registry().with(solco::tracing::layer()).init();
/// ```
pub fn layer() -> Layer {
    Layer::default()
}

/// What [`layer`] gives: a [`tracing_subscriber::Layer`] for any subscriber that is built on a
/// [`Registry`](tracing_subscriber::Registry).
///
/// ```
/// use tracing_subscriber::filter::LevelFilter;
/// use tracing_subscriber::prelude::*;
///
/// // The trace leaves out `DEBUG` and `TRACE`, and other layers still get them.
/// let layer = solco::tracing::Layer::default().with_filter(LevelFilter::INFO);
/// tracing_subscriber::registry().with(layer).init();
/// ```
#[must_use = "a layer records nothing until it is added to a subscriber"]
pub struct Layer {
    bars: Bars,
    spans: Arc<table::SpanTable>,
}

impl Default for Layer {
    fn default() -> Self {
        crate::event::context::ambient::OF_TRACING_SPAN.get_or_init(|| parents::current_trace);
        Self { bars: Bars::default(), spans: table::SpanTable::new() }
    }
}

impl Layer {
    /// Chooses the `tracing` spans that get a bar.
    ///
    /// ```
    /// use solco::tracing::{Bars, layer};
    ///
    /// // This program enters the same few spans again and again, and has no futures.
    /// let layer = layer().bars(Bars::OnlyIfNeeded);
    /// ```
    pub fn bars(self, bars: Bars) -> Self {
        self.spans.shows_futures.store(bars != Bars::OnlyIfNeeded, Relaxed);
        Self { bars, ..self }
    }
}

impl fmt::Debug for Layer {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Layer").field("bars", &self.bars).finish_non_exhaustive()
    }
}

/// Which `tracing` spans get a bar: a slice, tied to no thread, that lasts until the span's last
/// exit.
///
/// ```
/// use solco::tracing::{Bars, layer};
/// use tracing_subscriber::prelude::*;
///
/// tracing_subscriber::registry().with(layer().bars(Bars::All)).init();
///
/// // It is never entered, and still shows how long the connection was open.
/// let connection = tracing::info_span!("connection", peer = "10.0.0.7");
/// drop(connection);
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Bars {
    /// Spans that are entered more than once, as every instrumented future's is: for each poll,
    /// and to be dropped. The bar starts at the first entry, and is written at the second.
    /// bevy_ecs's spans are left out, since it enters the same ones in every frame.
    ///
    /// A future that hangs after its first poll has no second entry. So in a session that has a flight
    /// recorder or [a socket](crate::SessionBuilder::listen), or has had an output added, a span that
    /// was entered once and is still open 0.1 to 0.2 seconds later gets its bar too.
    #[default]
    Reentered,
    /// Every span, from its creation. This also shows spans that are never entered, and futures
    /// that hang after their first poll. The bar of a span that is entered at most once lasts until
    /// the span closes, which waits for its children.
    All,
    /// Only spans with something that no slice on a thread can show: a value that is recorded
    /// after the last exit, an arrow that starts between entries, or a guard that changes threads.
    OnlyIfNeeded,
}
