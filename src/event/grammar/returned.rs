//! How `#[solco::trace]` traces the future that a plain `fn` returns, without changing its type.
//!
//! A macro cannot see through an alias such as `BoxFuture` or `Self::Future`, so method lookup
//! decides: [`Returned`] has methods for boxed futures, and dereferences to [`Other`] for the rest.
#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::ops::Deref;
use std::pin::Pin;
use std::task::{Context, Poll};

use crate::{Task, Traced};

impl Task {
    #[doc(hidden)]
    #[inline(always)]
    pub fn __returning<R>() -> Returned<R> {
        Returned(PhantomData)
    }

    /// Runs a function's body, so that each `return` in it leads here.
    #[doc(hidden)]
    #[inline(always)]
    pub fn __call<R>(body: impl FnOnce() -> R) -> R {
        body()
    }

    #[doc(hidden)]
    #[inline]
    pub fn __wrap_opaque<F: Future>(task: Option<Self>, future: F) -> Opaque<F> {
        Opaque(match task {
            Some(task) => Either::Traced(Box::pin(task.wrap(future))),
            None => Either::Plain(future),
        })
    }
}

/// Stands for the return type `R`.
pub struct Returned<R>(PhantomData<R>);

macro_rules! boxed_futures {
    ($([$($bounds:tt)*]),*) => {$(
        impl<'a, T> Returned<Pin<Box<dyn Future<Output = T> $($bounds)* + 'a>>> {
            /// Whether `wrap` traces the value.
            #[inline(always)]
            pub fn can_wrap(&self) -> bool {
                true
            }

            /// Traces `future` as `task`, if there is one.
            #[inline]
            pub fn wrap(
                &self,
                task: Option<Task>,
                future: Pin<Box<dyn Future<Output = T> $($bounds)* + 'a>>,
            ) -> Pin<Box<dyn Future<Output = T> $($bounds)* + 'a>> {
                let Some(task) = task else { return future };
                let traced: Pin<Box<dyn Future<Output = T> $($bounds)* + '_>> =
                    Box::pin(task.wrap(future));
                // SAFETY: only the lifetime changes. The box holds a `Task`, which borrows nothing,
                // and a future that is valid for `'a`. A coercion would also need `T: 'a`, which
                // the traced function need not have promised, though no `T` is stored.
                unsafe { std::mem::transmute(traced) }
            }
        }
    )*};
}

boxed_futures!([], [+ Send], [+ Send + Sync]);

impl<R> Deref for Returned<R> {
    type Target = Other;

    #[inline(always)]
    fn deref(&self) -> &Other {
        &Other
    }
}

/// Stands for a return type that cannot hold a traced future.
pub struct Other;

impl Other {
    /// Whether `wrap` traces the value.
    #[inline(always)]
    pub fn can_wrap(&self) -> bool {
        false
    }

    /// Gives `value` back.
    #[inline(always)]
    pub fn wrap<R>(&self, _: Option<Task>, value: R) -> R {
        value
    }
}

/// What stands behind an `impl Future`. Unlike [`Traced`] it is `Unpin` if `F` is, which callers
/// may rely on.
pub struct Opaque<F>(Either<F>);

enum Either<F> {
    Plain(F),
    Traced(Pin<Box<Traced<F>>>),
}

impl<F: Future> Future for Opaque<F> {
    type Output = F::Output;

    #[inline]
    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<F::Output> {
        // SAFETY: nothing is moved out, here or anywhere else: the type has no other method and no
        // `Drop`, and is `Unpin` only if `F` is.
        match unsafe { &mut self.get_unchecked_mut().0 } {
            // SAFETY: as above, the future stays where it is for as long as `self` is pinned.
            Either::Plain(future) => unsafe { Pin::new_unchecked(future) }.poll(context),
            Either::Traced(future) => future.as_mut().poll(context),
        }
    }
}
