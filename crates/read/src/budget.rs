//! Limits the memory that a trace's long texts take, wherever the reader keeps them.
//!
//! Each table has a limit on its entries. But an entry can be 64 MiB long, and compress to nothing.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use solco_format::wire::Damage;

const MAX_BYTES: usize = 768 << 20;
/// What is no larger is not counted. The limits on entries cover it.
const FREE_BYTES: usize = 256;

#[derive(Clone, Debug, Default)]
pub(crate) struct Budget(Arc<AtomicUsize>);

/// Counts against its budget until it is dropped.
#[derive(Debug)]
pub(crate) struct Charge {
    budget: Budget,
    bytes: AtomicUsize,
}

impl Budget {
    pub fn used(&self) -> usize {
        self.0.load(Relaxed)
    }

    /// Fails if there is no room for so many bytes more.
    #[inline]
    pub fn check(&self, bytes: usize) -> Result<(), Damage> {
        if bytes > FREE_BYTES && self.used().saturating_add(bytes) > MAX_BYTES {
            return Err(Damage("it has over 768 MiB of names and arguments in use at once"));
        }
        Ok(())
    }

    #[inline]
    pub fn charge(&self, bytes: usize) -> Result<Option<Box<Charge>>, Damage> {
        if bytes <= FREE_BYTES {
            return Ok(None);
        }
        self.check(bytes)?;
        self.0.fetch_add(bytes, Relaxed);
        Ok(Some(Box::new(Charge { budget: self.clone(), bytes: bytes.into() })))
    }
}

impl Charge {
    pub fn bytes(&self) -> usize {
        self.bytes.load(Relaxed)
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
