//! Keeps the program's callbacks out of solco's own submissions and polls.
//!
//! On a plain instance, a callback that runs in `submit` runs after that submission. So what it writes or submits must
//! not get ahead of it here.

use std::cell::RefCell;

type Callback = Box<dyn FnOnce()>;

thread_local! {
    /// `Some` while this thread holds callbacks back.
    static HELD: RefCell<Option<Vec<Callback>>> = const { RefCell::new(None) };
}

/// Runs `callback` now, unless this thread is in [`hold_during`].
pub fn run(callback: impl FnOnce() + 'static) {
    let is_holding = HELD.try_with(|held| held.borrow().is_some()).unwrap_or(false);
    if is_holding {
        HELD.with_borrow_mut(|held| held.get_or_insert_default().push(Box::new(callback)));
    } else {
        callback();
    }
}

/// Callbacks that run when this is dropped.
pub struct Held(Vec<Callback>);

impl Drop for Held {
    fn drop(&mut self) {
        self.0.drain(..).for_each(run);
    }
}

/// Puts back what the thread held before, also after a panic.
struct Restore<'a> {
    outer: Option<Vec<Callback>>,
    held: &'a mut Held,
}

impl Drop for Restore<'_> {
    fn drop(&mut self) {
        self.held.0 = HELD
            .try_with(|held| held.replace(self.outer.take()))
            .ok()
            .flatten()
            .unwrap_or_default();
    }
}

pub fn hold_during(work: impl FnOnce()) -> Held {
    let mut held = Held(Vec::new());
    let outer = HELD.try_with(|held| held.replace(Some(Vec::new()))).ok().flatten();
    let restore = Restore { outer, held: &mut held };
    work();
    drop(restore);
    held
}
