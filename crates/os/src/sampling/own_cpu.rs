//! The CPU time of solco's own threads.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use crate::procfs::ThreadId;

/// Each has a pid and a tid, so that a forked child can tell its own. Further threads count once they have ended.
static RUNNING: [AtomicU64; 64] = [const { AtomicU64::new(0) }; 64];
/// The pid in the upper half, and milliseconds in the lower.
static OF_ENDED: AtomicU64 = AtomicU64::new(0);

/// Lives on one of solco's threads.
pub(crate) struct Metered(Option<&'static AtomicU64>);

fn of_this_process(lower_half: u32) -> u64 {
    u64::from(std::process::id()) << 32 | u64::from(lower_half)
}

/// `None` unless this process has stored the word.
fn lower_half(word: u64) -> Option<u32> {
    (word != 0 && word == of_this_process(word as u32)).then_some(word as u32)
}

impl Metered {
    pub fn this_thread() -> Self {
        let own = of_this_process(crate::thread_id() as u32);
        let take = |slot: u64| lower_half(slot).is_none().then_some(own);
        Self(RUNNING.iter().find(|slot| slot.fetch_update(Relaxed, Relaxed, take).is_ok()))
    }
}

impl Drop for Metered {
    fn drop(&mut self) {
        let millis = crate::thread_cpu_time().unwrap_or_default().as_millis() as u32;
        let add =
            |word| Some(of_this_process(lower_half(word).unwrap_or(0).saturating_add(millis)));
        let _ = OF_ENDED.fetch_update(Relaxed, Relaxed, add);
        self.0.inspect(|slot| slot.store(0, Relaxed));
    }
}

pub fn own_cpu_nanos() -> u64 {
    let tids = RUNNING.iter().filter_map(|slot| lower_half(slot.load(Relaxed)));
    let running = tids.filter_map(|tid| ThreadId { pid: std::process::id(), tid }.cpu_nanos());
    running.sum::<u64>() + 1_000_000 * u64::from(lower_half(OF_ENDED.load(Relaxed)).unwrap_or(0))
}
