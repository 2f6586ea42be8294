//! `solco_scope`.
//!
//! A begin keeps room in the ring for exactly one end, on its own thread. C cannot be held to that, so each
//! thread notes which scopes it may end.

use std::cell::Cell;

use solco_format::hash::hash;

use super::arguments::{Arg, with_event};
use super::{CText, guarded, sites};
use crate::encode::scope_stack::MAX_DEPTH;
use crate::record::layout::OpenScope;
use crate::record::registry::mirrors::Site;
use crate::record::{RecordPermit, clock, writer};

/// The trace can show no more.
const ROOM: usize = MAX_DEPTH;
/// In place of a category's hash, for a scope that is ended by its handle.
const BY_HANDLE: u32 = 0;

/// Without a destructor, so that it costs no check to reach, and keeps no library loaded.
struct OpenScopes {
    len: Cell<usize>,
    /// Pushed scopes that found no room. Their pops must close no other.
    surplus: Cell<usize>,
    scopes: [Cell<u64>; ROOM],
    categories: [Cell<u32>; ROOM],
}

thread_local!(static OPEN: OpenScopes = const {
    OpenScopes { len: Cell::new(0), surplus: Cell::new(0), scopes: [const { Cell::new(0) }; ROOM], categories: [const { Cell::new(0) }; ROOM] }
});

impl OpenScopes {
    #[inline(always)]
    fn begin(&self, permit: RecordPermit, category: u32, write: impl FnOnce() -> OpenScope) -> u64 {
        if self.len.get() == ROOM && !self.forget_earlier_sessions(permit) {
            self.surplus.update(|it| it + usize::from(category != BY_HANDLE));
            return 0;
        }
        // An allocator that traces may begin and end scopes meanwhile.
        let (scope, index) = (write(), self.len.get());
        let Some((slot, its_category)) = self.scopes.get(index).zip(self.categories.get(index))
        else {
            return 0;
        };
        // The end of a pushed scope has no handle to tell it that the begin was lost.
        if scope.is_recorded() || category != BY_HANDLE {
            slot.set(scope.0);
            its_category.set(category);
            self.len.set(index + 1);
        }
        scope.0
    }

    /// Notes a pushed scope whose category is off, if its pop could otherwise close one from before that.
    #[inline]
    fn skip(&self, category: CText) -> Option<()> {
        let (index, category) = (self.len.get(), (self.len.get() != 0).then(|| hash_of(category))?);
        self.find(|_, it| it == category)?;
        match self.scopes.get(index).zip(self.categories.get(index)) {
            Some((slot, its_category)) => {
                _ = (slot.set(0), its_category.set(category), self.len.set(index + 1))
            }
            None => self.surplus.update(|it| it + 1),
        }
        Some(())
    }

    /// Returns whether that has made room. If not, the scope counts as lost.
    #[cold]
    fn forget_earlier_sessions(&self, permit: RecordPermit) -> bool {
        let is_old = |scope, _| scope != 0 && OpenScope(scope).generation() != permit.generation();
        while let Some(index) = self.find(is_old) {
            self.remove(index);
        }
        (self.len.get() == ROOM).then(|| writer::count_lost_event(permit)).is_none()
    }

    /// The index of the innermost that matches.
    #[inline(always)]
    fn find(&self, matches: impl Fn(u64, u32) -> bool) -> Option<usize> {
        let mut open = self.scopes.get(..self.len.get())?.iter().zip(&self.categories);
        open.rposition(|(scope, category)| matches(scope.get(), category.get()))
    }

    #[inline(always)]
    fn remove(&self, index: usize) -> Option<OpenScope> {
        let (scope, last) = (self.scopes.get(index)?.get(), self.len.get().checked_sub(1)?);
        for index in index..last {
            self.scopes.get(index)?.set(self.scopes.get(index + 1)?.get());
            self.categories.get(index)?.set(self.categories.get(index + 1)?.get());
        }
        self.len.set(last);
        Some(OpenScope(scope))
    }
}

#[inline(never)]
fn begin_with(site: Option<&Site>, args: &[Arg], category: u32) -> Option<u64> {
    let begin = |event: super::arguments::Event<'_>| {
        let write = || writer::begin_scope(event.permit, 0, (event.name, event.values)).0;
        OPEN.with(|open| open.begin(event.permit, category, write))
    };
    with_event(site, 0, args, begin)
}

fn add(scope: OpenScope, args: &[Arg]) {
    args.iter().filter_map(Arg::late).for_each(|fields| writer::scope_arguments(scope, fields));
}

fn hash_of(category: CText) -> u32 {
    hash(0, category.bytes().unwrap_or_default()) as u32 | 1
}

#[unsafe(no_mangle)]
unsafe extern "C" fn solco_begin(site: Option<&Site>, args: *const Arg, count: usize) -> u64 {
    guarded(
        #[inline(always)]
        || {
            if count != 0 {
                // SAFETY: C passes so many.
                return begin_with(site, unsafe { Arg::list(args, count) }, BY_HANDLE).unwrap_or(0);
            }
            let Some(permit) = sites::permit(site) else { return 0 };
            OPEN.with(
                #[inline(always)]
                |open| open.begin(permit, BY_HANDLE, || writer::begin_scope(permit, 0, ()).0),
            )
        },
    )
}

#[unsafe(no_mangle)]
unsafe extern "C" fn solco_scope_add(scope: u64, args: *const Arg, count: usize) {
    guarded(|| {
        if OPEN.with(|open| open.find(|it, _| it == scope)).is_some() {
            // SAFETY: C passes so many.
            add(OpenScope(scope), unsafe { Arg::list(args, count) });
        }
    });
}

#[unsafe(no_mangle)]
extern "C" fn solco_end(scope: u64) {
    guarded(
        #[inline(always)]
        || {
            let ticks = clock::ticks();
            let is_it = |it, category| it == scope && category == BY_HANDLE;
            if let Some(scope) = OPEN.with(
                #[inline(always)]
                |open| open.remove(open.find(is_it)?),
            ) {
                writer::end_scope(scope, ticks);
            }
        },
    );
}

#[unsafe(no_mangle)]
unsafe extern "C" fn solco_push_(site: Option<&Site>, args: *const Arg, count: usize) {
    let Some(&[category, ..]) = site.map(|site| &site.texts) else { return };
    // SAFETY: C passes so many.
    let args = unsafe { Arg::list(args, count) };
    guarded(|| {
        let is_on = sites::permit(site).is_some();
        if !is_on || begin_with(site, args, hash_of(CText(category))).is_none() {
            OPEN.with(|open| open.skip(CText(category)));
        }
    });
}

#[unsafe(no_mangle)]
unsafe extern "C" fn solco_pop_(category: CText, args: *const Arg, count: usize) {
    guarded(|| {
        let take = |open: &OpenScopes| {
            if let Some(left) = open.surplus.get().checked_sub(1) {
                open.surplus.set(left);
                return None;
            }
            let category = (open.len.get() != 0).then(|| hash_of(category))?;
            open.remove(open.find(|_, it| it == category)?)
        };
        if let Some(scope) = OPEN.with(take) {
            let ticks = clock::ticks();
            // SAFETY: C passes so many.
            add(scope, unsafe { Arg::list(args, count) });
            writer::end_scope(scope, ticks);
        }
    });
}
