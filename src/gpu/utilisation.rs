//! The share of its time for which a queue is busy, as a mean over windows.

/// A window ends at the first stage that starts this many nanoseconds after it. It spans several
/// frames, so that the graph shows the load and not the rhythm.
const WINDOW: u64 = 100_000_000;

/// Times, each with the percentage from then until the next.
pub(super) type Samples = [Option<(u64, f64)>; 2];

#[derive(Debug, Default)]
pub(super) struct Utilisation(Option<Window>);

#[derive(Debug)]
struct Window {
    start: u64,
    busy: u64,
    busy_until: u64,
}

impl Window {
    fn mean_until(&self, end: u64) -> Option<(u64, f64)> {
        (end > self.start)
            .then(|| (self.start, 100.0 * self.busy as f64 / (end - self.start) as f64))
    }
}

impl Utilisation {
    /// The queue was busy from `start` until `end`, which is after all that was added before.
    pub fn add(&mut self, start: u64, end: u64) -> Samples {
        let samples = match self.0.take_if(|window| start >= window.start.saturating_add(WINDOW)) {
            Some(window) if start.saturating_sub(window.busy_until) >= WINDOW => {
                Self(Some(window)).finish()
            }
            Some(window) => [window.mean_until(start), None],
            None => [None; 2],
        };
        let window = self.0.get_or_insert(Window { start, busy: 0, busy_until: start });
        (window.busy, window.busy_until) = (window.busy + (end - start), end);
        samples
    }

    /// Ends the window with its last stage, after which the queue is idle.
    pub fn finish(&mut self) -> Samples {
        self.0
            .take()
            .map_or([None; 2], |it| [it.mean_until(it.busy_until), Some((it.busy_until, 0.0))])
    }
}
