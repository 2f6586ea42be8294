//! Visits the copies of solco in this process.
//!
//! A walk holds the loader's lock, so nothing is unloaded meanwhile. glibc leaves that lock held in a forked child,
//! so each copy's hook makes `fork` wait for its walks. A visit must then wait for nothing that a fork holds: it
//! does not allocate, and it locks another copy's registry only after that copy's [`Walk::try_begin`].
#![allow(unsafe_code)]

use std::sync::atomic::Ordering::Acquire;
use std::time::Duration;

use super::HAS_COMPANY;
use super::table::{CopyTable, Greeting, VERSION};
use crate::os::{self, NoForks};

/// No fork happens while it lives.
pub(crate) struct Walk {
    _no_forks: NoForks,
}

impl Walk {
    pub fn begin() -> Self {
        Self { _no_forks: NoForks::begin() }
    }

    /// For use inside a visit. `None` if a fork has begun.
    pub fn try_begin() -> Option<Self> {
        Some(Self { _no_forks: NoForks::try_begin()? })
    }

    /// Calls `visit` for each copy, this one included, and with whether it is in the program itself.
    pub(super) fn for_each_greeting(
        &self,
        mut visit: impl FnMut(&Greeting, Option<&CopyTable>, bool),
    ) {
        os::modules::for_each_copy(&mut |table, is_in_program| {
            // SAFETY: a slot holds a table, whose start is the same in every version. Its module stays mapped
            // during the visit.
            let (greeting, table) = unsafe {
                let greeting = &*table.cast::<Greeting>();
                let fits = greeting.version == VERSION
                    && greeting.bytes as usize >= size_of::<CopyTable>();
                (greeting, fits.then(|| &*table.cast::<CopyTable>()))
            };
            visit(greeting, table, is_in_program);
        });
    }

    /// Calls `visit` for each copy that this one can work with, itself included, unless it is alone.
    pub fn for_each(&self, mut visit: impl FnMut(&CopyTable)) {
        if HAS_COMPANY.load(Acquire) {
            self.for_each_greeting(|_, table, _| table.into_iter().for_each(&mut visit));
        }
    }
}

/// Walks until `attempt` succeeds, and lets a fork through after each failure.
pub(super) fn until_done(attempt: impl Fn(Walk) -> bool) {
    while !attempt(Walk::begin()) {
        os::sleep(Duration::from_micros(100));
    }
}

/// Calls `work` for the copy whose table is at `address`, if it is still loaded, and keeps it so meanwhile.
pub(super) fn with_pinned(address: usize, work: impl FnOnce(&CopyTable)) {
    let module = || {
        let _walk = Walk::begin();
        os::modules::Name::of_module_at(address)
    };
    let Some(name) = module() else { return };
    // Another module may have taken its place.
    let Some(_pin) = name.pin().filter(|_| module().is_some_and(|now| now == name)) else { return };
    let mut found = None;
    Walk::begin().for_each(|table| {
        found = found.or(Some(std::ptr::from_ref(table)).filter(|table| table.addr() == address));
    });
    if let Some(table) = found {
        // SAFETY: it was a table during the walk, and the pin keeps its module loaded.
        work(unsafe { &*table });
    }
}
