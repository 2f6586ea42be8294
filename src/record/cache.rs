//! Hints that keep a ring's cache lines from stalling its producer. None changes memory.
#![allow(unsafe_code)]
#![cfg_attr(not(target_arch = "x86_64"), allow(unused_variables))]

use super::sync::AtomicU64;

pub(super) const LINE_WORDS: usize = 8;

/// Asks for the line at `address`, to write it.
#[inline(always)]
pub(super) fn prefetch_to_write(address: *const AtomicU64) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch cannot fault, whatever the address.
    unsafe {
        std::arch::asm!("prefetchw [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
}

/// Drops the lines of `words`, which have been read, from all caches, where that pays.
///
/// On Zen 4, the producer's prefetch does not win a line back from a reader on another die, and
/// each store to such a line stalls. It does fetch a line that no cache holds.
pub(super) fn evict(words: &[AtomicU64]) {
    #[cfg(target_arch = "x86_64")]
    if eviction_pays() {
        for line in words.chunks_exact(LINE_WORDS) {
            // SAFETY: the processor has this instruction, which needs only readable memory.
            unsafe {
                std::arch::asm!("clflushopt [{}]", in(reg) line.as_ptr(), options(nostack, readonly, preserves_flags));
            }
        }
    }
}

/// Whether this is an AMD processor from Zen 4 on, which AVX-512 marks, and has `clflushopt`.
#[cfg(target_arch = "x86_64")]
fn eviction_pays() -> bool {
    use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

    // Not a `OnceLock`, which a fork in the middle of its first use would leave locked.
    static ANSWER: AtomicU8 = AtomicU8::new(UNKNOWN);
    const UNKNOWN: u8 = 2;
    const CLFLUSHOPT: u32 = 1 << 23;

    if ANSWER.load(Relaxed) == UNKNOWN {
        #[allow(unused_unsafe)]
        // SAFETY: every x86-64 processor has `cpuid`. Newer versions of Rust know that.
        let leaf = |number| unsafe { std::arch::x86_64::__cpuid_count(number, 0) };
        // The vendor's name is "AuthenticAMD".
        let pays = leaf(0).ecx.to_le_bytes() == *b"cAMD"
            && is_x86_feature_detected!("avx512f")
            && leaf(7).ebx & CLFLUSHOPT != 0;
        ANSWER.store(pays.into(), Relaxed);
    }
    ANSWER.load(Relaxed) == u8::from(true)
}
