//! What each thread is doing, as a sweep goes through time.

use foldhash::HashMap;
use solco_read::{Slice, Thread, ThreadState};

use super::starvation::Turn;

#[derive(Default)]
pub struct ThreadNow {
    pub stack: Vec<Slice>,
    pub state: Option<ThreadState>,
    /// Its time is booked up to here.
    pub since: u64,
    /// When it got its state.
    pub state_since: u64,
    pub turn: Turn,
}

#[derive(Default)]
pub struct Threads {
    all: Vec<ThreadNow>,
    /// By pid and tid. The one that was used last is at hand.
    indices: HashMap<(u32, u64), usize>,
    latest: Option<((u32, u64), usize)>,
}

impl Threads {
    pub fn get(&self, pid: u32, tid: u64) -> Option<&ThreadNow> {
        self.all.get(*self.indices.get(&(pid, tid))?)
    }

    pub fn iter(&self) -> impl Iterator<Item = &ThreadNow> {
        self.all.iter()
    }

    #[inline(always)]
    pub fn of(&mut self, thread: &Thread) -> &mut ThreadNow {
        self.with_id(thread.pid, thread.tid)
    }

    #[inline(always)]
    pub fn with_id(&mut self, pid: u32, tid: u64) -> &mut ThreadNow {
        let key = (pid, tid);
        let index = self
            .latest
            .filter(|(latest, _)| *latest == key)
            .map_or_else(|| self.find(key), |it| it.1);
        &mut self.all[index]
    }

    #[inline(never)]
    fn find(&mut self, key: (u32, u64)) -> usize {
        let index = *self.indices.entry(key).or_insert(self.all.len());
        self.all.resize_with(self.indices.len(), ThreadNow::default);
        self.latest = Some((key, index));
        index
    }
}
