//! `solco_site`. A site has no keys, so its stand-in gets the first that it is given. C can make keys at run time,
//! so events with other keys bring their own.

use super::{CText, guarded};
use crate::plugin::table::SiteText;
use crate::record::registry::mirrors::{self, Module, Site, StandIn};
use crate::record::registry::{count_without_stand_in, stand_in_for};
use crate::record::{Callsite, RecordPermit};

fn stand_in_with<'a>(
    site: &Site,
    class: u8,
    keys: impl Iterator<Item = &'a [u8]> + Clone,
) -> Option<&'static StandIn> {
    let texts = site.texts.map(CText);
    let [category, name, file] = texts.each_ref().map(|text| text.bytes().unwrap_or_default());
    let keys = keys.map(|key| -> &[u8] { key });
    let found =
        stand_in_for(SiteText { texts: [category, name, file, b""], line: site.line, class, keys });
    if found.is_none() {
        count_without_stand_in();
    }
    found
}

#[unsafe(no_mangle)]
extern "C" fn solco_register_(site: Option<&Site>, module: Option<&Module>) -> bool {
    crate::linking::keep_in_program();
    guarded(|| {
        let (site, module) = site.zip(module)?;
        let make = || {
            stand_in_with(site, site.class as u8, std::iter::empty())
                .inspect(|it| site.set_stand_in(it))
        };
        let stand_in = site.stand_in().or_else(make)?;
        // SAFETY: the header demands that a site is static, and closes its module before that is unloaded.
        Some(unsafe { mirrors::mirror(site, stand_in, module) })
    })
    .unwrap_or(false)
}

#[unsafe(no_mangle)]
extern "C" fn solco_unload_(module: Option<&Module>) {
    guarded(|| module.into_iter().for_each(mirrors::close));
}

/// A permit for an event without arguments.
#[inline(always)]
pub(super) fn permit(site: Option<&Site>) -> Option<RecordPermit> {
    site?.stand_in()?.callsite.enabled()
}

/// The callsite for an event of `site` with these keys, and whether it has them.
#[inline]
pub(super) fn callsite_with<'a>(
    site: &Site,
    class: u8,
    keys: impl Iterator<Item = &'a [u8]> + Clone,
) -> Option<(&'static Callsite, bool)> {
    let first = site.stand_in()?;
    if first.callsite.class == class && first.has_keys(keys.clone()) {
        return Some((&first.callsite, true));
    }
    let has_keys = first.lacks_keys();
    let found = if has_keys {
        stand_in_with(site, class, keys).inspect(|it| site.set_stand_in(it))
    } else {
        stand_in_with(site, class, std::iter::empty())
    };
    Some((&found?.callsite, has_keys))
}

/// Whether its events bring their own names.
pub(super) fn lacks_name(site: &Site) -> bool {
    site.stand_in().is_some_and(|it| it.callsite.name().is_empty())
}
