//! A wrapper for any async lock, and for its guards.

use std::fmt;
use std::ops::{Deref, DerefMut};
use std::panic::Location;

use super::terms::{Access, Line, LockName};
use super::watch::{AsyncWatch, Holding};

/// Wraps an async lock, such as tokio's `Mutex`, `RwLock` or `Semaphore`, so that its waits show in the
/// trace and in `solco stuck`.
///
/// Each method takes the call that acquires the lock. Holders and waiters have their tasks' names if
/// those are [traced](crate::trace_task).
///
/// ```
/// use solco::sync::AsyncLock;
/// use tokio::sync::{Mutex, Semaphore};
///
/// static HITS: AsyncLock<Mutex<u32>> = AsyncLock::named("hits", Mutex::const_new(0));
/// static POOL: AsyncLock<Semaphore> = AsyncLock::named("pool", Semaphore::const_new(8));
///
/// async fn handle() -> Result<u32, tokio::sync::AcquireError> {
///     let _connection = POOL.permit(Semaphore::acquire).await?;
///     let mut hits = HITS.exclusive(Mutex::lock).await;
///     *hits += 1;
///     Ok(*hits)
/// }
/// assert_eq!(futures::executor::block_on(handle()).unwrap(), 1);
/// ```
pub struct AsyncLock<L> {
    lock: L,
    watch: AsyncWatch,
}

/// The guard `G` of an [`AsyncLock`]. It dereferences to what `G` does, and the task that does so counts as
/// the holder from then on.
///
/// ```
/// use solco::sync::{AsyncLock, Held};
/// use tokio::sync::Semaphore;
///
/// let pool = AsyncLock::new(Semaphore::new(2));
/// let permit = futures::executor::block_on(pool.permit(Semaphore::acquire)).unwrap();
/// Held::into_guard(permit).forget();
/// assert_eq!(pool.get_ref().available_permits(), 1);
/// ```
#[must_use = "the lock is released when this is dropped"]
pub struct Held<G> {
    /// First, so that the release is noted before anyone else can have the lock.
    holding: Option<Holding>,
    guard: G,
}

impl<L> AsyncLock<L> {
    /// Names `lock` after the line of this call.
    #[track_caller]
    pub const fn new(lock: L) -> Self {
        Self { lock, watch: AsyncWatch::new(LockName::of_caller()) }
    }

    /// Gives `lock` a name.
    pub const fn named(name: &'static str, lock: L) -> Self {
        Self { lock, watch: AsyncWatch::new(LockName::Given(name)) }
    }

    /// Takes a mutex, or a reader-writer lock for writing.
    #[track_caller]
    pub fn exclusive<'a, F: Future>(
        &'a self,
        acquire: impl FnOnce(&'a L) -> F,
    ) -> impl Future<Output = Held<F::Output>> {
        hold(&self.watch, Access::Exclusive, Location::caller(), acquire(&self.lock))
    }

    /// Takes a reader-writer lock for reading.
    #[track_caller]
    pub fn shared<'a, F: Future>(
        &'a self,
        acquire: impl FnOnce(&'a L) -> F,
    ) -> impl Future<Output = Held<F::Output>> {
        hold(&self.watch, Access::Shared, Location::caller(), acquire(&self.lock))
    }

    /// Takes permits of a semaphore, or an item of a pool. That may fail.
    #[track_caller]
    pub fn permit<'a, G, E, F: Future<Output = Result<G, E>>>(
        &'a self,
        acquire: impl FnOnce(&'a L) -> F,
    ) -> impl Future<Output = Result<Held<G>, E>> {
        try_to_hold(&self.watch, Location::caller(), acquire(&self.lock))
    }

    /// The lock itself. solco does not see what is acquired this way.
    pub const fn get_ref(&self) -> &L {
        &self.lock
    }

    /// The same, to change it.
    pub const fn get_mut(&mut self) -> &mut L {
        &mut self.lock
    }

    /// Unwraps the lock.
    pub fn into_inner(self) -> L {
        self.lock
    }
}

async fn hold<F: Future>(
    watch: &AsyncWatch,
    access: Access,
    line: Line,
    future: F,
) -> Held<F::Output> {
    let (guard, holding) = watch.acquire(access, line, future, |_| true).await;
    Held { holding, guard }
}

async fn try_to_hold<G, E>(
    watch: &AsyncWatch,
    line: Line,
    future: impl Future<Output = Result<G, E>>,
) -> Result<Held<G>, E> {
    let (result, holding) = watch.acquire(Access::Permit, line, future, Result::is_ok).await;
    result.map(|guard| Held { holding, guard })
}

impl<G> Held<G> {
    #[inline]
    fn note_use(held: &Self) {
        if let Some(holding) = &held.holding {
            holding.note_use();
        }
    }

    /// The guard itself.
    pub const fn guard(held: &Self) -> &G {
        &held.guard
    }

    /// The same, to change it.
    pub const fn guard_mut(held: &mut Self) -> &mut G {
        &mut held.guard
    }

    /// Unwraps the guard. solco takes that for the release.
    pub fn into_guard(held: Self) -> G {
        held.guard
    }
}

impl<G: Deref> Deref for Held<G> {
    type Target = G::Target;

    fn deref(&self) -> &G::Target {
        Self::note_use(self);
        &self.guard
    }
}

impl<G: DerefMut> DerefMut for Held<G> {
    fn deref_mut(&mut self) -> &mut G::Target {
        Self::note_use(self);
        &mut self.guard
    }
}

impl<L: Default> Default for AsyncLock<L> {
    #[track_caller]
    fn default() -> Self {
        Self::new(L::default())
    }
}

impl<L: fmt::Debug> fmt::Debug for AsyncLock<L> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.lock.fmt(formatter)
    }
}

impl<G: fmt::Debug> fmt::Debug for Held<G> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.guard.fmt(formatter)
    }
}
