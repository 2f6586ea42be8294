//! Callsites of this copy's own that stand in for those of plugins and of C code, which may be unloaded.
//!
//! Equal callsites share one, so loading the same code again takes no more room.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::record::allocations::Uncounted;
use crate::record::field::MAX_NAME_BYTES;
use crate::record::recorder::latest_generation;
use crate::record::site_table::SiteTable;
use crate::record::table::UNLISTED;
use crate::record::{Callsite, Metadata, RecordPermit};

/// A session's table has no room for so many either.
const MAX_STAND_INS: usize = 1 << 17;

/// What tells a callsite from others. Its texts need not be UTF-8.
#[derive(Clone)]
pub(crate) struct SiteText<'a, K> {
    /// The category, the name, the file and the module.
    pub texts: [&'a [u8]; 4],
    pub line: u32,
    pub class: u8,
    pub keys: K,
}

pub(crate) struct StandIn {
    pub callsite: Callsite,
    /// The texts and then the keys, as they were given.
    bytes: Box<[Box<[u8]>]>,
}

impl StandIn {
    /// Whether its keys start with these.
    #[cfg(feature = "c")]
    #[inline]
    pub fn has_keys<'a>(&self, mut keys: impl Iterator<Item = &'a [u8]>) -> bool {
        let mut own = self.bytes.iter().skip(4);
        keys.all(|key| own.next().is_some_and(|own| **own == *key))
    }
}

/// `None` once there are too many.
pub(crate) fn stand_in_for<'a>(
    site: SiteText<'a, impl Iterator<Item = &'a [u8]> + Clone>,
) -> Option<&'static StandIn> {
    static STAND_INS: SiteTable<StandIn> = SiteTable::new();
    static COUNT: AtomicUsize = AtomicUsize::new(0);

    let (all, mut hasher) = (site.texts.into_iter().chain(site.keys), DefaultHasher::new());
    all.clone().for_each(|text| text.hash(&mut hasher));
    let is_same = |it: &StandIn| {
        (it.callsite.metadata.line, it.callsite.class) == (site.line, site.class)
            && it.bytes.iter().map(|text| &**text).eq(all.clone())
    };
    let make = || {
        COUNT
            .fetch_update(Relaxed, Relaxed, |count| (count < MAX_STAND_INS).then_some(count + 1))
            .ok()?;
        let _own = Uncounted::begin();
        // The table marks a text as cut if it has even one byte too many.
        let keep = |text: &[u8]| {
            &*String::from_utf8_lossy(text.get(..MAX_NAME_BYTES + 4).unwrap_or(text))
                .into_owned()
                .leak()
        };
        let ([category, name, file, module], keys) =
            (site.texts.map(keep), all.clone().skip(4).map(keep).collect::<Vec<_>>().leak());
        let callsite = Callsite {
            class: site.class,
            ..Callsite::new(Metadata { category, name, keys, file, line: site.line, module })
        };
        Some(StandIn { callsite, bytes: all.clone().map(Box::from).collect() })
    };
    STAND_INS.find_or_add(hasher.finish() ^ u64::from(site.line), is_same, make)
}

/// The state for a guest's callsite. If there is no room for it, its events count as lost.
pub(crate) fn permit_for<'a>(site: SiteText<'a, impl Iterator<Item = &'a [u8]> + Clone>) -> u64 {
    // A copy without a session may be a guest itself, and must not ask on.
    match super::has_session().then(|| stand_in_for(site)) {
        Some(Some(it)) => it
            .callsite
            .enabled()
            .map_or(0, |it| RecordPermit::state(it.generation(), it.callsite())),
        Some(None) => RecordPermit::state(latest_generation(), UNLISTED),
        None => 0,
    }
}
