//! Keeps devices of one model apart, whichever version of wgpu they come from.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};

/// `name` the first time, and then `name #2` and so on.
pub(super) fn unique(name: String) -> String {
    static USES: Mutex<BTreeMap<String, u64>> = Mutex::new(BTreeMap::new());
    let mut uses = USES.lock().unwrap_or_else(PoisonError::into_inner);
    match *uses.entry(name.clone()).and_modify(|count| *count += 1).or_insert(1) {
        1 => name,
        count => format!("{name} #{count}"),
    }
}
