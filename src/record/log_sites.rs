//! The callsites of `log` records.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::layout::LogLevel;
use super::site_table::SiteTable;
use super::{Metadata, kept};

/// A record's target can be made at run time, so their callsites need a bound.
const MAX_LOG_SITES: usize = 8192;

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
                [origin.target, origin.file, origin.module].map(|text| kept::text(text.as_bytes()));
            let (line, level) = (origin.line, origin.level);
            let metadata = Metadata { category: target, name: "", keys: &[], file, line, module };
            Some((LogOrigin { target, file, line, module, level }, make(metadata)))
        };
        self.table.find_or_add(hash, |(known, _)| *known == origin, make).map(|(_, site)| site)
    }
}
