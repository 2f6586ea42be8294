//! What this thread has allocated. `Heap` counts it, and slices read it at their starts and ends.
//!
//! The counts run whether or not a session does, so the difference of two readings is always exact.
//! solco's own allocations are counted too, and taken back afterwards, which spares each one a test.

use std::cell::Cell;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU32, compiler_fence};

use super::Uncancellable;
use super::field::Fixed;
use super::layout::Tag;

/// Whether `Heap` counts in this build. If not, all of this optimises away.
pub(super) const COUNTED: bool = cfg!(has_heap);

/// 0 while no session profiles the heap. Each profile has a number of its own.
pub(crate) static PROFILE: AtomicU32 = AtomicU32::new(0);

#[inline(always)]
pub(crate) fn are_recorded() -> bool {
    COUNTED && PROFILE.load(Relaxed) != 0
}

/// Both numbers wrap around.
#[derive(Clone, Copy, Default)]
pub(crate) struct Allocated {
    pub bytes: u64,
    pub count: u64,
}

pub(crate) struct Account {
    pub allocated: Cell<Allocated>,
    /// Each free raises it. Once the bytes allocated pass it, the process's live bytes are due an update.
    pub ceiling: Cell<u64>,
    /// The counts when the outermost `Uncounted` began.
    pub before_uncounted: Cell<Option<Allocated>>,
    /// The headroom when the outermost `OwnAllocations` began.
    pub before_own_work: Cell<Option<i64>>,
}

thread_local!(pub(crate) static ACCOUNT: Account = const {
    Account {
        allocated: Cell::new(Allocated { bytes: 0, count: 0 }),
        ceiling: Cell::new(0),
        before_uncounted: Cell::new(None),
        before_own_work: Cell::new(None),
    }
});

impl Account {
    #[inline(always)]
    pub fn headroom(&self) -> i64 {
        self.ceiling.get().wrapping_sub(self.allocated.get().bytes) as i64
    }

    #[inline(always)]
    pub fn set_headroom(&self, bytes: i64) {
        self.ceiling.set(self.allocated.get().bytes.wrapping_add_signed(bytes));
    }
}

/// The compiler may assume that an allocation touches no other memory, and move it past a reading.
#[inline(always)]
pub(crate) fn with_account<T>(work: impl FnOnce(&Account) -> T) -> T {
    compiler_fence(SeqCst);
    let result = ACCOUNT.with(work);
    compiler_fence(SeqCst);
    result
}

impl Allocated {
    #[inline(always)]
    pub fn so_far() -> Self {
        let read = |own: &Account| own.before_uncounted.get().unwrap_or(own.allocated.get());
        if COUNTED { with_account(read) } else { Self::default() }
    }

    #[inline(always)]
    pub fn plus(self, more: Self) -> Self {
        Self {
            bytes: self.bytes.wrapping_add(more.bytes),
            count: self.count.wrapping_add(more.count),
        }
    }

    #[inline(always)]
    pub fn minus(self, less: Self) -> Self {
        Self {
            bytes: self.bytes.wrapping_sub(less.bytes),
            count: self.count.wrapping_sub(less.count),
        }
    }

    #[inline(always)]
    pub fn field(self) -> Fixed<2> {
        Fixed { tag: Tag::Allocated, extra: 0, body: [self.bytes, self.count] }
    }
}

/// Keeps `now`, unless an outer guard has kept something. Returns whether it did.
#[inline(always)]
fn keep<T: Copy>(kept: &Cell<Option<T>>, now: T) -> bool {
    kept.get().is_none() && kept.replace(Some(now)).is_none()
}

/// While it lives, no slice counts what this thread allocates, and none of it gets a stack. It stays in
/// the live bytes, since it may be freed anywhere.
#[must_use]
pub(crate) struct Uncounted {
    is_outermost: bool,
}

impl Uncounted {
    #[inline(always)]
    pub fn begin() -> Self {
        Self {
            is_outermost: COUNTED
                && with_account(|it| keep(&it.before_uncounted, it.allocated.get())),
        }
    }
}

impl Drop for Uncounted {
    #[inline(always)]
    fn drop(&mut self) {
        if COUNTED && self.is_outermost {
            with_account(|own| {
                let headroom = own.headroom();
                own.before_uncounted
                    .take()
                    .into_iter()
                    .for_each(|before| own.allocated.set(before));
                own.set_headroom(headroom);
            });
        }
    }
}

/// The same, but the live bytes do not change either. It suits memory that only such work, or one of
/// solco's threads, will free.
#[must_use]
pub(crate) struct OwnAllocations {
    is_outermost: bool,
    _uncounted: Uncounted,
}

impl OwnAllocations {
    #[inline(always)]
    pub fn begin() -> Self {
        let is_outermost = COUNTED && with_account(|it| keep(&it.before_own_work, it.headroom()));
        Self { is_outermost, _uncounted: Uncounted::begin() }
    }
}

impl Drop for OwnAllocations {
    #[inline(always)]
    fn drop(&mut self) {
        if COUNTED && self.is_outermost {
            with_account(|own| {
                own.before_own_work.take().into_iter().for_each(|it| own.set_headroom(it))
            });
        }
    }
}

/// What solco does for itself on a thread of the host's. It has [`OwnAllocations`], and may call the system.
#[must_use]
pub(crate) struct OwnWork {
    _allocations: OwnAllocations,
    _uncancellable: Uncancellable,
}

impl OwnWork {
    pub fn begin() -> Self {
        Self { _allocations: OwnAllocations::begin(), _uncancellable: Uncancellable::begin() }
    }
}
