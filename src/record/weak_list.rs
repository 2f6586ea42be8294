//! A static list of things that the drain asks now and then, for as long as they live.

use std::sync::{Arc, Mutex, Weak};

use super::registry;

/// Locked only under the registry's lock, so that no fork finds it held. Nothing is allocated there.
pub(crate) struct WeakList<T: ?Sized>(Mutex<Option<Arc<[Weak<T>]>>>);

impl<T: ?Sized> WeakList<T> {
    pub const fn new() -> Self {
        Self(Mutex::new(None))
    }

    /// `None` if nothing was ever added.
    pub fn get(&self) -> Option<Arc<[Weak<T>]>> {
        registry::without_forks(|| self.0.lock().ok()?.clone())
    }

    #[cfg(any(feature = "locks", feature = "tokio", feature = "tracing"))]
    pub fn add(&self, item: &Weak<T>) {
        let address = |list: &Option<Arc<[Weak<T>]>>| list.as_ref().map(|list| list.as_ptr());
        loop {
            let old = self.get();
            let living = old.iter().flat_map(|old| old.iter()).filter(|it| it.strong_count() != 0);
            let mut new = Some(living.chain([item]).cloned().collect());
            let is_done = registry::without_forks(|| {
                let Ok(mut current) = self.0.lock() else { return true };
                let is_unchanged = address(&current) == address(&old);
                if is_unchanged {
                    std::mem::swap(&mut *current, &mut new);
                }
                is_unchanged
            });
            if is_done {
                return;
            }
        }
    }
}
