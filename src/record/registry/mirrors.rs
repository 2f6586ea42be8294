//! The callsites of C code. Each mirrors whether its stand-in is on, so that asking is one load.
#![allow(unsafe_code)]

use std::ffi::c_char;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicU64};

use super::lock;
pub(crate) use super::stand_ins::StandIn;
use crate::record::callsite::{OFF, UNREGISTERED};

const ON: u64 = 2;

/// `solco_site`.
#[repr(C)]
pub(crate) struct Site {
    state: AtomicU64,
    /// The category, the name and the file.
    pub texts: [*const c_char; 3],
    pub line: u32,
    pub class: u32,
    stand_in: AtomicPtr<StandIn>,
    /// These change only under the registry's lock. It has a module while it is in the list.
    next: AtomicPtr<Site>,
    module: AtomicPtr<Module>,
}

/// `solco_module_`.
#[repr(C)]
pub(crate) struct Module {
    is_closed: AtomicU64,
}

impl Site {
    #[inline(always)]
    pub fn stand_in(&self) -> Option<&'static StandIn> {
        // SAFETY: it is null, or the `&'static StandIn` that `set_stand_in` stored.
        unsafe { self.stand_in.load(Acquire).as_ref() }
    }

    pub fn set_stand_in(&self, stand_in: &'static StandIn) {
        self.stand_in.store(std::ptr::from_ref(stand_in).cast_mut(), Release);
    }
}

/// It runs through the sites, so that nothing is allocated under the registry's lock.
pub(super) struct List(AtomicPtr<Site>);

impl List {
    #[allow(
        clippy::declare_interior_mutable_const,
        reason = "it only starts the registry's static"
    )]
    pub const EMPTY: Self = Self(AtomicPtr::new(std::ptr::null_mut()));

    /// Makes every site ask again, and takes those out of the list for which `leaves` is true.
    fn reset_and_remove(&mut self, resets_all: bool, leaves: impl Fn(&Site) -> bool) {
        let mut link = &self.0;
        // SAFETY: a site stays valid while it is in the list, as the caller of `mirror` has promised.
        while let Some(site) = unsafe { link.load(Relaxed).as_ref() } {
            let leaves = leaves(site);
            if leaves || resets_all {
                site.state.store(UNREGISTERED, Release);
            }
            if leaves {
                link.store(site.next.load(Relaxed), Relaxed);
                site.module.store(std::ptr::null_mut(), Relaxed);
            } else {
                link = &site.next;
            }
        }
    }

    pub fn reset(&mut self) {
        self.reset_and_remove(true, |_| false);
    }
}

/// Returns whether `site` is on, and keeps its state up to date until `module` is closed.
///
/// # Safety
///
/// `site` must stay valid until `close` is called for `module`.
pub(crate) unsafe fn mirror(site: &Site, stand_in: &'static StandIn, module: &Module) -> bool {
    let epoch = lock().epoch;
    let is_on = stand_in.callsite.enabled().is_some();
    let registry = lock();
    // What a module records in its destructors asks each time.
    if registry.epoch == epoch && module.is_closed.load(Relaxed) == 0 {
        if site.module.load(Relaxed).is_null() {
            site.module.store(std::ptr::from_ref(module).cast_mut(), Relaxed);
            site.next.store(
                registry.mirrors.0.swap(std::ptr::from_ref(site).cast_mut(), Relaxed),
                Relaxed,
            );
        }
        site.state.store(if is_on { ON } else { OFF }, Release);
    }
    is_on
}

/// Forgets the sites of a module that is being unloaded.
pub(crate) fn close(module: &Module) {
    let mut registry = lock();
    module.is_closed.store(1, Relaxed);
    registry
        .mirrors
        .reset_and_remove(false, |site| std::ptr::eq(site.module.load(Relaxed), module));
}
