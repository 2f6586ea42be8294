//! Visits the copies of solco in this process.
//!
//! A walk holds the loader's lock, so nothing is unloaded meanwhile. glibc leaves that lock held in a forked child,
//! so each copy's hook makes `fork` wait for its walks. A visit must then wait for nothing that a fork holds: it
//! does not allocate, and it locks another copy's registry only after that copy's [`Walk::try_begin`].
#![allow(unsafe_code)]

use std::sync::atomic::Ordering::Acquire;
use std::sync::{PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};
use std::time::Duration;

use super::HAS_COMPANY;
use super::table::{Greeting, Table, VERSION};
use crate::os;

/// A forked child can unlock std's only on Linux, so other systems leave it alone. They have nothing to walk.
static WALKS: Option<&RwLock<()>> = {
    static LOCK: RwLock<()> = RwLock::new(());
    if os::modules::ARE_LISTED { Some(&LOCK) } else { None }
};

/// No fork happens while it lives.
pub(crate) struct Walk {
    _held: Option<RwLockReadGuard<'static, ()>>,
}

/// No walk of this copy's happens while it lives.
pub(in crate::record) type Stopped = Option<RwLockWriteGuard<'static, ()>>;

pub(in crate::record) fn stop() -> Stopped {
    WALKS.map(|it| it.write().unwrap_or_else(PoisonError::into_inner))
}

impl Walk {
    pub fn begin() -> Self {
        Self { _held: WALKS.map(|it| it.read().unwrap_or_else(PoisonError::into_inner)) }
    }

    /// For use inside a visit. `None` if a fork has begun.
    pub fn try_begin() -> Option<Self> {
        Some(Self { _held: WALKS.map(RwLock::try_read).transpose().ok()? })
    }

    /// Calls `visit` for each copy, this one included, and with whether it is in the program itself.
    pub(super) fn for_each_greeting(&self, mut visit: impl FnMut(&Greeting, Option<&Table>, bool)) {
        os::modules::for_each_copy(&mut |table, is_in_program| {
            // SAFETY: a slot holds a table, whose start is the same in every version. Its module stays mapped
            // during the visit.
            let (greeting, table) = unsafe {
                let greeting = &*table.cast::<Greeting>();
                let fits =
                    greeting.version == VERSION && greeting.bytes as usize >= size_of::<Table>();
                (greeting, fits.then(|| &*table.cast::<Table>()))
            };
            visit(greeting, table, is_in_program);
        });
    }

    /// Calls `visit` for each copy that this one can work with, itself included, unless it is alone.
    pub fn for_each(&self, mut visit: impl FnMut(&Table)) {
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
pub(super) fn with_pinned(address: usize, work: impl FnOnce(&Table)) {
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
