//! The slices that are open on each track.

use foldhash::HashMap;

use crate::{Slice, Thread};

/// The stacks of threads are kept while they are empty, until there are this many more.
const IDLE_THREADS: usize = 1 << 14;

pub(super) struct Open {
    pub slice: Slice,
    /// The id that it has among the bars, or 0.
    pub bar: u64,
    /// When it ends, if that is known ahead.
    pub end: Option<u64>,
}

/// Those of one uuid.
#[derive(Default)]
pub(super) struct Stack {
    pub open: Vec<Open>,
    /// The time of the latest begin or end.
    pub latest: u64,
    pub is_threads: bool,
}

impl Stack {
    /// What the track was in at `time`, as far as that is still open.
    #[inline(always)]
    pub fn innermost(&self, time: u64) -> Option<&Slice> {
        let mut slices = self.open.iter().rev().map(|it| &it.slice);
        slices.find(|it| it.start() <= time).map(Slice::or_its_task)
    }
}

#[derive(Default)]
pub(super) struct Stacks {
    all: Vec<Stack>,
    /// Indices into those: of the ones that no uuid has, by uuid, and of the thread that was used last.
    free: Vec<usize>,
    by_uuid: HashMap<u64, usize>,
    latest_thread: Option<(u64, usize)>,
    /// The uuid of each thread that has a stack, by its pid and tid.
    threads: HashMap<(u32, u64), u64>,
    threads_kept: usize,
}

impl Stacks {
    #[inline(always)]
    fn index(&self, uuid: u64) -> Option<usize> {
        match self.latest_thread {
            Some((latest, index)) if latest == uuid => Some(index),
            _ => self.by_uuid.get(&uuid).copied(),
        }
    }

    #[inline(always)]
    pub fn get(&self, uuid: u64) -> Option<&Stack> {
        self.all.get(self.index(uuid)?)
    }

    #[inline(always)]
    pub fn get_mut(&mut self, uuid: u64) -> Option<&mut Stack> {
        self.index(uuid).and_then(|index| self.all.get_mut(index))
    }

    pub fn of_thread(&self, pid: u32, tid: u64) -> Option<&Stack> {
        self.get(*self.threads.get(&(pid, tid))?)
    }

    /// `thread` is the track's.
    #[inline(always)]
    pub fn get_or_add(&mut self, uuid: u64, thread: Option<&Thread>) -> &mut Stack {
        let index = match self.latest_thread {
            Some((latest, index)) if latest == uuid => index,
            _ => self.find_or_add(uuid, thread),
        };
        &mut self.all[index]
    }

    #[inline(never)]
    fn find_or_add(&mut self, uuid: u64, thread: Option<&Thread>) -> usize {
        let index = *self.by_uuid.entry(uuid).or_insert_with(|| {
            self.free.pop().unwrap_or_else(|| {
                self.all.push(Stack::default());
                self.all.len() - 1
            })
        });
        if let Some(thread) = thread {
            self.latest_thread = Some((uuid, index));
            if !std::mem::replace(&mut self.all[index].is_threads, true) {
                self.add_thread(uuid, thread);
            }
        }
        index
    }

    #[cold]
    fn add_thread(&mut self, uuid: u64, thread: &Thread) {
        if self.threads.len() > 2 * self.threads_kept + IDLE_THREADS {
            let is_idle = |(other, index): (&u64, &usize)| {
                (*other != uuid && self.all[*index].open.is_empty()).then_some(*other)
            };
            self.by_uuid
                .iter()
                .filter_map(is_idle)
                .collect::<Vec<_>>()
                .into_iter()
                .for_each(|it| self.remove(it));
            self.threads.retain(|_, uuid| self.by_uuid.contains_key(uuid));
            self.threads_kept = self.threads.len();
        }
        self.threads.insert((thread.pid, thread.tid), uuid);
    }

    /// The stack must be empty, and not that of the thread which was used last.
    pub fn remove(&mut self, uuid: u64) {
        if let Some(index) = self.by_uuid.remove(&uuid) {
            (self.all[index].latest, self.all[index].is_threads) = (0, false);
            self.free.push(index);
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = &Stack> {
        self.all.iter()
    }
}
