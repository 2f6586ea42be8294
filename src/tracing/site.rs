//! solco's callsites for `tracing`'s. Each is made on first use and kept for good.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use tracing_core::{Level, Metadata};

use super::once_ref::OnceRef;
use super::title::TitleField;
use crate::record::field::{Text, text};
use crate::record::layout::Tag;
use crate::record::{self, Callsite};

/// A `log` record's target can be made at run time, so their callsites need a bound.
const MAX_LOG_SITES: usize = 8192;

/// Why a slice or a bar ends otherwise than its `tracing` span does.
#[derive(Clone, Copy)]
pub(super) enum Cut {
    GuardMoved,
    LeftParent,
    LayerRemoved,
    ExitMissed,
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
    level: Level,
    level_text: &'static str,
    cut_key: &'static str,
    /// Whether one has been exited on another thread than it was entered on.
    changes_threads: AtomicBool,
    origin: record::Metadata,
}

impl LayerCallsite {
    /// `origin` has the category and the source location, and `metadata` the rest.
    fn new(metadata: &Metadata<'_>, fields: usize, origin: record::Metadata) -> Self {
        let keys = || metadata.fields().iter().take(fields).map(|field| field.name());
        // The viewer keeps one value for a key, and a field has the better claim to its name.
        let own = |key, moved| if keys().any(|it| it == key) { moved } else { key };
        let (level, cut_key) = (own("level", "solco.level"), own("cut", "solco.cut"));
        let span_id = metadata.is_span().then(|| own("span_id", "solco.span_id"));
        let keys = [level].into_iter().chain(span_id).chain(keys()).collect::<Vec<_>>().leak();
        Self {
            named: Callsite::new(record::Metadata { keys, name: metadata.name(), ..origin }),
            unnamed: Callsite::new(record::Metadata { keys, ..origin }),
            title: TitleField::of(metadata),
            fields,
            may_be_future: !metadata.target().starts_with("bevy_ecs"),
            level: *metadata.level(),
            level_text: metadata.level().as_str(),
            cut_key,
            changes_threads: AtomicBool::new(false),
            origin,
        }
    }

    #[inline]
    pub fn of(metadata: &'static Metadata<'static>) -> &'static Self {
        static SITES: Sites = Sites::new();
        let address = std::ptr::from_ref(metadata).addr() as u64;
        SITES.find(address, |_| true).unwrap_or_else(|end| Self::add_for(metadata, address, end))
    }

    #[cold]
    #[inline(never)]
    fn add_for(
        metadata: &'static Metadata<'static>,
        key: u64,
        end: &'static Link,
    ) -> &'static Self {
        let site = Self::new(metadata, metadata.fields().len(), origin(metadata, |text| text));
        add(end, key, site, |_| true)
    }

    /// The site of a `log` record, whose metadata lasts only as long as the record. `None` once
    /// there are too many.
    pub fn of_log(metadata: &Metadata<'_>) -> Option<&'static Self> {
        static SITES: Sites = Sites::new();
        static COUNT: AtomicUsize = AtomicUsize::new(0);
        let (file, line) = (metadata.file().unwrap_or_default(), metadata.line().unwrap_or(0));
        let identity = (metadata.target(), file, line, *metadata.level());
        let is_same = |site: &Self| {
            (site.origin.category, site.origin.file, site.origin.line, site.level) == identity
        };
        let hash = BuildHasherDefault::<DefaultHasher>::new().hash_one(identity);
        SITES.find(hash, is_same).map(Some).unwrap_or_else(|end| {
            let one_more = |count| (count < MAX_LOG_SITES).then_some(count + 1);
            COUNT.fetch_update(Relaxed, Relaxed, one_more).ok()?;
            let site = Self::new(metadata, 1, origin(metadata, |text| String::from(text).leak()));
            Some(add(end, hash, site, is_same))
        })
    }

    #[inline]
    pub fn callsite(&'static self, has_title: bool) -> &'static Callsite {
        if has_title { &self.unnamed } else { &self.named }
    }

    #[inline]
    pub fn level(&self) -> Text<'static> {
        text(Tag::Text, self.level_text)
    }

    /// The argument that explains a cut.
    pub fn note(&self, cut: Cut) -> (Text<'static>, Text<'static>) {
        let note = match cut {
            Cut::GuardMoved => {
                "its guard was dropped on another thread; use Instrument::instrument across .await"
            }
            Cut::LeftParent => "it went on outside its parent; its whole bar has the same span_id",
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

fn origin<'a>(metadata: &Metadata<'a>, keep: fn(&'a str) -> &'static str) -> record::Metadata {
    record::Metadata {
        category: keep(metadata.target()),
        name: "",
        keys: &[],
        file: keep(metadata.file().unwrap_or_default()),
        line: metadata.line().unwrap_or(0),
        module: keep(metadata.module_path().unwrap_or_default()),
    }
}

const BUCKET_BITS: u32 = 10;

/// A table that only grows, so that looking up takes no lock and writes nothing.
struct Sites([Link; 1 << BUCKET_BITS]);
type Link = OnceRef<Node>;

struct Node {
    key: u64,
    site: LayerCallsite,
    next: Link,
}

impl Sites {
    const fn new() -> Self {
        Self([const { OnceRef::new() }; 1 << BUCKET_BITS])
    }

    /// The site with this key that `is_same`, or else the end of the list that it belongs in.
    #[inline]
    fn find(
        &'static self,
        key: u64,
        is_same: impl Fn(&LayerCallsite) -> bool,
    ) -> Result<&'static LayerCallsite, &'static Link> {
        let bucket = key.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - BUCKET_BITS);
        let [first, ..] = &self.0;
        let mut link = self.0.get(bucket as usize).unwrap_or(first);
        while let Some(node) = link.get() {
            if node.key == key && is_same(&node.site) {
                return Ok(&node.site);
            }
            link = &node.next;
        }
        Err(link)
    }
}

/// Appends `site` to the list that ended at `link`, unless another thread has added its like.
#[cold]
fn add(
    mut link: &'static Link,
    key: u64,
    site: LayerCallsite,
    is_same: impl Fn(&LayerCallsite) -> bool,
) -> &'static LayerCallsite {
    // Leaked even by the loser of a race, as its keys are.
    let new = &*Box::leak(Box::new(Node { key, site, next: OnceRef::new() }));
    loop {
        let node = link.get_or_set(new);
        if node.key == key && is_same(&node.site) {
            return &node.site;
        }
        link = &node.next;
    }
}
