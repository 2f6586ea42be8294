//! Limits the memory that a trace's long texts take, wherever the reader keeps them.
//!
//! Each table has a limit on its entries. But an entry can be 64 MiB long, and compress to nothing.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use solco_format::wire::Damage;

const MAX_BYTES: usize = 768 << 20;
/// What is no larger is not counted. The limits on entries cover it.
pub(crate) const FREE_BYTES: usize = 256;

#[derive(Clone, Debug, Default)]
pub(crate) struct Budget(Arc<AtomicUsize>);

/// Counts against its budget until it is dropped.
#[derive(Debug)]
pub(crate) struct Charge {
    budget: Budget,
    bytes: AtomicUsize,
}

impl Budget {
    pub fn left(&self) -> usize {
        MAX_BYTES.saturating_sub(self.0.load(Relaxed))
    }

    /// One that `Charge::add` raises.
    pub fn open_charge(&self) -> Charge {
        Charge { budget: self.clone(), bytes: 0.into() }
    }

    /// Fails if there is no room for so many bytes more.
    pub fn check(&self, bytes: usize) -> Result<(), Damage> {
        if bytes > self.left() {
            return Err(Damage("it has over 768 MiB of names and arguments in use at once"));
        }
        Ok(())
    }

    #[inline(always)]
    pub fn charge(&self, bytes: usize) -> Result<Option<Box<Charge>>, Damage> {
        if bytes <= FREE_BYTES { Ok(None) } else { self.charge_much(bytes).map(Some) }
    }

    #[inline(never)]
    fn charge_much(&self, bytes: usize) -> Result<Box<Charge>, Damage> {
        let charge = Box::new(self.open_charge());
        charge.add(bytes).map(|()| charge)
    }
}

impl Charge {
    pub fn add(&self, bytes: usize) -> Result<(), Damage> {
        self.budget.check(bytes)?;
        self.budget.0.fetch_add(bytes, Relaxed);
        self.bytes.fetch_add(bytes, Relaxed);
        Ok(())
    }

    pub fn release(&self) {
        self.budget.0.fetch_sub(self.bytes.swap(0, Relaxed), Relaxed);
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.release();
    }
}
