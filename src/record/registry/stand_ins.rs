//! Callsites of this copy's own that stand in for those of plugins and of C code, which may be unloaded.
//!
//! Equal callsites share one, so loading the same code again takes no more room.

use std::cell::Cell;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use crate::plugin::table::SiteText;
use crate::record::field::MAX_NAME_BYTES;
use crate::record::site_table::SiteTable;
use crate::record::table::UNLISTED;
use crate::record::{Callsite, Metadata, RecordPermit, generations, kept};

/// A session's table has no room for so many either.
const MAX_STAND_INS: usize = 1 << 17;

pub(crate) struct StandIn {
    pub callsite: Callsite,
    /// The texts and then the keys, as they were given.
    bytes: &'static [&'static [u8]],
}

#[cfg(feature = "c")]
impl StandIn {
    pub fn lacks_keys(&self) -> bool {
        self.callsite.metadata.keys.is_empty()
    }

    /// Whether its keys start with these.
    #[inline]
    pub fn has_keys<'a>(&self, mut keys: impl Iterator<Item = &'a [u8]>) -> bool {
        let mut own = self.bytes.iter().skip(4);
        keys.all(|key| own.next().is_some_and(|own| *own == key))
    }
}

/// `None` once there are too many.
pub(crate) fn stand_in_for<'a>(
    site: SiteText<'a, impl Iterator<Item = &'a [u8]> + Clone>,
) -> Option<&'static StandIn> {
    static STAND_INS: SiteTable<StandIn> = SiteTable::new();
    static COUNT: AtomicUsize = AtomicUsize::new(0);
    thread_local!(static IS_INSIDE: Cell<bool> = const { Cell::new(false) });

    let (all, mut hasher) = (site.texts.into_iter().chain(site.keys), DefaultHasher::new());
    all.clone().for_each(|text| text.hash(&mut hasher));
    let is_same = |it: &StandIn| {
        (it.callsite.metadata.line, it.callsite.class) == (site.line, site.class)
            && it.bytes.iter().copied().eq(all.clone())
    };
    let make = || {
        COUNT
            .fetch_update(Relaxed, Relaxed, |count| (count < MAX_STAND_INS).then_some(count + 1))
            .ok()?;
        // The table marks a text as cut if it has even one byte too many.
        let keep = |text: &[u8]| kept::text(text.get(..MAX_NAME_BYTES + 4).unwrap_or(text));
        let ([category, name, file, module], keys) =
            (site.texts.map(keep), kept::list(all.clone().skip(4), keep));
        let callsite = Callsite {
            class: site.class,
            ..Callsite::new(Metadata { category, name, keys, file, line: site.line, module })
        };
        Some(StandIn { callsite, bytes: kept::list(all.clone(), kept::bytes) })
    };
    // Once they need the allocator, one that traces could come back here without end.
    let was_inside = IS_INSIDE.replace(true);
    let make = || if was_inside { None } else { make() };
    let found = STAND_INS.find_or_add(hasher.finish() ^ u64::from(site.line), is_same, make);
    IS_INSIDE.set(was_inside);
    found
}

/// The state for a guest's callsite. If there is no room for it, its events count as lost.
pub(crate) fn permit_for<'a>(site: SiteText<'a, impl Iterator<Item = &'a [u8]> + Clone>) -> u64 {
    // A copy without a session may be a guest itself, and must not ask on.
    match super::has_session().then(|| stand_in_for(site)) {
        Some(Some(it)) => it
            .callsite
            .enabled()
            .map_or(0, |it| RecordPermit::state(it.generation(), it.callsite())),
        Some(None) => RecordPermit::state(generations::latest(), UNLISTED),
        None => 0,
    }
}

/// Counts an event whose callsite has found no room.
#[cfg(feature = "c")]
#[cold]
pub(crate) fn count_without_stand_in() {
    let generation = super::host_generation().unwrap_or(generations::latest());
    RecordPermit::from_state(RecordPermit::state(generation, UNLISTED))
        .filter(|_| super::is_active())
        .inspect(|permit| crate::record::writer::count_lost_event(*permit));
}
