//! A category filter that a person has typed, who may not know the rules or the program's categories.

use std::collections::BTreeSet;

use crate::drain::Categories;
use crate::encode::Catalog;
use crate::os;
use crate::record::recorder::Recorder;
use crate::record::registry;

const MAX_CATEGORIES_SHOWN: usize = 12;

/// The same filter with `*` for the pattern `all`.
pub(in crate::session) fn expand_all(filter: &str) -> String {
    let expand =
        |pattern| if str::trim(pattern).eq_ignore_ascii_case("all") { "*" } else { pattern };
    filter.split(',').map(expand).collect::<Vec<_>>().join(",")
}

/// Says so if the program has reached categories, and `filter` wants none of them. The recorder must
/// still be active.
pub(in crate::session) fn warn_if_unmatched(filter: &str, recorder: &Recorder) {
    // A filter such as `-*` is meant to match nothing.
    let includes = |pattern: &str| !pattern.is_empty() && !pattern.starts_with('-');
    let Ok(Categories { wants, .. }) = Categories::parse(filter) else { return };
    if !filter.split(',').map(str::trim).any(includes) {
        return;
    }
    let mut catalog = Catalog::default();
    catalog.refresh(&recorder.table);
    let mut reached: BTreeSet<&str> = catalog.sites().iter().map(|it| &*it.category.text).collect();
    for (category, _) in registry::categories_left_out() {
        reached.insert(category);
    }
    reached.retain(|category| *category != "solco" && !category.starts_with("solco."));
    if reached.is_empty() || reached.iter().any(|category| wants(category)) {
        return;
    }
    let mut shown: Vec<_> =
        reached.iter().take(MAX_CATEGORIES_SHOWN).map(|it| format!("{it:?}")).collect();
    if reached.len() > shown.len() {
        shown.push(format!("and {} more", reached.len() - shown.len()));
    }
    os::warn(format_args!(
        "SOLCO_CATEGORIES={filter:?} matched no category: the program reached {}",
        shown.join(", ")
    ));
}
