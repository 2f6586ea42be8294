//! Callsites for the APIs that are functions and not macros.

use crate::record::site_table::SiteTable;
use crate::record::{Callsite, Metadata};

pub(crate) fn callsite_for(metadata: Metadata) -> Option<&'static Callsite> {
    find_or_make(metadata, Callsite::new)
}

/// A callsite, while a session runs. The first use of each `metadata` makes one, which is kept for
/// good.
pub(crate) fn find_or_make(
    metadata: Metadata,
    make: fn(Metadata) -> Callsite,
) -> Option<&'static Callsite> {
    static MADE: SiteTable<Callsite> = SiteTable::new();
    if !super::is_active() {
        return None;
    }
    MADE.find_or_add(metadata.line.into(), |it| it.metadata == metadata, || Some(make(metadata)))
}
