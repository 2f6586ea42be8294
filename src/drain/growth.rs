//! Decides when the drain gets another worker.

use std::time::Duration;

/// Long enough for CPU times to mean something, even where they advance with the scheduler's tick.
const WINDOW: Duration = Duration::from_millis(50);
pub(crate) const MAX_WORKERS: usize = 64;

/// Totals so far.
#[derive(Clone, Copy)]
pub(super) struct Usage {
    pub wall: Duration,
    pub process_cpu: Duration,
    pub drain_cpu: Duration,
}

#[derive(Default)]
pub(super) struct Growth {
    /// Since when every pass has found the drain behind.
    behind_since: Option<Usage>,
}

impl Growth {
    pub fn note_keeping_up(&mut self) {
        self.behind_since = None;
    }

    /// Called after a pass that found the drain behind, with rings to spare for another worker.
    pub fn wants_worker(
        &mut self,
        now: Usage,
        workers: usize,
        cores: impl FnOnce() -> usize,
    ) -> bool {
        let since = *self.behind_since.get_or_insert(now);
        let wall = now.wall.saturating_sub(since.wall);
        if wall < WINDOW {
            return false;
        }
        self.behind_since = Some(now);
        let in_cores = |now: Duration, then| now.saturating_sub(then).div_duration_f64(wall);
        // Workers that wait for the disk, for each other or for a core gain nothing by another.
        let is_short_of_cpu = in_cores(now.drain_cpu, since.drain_cpu) >= 0.7 * workers as f64;
        is_short_of_cpu && workers < MAX_WORKERS && {
            let cores = cores();
            workers < cores && cores as f64 - in_cores(now.process_cpu, since.process_cpu) >= 0.5
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Whether a drain of one worker grows, after using so many cores for so long.
    fn grows(millis: u64, drain: f64, process: f64, cores: usize) -> bool {
        let after = |millis| {
            let wall = Duration::from_millis(millis);
            Usage { wall, process_cpu: wall.mul_f64(process), drain_cpu: wall.mul_f64(drain) }
        };
        let mut growth = Growth::default();
        assert!(!growth.wants_worker(after(0), 1, || cores));
        growth.wants_worker(after(millis), 1, || cores)
    }

    #[test]
    fn a_busy_drain_grows_only_into_free_cores() {
        assert!(grows(60, 1.0, 20.0, 32));
        assert!(grows(60, 0.95, 1.3, 2));
        assert!(!grows(60, 1.0, 31.9, 32));
        assert!(!grows(60, 0.9, 0.9, 1));
    }

    #[test]
    fn a_short_burst_or_a_slow_disk_adds_nothing() {
        assert!(!grows(10, 1.0, 2.0, 32));
        assert!(!grows(60, 0.2, 1.0, 32));
    }
}
