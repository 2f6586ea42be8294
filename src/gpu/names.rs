//! Keeps the GPUs of a process apart.

use std::sync::{Mutex, PoisonError};

#[cfg(feature = "record")]
use crate::record::{plugin, registry};

/// The viewer's id for the GPU of this name. Ids count from 0, and all beyond the last share that one.
pub(super) fn id(name: &str) -> u8 {
    #[cfg(feature = "record")]
    if let Some((host, _)) = registry::host_in_use() {
        return (host.gpu_id)(plugin::table::Span::new(name.as_bytes()));
    }
    id_in_this_copy(name)
}

pub(crate) fn id_in_this_copy(name: &str) -> u8 {
    static NAMES: Mutex<Vec<String>> = Mutex::new(Vec::new());
    let mut names = NAMES.lock().unwrap_or_else(PoisonError::into_inner);
    let id = names.iter().position(|known| known == name).unwrap_or(names.len());
    if id == names.len() && id < u8::MAX.into() {
        names.push(name.to_owned());
    }
    id as u8
}

/// `name` the first time, and then `name #2` and so on, whichever version of wgpu asks.
#[cfg(any(feature = "wgpu-30", feature = "wgpu-31"))]
pub(super) fn unique(name: String) -> String {
    match count(&name) {
        1 => name,
        count => format!("{name} #{count}"),
    }
}

#[cfg(any(feature = "wgpu-30", feature = "wgpu-31"))]
fn count(name: &str) -> u64 {
    #[cfg(feature = "record")]
    if let Some((host, _)) = registry::host_in_use() {
        return (host.count_gpu)(plugin::table::Span::new(name.as_bytes()));
    }
    count_in_this_copy(name)
}

#[cfg(any(feature = "record", feature = "wgpu-30", feature = "wgpu-31"))]
pub(crate) fn count_in_this_copy(name: &str) -> u64 {
    use std::collections::BTreeMap;
    static USES: Mutex<BTreeMap<String, u64>> = Mutex::new(BTreeMap::new());
    let mut uses = USES.lock().unwrap_or_else(PoisonError::into_inner);
    *uses.entry(name.to_owned()).and_modify(|count| *count += 1).or_insert(1)
}
