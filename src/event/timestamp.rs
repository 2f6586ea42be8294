//! A moment on the trace's clock.

use std::ops::{Add, Range, Sub};
use std::time::{Duration, Instant};

use crate::record::{COMPILED_IN, clock};

/// A moment on the trace's clock, for events whose times you supply yourself.
///
/// That clock is `CLOCK_BOOTTIME` on Linux and Android, `mach_absolute_time` on macOS and the
/// performance counter on Windows.
///
/// ```
/// use std::time::Duration;
/// use solco::{Timestamp, Track};
///
/// // A device reports that the transfer it has just completed took 3 ms.
/// let end = Timestamp::now();
/// let start = end - Duration::from_millis(3);
/// Track::new("disk 0").slice_at("io", "transfer", start, end);
///
/// assert_eq!(end.as_boot_nanos() - start.as_boot_nanos(), 3_000_000);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Timestamp(u64);

impl Timestamp {
    /// Events from here on, 146 years after boot, are lost: the viewer's arithmetic could overflow.
    pub(crate) const LIMIT: Self = Self(1 << 62);

    /// This moment. Without the `record` feature it is always 0.
    #[inline]
    #[must_use]
    pub fn now() -> Self {
        Self(clock::boot_nanos())
    }

    /// The moment at which the trace's clock read `nanos`.
    #[must_use]
    pub const fn from_boot_nanos(nanos: u64) -> Self {
        Self(nanos)
    }

    /// The value that the viewer's `ts` column shows.
    #[must_use]
    pub const fn as_boot_nanos(self) -> u64 {
        self.0
    }
}

impl From<Instant> for Timestamp {
    /// On Linux, `Instant` stands still while the machine is suspended and the trace's clock does
    /// not. An `Instant` from before a suspend is therefore late by the length of the suspend.
    #[inline]
    fn from(instant: Instant) -> Self {
        if !COMPILED_IN {
            return Self(0);
        }
        // The tightest of a few tries, since the thread can be preempted between the clocks.
        let read_both = |_| (Self::now(), Instant::now(), Self::now());
        let tightest =
            (0..3).map(read_both).min_by_key(|(before, _, after)| after.0.abs_diff(before.0));
        let Some((before, now, after)) = tightest else { return Self(0) };
        Self(before.0.midpoint(after.0)) + instant.saturating_duration_since(now)
            - now.saturating_duration_since(instant)
    }
}

/// What the `at` option takes.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a time",
    note = "`at` takes a `solco::Timestamp` or a `std::time::Instant`"
)]
pub trait Moment: Sized {
    /// The moment on the trace's clock.
    fn timestamp(&self) -> Timestamp;
    /// Both ends, exactly as far apart as they were.
    fn timestamps(range: &Range<Self>) -> Range<Timestamp>;
}

impl Moment for Timestamp {
    #[inline(always)]
    fn timestamp(&self) -> Timestamp {
        *self
    }

    #[inline(always)]
    fn timestamps(range: &Range<Self>) -> Range<Timestamp> {
        range.clone()
    }
}

impl Moment for Instant {
    #[inline]
    fn timestamp(&self) -> Timestamp {
        (*self).into()
    }

    /// Converts only one, since two conversions differ by some nanoseconds.
    #[inline]
    fn timestamps(&Range { start, end }: &Range<Self>) -> Range<Timestamp> {
        let first = start.timestamp();
        first..first + end.saturating_duration_since(start) - start.saturating_duration_since(end)
    }
}

fn nanos(duration: Duration) -> u64 {
    duration.as_nanos().try_into().unwrap_or(u64::MAX)
}

/// Saturates.
impl Add<Duration> for Timestamp {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        Self(self.0.saturating_add(nanos(duration)))
    }
}

/// Saturates.
impl Sub<Duration> for Timestamp {
    type Output = Self;

    fn sub(self, duration: Duration) -> Self {
        Self(self.0.saturating_sub(nanos(duration)))
    }
}
