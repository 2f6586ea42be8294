//! The processor's cycle counter.

#[cfg(target_arch = "aarch64")]
use std::sync::atomic::Ordering::Relaxed;

pub(super) const EXISTS: bool = cfg!(any(target_arch = "x86_64", target_arch = "aarch64"));
pub(super) const NAME: &str = if cfg!(target_arch = "x86_64") { "rdtsc" } else { "cntvct_el0" };

#[cfg(target_arch = "x86_64")]
#[inline(always)]
pub(super) fn read() -> u64 {
    // SAFETY: every x86-64 processor has `rdtsc`, and it touches no memory.
    unsafe { std::arch::x86_64::_rdtsc() }
}

/// The counter may tick as slowly as 24 MHz. It is scaled to 1 or 2 GHz, which leaves room between its steps.
#[cfg(target_arch = "aarch64")]
#[inline(always)]
pub(super) fn read() -> u64 {
    let ticks: u64;
    // SAFETY: user code may read this register, and doing so touches no memory. Without the
    // barrier the read can run ahead of earlier code, and a slice could end before its work.
    unsafe { std::arch::asm!("isb", "mrs {}, cntvct_el0", out(reg) ticks, options(nostack)) };
    super::distinct(ticks << SHIFT.load(Relaxed))
}

#[cfg(target_arch = "aarch64")]
static SHIFT: std::sync::atomic::AtomicU32 = std::sync::atomic::AtomicU32::new(0);

/// Call it before the first `read`. Every copy of solco comes to the same scale.
pub(super) fn prepare() {
    #[cfg(target_arch = "aarch64")]
    {
        let hertz: u64;
        // SAFETY: user code may read this register too.
        unsafe { std::arch::asm!("mrs {}, cntfrq_el0", out(reg) hertz, options(nomem, nostack)) };
        // Some firmware leaves it at 0.
        let times = 1_999_999_999_u64.checked_div(hertz).unwrap_or(1);
        SHIFT.store(times.max(1).ilog2(), Relaxed);
    }
}

#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
pub(super) fn read() -> u64 {
    crate::boot_nanos()
}
