//! Callsites for the events of other crates. Each is made on first use and kept for good.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::Metadata;
use super::layout::LogLevel;
use super::once_ref::OnceRef;

const BUCKET_BITS: u32 = 10;
/// A `log` record's target can be made at run time, so their callsites need a bound.
const MAX_LOG_SITES: usize = 8192;

/// A table that only grows, so that looking up takes no lock and writes nothing.
pub(crate) struct SiteTable<T>([Link<T>; 1 << BUCKET_BITS]);
type Link<T> = OnceRef<Node<T>>;

struct Node<T> {
    key: u64,
    site: T,
    next: Link<T>,
}

impl<T: Sync> SiteTable<T> {
    pub const fn new() -> Self {
        Self([const { OnceRef::new() }; 1 << BUCKET_BITS])
    }

    /// The site with this key that `is_same`. If there is none, it adds the one that `make` gives.
    #[inline]
    pub fn find_or_add(
        &'static self,
        key: u64,
        is_same: impl Fn(&T) -> bool,
        make: impl FnOnce() -> Option<T>,
    ) -> Option<&'static T> {
        let bucket = key.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - BUCKET_BITS);
        let mut link = self.0.get(bucket as usize)?;
        while let Some(node) = link.get() {
            if node.key == key && is_same(&node.site) {
                return Some(&node.site);
            }
            link = &node.next;
        }
        add(link, key, is_same, make)
    }
}

/// Appends a site to the list that ended at `link`, unless another thread has added its like.
#[cold]
#[inline(never)]
fn add<T: Sync>(
    mut link: &'static Link<T>,
    key: u64,
    is_same: impl Fn(&T) -> bool,
    make: impl FnOnce() -> Option<T>,
) -> Option<&'static T> {
    // Leaked even by the loser of a race, as its texts are.
    let new = &*Box::leak(Box::new(Node { key, site: make()?, next: OnceRef::new() }));
    loop {
        let node = link.get_or_set(new);
        if node.key == key && is_same(&node.site) {
            return Some(&node.site);
        }
        link = &node.next;
    }
}

/// Where a `log` record comes from. Its texts last only as long as the record.
#[derive(Clone, Copy, PartialEq, Hash)]
pub(crate) struct LogOrigin<'a> {
    pub target: &'a str,
    pub file: &'a str,
    pub line: u32,
    pub module: &'a str,
    pub level: LogLevel,
}

/// A bounded table for `log` records.
pub(crate) struct LogSites<T> {
    table: SiteTable<(LogOrigin<'static>, T)>,
    count: AtomicUsize,
}

impl<T: Sync> LogSites<T> {
    pub const fn new() -> Self {
        Self { table: SiteTable::new(), count: AtomicUsize::new(0) }
    }

    /// `None` once there are too many. `make` gets metadata without a name and keys.
    pub fn find_or_add(
        &'static self,
        origin: LogOrigin<'_>,
        make: impl FnOnce(Metadata) -> T,
    ) -> Option<&'static T> {
        let hash =
            BuildHasherDefault::<DefaultHasher>::new().hash_one((origin.target, origin.line));
        let make = || {
            let one_more = |count| (count < MAX_LOG_SITES).then_some(count + 1);
            self.count.fetch_update(Relaxed, Relaxed, one_more).ok()?;
            let [target, file, module] =
                [origin.target, origin.file, origin.module].map(|text| &*String::from(text).leak());
            let (line, level) = (origin.line, origin.level);
            let metadata = Metadata { category: target, name: "", keys: &[], file, line, module };
            Some((LogOrigin { target, file, line, module, level }, make(metadata)))
        };
        self.table.find_or_add(hash, |(known, _)| *known == origin, make).map(|(_, site)| site)
    }
}
