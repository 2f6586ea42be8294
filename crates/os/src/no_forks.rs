//! Keeps `fork` from happening while a thread holds the loader's lock, which glibc would leave held in the child.

use std::sync::{PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

/// A forked child can unlock std's only on Linux, so other systems leave it alone. They list no modules.
static LOCK: Option<&RwLock<()>> = {
    static LOCK: RwLock<()> = RwLock::new(());
    if crate::modules::ARE_LISTED { Some(&LOCK) } else { None }
};

/// No fork happens while it lives.
pub struct NoForks {
    _held: Option<RwLockReadGuard<'static, ()>>,
}

impl NoForks {
    pub fn begin() -> Self {
        Self { _held: LOCK.map(|it| it.read().unwrap_or_else(PoisonError::into_inner)) }
    }

    /// `None` if a fork has begun.
    pub fn try_begin() -> Option<Self> {
        Some(Self { _held: LOCK.map(RwLock::try_read).transpose().ok()? })
    }
}

/// What the hook before a fork takes. There is no `NoForks` while it lives.
pub struct Forking {
    _held: Option<RwLockWriteGuard<'static, ()>>,
}

impl Forking {
    pub fn begin() -> Self {
        Self { _held: LOCK.map(|it| it.write().unwrap_or_else(PoisonError::into_inner)) }
    }
}
