//! A logger for the `log` crate.
#![deny(clippy::indexing_slicing, clippy::unwrap_used, clippy::expect_used, clippy::panic)]

use std::cell::Cell;
use std::fmt;

use log::kv::{self, VisitSource, VisitValue};
use log::{Level, LevelFilter, Log, Record, SetLoggerError};

use crate::Value;
use crate::record::allocations::Uncounted;
use crate::record::field::{Fields, Text, text};
use crate::record::layout::{Kind, LogLevel, Tag};
use crate::record::log_sites::{LogOrigin, LogSites};
use crate::record::scratch::{Formatted, StoredFields};
use crate::record::{Callsite, Metadata, clock, registry, writer};

/// The first two are those of a record that comes through the `tracing` layer.
const KEYS: &[&str] = &["level", "message", "target"];

thread_local!(static IS_PASSING_ON: Cell<bool> = const { Cell::new(false) });

/// Whether this thread is giving a record that is in the trace already to the other logger.
#[cfg(feature = "tracing")]
pub(crate) fn has_recorded_this_one() -> bool {
    IS_PASSING_ON.get()
}

/// Records what a program logs with the [`log`](https://docs.rs/log) crate.
///
/// Each record is an instant that is named after its message, and a row of the viewer's log panel. Its
/// target is the category, and its key-values are arguments.
///
/// ```
/// let _session = solco::Session::from_env()?;
/// solco::Logger::new().level(log::LevelFilter::Debug).init()?;
///
/// log::warn!(user = 7, retry = true; "the upload timed out");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[must_use = "a logger records nothing until `init` is called"]
pub struct Logger {
    level: LevelFilter,
    other: Option<Box<dyn Log>>,
}

impl Logger {
    /// A logger for every level.
    pub fn new() -> Self {
        Self { level: LevelFilter::Trace, other: None }
    }

    /// Leaves the records below `level` out of the trace.
    pub fn level(self, level: LevelFilter) -> Self {
        Self { level, ..self }
    }

    /// Also gives each record to `other`, which keeps its own filter. A process can have only one logger,
    /// so this is the way to go on printing them.
    pub fn beside(self, other: impl Log + 'static) -> Self {
        Self { other: Some(Box::new(other)), ..self }
    }

    /// Makes it the process's logger, unless there is one already.
    pub fn init(self) -> Result<(), SetLoggerError> {
        let level = if self.other.is_some() { LevelFilter::Trace } else { self.level };
        log::set_boxed_logger(Box::new(self)).map(|()| log::set_max_level(level))
    }

    fn wants(&self, level: Level) -> bool {
        level <= self.level && registry::is_active()
    }
}

impl Default for Logger {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Logger {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Logger").field("level", &self.level).finish_non_exhaustive()
    }
}

impl Log for Logger {
    fn enabled(&self, metadata: &log::Metadata<'_>) -> bool {
        self.wants(metadata.level()) || self.other.as_ref().is_some_and(|it| it.enabled(metadata))
    }

    fn log(&self, record: &Record<'_>) {
        /// Puts the flag back, even if the other logger panics.
        struct Restore(bool);

        impl Drop for Restore {
            fn drop(&mut self) {
                IS_PASSING_ON.set(self.0);
            }
        }

        let is_wanted = self.wants(record.level());
        if is_wanted {
            write(record);
        }
        if let Some(other) = self.other.as_ref().filter(|it| it.enabled(record.metadata())) {
            let _restore = Restore(IS_PASSING_ON.replace(is_wanted));
            other.log(record);
        }
    }

    fn flush(&self) {
        self.other.iter().for_each(|other| other.flush());
    }
}

fn write(record: &Record<'_>) {
    static SITES: LogSites<Callsite> = LogSites::new();
    /// For the records that find no room there. They have their target as an argument.
    static SHARED: Callsite = Callsite::new(Metadata {
        category: "log",
        name: "",
        keys: KEYS,
        file: "",
        line: 0,
        module: "",
    });

    let _own = Uncounted::begin();
    let level = match record.level() {
        Level::Trace => LogLevel::Trace,
        Level::Debug => LogLevel::Debug,
        Level::Info => LogLevel::Info,
        Level::Warn => LogLevel::Warn,
        Level::Error => LogLevel::Error,
    };
    let origin = LogOrigin {
        target: record.target(),
        file: record.file().unwrap_or_default(),
        line: record.line().unwrap_or(0),
        module: record.module_path().unwrap_or_default(),
        level,
    };
    let site = SITES.find_or_add(origin, |origin| Callsite::new(Metadata { keys: KEYS, ..origin }));
    let Some(permit) = site.unwrap_or(&SHARED).enabled() else { return };

    let (message, mut pairs) =
        (Formatted::new(Tag::Text, *record.args()), Pairs(StoredFields::new()));
    // A source that fails has still given the pairs before that.
    let _ = record.key_values().visit(&mut pairs);
    let name = Text { tag: Tag::Name, ..message.text() };
    let target = site.is_none().then(|| text(Tag::Text, record.target()));
    let values = ((text(Tag::Text, record.level().as_str()), &message), target);
    writer::event(permit, Kind::Instant, level.flags(), clock::ticks, ((name, values), &pairs.0));
}

/// A record's key-values, copied before the ring is borrowed.
struct Pairs(StoredFields);

impl<'a> VisitSource<'a> for Pairs {
    fn visit_pair(&mut self, key: kv::Key<'a>, value: kv::Value<'a>) -> Result<(), kv::Error> {
        // The viewer keeps one value for a key.
        let moved =
            KEYS.iter().take(2).any(|own| *own == key.as_str()).then(|| format!("kv.{key}"));
        value.visit(Pair { key: moved.as_deref().unwrap_or(key.as_str()), fields: &mut self.0 })
    }
}

struct Pair<'a> {
    key: &'a str,
    fields: &'a mut StoredFields,
}

impl Pair<'_> {
    fn keep(&mut self, value: impl Fields) -> Result<(), kv::Error> {
        self.fields.push((text(Tag::Key, self.key), value));
        Ok(())
    }
}

macro_rules! plain_values {
    ($($method:ident: $type:ty),*) => {$(
        fn $method(&mut self, value: $type) -> Result<(), kv::Error> {
            self.keep(value.capture())
        }
    )*};
}

impl VisitValue<'_> for Pair<'_> {
    plain_values!(visit_bool: bool, visit_f64: f64, visit_i64: i64, visit_u64: u64);
    plain_values!(visit_i128: i128, visit_u128: u128, visit_str: &str);

    fn visit_any(&mut self, value: kv::Value<'_>) -> Result<(), kv::Error> {
        self.keep(Formatted::new(Tag::Text, format_args!("{value}")))
    }
}
