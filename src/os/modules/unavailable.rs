//! Stands in where solco cannot find its other copies. Each then records only into its own session.

use std::ffi::c_void;

pub(crate) const ARE_LISTED: bool = false;

macro_rules! mark_module {
    ($slot:ident, $on_load:ident, $on_unload:ident) => {
        const _: [extern "C" fn(); 2] = [$on_load, $on_unload];
    };
}
pub(crate) use mark_module;

pub(crate) fn for_each_copy(_: &mut dyn FnMut(*const c_void, bool)) {}

pub(crate) fn keep_loaded() {}

#[derive(PartialEq)]
pub(crate) enum Name {}

impl Name {
    pub fn of_module_at(_: usize) -> Option<Self> {
        None
    }

    pub fn pin(&self) -> Option<()> {
        None
    }
}
