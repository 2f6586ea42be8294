//! Stands in for `std::sync::atomic` in the copy of solco that `tools/test loom` makes.
//!
//! loom's own atomics cannot be statics, or lie in mapped memory. These have std's layout, and are std's outside
//! [`explore`]. Inside it, each is known by its address, and keeps its first value. One of loom's holds the difference.
#![allow(missing_docs)]

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;
use std::sync::atomic as real;
pub use std::sync::atomic::{Ordering, compiler_fence};

use Ordering::Relaxed;
pub use loom::thread::spawn;

type Twin = Rc<loom::sync::atomic::AtomicU64>;

/// A model may touch so many atomics. They are made at its start, since loom takes that for a write.
const TWINS: usize = 128;

struct Twins {
    unused: Vec<Twin>,
    by_address: HashMap<usize, Twin>,
}

// loom runs all of a model's threads on one real thread.
thread_local!(static TWINS_IN_USE: RefCell<Option<Twins>> = const { RefCell::new(None) });

/// Runs `model` through every interleaving and every stale read, up to a few preemptions.
///
/// Spawn the reader, not the writer: loom overlooks a race with an earlier load if the writer loads the same atomic.
pub fn explore(model: impl Fn() + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    (builder.preemption_bound, builder.max_branches) = (Some(3), 100_000);
    builder.check(move || {
        let unused = std::iter::repeat_with(Twin::default).take(TWINS).collect();
        TWINS_IN_USE.set(Some(Twins { unused, by_address: HashMap::new() }));
        model();
        TWINS_IN_USE.set(None);
    });
}

fn is_exploring() -> bool {
    TWINS_IN_USE.try_with(|twins| twins.borrow().is_some()).unwrap_or(false)
}

fn twin_of<T>(atomic: &T) -> Option<Twin> {
    let find = |Twins { unused, by_address }: &mut Twins| {
        let entry = by_address.entry(std::ptr::from_ref(atomic).addr());
        Rc::clone(entry.or_insert_with(|| unused.pop().expect("the model has too many atomics")))
    };
    is_exploring().then(|| TWINS_IN_USE.with_borrow_mut(|twins| twins.as_mut().map(find)))?
}

/// With `SOLCO_TEST_RELAXED` set, no order is kept. Each model must then fail.
fn kept(order: Ordering) -> Ordering {
    static IS_RELAXED: std::sync::LazyLock<bool> =
        std::sync::LazyLock::new(|| std::env::var_os("SOLCO_TEST_RELAXED").is_some());
    if *IS_RELAXED { Relaxed } else { order }
}

pub fn fence(order: Ordering) {
    match is_exploring() {
        true if kept(order) == Relaxed => {}
        true => loom::sync::atomic::fence(order),
        false => real::fence(order),
    }
}

/// Stands in for `std::hint::spin_loop`.
pub fn spin_loop() {
    if is_exploring() { loom::thread::yield_now() } else { std::hint::spin_loop() }
}

macro_rules! atomic {
    ($name:ident$(<$generic:ident>)?, $value:ty, $to_bits:expr, $from_bits:expr) => {
        #[repr(transparent)]
        pub struct $name$(<$generic>)?(real::$name$(<$generic>)?);

        impl$(<$generic>)? $name$(<$generic>)? {
            pub const fn new(value: $value) -> Self {
                Self(real::$name::new(value))
            }

            pub fn get_mut(&mut self) -> &mut $value {
                self.0.get_mut()
            }

            pub fn into_inner(self) -> $value {
                self.0.into_inner()
            }

            fn difference(&self, value: $value) -> u64 {
                $to_bits(value) ^ $to_bits(self.0.load(Relaxed))
            }

            fn value(&self, difference: u64) -> $value {
                $from_bits(difference ^ $to_bits(self.0.load(Relaxed)))
            }

            pub fn load(&self, order: Ordering) -> $value {
                twin_of(self).map_or_else(|| self.0.load(order), |twin| self.value(twin.load(kept(order))))
            }

            pub fn store(&self, value: $value, order: Ordering) {
                match twin_of(self) {
                    Some(twin) => twin.store(self.difference(value), kept(order)),
                    None => self.0.store(value, order),
                }
            }

            pub fn compare_exchange(&self, old: $value, new: $value, set: Ordering, get: Ordering) -> Result<$value, $value> {
                let Some(twin) = twin_of(self) else { return self.0.compare_exchange(old, new, set, get) };
                let found = twin.compare_exchange(self.difference(old), self.difference(new), kept(set), kept(get));
                found.map(|it| self.value(it)).map_err(|it| self.value(it))
            }

            pub fn fetch_update(&self, set: Ordering, get: Ordering, mut change: impl FnMut($value) -> Option<$value>) -> Result<$value, $value> {
                let mut old = self.load(get);
                loop {
                    match self.compare_exchange(old, change(old).ok_or(old)?, set, get) {
                        Err(found) => old = found,
                        done => return done,
                    }
                }
            }

            fn change(&self, order: Ordering, change: impl Fn($value) -> $value) -> $value {
                self.fetch_update(order, Relaxed, |old| Some(change(old))).unwrap_or_else(|old| old)
            }

            pub fn swap(&self, new: $value, order: Ordering) -> $value {
                self.change(order, |_| new)
            }
        }

        impl$(<$generic>)? Default for $name$(<$generic>)? {
            fn default() -> Self {
                Self(real::$name::default())
            }
        }

        impl$(<$generic>)? From<$value> for $name$(<$generic>)? {
            fn from(value: $value) -> Self {
                Self::new(value)
            }
        }

        impl$(<$generic>)? std::fmt::Debug for $name$(<$generic>)? {
            fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                self.0.fmt(formatter)
            }
        }
    };
}

macro_rules! operations {
    ($name:ident, $value:ty: $($method:ident = $operation:expr),*) => {
        impl $name {$(
            pub fn $method(&self, operand: $value, order: Ordering) -> $value {
                self.change(order, |old| $operation(old, operand))
            }
        )*}
    };
}

macro_rules! integers {
    ($($name:ident: $value:ty),*) => {$(
        atomic!($name, $value, |value| value as u64, |bits| bits as $value);
        operations!($name, $value: fetch_add = <$value>::wrapping_add, fetch_sub = <$value>::wrapping_sub);
        operations!($name, $value: fetch_and = std::ops::BitAnd::bitand, fetch_or = std::ops::BitOr::bitor, fetch_max = Ord::max);
    )*};
}

integers!(AtomicU8: u8, AtomicU16: u16, AtomicU32: u32, AtomicU64: u64, AtomicUsize: usize, AtomicI32: i32, AtomicI64: i64);
atomic!(AtomicBool, bool, u64::from, |bits| bits != 0);
operations!(AtomicBool, bool: fetch_and = std::ops::BitAnd::bitand, fetch_or = std::ops::BitOr::bitor);
atomic!(AtomicPtr<T>, *mut T, |it: *mut T| it.expose_provenance() as u64, |bits| {
    std::ptr::with_exposed_provenance_mut(bits as usize)
});

/// A count that only the code under test keeps consistent.
#[derive(Default)]
pub struct Guarded(AtomicU64);

impl Guarded {
    pub fn add_one(&self) {
        self.0.store(self.get() + 1, Relaxed);
    }

    pub fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }
}

/// Runs `work` on two threads at once, with `shared`.
pub fn on_two_threads<T: 'static>(shared: &Rc<T>, work: fn(&T)) {
    let own = Rc::clone(shared);
    let other = spawn(move || work(&own));
    work(shared);
    other.join().unwrap();
}
