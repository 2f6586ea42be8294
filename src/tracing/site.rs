//! solco's callsites for `tracing`'s.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use solco_format::vocabulary::{self, key};
use tracing_core::{Level, Metadata};

use super::title::TitleField;
use crate::record::field::{Fields, Out, Text, short_word, text};
use crate::record::layout::{Label, LogLevel, Tag};
use crate::record::log_sites::{LogOrigin, LogSites};
use crate::record::site_table::SiteTable;
use crate::record::{self, Callsite};

/// Why a slice or a bar ends otherwise than its `tracing` span does.
#[derive(Clone, Copy)]
pub(super) enum Cut {
    GuardMoved,
    LeftParent,
    LayerRemoved,
    ExitMissed,
}

/// The field of a text that has one to seven bytes, made beforehand.
#[derive(Clone, Copy)]
pub(super) struct ShortText([u64; 2]);

impl ShortText {
    fn new(text: &str) -> Self {
        Self([Label::new(Tag::Text, false, text.len(), 0).0, short_word(text.as_bytes()).to_le()])
    }
}

impl Fields for ShortText {
    #[inline(always)]
    fn words(&self, _: usize) -> usize {
        self.0.len()
    }

    #[inline(always)]
    fn put(&self, out: &mut impl Out, _: usize) {
        self.0.into_iter().for_each(|word| out.word(word));
    }
}

pub(super) struct LayerCallsite {
    /// Its keys are `level`, then `span_id` for a `tracing` span, then the fields.
    pub named: Callsite,
    /// The same without a name, for records that bring their own.
    pub unnamed: Callsite,
    pub title: Option<TitleField>,
    /// How many of the callsite's fields are arguments. The rest are `tracing-log`'s own.
    pub fields: usize,
    /// Whether a second entry suggests a future. bevy enters the same ones in every frame.
    pub may_be_future: bool,
    pub log_level: LogLevel,
    /// Whether its events stand for `log` records.
    pub is_log: bool,
    level: ShortText,
    cut_key: &'static str,
    /// Whether one has been exited on another thread than it was entered on.
    changes_threads: AtomicBool,
}

impl LayerCallsite {
    /// `origin` has the category and the source location, and `metadata` the rest.
    fn new(metadata: &Metadata<'_>, fields: usize, origin: record::Metadata) -> Self {
        let all = metadata.fields();
        let keys = || (0..fields).filter_map(|index| Some(all.iter().nth(index)?.name()));
        // The viewer keeps one value for a key, and a field has the better claim to its name.
        let own = |key, moved| if keys().any(|it| it == key) { moved } else { key };
        let (level, cut_key) = (own(key::LEVEL, "solco.level"), own(key::CUT, "solco.cut"));
        let span_id = metadata.is_span().then(|| own(key::SPAN_ID, "solco.span_id"));
        let keys = record::kept::list([level].into_iter().chain(span_id).chain(keys()), |key| key);
        Self {
            named: Callsite::new(record::Metadata { keys, name: metadata.name(), ..origin }),
            unnamed: Callsite::new(record::Metadata { keys, ..origin }),
            title: TitleField::of(metadata),
            fields,
            may_be_future: !metadata.target().starts_with("bevy_ecs"),
            log_level: log_level(*metadata.level()),
            is_log: metadata.name() == "log event",
            level: ShortText::new(metadata.level().as_str()),
            cut_key,
            changes_threads: AtomicBool::new(false),
        }
    }

    #[inline]
    pub fn of(metadata: &'static Metadata<'static>) -> Option<&'static Self> {
        static SITES: SiteTable<LayerCallsite> = SiteTable::new();
        let make = || {
            let origin = record::Metadata {
                category: metadata.target(),
                name: "",
                keys: &[],
                file: metadata.file().unwrap_or_default(),
                line: metadata.line().unwrap_or(0),
                module: metadata.module_path().unwrap_or_default(),
            };
            Some(Self::new(metadata, metadata.fields().len(), origin))
        };
        SITES.find_or_add(std::ptr::from_ref(metadata).addr() as u64, |_| true, make)
    }

    /// The site of a `log` record. `None` once there are too many.
    pub fn of_log(metadata: &Metadata<'_>) -> Option<&'static Self> {
        static SITES: LogSites<LayerCallsite> = LogSites::new();
        let origin = LogOrigin {
            target: metadata.target(),
            file: metadata.file().unwrap_or_default(),
            line: metadata.line().unwrap_or(0),
            module: metadata.module_path().unwrap_or_default(),
            level: log_level(*metadata.level()),
        };
        SITES.find_or_add(origin, |origin| Self::new(metadata, 1, origin))
    }

    #[inline]
    pub fn callsite(&'static self, has_title: bool) -> &'static Callsite {
        if has_title { &self.unnamed } else { &self.named }
    }

    #[inline]
    pub fn level(&self) -> ShortText {
        self.level
    }

    /// The argument that explains a cut.
    pub fn note(&self, cut: Cut) -> (Text<'static>, Text<'static>) {
        let note = match cut {
            Cut::GuardMoved => {
                "its guard was dropped on another thread; use Instrument::instrument across .await"
            }
            Cut::LeftParent => vocabulary::FRAGMENT,
            Cut::LayerRemoved => "the layer was removed from the subscriber",
            Cut::ExitMissed => "it ended earlier, while the layer was out of the subscriber",
        };
        (text(Tag::Key, self.cut_key), text(Tag::Text, note))
    }

    #[inline]
    pub fn changes_threads(&self) -> bool {
        self.changes_threads.load(Relaxed)
    }

    pub fn note_change_of_threads(&self) {
        self.changes_threads.store(true, Relaxed);
    }
}

fn log_level(level: Level) -> LogLevel {
    match level {
        Level::TRACE => LogLevel::Trace,
        Level::DEBUG => LogLevel::Debug,
        Level::INFO => LogLevel::Info,
        Level::WARN => LogLevel::Warn,
        Level::ERROR => LogLevel::Error,
    }
}
