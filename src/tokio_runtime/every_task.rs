//! With `tokio_unstable`: each of a runtime's tasks as a traced one, named after where it was spawned.

use std::cell::Cell;
use std::collections::HashMap;
use std::panic::Location;
use std::sync::Arc;

use tokio::runtime::{Builder, TaskMeta};
use tokio::task::Id;

use super::CATEGORY;
use crate::event::builder::form;
use crate::event::task::{SteppedTask, Task};
use crate::os::fork_safe::Lock;
use crate::record::allocations::Uncounted;
use crate::record::layout::Outcome;
use crate::record::site_table::SiteTable;
use crate::record::{Callsite, Metadata, kept};

const SHARDS: usize = 64;
/// The hook after a poll runs when the next poll may have begun elsewhere. That one waits so often for it.
const PATIENCE: u32 = 1000;

/// A task is out of its place while it is polled.
#[derive(Default)]
#[repr(align(128))]
struct Shard(Lock<HashMap<Id, Option<SteppedTask>>>);

struct Tasks([Shard; SHARDS]);

/// The task that this thread is polling.
struct Polled {
    id: Id,
    task: SteppedTask,
    has_ended: bool,
    /// A runtime can run inside a task of another.
    around: Option<Box<Polled>>,
}

thread_local!(static POLLED: Cell<Option<Polled>> = const { Cell::new(None) });

fn callsite_at(place: &'static Location<'static>) -> Option<&'static Callsite> {
    static SITES: SiteTable<Callsite> = SiteTable::new();
    let make = || {
        let (file, line) = (place.file(), place.line());
        // The last folder before `src` tells a library's version.
        let start =
            file.rfind("/src/").and_then(|at| file.get(..at)?.rfind('/')).map_or(0, |at| at + 1);
        let name = kept::text(format!("{}:{line}", file.get(start..)?).as_bytes());
        Some(Callsite::new(Metadata {
            category: CATEGORY,
            name,
            keys: &[],
            file,
            line,
            module: "",
        }))
    };
    SITES.find_or_add(std::ptr::from_ref(place).addr() as u64, |_| true, make)
}

impl Tasks {
    fn with_shard<R>(
        &self,
        id: Id,
        work: impl FnOnce(&mut HashMap<Id, Option<SteppedTask>>) -> R,
    ) -> Option<R> {
        use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
        let (_own, hash) =
            (Uncounted::begin(), BuildHasherDefault::<DefaultHasher>::new().hash_one(id));
        Some(work(&mut self.0.get(hash as usize % SHARDS)?.0.lock()))
    }

    fn spawn(&self, meta: &TaskMeta<'_>) -> Option<()> {
        let callsite = callsite_at(meta.spawned_at())?;
        let task = Task::new(callsite, callsite.enabled()?, form::Task::new(), (), None, ());
        self.with_shard(meta.id(), |tasks| {
            drop(tasks.insert(meta.id(), Some(SteppedTask::new(task))))
        })
    }

    fn before_poll(&self, meta: &TaskMeta<'_>) -> Option<()> {
        // Its callsite is looked at first, so that a runtime that is not recorded takes no lock.
        callsite_at(meta.spawned_at())?.enabled()?;
        let id = meta.id();
        for _ in 0..PATIENCE {
            if let Some(mut task) =
                self.with_shard(id, |tasks| tasks.get_mut(&id).map(Option::take))??
            {
                task.resume();
                let enter = |polled: &Cell<Option<Polled>>| {
                    polled.set(Some(Polled {
                        id,
                        task,
                        has_ended: false,
                        around: polled.take().map(Box::new),
                    }));
                };
                return POLLED.try_with(enter).ok();
            }
            std::thread::yield_now();
        }
        None
    }

    /// Takes this thread's task, if it has this id.
    fn take_polled(id: Id) -> Option<Polled> {
        let take = |slot: &Cell<Option<Polled>>| {
            let mut polled = slot.take();
            let mut found = polled.take_if(|it| it.id == id);
            slot.set(polled.or_else(|| Some(*found.as_mut()?.around.take()?)));
            found
        };
        POLLED.try_with(take).ok()?
    }

    fn after_poll(&self, id: Id) -> Option<()> {
        let Polled { mut task, has_ended, .. } = Self::take_polled(id)?;
        task.suspend(has_ended.then_some(Outcome::Ended));
        let mut task = Some(task);
        self.with_shard(id, |tasks| tasks.get_mut(&id).map(|place| *place = task.take()));
        // It may have ended elsewhere meanwhile.
        task.filter(|_| !has_ended).map(|mut task| _ = task.end(Outcome::Ended))
    }

    /// This is called inside the last poll, or as the runtime shuts down.
    fn terminate(&self, id: Id) -> Option<()> {
        match self.with_shard(id, |tasks| tasks.remove(&id))?? {
            Some(mut task) => _ = task.end(Outcome::Ended),
            None => POLLED
                .try_with(|slot| {
                    slot.set(
                        slot.take()
                            .map(|it| Polled { has_ended: it.has_ended || it.id == id, ..it }),
                    )
                })
                .ok()?,
        }
        Some(())
    }
}

pub(super) fn add_hooks(builder: &mut Builder) {
    crate::os::fork_safe::watch_for_forks();
    let tasks = Arc::new(Tasks(std::array::from_fn(|_| Shard::default())));
    let [spawn, before, after, terminate] = [(); 4].map(|()| Arc::clone(&tasks));
    builder
        .on_task_spawn(move |meta| _ = spawn.spawn(meta))
        .on_before_task_poll(move |meta| _ = before.before_poll(meta))
        .on_after_task_poll(move |meta| _ = after.after_poll(meta.id()))
        .on_task_terminate(move |meta| _ = terminate.terminate(meta.id()));
}
