//! Stands in where solco cannot find its other copies. Each then records only into its own session.

use std::ffi::c_void;

pub const ARE_LISTED: bool = false;

#[macro_export]
macro_rules! mark_module {
    ($slot:ident, $on_load:ident, $on_unload:ident) => {
        const _: [extern "C" fn(); 2] = [$on_load, $on_unload];
    };
}

pub fn for_each_copy(_: &mut dyn FnMut(*const c_void, bool)) {}

#[cfg(windows)]
pub use crate::platform::exit::keep_loaded;

/// Apple's loader never unloads a library that has thread-locals.
#[cfg(not(windows))]
pub fn keep_loaded() {}

#[derive(PartialEq)]
pub enum Name {}

impl Name {
    pub fn of_module_at(_: usize) -> Option<Self> {
        None
    }

    pub fn pin(&self) -> Option<()> {
        None
    }
}
