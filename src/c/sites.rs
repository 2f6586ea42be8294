//! `solco_site`. A site has no keys, so it remembers a stand-in for those that it was last given.

use super::{CText, guarded};
use crate::record::registry::mirrors::{self, Module, Site, StandIn};
use crate::record::registry::{SiteText, stand_in_for};
use crate::record::{Callsite, RecordPermit, writer};

fn stand_in_with<'a>(
    site: &Site,
    class: u8,
    keys: impl Iterator<Item = &'a [u8]> + Clone,
) -> Option<&'static StandIn> {
    let texts = site.texts.map(CText);
    let [category, name, file] = texts.each_ref().map(|text| text.bytes().unwrap_or_default());
    let keys = keys.map(|key| -> &[u8] { key });
    stand_in_for(SiteText { texts: [category, name, file, b""], line: site.line, class, keys })
        .inspect(|it| site.set_stand_in(it))
}

#[unsafe(no_mangle)]
extern "C" fn solco_register_(site: Option<&Site>, module: Option<&Module>) -> bool {
    crate::linking::keep_in_program();
    guarded(|| {
        let (site, module) = site.zip(module)?;
        let stand_in = site.stand_in().or_else(|| stand_in_with(site, 0, std::iter::empty()))?;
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

/// The callsite of `site` with these keys, and its permit.
#[inline]
pub(super) fn permit_with<'a>(
    site: &Site,
    class: u8,
    keys: impl Iterator<Item = &'a [u8]> + Clone,
) -> Option<(&'static Callsite, RecordPermit)> {
    let last = site.stand_in()?;
    let is_right = last.callsite.class == class && last.has_keys(keys.clone());
    let Some(StandIn { callsite, .. }) =
        (if is_right { Some(last) } else { stand_in_with(site, class, keys) })
    else {
        last.callsite.enabled().into_iter().for_each(writer::count_lost_event);
        return None;
    };
    Some((callsite, callsite.enabled()?))
}

/// Whether its events bring their own names.
pub(super) fn lacks_name(site: &Site) -> bool {
    site.stand_in().is_some_and(|it| it.callsite.name().is_empty())
}
