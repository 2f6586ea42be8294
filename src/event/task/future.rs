//! The wrapper of a future or stream: pinning, and the order of drops.
#![allow(unsafe_code)]

use std::marker::PhantomPinned;
use std::mem::ManuallyDrop;
use std::ops::Range;
use std::pin::Pin;
use std::task::{Context, Poll};

use super::Task;
use super::state::{self, Entered};
use crate::record::COMPILED_IN;

/// A future or a stream that is traced as a task. See [`trace_task!`](crate::trace_task).
///
/// ```
/// use std::future::{Ready, ready};
///
/// fn cached(key: u32) -> solco::Traced<Ready<u32>> {
///     solco::trace_task!("cache", "look up", key).wrap(ready(key + 1))
/// }
/// assert_eq!(futures::executor::block_on(cached(1)), 2);
/// ```
#[must_use = "futures do nothing unless they are awaited or spawned"]
#[derive(Debug)]
pub struct Traced<F> {
    /// Pinned whenever `self` is.
    future: ManuallyDrop<F>,
    task: Task,
    /// A task nests in its parent's bar because it is stored inside the parent, and so must end
    /// first. That holds only if it cannot be moved out.
    _pinned: PhantomPinned,
}

impl<F> Traced<F> {
    #[inline]
    pub(super) fn new(task: Task, future: F) -> Self {
        Self { future: ManuallyDrop::new(future), task, _pinned: PhantomPinned }
    }
}

impl<F> Traced<F> {
    /// What it wraps, its task, and where both lie in memory.
    #[inline(always)]
    fn parts(self: Pin<&mut Self>) -> (Pin<&mut F>, &mut Task, Range<usize>) {
        let address = std::ptr::from_ref(&*self).addr();
        // SAFETY: `future` is never moved: it is only reached through this pin, and dropped in
        // place. `task` is not pinned.
        unsafe {
            let this = self.get_unchecked_mut();
            (
                Pin::new_unchecked(&mut *this.future),
                &mut this.task,
                address..address + size_of::<Self>(),
            )
        }
    }
}

impl<F: Future> Future for Traced<F> {
    type Output = F::Output;

    #[inline]
    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<F::Output> {
        let (mut future, task, storage) = self.parts();
        if !task.is_watched() {
            return future.poll(context);
        }
        let mut result = Poll::Pending;
        state::poll(&mut task.state, storage, context, &mut |context| {
            result = future.as_mut().poll(context);
            result.is_ready()
        });
        result
    }
}

#[cfg(feature = "stream")]
impl<S: futures_core::Stream> futures_core::Stream for Traced<S> {
    type Item = S::Item;

    #[inline]
    fn poll_next(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<S::Item>> {
        let (mut stream, task, storage) = self.parts();
        // Some streams may be polled after their end.
        if !task.is_watched() || task.state.as_ref().is_some_and(|state| state.is_over()) {
            return stream.poll_next(context);
        }
        let mut result = Poll::Pending;
        task.state.iter_mut().for_each(|state| state.count_items(0));
        state::poll(&mut task.state, storage, context, &mut |context| {
            result = stream.as_mut().poll_next(context);
            matches!(result, Poll::Ready(None))
        });
        if let (Poll::Ready(Some(_)), Some(state)) = (&result, &mut task.state) {
            state.count_items(1);
        }
        result
    }

    #[inline]
    fn size_hint(&self) -> (usize, Option<usize>) {
        self.future.size_hint()
    }
}

impl<F> Drop for Traced<F> {
    #[inline]
    fn drop(&mut self) {
        // The future goes first, inside the task, so that its children end before it does.
        let is_watched = COMPILED_IN && self.task.state.as_ref().is_some_and(|it| !it.is_over());
        let _entered = is_watched.then(|| Entered::last_time(&mut self.task.state));
        // SAFETY: this is the only drop of `future`, and nothing uses it afterwards.
        unsafe { ManuallyDrop::drop(&mut self.future) };
    }
}
